"""What a sweep will need, from its plan and from timing a few small tasks on this machine."""

import math
import time
from dataclasses import dataclass, replace

import dask.threaded
import numpy as np

from rsmdask.evaluation.planning import Search
from rsmdask.evaluation.sweep import Sweep
from rsmdask.runtime.graph import Graph

_TRIALS = 5
_TRIAL_L = 40
_PROCESS_BYTES = 300e6  # Python, Dask and Numba before any data


@dataclass(frozen=True)
class Estimate:
    cells: int
    stored: float
    tasks: int
    searches: int
    worker_bytes: int
    workers: int
    core_seconds: float
    seconds: float


def estimate(sweep: Sweep, slots: int) -> Estimate:
    searches, graph = sweep.tasks(slots), Graph()
    sweep.outputs(graph, searches)
    memory = max((_bytes(sweep, search) for search in searches), default=0)
    modelled = [search.seconds for search in searches]
    pace = _pace(sweep, searches) if searches else 0
    core_seconds = pace * sum(modelled)
    seconds = max(core_seconds / slots, pace * max(modelled, default=0))
    tasks, worker_bytes = len(graph.tasks), int(_PROCESS_BYTES + memory)
    return Estimate(
        sweep.accuracy.size,
        sweep.reused(),
        tasks,
        len(searches),
        worker_bytes,
        slots,
        core_seconds,
        seconds,
    )


def _pace(sweep: Sweep, searches: list[Search]) -> float:
    """Real seconds for each modelled one, from an even sample of the tasks cut to a short L."""
    by_cost = sorted(searches, key=lambda search: search.seconds)
    real = modelled = 0.0
    for index in np.unique(np.linspace(0, len(by_cost) - 1, _TRIALS).round().astype(int)):
        search = by_cost[index]
        short = replace(search, of=replace(search.of, L_values=[min(_TRIAL_L, search.sizes["L"])]))
        graph = Graph()
        task = graph.tasks[sweep.outputs(graph, [short])[-1].task.key]
        inputs = dict(
            zip(
                task.dependencies,
                dask.threaded.get(graph.tasks, list(task.dependencies)),
                strict=True,
            )
        )
        if not modelled:
            task(inputs)  # loads the compiled code
        started = time.thread_time()
        task(inputs)
        real, modelled = real + time.thread_time() - started, modelled + short.seconds
    return real / modelled


def _bytes(sweep: Sweep, search: Search) -> int:
    """The arrays of one search, and the prepared images that its worker may hold meanwhile."""
    (rows, cols), trial, (N, m, L) = sweep.shape, search.of.trial, search.sizes.values()
    image, gallery, probes = 4 * rows * cols, len(trial.gallery_palms), len(search.block)
    features = 4 * gallery * N * (m + 16 * math.ceil(m / 16))
    votes = 2 * probes * len(search.m_values) * len(trial.enrolled_palms)
    model = 8 * rows * (4 * rows * cols + L * m)
    return image * (3 * gallery + 2 * probes) + features + votes + model
