"""Single files that rsmdask makes for people: figures, contact sheets and pages.

Each carries a checksum of itself, and is replaced only while that still holds.
"""

import itertools
import logging
import zlib
from pathlib import Path

from rsmdask.errors import InputError
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.temporary import temporary_name

MARKER = "Made by rsmdask"

_HEAD = 4096
_CHECKSUM = b"rsmdask-crc32"
_PNG, _PNG_HEADER_BYTES = b"\x89PNG", 33

logger = logging.getLogger(__name__)


def check_permission(output: Location) -> None:
    """Refuse, before long work, a file or a store on a disk where nothing can be written."""
    if not output.is_local:
        return
    path = Path(output.url)
    try:
        folder = path if path.is_dir() else next(filter(Path.exists, path.parents))
        (trial := folder / temporary_name()).touch()
        trial.unlink(missing_ok=True)
    except StopIteration:  # a drive that Windows does not have
        raise InputError(f"Cannot write {output}: there is no such disk.") from None
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Use another path.") from error


def check_artifact(path: PathLike) -> None:
    """Refuse, before long work, a file that rsmdask did not write, or that was edited since."""
    file = Location.of(path)
    content = file.read() or b""
    if file.exists() and not _lacks_checksum(content):
        if _CHECKSUM not in content[:_HEAD]:
            raise InputError(f"{file} exists and rsmdask did not write it. Use another path.")
        if not _is_unchanged(content):
            raise InputError(
                f"{file} was edited after rsmdask wrote it. Move it, or use another path."
            )
    check_permission(file)


def check_folder(path: PathLike, purpose: str) -> Location:
    """Refuse a file where a folder is wanted."""
    if (folder := Location.of(path)).read() is not None:
        raise InputError(f"{folder} is a file. Give a folder for {purpose}.")
    return folder


def write_artifact(path: PathLike, content: bytes, *, private: bool = False) -> None:
    """Write a PNG or an HTML file, with its checksum in it. ``private`` shuts other users out."""
    check_artifact(path)
    file = Location.of(path, private=private)
    if _lacks_checksum(file.read() or b""):
        names = (Location(f"{file}.old{number or ''}") for number in itertools.count())
        kept = next(name for name in names if not name.exists())
        file.move_to(kept)
        logger.info(f"An older rsmdask wrote {file}. It is kept as {kept}.")
    at = _place_of_checksum(content)
    file.write(content[:at] + _checksum_field(content) + content[at:])


def remove_artifact(path: PathLike) -> None:
    """Remove the file, if it is as rsmdask wrote it."""
    if _is_unchanged((file := Location.of(path)).read() or b""):
        file.remove()


def _lacks_checksum(content: bytes) -> bool:
    """Whether it is from rsmdask 0.1, whose files do not show whether they were edited."""
    return MARKER.encode() in content[:_HEAD] and _CHECKSUM not in content[:_HEAD]


def _is_unchanged(content: bytes) -> bool:
    at = _place_of_checksum(content)
    end = at + len(_checksum_field(content[:at]))
    return content[at:end] == _checksum_field(content[:at] + content[end:])


def _place_of_checksum(content: bytes) -> int:
    """After a PNG file's header, or after a page's doctype."""
    return _PNG_HEADER_BYTES if content.startswith(_PNG) else content.find(b">") + 1


def _checksum_field(content: bytes) -> bytes:
    """A PNG text chunk or an HTML comment."""
    if not content.startswith(_PNG):
        return b"\n<!-- %s %08x -->" % (_CHECKSUM, zlib.crc32(content))
    text = b"%s\0%08x" % (_CHECKSUM, zlib.crc32(content))
    return len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)
