"""Files on a disk, by the calls that work alike on Linux, macOS, Windows and NFS."""

# With pathlib throughout, parsing paths would take a quarter of the time of a small publication.
# ruff: noqa: PTH102, PTH110, PTH112, PTH113, PTH114, PTH116, PTH119, PTH120, PTH208

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from rsmdask.storage.temporary import is_temporary

PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600

ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)

_Result = TypeVar("_Result")
# What others' writing causes for a moment. NFS calls a file stale once another machine has replaced
# it, and Windows denies access to one that is being read or replaced.
_PASSING = {errno.ESTALE, errno.EACCES} if os.name == "nt" else {errno.ESTALE}
_PAUSES = [0.001 * 2**attempt for attempt in range(11)]


def patiently(call: Callable[[], _Result]) -> _Result:
    """``call()``, tried again for two seconds while its error may pass."""
    for pause in _PAUSES:
        try:
            return call()
        except OSError as error:
            if error.errno not in _PASSING:
                raise
        time.sleep(pause)
    return call()


def read(path: str) -> bytes | None:
    with contextlib.suppress(*ABSENT):
        return patiently(lambda: None if os.path.isdir(path) else Path(path).read_bytes())
    return None


def create(path: str, content: bytes | memoryview, private: bool) -> None:
    """Write a new file and sync its content. Its name survives a crash only after `sync`."""
    make_folder(os.path.dirname(path), private)
    mode = PRIVATE_FILE if private else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def make_folder(path: str, private: bool) -> None:
    """Make a folder and its missing parents."""
    if not os.path.isdir(path):
        if (parent := os.path.dirname(path)) != path and not os.path.exists(parent):
            make_folder(parent, private)
        with contextlib.suppress(FileExistsError):  # another thread was first
            os.mkdir(path, PRIVATE_FOLDER if private else 0o777)


def move(source: str, target: str, private: bool) -> None:
    make_folder(os.path.dirname(target), private)
    patiently(lambda: Path(source).replace(target))


def sync(path: str) -> None:
    """Make the names in a folder durable, where the system lets a program ask for that."""
    try:
        folder = os.open(path, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder
        return
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as on SMB shares
            raise
    finally:
        os.close(folder)


def exists(path: str) -> bool:
    return patiently(Path(path).exists)


def entries(path: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return patiently(lambda: os.listdir(path))
    return [os.path.basename(path)] if os.path.isfile(path) else []


def is_vacant(path: str) -> bool:
    return all(map(is_temporary, entries(path)))


def files(path: str) -> list[str]:
    def pass_over_absent(error: OSError) -> None:
        if not isinstance(error, ABSENT):
            raise error

    found = []
    for folder, _, names in patiently(lambda: list(os.walk(path, onerror=pass_over_absent))):
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(path).parts)
        found += [prefix + name for name in names]
    return found


def last_change(path: str) -> float:
    return max(each.stat().st_mtime for each in (Path(path), *Path(path).rglob("*")))


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        patiently(Path(path).unlink)


def remove_folder(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        return remove(path)
    with contextlib.suppress(FileNotFoundError):
        return patiently(lambda: shutil.rmtree(path))


def remove_empty_folders(path: str) -> None:
    for folder, _, _ in os.walk(path, topdown=False):
        with contextlib.suppress(OSError):
            Path(folder).rmdir()


def is_public(paths: Iterable[str]) -> bool:
    """Whether every user of this machine may read each of these files or folders.

    That takes the right to read it, and to enter every folder above it, wherever links lead.
    """
    if os.name != "posix":  # its permission bits say nothing
        return False
    folders: set[str] = set()
    above: set[Path] = set()
    for path in paths:
        folder = os.path.dirname(path)
        if folder not in folders:
            folders.add(folder)
            real = Path(folder).resolve()
            above |= {real, *real.parents, *Path(path).parents}
        if os.path.islink(path):
            above.update(Path(path).resolve().parents)
        if os.stat(path).st_mode & 0o044 != 0o044:
            return False
    return all(folder.stat().st_mode & 0o011 == 0o011 for folder in above)
