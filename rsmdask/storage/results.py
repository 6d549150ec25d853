"""Result stores: checkpoints under content keys, and the result that they add up to.

A Zarr group is many files, so each publication is first written whole to a journal. A reader
that finds the group half-replaced, by a killed run or a concurrent one, reads the journal.
"""

import contextlib
import io
import random
import time
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rsmdask.errors import DamagedStoreError, InputError, RsmdaskError
from rsmdask.storage import stores
from rsmdask.storage.artifacts import check_permission
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.publishing import clear_abandoned, make_store_folder, publish
from rsmdask.storage.temporary import is_temporary, temporary_name

if TYPE_CHECKING:
    import xarray as xr

KINDS = ("sweep", "evaluation")
Checkpoint = Mapping[str, np.ndarray]

_CHECKPOINTS = "pieces"
_JOURNAL = ".journal"
_ATTEMPTS = 8


def open_result(path: PathLike) -> "xr.Dataset":
    """Read what `sweep` or `evaluate` stored, and verify it.

    Parameters
    ----------
    path
        The result's folder, or its ``s3://`` URL. A run may still be writing to it.

    Returns
    -------
    The result, in memory. Unfinished cells are NaN.

    Examples
    --------
    >>> import tempfile, rsmdask
    >>> dataset = rsmdask.synth(palms=4, samples=4, size=16)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cube = rsmdask.sweep(dataset, L=3, repeats=1, out=folder)
    ...     open_result(folder).equals(cube)
    True
    """
    location = Location.of(path)
    # A publication may end between our reading the group and its journal.
    for _ in range(_ATTEMPTS):
        before = (location / stores.ROOT).read()
        with contextlib.suppress(DamagedStoreError, InputError):
            return _read_group(location)
        for journal in journals(location):
            if content := journal.read():
                return _read_journal(location, content)
        if before == (location / stores.ROOT).read():
            break
    return _read_group(location)


@dataclass(frozen=True)
class ResultStore:
    """Where a run keeps its work. Any number of runs may share one."""

    location: Location
    kind: str

    @classmethod
    def at(cls, path: PathLike, kind: str) -> "ResultStore":
        """Refuse a path that holds something else. Nothing is written before `publish`."""
        location = Location.of(path)
        stores.check_writable(location, kind)
        check_permission(location)
        return cls(location, kind)

    def checkpoint_names(self) -> list[str]:
        names = (self.location / _CHECKPOINTS).files()
        return [name.removesuffix(".npz") for name in names if name.endswith(".npz")]

    def read_checkpoint(self, name: str) -> Checkpoint | None:
        """None if it is missing or damaged, since it can be computed again."""
        content = self._checkpoint(name).read() or b""
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
                checkpoint = dict(arrays)
            return checkpoint if checkpoint.pop("name") == name else None
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, KeyError, RuntimeError):
            return None

    def write_checkpoint(self, name: str, checkpoint: Checkpoint) -> None:
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, name=name, **checkpoint)
        self._checkpoint(name).write(content.getvalue())

    def publish(self, result: "xr.Dataset") -> None:
        """Show ``result``, unless another run of the same job has shown more of it."""
        files = stores.encode(result, self.kind)
        new = stores.parse_root(self.location, files[stores.ROOT])
        old = stores.check_writable(self.location, self.kind)
        same_job = old is not None and old.attrs | {"missing": 0} == new.attrs | {"missing": 0}
        if old and same_job and old.attrs["missing"] < new.attrs["missing"] and self._is_whole():
            return

        clear_abandoned(self.location)
        make_store_folder(self.location)
        outdated = journals(self.location)
        journal = self.location / temporary_name(_JOURNAL)
        journal.write(_zipped(files))
        self.location.sync()
        shown = old.checksums if old and same_job else {}
        is_other_group = shown.keys() != new.checksums.keys()
        changed = [n for n, crc in new.checksums.items() if is_other_group or shown[n] != crc]
        # The last run to write is also the last to check, so concurrent runs leave a whole group.
        for attempt in range(_ATTEMPTS):
            written = files if attempt else {name: files[name] for name in (*changed, stores.ROOT)}
            publish(self.location, written, withdraw=is_other_group and not attempt)
            if self._is_whole():
                break
            time.sleep(random.uniform(0, 0.05 * 2**attempt))
        else:
            raise RsmdaskError(f"Other runs keep rewriting {self.location}. Use another path.")
        if is_other_group or outdated:  # Zarr warns of a folder that is no group
            (self.location / _CHECKPOINTS / stores.ROOT).write(stores.PLAIN_GROUP)
        for finished in (*outdated, journal):
            finished.remove()

    def _is_whole(self) -> bool:
        try:
            root = stores.read_root(self.location)
            stores.read_files(root, root.read)
        except DamagedStoreError:
            return False
        return bool(root.checksums)

    def _checkpoint(self, name: str) -> Location:
        return self.location / _CHECKPOINTS / f"{name}.npz"


def _read_group(location: Location) -> "xr.Dataset":
    root = stores.read_root(location, *KINDS)
    return stores.decode(root, root.read)


def journals(location: Location) -> list[Location]:
    names = filter(is_temporary, location.entries())
    return [location / name for name in names if name.endswith(_JOURNAL)]


def _zipped(files: stores.Files) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


def _read_journal(location: Location, content: bytes) -> "xr.Dataset":
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return stores.decode(stores.parse_root(location, archive.read(stores.ROOT)), archive.read)
