"""A folder of exports. A CSV file has no room for a marker, so a list says which files are ours."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from rsmdask.errors import InputError
from rsmdask.storage.artifacts import MARKER, check_artifact, check_folder, write_artifact
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.stores import checksum

Files = Mapping[str, Callable[[], bytes]]
"""By name, each made only when it is written."""

_LIST = "checksums.json"


@dataclass(frozen=True)
class ExportFolder:
    """A file is replaced or removed only while it holds what rsmdask wrote."""

    location: Location
    written: dict[str, list[int]]

    @classmethod
    def at(cls, path: PathLike, names: Iterable[str]) -> "ExportFolder":
        """Refuse, before anything is written, a folder where one of ``names`` is the user's."""
        location = check_folder(path, "the exports")
        check_artifact(str(location / _LIST))
        try:
            written = json.loads((location / _LIST).read() or '{"files": {}}')["files"]
        except (ValueError, KeyError) as error:
            raise InputError(f"{location / _LIST} is damaged. Use another folder.") from error
        folder = cls(location, {n: sums for n, sums in written.items() if _stays_inside(n)})
        for name in names:
            if (location / name).exists() and not folder._is_ours(name):
                raise InputError(
                    f"{location / name} was edited, or rsmdask did not write it. "
                    "Move it, or use another folder."
                )
        return folder

    def write(self, files: Files) -> list[str]:
        """Also remove what an earlier export left, which would pass for part of this one."""
        for name in self.written.keys() - files.keys():
            if self._is_ours(name):
                (self.location / name).remove()
            del self.written[name]
        for name, make in files.items():
            content = make()
            # Listed first, beside the old content, so that a stop leaves either one known.
            self.written.setdefault(name, []).append(checksum(content))
            self._save_list()
            (self.location / name).write(content)
            del self.written[name][:-1]
        self._save_list()
        return [str(self.location / name) for name in files]

    def _is_ours(self, name: str) -> bool:
        content = (self.location / name).read()
        return content is not None and checksum(content) in self.written.get(name, ())

    def _save_list(self) -> None:
        content = json.dumps({"about": MARKER, "files": self.written}, indent=1)
        write_artifact(str(self.location / _LIST), content.encode())


def _stays_inside(name: str) -> bool:
    return ".." not in PurePosixPath(name).parts
