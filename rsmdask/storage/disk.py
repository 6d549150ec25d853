"""Writing files that survive a crash, and that by default only their owner can read."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rsmdask.errors import RsmdaskError

FOLDER_MODE, FILE_MODE = 0o700, 0o600


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, FILE_MODE)


def write_new(path: Path, content: bytes | memoryview, opener: Any = private_opener) -> None:
    """Create a file and sync its content. Its name survives a crash only after `sync_folder`.

    With ``opener=None``, the umask decides who may read it.
    """
    with open(path, "xb", opener=opener) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextlib.contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's errors, such as a full disk, into a message."""
    try:
        yield
    except OSError as error:
        raise RsmdaskError(f"Cannot {verb} {path}: {error.strerror or error}.") from error
