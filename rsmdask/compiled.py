"""How rsmdask compiles a function with Numba, and keeps the machine code for later runs.

Numba's own cache overlooks changes to other files, and may be open to other users. So this module
points it at `code_cache`, through two of its settings. It also wraps one undocumented method, a
kernel's ``compile``: without that, a damaged file or a full disk would end every run. The cache
turns the 14 s of processor time that a first `rsm` fit and search take into 0.4 s.
"""

import contextlib
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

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
    """Compile on first use, and keep the machine code on disk for later runs.

    Parameters
    ----------
    function : callable
        Code for Numba's nopython mode. It releases the GIL, and checks no bounds.

    Returns
    -------
    callable
        The kernel, which takes the same arguments.
    """
    if folder := code_cache.folder_for(_setup()):
        # A RuntimeError says that Numba cannot write there after all.
        with contextlib.suppress(RuntimeError), _numba_caching_in(folder):
            kernel: Any = numba.njit(cache=True, **_OPTIONS)(function)
            kernel.compile = _CachedCompile(kernel.compile, folder, function.__name__)
            return kernel
    return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """As `compiled`, for a piece of a kernel that is pasted in where it is used."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@cache
def _setup() -> str:
    """All that decides the machine code, beside the source. The processor sets vector widths."""
    features = sorted(binding.get_host_cpu_features().items())
    return repr((numba.__version__, np.__version__, _config.BOUNDSCHECK, features))


@contextlib.contextmanager
def _numba_caching_in(folder: Path) -> Iterator[None]:
    """Kernels that are defined inside are cached in this folder. The user's own are not."""
    with _decorating:
        usual = _config.CACHE_DIR, _config.CACHE_LOCATOR_CLASSES
        _config.CACHE_DIR, _config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
        try:
            yield
        finally:
            _config.CACHE_DIR, _config.CACHE_LOCATOR_CLASSES = usual


@dataclass
class _CachedCompile:
    """Stands for a kernel's ``compile``, which loads its code or else compiles and saves it."""

    attempt: Callable[[Any], Any]
    folder: Path
    name: str

    def __call__(self, signature: Any) -> Any:
        """Get past a file that a crash cut short, and then past a disk too full to save to."""
        for _ in range(2):
            with _listener.lock, contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return self.attempt(signature)
            for file in self.folder.glob(f"*/*.{self.name}-*"):
                with contextlib.suppress(OSError):
                    file.unlink()
        with _listener.lock:
            return self.attempt(signature)


class _CompileListener(event.Listener, threading.local):
    """Mentions compiling that lasts long enough to puzzle a user, and locks before a save."""

    def __init__(self) -> None:
        self.lock = contextlib.ExitStack()  # `_CachedCompile` releases it, once Numba has saved

    def on_start(self, event: event.Event) -> None:
        if _folder_of(event) and time.monotonic() - _first_compiled_at() > 1:
            logger.info("Compiling for this processor, as a first run must.")

    def on_end(self, event: event.Event) -> None:
        """Two saves at once could file different code under the same number."""
        if folder := _folder_of(event):
            self.lock.enter_context(code_cache.saving(folder))


def _folder_of(compiling: Any) -> Path | None:
    """Where the kernel of this event is cached, if it is one of ours."""
    method = compiling.data["dispatcher"].compile
    return method.folder if isinstance(method, _CachedCompile) else None


_listener = _CompileListener()
event.register("numba:compile", _listener)
