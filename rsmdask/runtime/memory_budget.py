"""How much a process may keep in memory between tasks. This module imports no Dask."""

import contextlib
import sys

import psutil

_FULLEST = 0.55  # of a worker's memory limit; Dask spills from 0.7, and pauses from 0.8
_KEPT_WITHOUT_LIMIT = 1 << 30


def may_keep(total: int) -> bool:
    """Whether memory allows keeping what was just loaded, which makes ``total`` bytes in all."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):  # outside a worker
            worker = distributed.get_worker()
            if limit := worker.memory_manager.memory_limit:
                return psutil.Process().memory_info().rss <= _FULLEST * limit
    return total <= _KEPT_WITHOUT_LIMIT
