"""How much a process may keep in memory between tasks. Small amounts need no import of Dask."""

import contextlib
import sys

import psutil

_WORKERS_SHARE = 0.55  # of a worker's memory limit; Dask spills from 0.7, and pauses from 0.8
_MACHINES_SHARE = 0.25
_ALWAYS_KEPT_BYTES = 1 << 30


def may_keep(total: int) -> bool:
    """Whether memory allows keeping what was just loaded, which makes ``total`` bytes in all."""
    if limit := _workers_limit():
        return psutil.Process().memory_info().rss <= _WORKERS_SHARE * limit
    if total <= _ALWAYS_KEPT_BYTES:
        return True
    import distributed  # slow, but it knows a container's limit

    return total <= _MACHINES_SHARE * distributed.system.memory_limit()


def _workers_limit() -> int | None:
    """The memory limit of the Dask worker that this runs in, if any."""
    if "distributed" in sys.modules:
        import distributed  # which waits, if another thread is still importing it

        with contextlib.suppress(ValueError):
            return distributed.get_worker().memory_manager.memory_limit
    return None
