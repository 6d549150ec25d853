"""How rsmdask compiles a function with Numba."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Dask supplies the threads, so kernels release the GIL and are never `parallel`.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk for later runs."""
    # Numba notices a change to the function's own file, but not to what it takes from others.
    function.__qualname__ += f"_{_edition():08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a compiled function. A call would count references to each array that it takes."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@functools.cache
def _edition() -> int:
    """A checksum of every source file that has compiled code."""
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"rsmdask.compiled" in source))
