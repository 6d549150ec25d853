"""Gallery stores: immutable parts, and one manifest that names them and is replaced in one step.

Writers take turns under a lock. Readers take none: one that misses a part reads the new manifest.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rsmdask.errors import DamagedStoreError, InputError, RsmdaskError
from rsmdask.storage import disk, parts, stores
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.publishing import make_store_folder, publish, remove_durably
from rsmdask.storage.temporary import is_temporary

Manifest = dict[str, Any]
"""JSON values. "model" and any "training_part" name a part, and "segments" lists the others."""

KIND = "gallery"

_LOCK = ".rsmdask-lock"
_UNLOCKED_READS = 2
_LOCK_POLL_SECONDS = 0.01
_Result = TypeVar("_Result")

logger = logging.getLogger(__name__)


def is_gallery(location: Location) -> bool:
    if not location.is_local:
        return False
    mark = f'"rsmdask_kind": "{KIND}"'.encode()
    return (location / _LOCK).exists() or mark in _root(location)


@dataclass(frozen=True)
class GalleryStore:
    folder: Path

    @property
    def location(self) -> Location:
        return Location(str(self.folder), private=True)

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
        location, content = self.location, _root(self.location)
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
        with self._locked():  # or busy writers could starve a long search
            return reader(self.manifest())

    def check_vacant(self) -> None:
        root = stores.check_writable(self.location, KIND)
        if root and "model" in root.attrs:
            raise InputError(f"{self.folder} holds a gallery already. Use another path, or enrol.")

    @contextlib.contextmanager
    def creating(self) -> Iterator["Writer"]:
        """The writer of a new gallery, in a folder that only its owner can enter."""
        self.check_vacant()
        make_store_folder(self.location)
        with self._locked():
            self.check_vacant()
            with self._writer({}) as writer:
                writer.publish({})  # claims the folder, so that a killed run can be repeated
                yield writer

    @contextlib.contextmanager
    def writing(self) -> Iterator["Writer"]:
        """The writer of this gallery, once any other has finished."""
        self.manifest()  # no lock file is left in a folder that is not a gallery
        with self._locked(), self._writer(self.manifest()) as writer:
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
    def _locked(self) -> Iterator[None]:
        """Hold the gallery's lock, which the system lifts if its holder dies."""
        import filelock

        lock = filelock.FileLock(
            self.folder / _LOCK,
            mode=disk.PRIVATE_FILE,
            fallback_to_soft=False,
            preserve_lock_file=True,
        )
        with self.location.access("lock"):
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                logger.info("Waiting for another command that is using the gallery.")
                lock.acquire(poll_interval=_LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            lock.release()


@dataclass
class Writer:
    """The holder of a gallery's lock. Nothing that it adds shows before `publish`."""

    folder: Path
    manifest: Manifest

    @property
    def _location(self) -> Location:
        return GalleryStore(self.folder).location

    def add(self, kind: str, arrays: Mapping[str, np.ndarray]) -> parts.Part:
        return parts.write_part(self.folder, kind, arrays)

    def publish(self, changes: Manifest) -> None:
        """Change the manifest for good, and delete the parts that it no longer names."""
        generation = {"generation": self.manifest.get("generation", 0) + 1}
        manifest = self.manifest | changes | generation | stores.identity(KIND)
        root = stores.group_root(KIND, manifest, {})
        publish(self._location, {stores.ROOT: root}, obsolete=self._unnamed(manifest))
        self.manifest = manifest

    def remove_leftovers(self) -> None:
        """Delete whatever a writer made and the manifest on the disk does not name."""
        content = _root(self._location)
        manifest = stores.parse_root(self._location, content).attrs if content else {}
        self._location.sync()  # the manifest, before the parts that an older one needs go
        remove_durably(self._location, self._unnamed(manifest))

    def _unnamed(self, manifest: Manifest) -> list[str]:
        segments = (name for name, *_ in manifest.get("segments", ()))
        named = {_LOCK, manifest.get("model"), manifest.get("training_part"), *segments}
        return [
            name
            for name in self._location.entries()
            if name not in named and (parts.NAME.fullmatch(name) or self._is_draft(name))
        ]

    def _is_draft(self, name: str) -> bool:
        return is_temporary(name) and (self.folder / name).is_file()


def _root(location: Location) -> bytes:
    return (location / stores.ROOT).read() or b""
