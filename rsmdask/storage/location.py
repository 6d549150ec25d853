"""A file or a folder, on a disk or in an S3 bucket. Files are replaced whole or not at all."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from rsmdask.errors import InputError, RsmdaskError
from rsmdask.storage import disk, s3
from rsmdask.storage.temporary import is_temporary, temporary_name

PathLike = str | os.PathLike[str]

TRANSFERS = 8  # at once; object stores are slow for each and fast for many


@dataclass(frozen=True)
class Location:
    """An absolute path or an ``s3://`` URL. It holds no credentials, so tasks may carry it.

    What is written at or below a ``private`` one on a disk can be read only by its owner.
    """

    url: str
    private: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, path: PathLike, *, private: bool = False) -> "Location":
        text = os.fspath(path)
        if re.match(f"{s3.SCHEME}[^/]", text):
            return cls(text.rstrip("/"), private)
        if re.search(r"\w\w://", text):  # C://data is a path on Windows
            raise InputError(f"{text} is neither a path nor an s3://BUCKET URL.")
        return cls(str(Path(text).expanduser().resolve()), private)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        slash = os.sep if self.is_local else "/"
        return Location(self.url.rstrip(slash) + slash + name.replace("/", slash), self.private)

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(s3.SCHEME)

    @property
    def is_bucket(self) -> bool:
        """Whether this is the root of a bucket, which has nothing beside it."""
        return not self.is_local and s3.is_bucket(self.url)

    @property
    def parent(self) -> "Location":
        url = os.path.dirname(self.url) if self.is_local else self.url.rpartition("/")[0]  # noqa: PTH120
        return Location(url, self.private)

    def read(self) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        with self.access("read") as system:
            return system.read(self.url)

    def write(self, content: bytes) -> None:
        """Create or replace this file in one step."""
        if not self.is_local:
            return self.create(content)
        staged = self.parent / temporary_name()
        with self.access("write"):
            try:
                disk.create(staged.url, content, self.private)
                disk.move(staged.url, self.url, self.private)
            except BaseException:
                disk.remove(staged.url)
                raise

    def create(self, content: bytes | memoryview) -> None:
        """Write a file that is not there yet, and that no reader looks for."""
        with self.access("write") as system:
            system.create(self.url, content, self.private)

    def move_to(self, target: "Location") -> None:
        """Move this file, or on a disk this folder, in one step."""
        with target.access("write") as system:
            system.move(self.url, target.url, target.private)

    def sync(self) -> None:
        """Make this folder's list of names survive a power loss."""
        with self.access("write to") as system:
            system.sync(self.url)

    def exists(self) -> bool:
        with self.access("read") as system:
            return system.exists(self.url)

    def entries(self) -> list[str]:
        """The names directly in this folder; a file gives its own."""
        with self.access("list") as system:
            return system.entries(self.url)

    def is_vacant(self) -> bool:
        """Whether nothing is here but, at most, an empty folder or an interrupted write."""
        with self.access("list") as system:
            return system.is_vacant(self.url)

    def files(self) -> list[str]:
        """The finished files below this folder, relative to it and with / between names."""
        with self.access("list") as system:
            return [name for name in system.files(self.url) if not is_temporary(name)]

    def last_change(self) -> float:
        """When anything at or below it was last written, in seconds since the epoch."""
        with self.access("list") as system:
            return system.last_change(self.url)

    def remove(self) -> None:
        """Remove this file, if it is there."""
        with self.access("remove") as system:
            system.remove(self.url)

    def remove_folder(self) -> None:
        """Remove a file or a folder that rsmdask made for itself, with all that it holds."""
        if self.is_local:
            with self.access("remove"):
                disk.remove_folder(self.url)
        else:
            in_parallel(Location.remove, [self / name for name in self.files()])

    @contextlib.contextmanager
    def access(self, verb: str) -> Iterator[ModuleType]:
        """Gives `disk` or `s3`, and turns their errors, such as a full disk, into a message."""
        try:
            yield disk if self.is_local else s3
        except RsmdaskError:
            raise
        except Exception as error:  # botocore's errors share no base with OSError
            if self.is_local and not isinstance(error, OSError):
                raise
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            raise RsmdaskError(f"Cannot {verb} {self}: {cause}.") from error


def in_parallel(transfer: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """``list(map(transfer, items))``, several at a time."""
    if len(items := list(items)) <= 1:
        return list(map(transfer, items))
    with ThreadPoolExecutor(TRANSFERS) as pool:
        return list(pool.map(transfer, items))
