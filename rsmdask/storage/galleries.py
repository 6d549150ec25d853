"""Gallery stores: immutable parts, and one manifest that names them and is replaced in one step.

Writers take turns under a lock. Readers take none: one that misses a part reads the new manifest.
"""

import contextlib
import fcntl
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rsmdask.errors import DamagedStoreError, InputError, RsmdaskError
from rsmdask.storage import parts, stores
from rsmdask.storage.disk import FOLDER_MODE, explained, private_opener, sync_folder, write_new
from rsmdask.storage.location import Location, PathLike, is_temporary, temporary_name

Manifest = dict[str, Any]
"""JSON values. "model" names a part, and "segments" lists each other part's name and samples."""

KIND = "gallery"

_LOCK = ".rsmdask-lock"
_UNLOCKED_READS = 2
_Result = TypeVar("_Result")

logger = logging.getLogger(__name__)


def is_gallery(location: Location) -> bool:
    if not location.is_local:
        return False
    mark = f'"rsmdask_kind": "{KIND}"'.encode()
    return (location / _LOCK).exists() or mark in _root(Path(location.url))


@dataclass(frozen=True)
class GalleryStore:
    folder: Path

    @property
    def location(self) -> Location:
        return Location(str(self.folder))

    @classmethod
    def at(cls, path: PathLike) -> "GalleryStore":
        location = Location.of(path)
        if not location.is_local:
            raise InputError(
                f"A gallery needs file locks, which {location} lacks. "
                "Use a folder on a disk that the workers share."
            )
        return cls(Path(location.url))

    def manifest(self) -> Manifest:
        location, content = self.location, _root(self.folder)
        if stores.is_ours(content):
            root = stores.parse_root(location, content)
            if root.kind == KIND and "model" in root.attrs:
                return root.attrs
            if root.kind == KIND:
                raise InputError(f"{location} was left unfinished. Create it again.")
        elif any(map(parts.NAME.fullmatch, location.entries())):
            raise stores.damaged(location / stores.ROOT, "is missing or damaged")
        elif location.exists():
            raise InputError(f"{location} is not a gallery. `rsmdask gallery create` makes one.")
        stores.read_root(location, KIND)  # names what is there instead
        return self.manifest()

    def read(self, reader: Callable[[Manifest], _Result]) -> _Result:
        """What ``reader`` makes of one state of the gallery, whatever writers do meanwhile."""
        for _ in range(_UNLOCKED_READS):
            manifest = self.manifest()
            try:
                return reader(manifest)
            except DamagedStoreError:
                if self.manifest() == manifest:
                    raise
        with self._locked(fcntl.LOCK_SH):  # or busy writers could starve a long search
            return reader(self.manifest())

    def check_vacant(self) -> None:
        root = stores.check_writable(self.location, KIND)
        if root and "model" in root.attrs:
            raise InputError(f"{self.folder} holds a gallery already. Use another path, or enrol.")

    @contextlib.contextmanager
    def creating(self) -> Iterator["Writer"]:
        """The writer of a new gallery, in a folder that only its owner can enter."""
        self.check_vacant()
        with explained("create", self.folder):
            made = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
            self.folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            self.folder.chmod(FOLDER_MODE)
            for path in made:
                sync_folder(path.parent)
        with self._locked(fcntl.LOCK_EX):
            self.check_vacant()
            with self._writer({}) as writer:
                writer.publish({})  # claims the folder, so that a killed run can be repeated
                yield writer

    @contextlib.contextmanager
    def writing(self) -> Iterator["Writer"]:
        """The writer of this gallery, once any other has finished."""
        self.manifest()  # no lock file is left in a folder that is not a gallery
        with self._locked(fcntl.LOCK_EX), self._writer(self.manifest()) as writer:
            yield writer

    @contextlib.contextmanager
    def _writer(self, manifest: Manifest) -> Iterator["Writer"]:
        """A writer that clears away unpublished files at its start, and if it fails."""
        writer = Writer(self.folder, manifest)
        writer.remove_leftovers()
        try:
            yield writer
        except BaseException:
            with contextlib.suppress(RsmdaskError):  # the first error says more
                writer.remove_leftovers()
            raise

    @contextlib.contextmanager
    def _locked(self, mode: int) -> Iterator[None]:
        """Hold the gallery's lock, which the system lifts if its holder dies."""
        with contextlib.ExitStack() as stack:
            with explained("lock", self.folder):
                file = stack.enter_context(open(self.folder / _LOCK, "a+b", opener=private_opener))
                try:
                    fcntl.flock(file, mode | fcntl.LOCK_NB)
                except BlockingIOError:
                    logger.info("Waiting for another command that is using the gallery.")
                    fcntl.flock(file, mode)
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child may share the file
            yield


@dataclass
class Writer:
    """The holder of a gallery's lock. Nothing that it adds shows before `publish`."""

    folder: Path
    manifest: Manifest

    def add(self, kind: str, arrays: Mapping[str, np.ndarray]) -> parts.Part:
        with explained("write to", self.folder):
            return parts.write_part(self.folder, kind, arrays)

    def publish(self, changes: Manifest) -> None:
        """Change the manifest for good, and delete the parts that it no longer names."""
        generation = {"generation": self.manifest.get("generation", 0) + 1}
        manifest = self.manifest | changes | generation | stores.identity(KIND)
        draft = self.folder / temporary_name()
        with explained("write to", self.folder):
            write_new(draft, stores.group_root(KIND, manifest, {}))
            sync_folder(self.folder)  # the parts' names, before the manifest that needs them
            draft.replace(self.folder / stores.ROOT)
        self.manifest = manifest
        self.remove_leftovers()

    def remove_leftovers(self) -> None:
        """Delete whatever a writer made and the manifest on the disk does not name."""
        content = _root(self.folder)
        attrs = stores.parse_root(Location(str(self.folder)), content).attrs if content else {}
        named = {attrs.get("model"), _LOCK, *(name for name, _ in attrs.get("segments", ()))}
        with explained("write to", self.folder):
            sync_folder(self.folder)  # the manifest, before the parts that an older one needs go
            unnamed = [path for path in self.folder.iterdir() if path.name not in named]
            ours = [p for p in unnamed if parts.NAME.fullmatch(p.name) or _is_draft(p)]
            for path in ours:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
            if ours:
                sync_folder(self.folder)


def _is_draft(path: Path) -> bool:
    return is_temporary(path.name) and path.is_file()


def _root(folder: Path) -> bytes:
    path = folder / stores.ROOT
    with explained("read", path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return path.read_bytes()
    return b""
