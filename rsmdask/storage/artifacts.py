"""Single files that rsmdask makes for people: figures, contact sheets and pages."""

import tempfile
from pathlib import Path

from rsmdask.errors import InputError
from rsmdask.storage.location import Location, PathLike, temporary_name

MARKER = "Made by rsmdask"  # by which it knows a file as its own, and so may replace it

_HEAD = 4096


def check_permission(output: Location) -> None:
    """Refuse, before long work, a file or a store on a disk where nothing can be written."""
    if not output.is_local:
        return
    path = Path(output.url)
    try:
        folder = path if path.is_dir() else next(filter(Path.exists, path.parents))
        tempfile.TemporaryFile(prefix=temporary_name(), dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Use another path.") from error


def check_artifact(path: PathLike) -> None:
    """Refuse, before long work, a path that holds something that rsmdask did not write."""
    file = Location.of(path)
    if file.exists() and MARKER.encode() not in (file.read() or b"")[:_HEAD]:
        raise InputError(f"{file} exists and rsmdask did not write it. Use another path.")
    check_permission(file)


def check_folder(path: PathLike, purpose: str) -> Location:
    """Refuse a file where a folder is wanted."""
    if (folder := Location.of(path)).read() is not None:
        raise InputError(f"{folder} is a file. Give a folder for {purpose}.")
    return folder


def write_artifact(path: PathLike, content: bytes) -> None:
    """Write ``content``, which has `MARKER` in its first 4 kB."""
    check_artifact(path)
    Location.of(path).write(content)
