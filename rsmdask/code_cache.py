"""Where compiled code is kept between runs. It is pickles, so only the user may reach it."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MOST_BYTES = 200 << 20

_SOURCES = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (rsmdask[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_IS_POSIX = os.name == "posix"
_USER = os.geteuid() if _IS_POSIX else 0


def folder_for(name: str, *causes: Any) -> Path | None:
    """For the code that ``causes`` decide. None if there is no private place to keep it."""
    digest = hashlib.sha256(repr((sys.version, causes)).encode()).hexdigest()[:24]
    for root in _roots():
        with contextlib.suppress(OSError):
            root.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(root):
                folder = root / f"{name}-{digest}"
                folder.mkdir(exist_ok=True)
                os.utime(folder)  # in use, for `_prune`
                if os.access(folder, os.W_OK):
                    return folder
    return None


@functools.cache
def edition(module: str) -> str:
    """A hash of the module's source, and of all of rsmdask that it imports, however indirectly."""
    files = {Path(str(sys.modules[module].__file__))}
    while unseen := {imported for file in files for imported in _read(file)[1]} - files:
        files |= unseen
    return hashlib.sha256(b"".join(sorted(_read(file)[0] for file in files))).hexdigest()


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """One process at a time, where the file system has locks."""
    _prune(folder.parent)
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)  # in case they were cleared meanwhile
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def _prune(root: Path) -> None:
    """Once in a process, remove the code that was used longest ago, down to `MOST_BYTES`."""
    with contextlib.suppress(OSError):  # another process is at it
        total = 0
        for folder in sorted(root.glob("rsmdask.*"), key=os.path.getmtime, reverse=True):
            total += sum(file.stat().st_size for file in [folder, *folder.iterdir()])
            if total > MOST_BYTES:
                shutil.rmtree(folder)


def _roots() -> Iterator[Path]:
    for setting in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        if folder := os.environ.get(setting):
            yield Path(folder, f"rsmdask-{_USER}")
    with contextlib.suppress(RuntimeError):  # a user without a home
        yield Path.home() / ".cache" / f"rsmdask-{_USER}"
    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir(), f"rsmdask-{_USER}")


def _is_private(folder: Path) -> bool:
    """No other user can have filled it, or can put another in its place."""
    own, parent = folder.lstat(), folder.parent.stat()
    is_closed = stat.S_ISDIR(own.st_mode) and own.st_uid == _USER and not own.st_mode & 0o077
    strangers = stat.S_IWOTH if parent.st_uid == _USER else stat.S_IWOTH | stat.S_IWGRP
    is_fixed = parent.st_mode & stat.S_ISVTX or not parent.st_mode & strangers
    return not _IS_POSIX or bool(is_closed and is_fixed and parent.st_uid in (0, _USER))


@functools.cache
def _read(file: Path) -> tuple[bytes, set[Path]]:
    """A source file's hash, and the files of rsmdask that it imports."""
    source, imported = file.read_bytes(), set()
    for package, names in _IMPORT.findall(source):
        path = _SOURCES.joinpath(*package.decode().split("."))
        modules = [path, *(path / name for name in re.findall(r"\w+", names.decode()))]
        imported |= {module.with_suffix(".py") for module in modules}
        imported |= {module / "__init__.py" for module in modules}
    return hashlib.sha256(source).digest(), set(filter(Path.is_file, imported))
