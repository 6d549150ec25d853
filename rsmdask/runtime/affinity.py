"""Tasks that go back to the worker that holds their data."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import dask

from rsmdask.runtime.execution import Backend, Threads


def on_same_workers(
    backend: Backend, groups: Mapping[Any, int]
) -> contextlib.AbstractContextManager[Any]:
    """While inside, tasks with the same number in ``groups`` prefer the same worker, in any job.

    It is only a preference: a lost or busy worker's tasks run elsewhere.
    """
    if isinstance(backend, Threads):
        return contextlib.nullcontext()
    import distributed

    backend.slots()  # starts a cluster that was waiting for work
    workers = sorted(distributed.default_client().nthreads())
    wanted = {key: [workers[group % len(workers)]] for key, group in groups.items() if workers}
    return dask.annotate(workers=defaultdict(list, wanted).__getitem__, allow_other_workers=True)
