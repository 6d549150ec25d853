"""A file or a folder, on a disk or in an S3 bucket. Files are replaced whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from rsmdask.errors import InputError, RsmdaskError
from rsmdask.storage.disk import write_new

PathLike = str | os.PathLike[str]

TRANSFERS = 8  # at once; object stores are slow for each and fast for many

_S3 = "s3://"
_TEMPORARY = ".rsmdask-"


@dataclass(frozen=True)
class Location:
    """An absolute path or an ``s3://`` URL. It holds no credentials, so tasks may carry it."""

    url: str

    @classmethod
    def of(cls, path: PathLike) -> "Location":
        text = os.fspath(path)
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise InputError(f"{text} is neither a path nor an s3:// URL.")
        return cls(str(Path(text).expanduser().resolve()))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(_S3)

    def read(self) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        absent = (FileNotFoundError, NotADirectoryError, IsADirectoryError)
        with self._access("read") as files, contextlib.suppress(*absent):
            return files.cat_file(self.url)
        return None

    def write(self, content: bytes) -> None:
        with self._access("write") as files:
            if self.is_local:
                _replace_durably(Path(self.url), content)
            else:
                files.pipe_file(self.url, content)

    def exists(self) -> bool:
        with self._access("read") as files:
            return files.exists(self.url)

    def entries(self) -> list[str]:
        """The names directly in this folder; a file gives its own."""
        with self._access("list") as files, contextlib.suppress(FileNotFoundError):
            return [Path(name).name for name in files.ls(self.url, detail=False)]
        return []

    def is_vacant(self) -> bool:
        """Whether nothing is here but, at most, an empty folder or an interrupted write."""
        return all(is_temporary(name) for name in self.entries())

    def files(self) -> list[str]:
        """The finished files below this folder, relative to it."""
        prefix = self.url.removeprefix(_S3) + "/"
        with self._access("list") as files:
            names = files.find(self.url)
        return [name.removeprefix(prefix) for name in names if not is_temporary(name)]

    def remove(self) -> None:
        """Remove this file, if it is there."""
        with self._access("remove") as files, contextlib.suppress(FileNotFoundError):
            files.rm_file(self.url)

    def remove_folder(self) -> None:
        """Remove a folder that rsmdask made for itself, with all that it holds."""
        for name in self.files():
            (self / name).remove()
        if self.is_local and self.exists():
            with self._access("remove") as files:
                files.rm(self.url, recursive=True)

    def move_to(self, target: "Location") -> None:
        """Move this file, or on a disk this folder, in one step."""
        with target._access("write") as files:
            if self.is_local:
                Path(target.url).parent.mkdir(parents=True, exist_ok=True)
                Path(self.url).replace(target.url)
            else:
                files.cp_file(self.url, target.url)
                files.rm_file(self.url)

    @contextlib.contextmanager
    def _access(self, verb: str) -> Iterator[fsspec.AbstractFileSystem]:
        try:
            yield fsspec.filesystem("file" if self.is_local else "s3", use_listings_cache=False)
        except ImportError as error:
            raise InputError(f"{self} needs the s3 extra: pip install '.[s3]'") from error
        except Exception as error:  # botocore's errors share no base with OSError
            cause = getattr(error, "strerror", None) or error
            raise RsmdaskError(f"Cannot {verb} {self}: {cause}.") from error


def in_parallel(transfer: Callable[[Any], Any], names: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        return list(pool.map(transfer, names))


def temporary_name(suffix: str = ".partial") -> str:
    """A fresh name for something that is not yet part of a store."""
    return f"{_TEMPORARY}{uuid.uuid4().hex}{suffix}"


def is_temporary(path: str) -> bool:
    return Path(path).name.startswith(_TEMPORARY)


def _replace_durably(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(temporary_name())
    try:
        write_new(draft, content, opener=None)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
