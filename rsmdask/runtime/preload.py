"""What the fork server does first, so that no worker has to. No other process acts on it."""

import ctypes
import gc
from importlib import import_module

from rsmdask.runtime.forking import restore_environment


def _prepare_for_forks(modules: list[str]) -> None:
    gc.disable()  # imports leave no garbage
    try:
        for module in ("distributed.nanny", "rsmdask.runtime.graph", *modules):
            import_module(module)
        import_module("rsmdask.compiled").compiled(_load_numba)()
    finally:  # the server goes on after an ImportError
        gc.freeze()  # or a collection in a worker would copy the pages that it shares
        gc.enable()
    _return_memory_after_collections()


def _load_numba() -> None:
    """The first call of any compiled function loads the rest of Numba."""


def _return_memory_after_collections() -> None:
    """Give freed memory back to the system, but only after a full garbage collection.

    Dask starts one whenever memory is short. Its own workers give memory back at once, and lose a
    fifth of their time to page faults.
    """
    libc = ctypes.CDLL(None)

    def trim(phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and info["generation"] == 2:
            libc.malloc_trim(0)

    if hasattr(libc, "malloc_trim"):
        gc.callbacks.append(trim)


if (_modules := restore_environment()) is not None:
    _prepare_for_forks(_modules)
