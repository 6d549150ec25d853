"""How rsmdask compiles a function with Numba."""

from collections.abc import Callable
from typing import Any

import numba

# Dask supplies the threads, so kernels release the GIL and are never `parallel`.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk for later runs."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a compiled function. A call would count references to each array that it takes."""
    return numba.njit(inline="always", **_OPTIONS)(function)
