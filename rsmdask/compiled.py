"""How rsmdask compiles a function with Numba."""

import logging
import pickle
import shutil
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numba
import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from rsmdask import code_cache

# Dask supplies the threads, so kernels release the GIL and are never `parallel`.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_config: Any = numba.config  # its settings have no type hints

logger = logging.getLogger(__name__)
logger.setLevel(logging.INFO)  # also in a worker, which passes the note on to the command
_first_compiled_at = cache(time.monotonic)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk for later runs."""
    return _Cached(function, targetoptions={"nopython": True, **_OPTIONS})


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a compiled function. A call would count references to each array that it takes."""
    return numba.njit(inline="always", **_OPTIONS)(function)


class _Cached(CPUDispatcher):
    """Gives Numba a folder for each signature, processor and edition of the source.

    Left alone, Numba overlooks changes to what a function takes from other files. It also numbers
    a function's variants as they come, so two processes can file different code under one number.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, **options)
        self._edition = code_cache.edition(function.__module__)  # now, as it was imported

    def __reduce__(self) -> Any:
        """By name. Numba would send a worker the function, to be compiled there."""
        return self.py_func.__qualname__

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            if signature in self.overloads:
                return super().compile(signature)
            if not (folder := self._folder(signature)):
                _mention("Compiling. To keep the code, set NUMBA_CACHE_DIR to a folder of yours.")
                return super().compile(signature)
            if not any(folder.glob("*.nbc")):
                _mention("Compiling for this processor. Later runs will skip this.")
            self._cache_in(folder)
            try:
                return super().compile(signature)
            except (OSError, EOFError, pickle.UnpicklingError):  # a full disk, or a file cut short
                shutil.rmtree(folder, ignore_errors=True)
                return super().compile(signature)

    def _folder(self, signature: Any) -> Path | None:
        versions = (numba.__version__, np.__version__, _config.BOUNDSCHECK)
        target = self.targetctx.codegen().magic_tuple()  # type: ignore[attr-defined]
        # Vector widths follow the real processor, even where Numba is given another target.
        processor = (target, binding.get_host_cpu_features())
        name = f"{self.py_func.__module__}.{self.py_func.__name__}"
        return code_cache.folder_for(name, self._edition, versions, processor, signature)

    def _cache_in(self, folder: Path) -> None:
        usual = _config.CACHE_LOCATOR_CLASSES
        _config.CACHE_LOCATOR_CLASSES, _Locator.next = f"{__name__}._Locator", folder
        try:
            self.enable_caching()
        finally:
            _config.CACHE_LOCATOR_CLASSES = usual


def _mention(note: str) -> None:
    """Only when compiling goes on for long enough to puzzle a user."""
    if time.monotonic() - _first_compiled_at() > 1:
        logger.info(note)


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

    def ensure_cache_path(self) -> None:
        """Called before each save."""
        code_cache.prune(self.folder.parent)
        self.folder.mkdir(exist_ok=True)

    def get_source_stamp(self) -> str:
        return ""

    get_disambiguator = get_source_stamp
