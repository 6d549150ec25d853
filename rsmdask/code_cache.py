"""Where compiled code is kept between runs. It is pickles, so only the user may reach it."""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

MOST_BYTES = 200 << 20

_PACKAGE = Path(__file__).parent
_LOCK_SECONDS = 10  # a save takes milliseconds
_USER = os.getuid() if hasattr(os, "getuid") else None  # Windows numbers no users


def folder_for(setup: str) -> Path | None:
    """The folder for code that is compiled from this package, as its source is now.

    A kernel's machine code includes functions and constants of other modules, so a change to any
    module gives another folder.

    Parameters
    ----------
    setup : str
        All else that decides the machine code, such as the processor and the compiler's version.

    Returns
    -------
    pathlib.Path or None
        None if there is no private place to keep it.
    """
    key = hashlib.sha256(f"{sys.version} {setup} {source_hash()}".encode()).hexdigest()[:24]
    for root in _roots():
        with contextlib.suppress(OSError):
            root.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(root):
                folder = root / key
                folder.mkdir(exist_ok=True)
                os.utime(folder)  # in use, for `_prune`
                if os.access(folder, os.W_OK):
                    return folder
    return None


@functools.cache
def source_hash() -> str:
    """A hash of every module of the package."""
    hashed = hashlib.sha256()
    for file in sorted(_PACKAGE.rglob("[!.]*.py")):  # editors keep hidden files among them
        hashed.update(file.relative_to(_PACKAGE).as_posix().encode())
        hashed.update(hashlib.sha256(file.read_bytes()).digest())
    return hashed.hexdigest()


@contextlib.contextmanager
def saving(folder: Path) -> Iterator[None]:
    """Let one process at a time save to ``folder``, where the file system has locks."""
    _prune(folder.parent)
    with contextlib.ExitStack() as lock:
        with contextlib.suppress(OSError, NotImplementedError):
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)  # it may have been deleted
            lock.enter_context(FileLock(folder / "lock", timeout=_LOCK_SECONDS))
        yield


@functools.cache
def _prune(root: Path) -> None:
    """Once in a process, remove the folders that were used longest ago, down to `MOST_BYTES`."""
    with contextlib.suppress(OSError):  # another process is at it
        total = 0
        for folder in sorted(root.iterdir(), key=os.path.getmtime, reverse=True):
            total += sum(file.stat().st_size for file in [folder, *folder.rglob("*")])
            if total > MOST_BYTES:
                shutil.rmtree(folder)


def _roots() -> Iterator[Path]:
    name = f"rsmdask-{_USER or 0}"
    for setting in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        if folder := os.environ.get(setting):
            yield Path(folder, name)
    with contextlib.suppress(RuntimeError):  # a user without a home
        yield Path.home() / ".cache" / name
    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir(), name)


def _is_private(folder: Path) -> bool:
    """No other user can have filled it, or can put another in its place."""
    if _USER is None:  # on Windows, a user's home and temporary folder are closed to others
        return True
    own, parent = folder.lstat(), folder.parent.stat()
    is_closed = stat.S_ISDIR(own.st_mode) and own.st_uid == _USER and not own.st_mode & 0o077
    others_write = stat.S_IWOTH if parent.st_uid == _USER else stat.S_IWOTH | stat.S_IWGRP
    is_fixed = parent.st_mode & stat.S_ISVTX or not parent.st_mode & others_write
    return bool(is_closed and is_fixed and parent.st_uid in (0, _USER))
