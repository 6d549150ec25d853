"""Names for what is not yet part of a store. Each says which process is writing it."""

import contextlib
import functools
import hashlib
import os
import re
import socket
import uuid
from pathlib import Path

UNFINISHED = ".partial"

_PREFIX = ".rsmdask-"
_WRITER = re.compile(rf"{re.escape(_PREFIX)}([0-9a-f]+)-(\d+)-")


def temporary_name(suffix: str = UNFINISHED) -> str:
    """A fresh name."""
    return f"{_PREFIX}{_account()}-{os.getpid()}-{uuid.uuid4().hex[:12]}{suffix}"


def is_temporary(path: str) -> bool:
    return path.rpartition("/")[2].startswith(_PREFIX)


def is_writer_alive(name: str) -> bool | None:
    """Whether the process that chose this name still runs, or None if it cannot be seen here."""
    import psutil

    if not (writer := _WRITER.match(name)) or writer[1] != _account():
        return None
    try:
        return psutil.Process(int(writer[2])).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


@functools.cache
def _account() -> str:
    """A hash of this user, machine and container, within which a process number means one thing."""
    marks = [socket.gethostname(), os.path.expanduser("~")]  # noqa: PTH111 (it never raises)
    with contextlib.suppress(OSError):
        marks.append(str(Path("/proc/self/ns/pid").readlink()))
        marks.append(Path("/etc/machine-id").read_text(encoding="ascii"))
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:12]
