"""A folder of exports. A CSV file has no room for a marker, so a list says which files are ours."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from rsmdask.errors import InputError
from rsmdask.storage.artifacts import MARKER, check_folder, check_permission
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.stores import checksum

Files = Mapping[str, Callable[[], bytes]]
"""By name, each made only when it is written."""

_LIST = "checksums.json"


@dataclass(frozen=True)
class ExportFolder:
    """A folder where a file is replaced or removed only while it holds what rsmdask wrote.

    Examples
    --------
    >>> import tempfile
    >>> files = {"a.csv": lambda: b"1,2"}
    >>> with tempfile.TemporaryDirectory() as path:
    ...     len(ExportFolder.at(path, files).write(files))
    1
    """

    location: Location
    written: dict[str, list[int]]

    @classmethod
    def at(cls, path: PathLike, names: Iterable[str]) -> "ExportFolder":
        """Refuse, before anything is written, a folder where one of ``names`` is the user's."""
        location = check_folder(path, "the exports")
        check_permission(location / _LIST)
        folder = cls(location, _read_list(location / _LIST))
        for name in names:
            folder._check(name)
        return folder

    def write(self, files: Files) -> list[str]:
        """Also remove what an earlier export left, which would pass for part of this one."""
        for name in self.written.keys() - files.keys():
            if self._is_ours(name):
                (self.location / name).remove()
            del self.written[name]
        for name, make in files.items():
            content = make()
            self._check(name)  # again, since long work may have come between
            # Listed first, beside the old content, so that a stop leaves either one known.
            self.written.setdefault(name, []).append(checksum(content))
            self._save_list()
            (self.location / name).write(content)
            del self.written[name][:-1]
        self._save_list()
        return [str(self.location / name) for name in files]

    def _check(self, name: str) -> None:
        if (self.location / name).exists() and not self._is_ours(name):
            raise InputError(
                f"{self.location / name} was edited, or rsmdask did not write it. "
                "Move it, or use another folder."
            )

    def _is_ours(self, name: str) -> bool:
        content = (self.location / name).read()
        return content is not None and checksum(content) in self.written.get(name, ())

    def _save_list(self) -> None:
        content = json.dumps({"about": MARKER, "files": self.written}, indent=1)
        (self.location / _LIST).write(content.encode())


def _read_list(file: Location) -> dict[str, list[int]]:
    if not file.exists():
        return {}
    with contextlib.suppress(ValueError):
        match json.loads(file.read() or b""):
            case {"about": about, "files": dict(files), **more} if about == MARKER and not more:
                inside = (name for name in files if ".." not in PurePosixPath(name).parts)
                return {name: files[name] for name in inside}
    raise InputError(f"{file} was edited, or rsmdask did not write it. Use another folder.")
