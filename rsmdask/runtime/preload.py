"""What the fork server does first, so that no worker has to. Only it imports this module."""

import ctypes
import gc
import os
from importlib import import_module

from rsmdask.runtime.forking import restore_environment

restore_environment()

# Imports leave no garbage, and a collection in a worker would copy the pages that it shares.
gc.disable()
os.register_at_fork(before=gc.freeze, after_in_child=gc.enable)

_libc = ctypes.CDLL(None)


def _return_freed_memory(phase: str, info: dict[str, int]) -> None:
    """Give freed memory back to the system, but only after a full garbage collection.

    Dask starts one whenever memory is short. Its own workers give memory back at once, and lose a
    fifth of their time to page faults.
    """
    if phase == "stop" and info["generation"] == 2:
        _libc.malloc_trim(0)


if hasattr(_libc, "malloc_trim"):
    gc.callbacks.append(_return_freed_memory)

for module in ("distributed.nanny", "rsmdask.runtime.graph"):
    import_module(module)


@import_module("rsmdask.compiled").compiled
def _load_numba() -> None:
    """The first call of any compiled function loads the rest of Numba."""


_load_numba()
