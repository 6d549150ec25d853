"""Single files that rsmdask makes for people: figures, contact sheets and pages."""

from rsmdask.errors import InputError
from rsmdask.marker import MARKER
from rsmdask.storage.location import Location, PathLike

_HEAD = 4096


def check_artifact(path: PathLike) -> None:
    """Refuse, before long work, a path that holds something that rsmdask did not write."""
    file = Location.of(path)
    if file.exists() and MARKER.encode() not in (file.read() or b"")[:_HEAD]:
        raise InputError(f"{file} exists and rsmdask did not write it. Use another path.")


def write_artifact(path: PathLike, content: bytes) -> None:
    """Write ``content``, which has `MARKER` in its first 4 kB."""
    check_artifact(path)
    Location.of(path).write(content)
