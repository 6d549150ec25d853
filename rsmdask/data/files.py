"""Find the image files of a folder or a zip, and read their bytes wherever a task runs."""

import os
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsmdask.data import zips
from rsmdask.data.decoding import IMAGE_SUFFIXES, UnreadableImageError, decode_image
from rsmdask.errors import InputError
from rsmdask.storage.location import Location, PathLike
from rsmdask.storage.stores import ROOT

MOST_FILES = 2_000_000
MOST_FILE_BYTES = 256 << 20
MOST_ZIP_BYTES = 64 << 30

# File names by the reason why they were left out.
Skipped = dict[str, list[str]]

_SYSTEM_FILE = re.compile(r"(?:^|/)(?:\.|__MACOSX/|@eaDir/|Thumbs\.db$|desktop\.ini$)", re.I)


class ImageFile(NamedTuple):
    """An image file, or a zip's member. ``name`` is for people; ``path`` is absolute."""

    name: str
    path: str
    member: int | None = None  # its place in the zip, since two may have one stored name

    def load(self, photo_side: int | None = None) -> np.ndarray:
        return decode_image(self.read(), self.name, photo_side)

    def checksum(self) -> int:
        if self.member is None:
            return zlib.crc32(self.read())
        return zips.archive(self.path).infolist()[self.member].CRC

    def read(self) -> bytes:
        try:
            if self.member is None:
                with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123 (faster)
                    _check_size(self.name, size := os.fstat(file.fileno()).st_size)
                    return file.read(size)
            return zips.read_member(self.path, self.member)
        except InputError:
            raise
        except FileNotFoundError as error:
            raise InputError(
                f"{self.path} is not there for the worker that must read it. "
                "Keep the source in place, at a path that every worker sees."
            ) from error
        except (OSError, IndexError, *zips.ZIP_ERRORS) as error:
            cause = getattr(error, "strerror", None) or error
            fault = f"cannot be read ({cause}). Replace or remove it."
            raise UnreadableImageError(self.name, fault) from error


def existing_path(source: PathLike) -> Path:
    if not os.fspath(source):  # an unset shell variable must not mean the current folder
        raise InputError("The source is empty text. Give a path.")
    path = Path(source).expanduser().absolute()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on some mistyped paths)
        raise InputError(f"{os.fspath(source)} does not exist. Give a path on this machine.")
    return path


def is_store(source: PathLike) -> bool:
    """Whether this names a Zarr store, on a disk or on S3, and not images to read."""
    return not Location.of(source).is_local or (existing_path(source) / ROOT).exists()


def list_images(source: PathLike) -> tuple[list[ImageFile], Skipped]:
    """The images in a folder or a zip, or one image file; and the files that are not images."""
    path = existing_path(source)
    if path.is_dir():
        files = _folder_files(path)
    elif path.suffix.lower() == ".zip":
        files = _zip_files(path)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        return [ImageFile(as_typed(path.name), str(path))], {}
    else:
        raise InputError(f"{path} is not an image, a folder or a zip. Unpack other archives first.")

    images: list[ImageFile] = []
    skipped: Skipped = {}
    for count, file in enumerate(files):
        if count == MOST_FILES:
            raise InputError(f"{path} has over {MOST_FILES:,} files, the limit. Split it.")
        if _SYSTEM_FILE.search(file.name):
            skipped.setdefault("hidden or system file", []).append(file.name)
        elif file.name.lower().endswith(IMAGE_SUFFIXES):
            images.append(file)
        else:
            skipped.setdefault("not an image type that rsmdask reads", []).append(file.name)
    if not images:
        others = sorted(name for names in skipped.values() for name in names)
        found = f", only files such as {others[0]}" if others else ""
        raise InputError(f"{path} holds no images{found}. Give BMP, JPEG, PNG or TIFF files.")
    return sorted(images), skipped


def _folder_files(root: Path) -> Iterator[ImageFile]:
    pending: list[tuple[Path, str, tuple[Path, ...]]] = [(root, "", ())]
    while pending:
        folder, prefix, above = pending.pop()
        if (real := folder.resolve()) in above:  # a link back up the tree
            continue
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
        for entry in entries:
            name = prefix + as_typed(entry.name)
            if entry.is_dir():
                pending.append((Path(entry.path), f"{name}/", (*above, real)))
            elif entry.is_file():
                yield ImageFile(name, entry.path)
            elif name.lower().endswith(IMAGE_SUFFIXES) and not _SYSTEM_FILE.search(name):
                raise InputError(f"{entry.path} is a broken link or a special file. Remove it.")


def _zip_files(path: Path) -> Iterator[ImageFile]:
    location = str(path)
    try:
        members = zips.archive(location).infolist()
    except (OSError, *zips.ZIP_ERRORS) as error:
        raise InputError(f"{path} is not a complete zip ({error}). Fetch it again.") from error
    if sum(member.file_size for member in members) > MOST_ZIP_BYTES:
        raise InputError(
            f"{path} unpacks to over {MOST_ZIP_BYTES >> 30} GiB, the limit for a zip. "
            "Unpack it and give the folder."
        )
    seen = set()
    names = map(as_typed, zips.member_names(members))
    for index, (member, name) in enumerate(zip(members, names, strict=True)):
        if name.endswith("/"):
            continue
        if name.lower().endswith(IMAGE_SUFFIXES):
            _check_size(name, member.file_size)
            if member.flag_bits & 1:
                raise InputError(f"{path} needs a password. Unpack it and give the folder.")
            if member.compress_type not in zips.METHODS:
                raise InputError(
                    f"{path} is packed by a method that rsmdask lacks (number "
                    f"{member.compress_type}). Unpack it and give the folder."
                )
            if name in seen:
                raise InputError(f"{path} holds two files named {name}. Zip the folder afresh.")
            seen.add(name)
        yield ImageFile(name, location, index)


def _check_size(name: str, size: int) -> None:
    if size > MOST_FILE_BYTES:
        fault = f"is over {MOST_FILE_BYTES >> 20} MiB, the limit for an image file."
        raise UnreadableImageError(name, f"{fault} Shrink or remove it.")


def as_typed(name: str) -> str:
    """A name as it would be typed: macOS stores accents apart. Non-UTF-8 bytes are escaped."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
