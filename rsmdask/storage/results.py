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
from rsmdask.storage.location import Location, PathLike, in_parallel, is_temporary, temporary_name

if TYPE_CHECKING:
    import xarray as xr

KINDS = ("sweep", "evaluation")
Checkpoint = Mapping[str, np.ndarray]
Piece = Checkpoint

_CHECKPOINTS = "pieces"
_JOURNAL = ".journal"
_ATTEMPTS = 8


def open_result(path: PathLike) -> "xr.Dataset":
    """What `sweep` or `evaluate` wrote, verified and in memory. Unfinished cells are NaN."""
    location = Location.of(path)
    # A publication may end between our reading the group and its journal.
    for _ in range(_ATTEMPTS):
        before = (location / stores.ROOT).read()
        with contextlib.suppress(DamagedStoreError, InputError):
            return _read_group(location)
        for journal in _journals(location):
            if content := journal.read():
                return _read_journal(location, content)
        if before == (location / stores.ROOT).read():
            break
    return _read_group(location)


def is_result(location: Location) -> bool:
    return bool(_journals(location)) or stores.read_root(location).kind in KINDS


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

    piece_names, read_piece, write_piece = checkpoint_names, read_checkpoint, write_checkpoint

    def publish(self, result: "xr.Dataset") -> None:
        """Show ``result``, unless another run of the same job has shown more of it."""
        files = stores.encode(result, self.kind)
        new = stores.parse_root(self.location, files[stores.ROOT])
        old = stores.check_writable(self.location, self.kind)
        same_job = old is not None and old.attrs | {"missing": 0} == new.attrs | {"missing": 0}
        if old and same_job and old.attrs["missing"] < new.attrs["missing"] and self._is_whole():
            return

        outdated = _journals(self.location)
        journal = self.location / temporary_name(_JOURNAL)
        journal.write(_zipped(files))
        if not same_job:  # or plain xarray could read old figures under new labels
            (self.location / stores.ROOT).write(stores.empty_root(self.kind))
            (self.location / _CHECKPOINTS / stores.ROOT).write(stores.PLAIN_GROUP)
        for name in old.checksums.keys() - files.keys() if old else ():
            (self.location / name).remove()
        # The last run to write is also the last to check, so concurrent runs leave a whole group.
        shown = old.checksums if old and same_job else {}
        for attempt in range(_ATTEMPTS):
            changed = [
                name for name, crc in new.checksums.items() if attempt or shown.get(name) != crc
            ]
            in_parallel(lambda name: (self.location / name).write(files[name]), changed)
            (self.location / stores.ROOT).write(files[stores.ROOT])
            if self._is_whole():
                break
            time.sleep(random.uniform(0, 0.05 * 2**attempt))
        else:
            raise RsmdaskError(f"Other runs keep rewriting {self.location}. Use another path.")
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


def _journals(location: Location) -> list[Location]:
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
