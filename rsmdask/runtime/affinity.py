"""Tasks that go back to the worker that holds their data, and how much a worker may hold."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import dask

from rsmdask.runtime.execution import Backend, Threads

_FULLEST = 0.55  # of a worker's memory limit; Dask spills from 0.7, and pauses from 0.8
_KEPT_WITHOUT_LIMIT = 1 << 30


def at_home(backend: Backend, homes: Mapping[Any, int]) -> contextlib.AbstractContextManager[Any]:
    """While inside, tasks with the same number in ``homes`` prefer the same worker, in any job.

    It is only a preference: a lost or busy worker's tasks run elsewhere.
    """
    if isinstance(backend, Threads):
        return contextlib.nullcontext()
    import distributed

    backend.slots()  # starts a cluster that was waiting for work
    workers = sorted(distributed.default_client().nthreads())
    wanted = {key: [workers[home % len(workers)]] for key, home in homes.items() if workers}
    return dask.annotate(workers=defaultdict(list, wanted).__getitem__, allow_other_workers=True)


def may_keep(total: int) -> bool:
    """Whether this process may keep what it has just loaded, and so ``total`` bytes in all."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):  # outside a worker
            worker = distributed.get_worker()
            if limit := worker.memory_manager.memory_limit:
                return worker.monitor.get_process_memory() <= _FULLEST * limit
    return total <= _KEPT_WITHOUT_LIMIT
