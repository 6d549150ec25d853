"""How rsmdask compiles a function with Numba."""

import contextlib
import logging
import pickle
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numba
import numpy as np
from llvmlite import binding
from numba.core import event

from rsmdask import code_cache

# Dask supplies the threads, so kernels release the GIL and are never `parallel`.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_config: Any = numba.config  # its settings have no type hints
_decorating = threading.Lock()
_first_compiled_at = cache(time.monotonic)

logger = logging.getLogger(__name__)
logger.setLevel(logging.INFO)  # also in a worker, which passes the note on to the command


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk for later runs."""
    # Numba would overlook changes to other files, and the vector widths that the processor decides.
    module, setup = function.__module__, (numba.__version__, np.__version__, _config.BOUNDSCHECK)
    causes = (code_cache.edition(module), binding.get_host_cpu_features(), setup)
    if not (folder := code_cache.folder_for(module, *causes)):
        return numba.njit(**_OPTIONS)(function)
    with _decorating:
        usual = _config.CACHE_LOCATOR_CLASSES
        _config.CACHE_LOCATOR_CLASSES, _Locator.next = f"{__name__}._Locator", folder
        try:
            kernel: Any = numba.njit(cache=True, **_OPTIONS)(function)
        finally:
            _config.CACHE_LOCATOR_CLASSES = usual
    kernel.compile = partial(_compile, kernel.compile, folder, function.__name__)
    return kernel


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a compiled function, pasted in where it is used."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def _compile(attempt: Callable[[Any], Any], folder: Path, name: str, signature: Any) -> Any:
    """Get past a file that a crash cut short, and then past a disk too full to save to."""
    for _ in range(2):
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return attempt(signature)
        for file in folder.glob(f"*.{name}-*"):
            with contextlib.suppress(OSError):
                file.unlink()
    return attempt(signature)


class _Locator:
    """Numba's way to ask for a cache's place. The folder's name already says all about its code."""

    next: ClassVar[Path]

    def __init__(self) -> None:
        self.folder = self.next

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls()

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_source_stamp(self) -> str:
        return ""

    get_disambiguator = get_source_stamp

    def ensure_cache_path(self) -> None:
        """Called before each save. Two at once could file different code under the same number."""
        _watcher.locks.close()
        _watcher.locks.enter_context(code_cache.writing(self.folder))


class _Watcher(event.Listener, threading.local):
    """Mentions compiling that lasts long enough to puzzle a user, and unlocks after a save."""

    def __init__(self) -> None:
        self.locks = contextlib.ExitStack()

    def on_start(self, event: event.Event) -> None:
        module = event.data["dispatcher"].py_func.__module__ if event.data else None
        if str(module).startswith("rsmdask.") and time.monotonic() - _first_compiled_at() > 1:
            logger.info("Compiling for this processor, as a first run must.")

    def on_end(self, event: event.Event) -> None:
        self.locks.close()


_watcher = _Watcher()
event.register("numba:compile", _watcher)
event.register("numba:compiler_lock", _watcher)  # held until the code is saved
