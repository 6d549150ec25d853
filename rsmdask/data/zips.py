"""List and read the members of zips, as Windows, macOS and other tools write them."""

import contextlib
import functools
import lzma
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

_DEFLATE64 = 9
METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    _DEFLATE64,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
)

_MARKED_UTF8, _UNICODE_PATH = 0x800, 0x7075
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field
_INFLATED_AT_ONCE = 4096  # bytes of input, which can grow to 120 MB
# In Big5, GBK and Shift JIS, the second byte of a letter may be the one that means a backslash.
_LETTER_OR_BACKSLASH = re.compile(rb"(?P<letter>[\x81-\xfe][\x40-\xfe])|\\")


def archive(path: str) -> zipfile.ZipFile:
    """The zip at ``path``, which stays open until `closing_zips` ends."""
    status = os.stat(path)  # noqa: PTH116 (faster)
    return _parsed(path, status.st_ino, status.st_mtime_ns, status.st_size)


@contextlib.contextmanager
def closing_zips() -> Iterator[None]:
    """Afterwards, close the zips that this process keeps open to read images from."""
    try:
        yield
    finally:
        _parsed.cache_clear()


def member_names(members: list[zipfile.ZipInfo]) -> list[str]:
    """Each member's path, with / between its names. Bytes that are not UTF-8 are escaped."""
    stored = list(map(_stored_name, members))
    names = list(map(_with_slashes, stored))
    if names != stored:  # the zip's separator is the backslash, which may follow a one-byte letter
        names = [name if b"/" in name else name.replace(b"\\", b"/") for name in names]
    texts = (name.replace(b"\\", rb"\x5c").decode(errors="backslashreplace") for name in names)
    return [text.removeprefix("./").replace("/./", "/") for text in texts]


def read_member(path: str, index: int) -> bytes:
    """A member's bytes, and never more of them than the zip's directory declares."""
    opened = archive(path)
    member = opened.infolist()[index]
    if member.compress_type == _DEFLATE64:
        return _inflate64(path, member)
    with opened.open(member) as stream:
        return stream.read(member.file_size)


@functools.lru_cache(maxsize=2)  # a source and its probes
def _parsed(path: str, *version: int) -> zipfile.ZipFile:
    """Parse a zip once in each process, and again only if its file's ``version`` changes.

    Parsing the directory in every task would take quadratic time.
    """
    return zipfile.ZipFile(path)


def _stored_name(member: zipfile.ZipInfo) -> bytes:
    """A member's name in its Unicode Path field, unless it was renamed since; or else its own."""
    name = member.orig_filename.encode("utf-8" if member.flag_bits & _MARKED_UTF8 else "cp437")
    extra = member.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + length], extra[4 + length :]
        if kind == _UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(name)):
            return field[5:] or name
    return name


def _with_slashes(name: bytes) -> bytes:
    """The name with / for each backslash that is not half of a letter."""
    try:
        name.decode()  # macOS and Linux write UTF-8 without saying so
    except UnicodeDecodeError:
        return _LETTER_OR_BACKSLASH.sub(lambda match: match["letter"] or b"/", name)
    return name.replace(b"\\", b"/")


def _inflate64(path: str, member: zipfile.ZipInfo) -> bytes:
    """Read a member that Windows packed by Deflate64, which zipfile lacks."""
    import inflate64

    inflater, content, left = inflate64.Inflater(), bytearray(), member.compress_size
    with Path(path).open("rb") as file:
        file.seek(member.header_offset)
        header = file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        file.seek(sum(_LOCAL_HEADER.unpack(header)), os.SEEK_CUR)
        while len(content) < member.file_size and (part := file.read(min(left, _INFLATED_AT_ONCE))):
            content += inflater.inflate(part)
            left -= len(part)
    if (len(content), zlib.crc32(content)) != (member.file_size, member.CRC):
        raise zipfile.BadZipFile("its checksum differs")
    return bytes(content)
