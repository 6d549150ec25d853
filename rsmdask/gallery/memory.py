"""What a process keeps of galleries between searches.

Parts are named by their content, so nothing here can be stale. An entry goes as soon as its files
go or change, whoever removed them, so a removed palm does not linger in a worker.
"""

import functools
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from rsmdask.runtime.memory_budget import may_keep
from rsmdask.storage.parts import Part

_IDLE_SECONDS = 1800
_TIDY_SECONDS = 1

_Value = TypeVar("_Value")


@dataclass
class _Entry:
    value: Any
    size: int
    others: tuple[Part, ...]
    files: dict[str, os.stat_result]
    used: float

    def is_current(self) -> bool:
        try:
            return [*map(_stamp, map(os.stat, self.files))] == [*map(_stamp, self.files.values())]
        except OSError:
            return False


# No lock guards it, since a forked process could inherit one that is held. Each step is atomic.
_entries: dict[tuple[Part, str], _Entry] = {}


def kept(part: Part, name: str, load: Callable[[], _Value], *others: Part) -> _Value:
    """``load()``, from memory if it is there. It stays there if the memory budget allows.

    Nothing is evicted for it: scans are cyclic, so each would evict what the next one needs.
    ``others`` are further parts that the value is made from.
    """
    entry = _entries.get((part, name))
    if entry and entry.others == others and entry.is_current():
        entry.used = time.monotonic()
        return entry.value
    files = {path: file for each in (part, *others) for path, file in each.files().items()}
    value = load()
    size = getattr(value, "nbytes", 0)  # a model is small, and always needed
    _entries.pop((part, name), None)
    if not size or may_keep(size + sum(entry.size for entry in _entries.copy().values())):
        _entries[part, name] = _Entry(value, size, others, files, time.monotonic())
        _start_tidying(os.getpid())
    return value


def tidy() -> None:
    """Drop whatever has gone from the disk, or has long been idle."""
    for key, entry in _entries.copy().items():
        if not entry.is_current() or time.monotonic() - entry.used > _IDLE_SECONDS:
            _entries.pop(key, None)


def held() -> dict[str, int]:
    """The bytes that this process keeps of each part's folder: ``client.run(held)``."""
    sizes: dict[str, int] = {}
    for (part, _), entry in _entries.copy().items():
        sizes[str(part.folder)] = sizes.get(str(part.folder), 0) + entry.size
    return sizes


def _stamp(file: os.stat_result) -> tuple[int, int]:
    return file.st_size, file.st_mtime_ns


@functools.cache
def _start_tidying(process: int) -> None:
    """Once in each process."""

    def keep_tidy() -> None:
        while True:
            time.sleep(_TIDY_SECONDS)
            tidy()

    threading.Thread(target=keep_tidy, name="rsmdask-gallery", daemon=True).start()
