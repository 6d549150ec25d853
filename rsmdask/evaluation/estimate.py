"""What a sweep will need, from its plan and from timing a few of its tasks on this machine."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task
from dask.utils import key_split

from rsmdask.evaluation.engine import Engine
from rsmdask.evaluation.plan.runs import Work
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.evaluation.tasks.stopwatch import Stopwatch
from rsmdask.runtime.execution import Job, Threads
from rsmdask.runtime.graph import Graph

_TIMED_TASKS = 5
_PROCESS_BYTES = 300e6  # Python, Dask and Numba before any data


@dataclass(frozen=True)
class Estimate:
    """What the rest of a sweep needs.

    Attributes
    ----------
    cells
        The cells of the result.
    stored
        The share of their work that is stored already.
    tasks, searches
        The tasks that are left, and those of them that search with probes.
    worker_bytes
        The memory that each worker needs.
    workers
        How many workers the work was cut for.
    core_seconds, seconds
        The time on one core like this machine's, and on all workers.
    """

    cells: int
    stored: float
    tasks: int
    searches: int
    worker_bytes: int
    workers: int
    core_seconds: float
    seconds: float


def estimate(engine: Engine, workers: int) -> Estimate:
    engine.read_images()
    work, builder = engine.plan().missing_work(workers), GraphBuilder()
    searches = {one.add_to(builder).key for one in work}
    paces, step_seconds = _time_some(work)
    seconds = [paces[one.stage] * one.cost for one in work]
    steps = Counter(map(key_split, builder.graph.tasks.keys() - searches))
    core_seconds = sum(seconds) + sum(step_seconds.get(name, 0) * n for name, n in steps.items())
    return Estimate(
        cells=engine.cells,
        stored=engine.job.reused,
        tasks=len(builder.graph.tasks),
        searches=len(work),
        worker_bytes=int(_PROCESS_BYTES + max((one.memory for one in work), default=0)),
        workers=workers,
        core_seconds=core_seconds,
        seconds=max([core_seconds / workers, *seconds]),
    )


def _time_some(work: Sequence[Work]) -> tuple[dict[str, float], dict[str, float]]:
    """Each stage's seconds for a unit of cost, and the mean seconds of the steps before them."""
    graph = _TimedGraph()
    builder, timed = GraphBuilder(graph), {}
    for stage in {one.stage for one in work}:
        by_cost = sorted((one for one in work if one.stage == stage), key=lambda one: one.cost)
        for index in np.linspace(0, len(by_cost) - 1, _TIMED_TASKS).round().astype(int):
            short = by_cost[index].shortened()
            timed[short.add_to(builder)] = short
    Job("Estimate", backend=Threads()).compute(graph, "Time a few tasks", list(timed))

    paces = {}
    for stage in {one.stage for one in work}:
        costs = {str(task.key): one.cost for task, one in timed.items() if one.stage == stage}
        paces[stage] = sum(map(graph.seconds.pop, costs)) / sum(costs.values())
    steps = defaultdict(list)
    for key, seconds in graph.seconds.items():
        steps[key_split(key)].append(seconds)
    return paces, {name: float(np.mean(each)) for name, each in steps.items()}


@dataclass
class _TimedGraph(Graph):
    """Notes each task's processor time, with that of the calls that are its arguments."""

    seconds: dict[str, float] = field(default_factory=dict)

    def call(self, function: Callable[..., Any], *args: Any, key: str | None = None) -> Task:
        if key is None:
            return super().call(function, *args)
        # Arguments are computed in their order, so the stopwatch starts before the others.
        return super().call(
            partial(self._timed, key, function), Task(None, Stopwatch), *args, key=key
        )

    def _timed(
        self, key: str, function: Callable[..., Any], stopwatch: Stopwatch, *args: Any
    ) -> Any:
        result = function(*args)
        self.seconds[key] = stopwatch.seconds()
        return result
