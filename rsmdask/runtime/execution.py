"""Run graphs on the current Dask client, or on Dask's threads."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import dask.config
import dask.system
import dask.threaded
from dask.task_spec import TaskRef

from rsmdask.runtime.graph import Arrival, Graph, Tasks
from rsmdask.runtime.progress import Progress, Stage
from rsmdask.threads import one_blas_thread


@dataclass(frozen=True)
class Output:
    """A task whose result goes to ``receive``, and counts as ``work`` toward a ``stage``."""

    task: TaskRef
    stage: str
    receive: Callable[[Any], None] = lambda result: None
    work: float = 1


class Backend(Protocol):
    def slots(self) -> int:
        """How many tasks can run at once."""

    def run(self, tasks: Tasks, keys: list[Any], arrive: Arrival, progress: Progress) -> None:
        """Call ``arrive(key, result)`` in this thread as each of ``keys`` finishes."""


class Threads:
    def slots(self) -> int:
        return dask.config.get("num_workers", None) or dask.system.CPU_COUNT

    def run(self, tasks: Tasks, keys: list[Any], arrive: Arrival, progress: Progress) -> None:
        wanted = set(keys)

        @one_blas_thread()  # extends the limit below to any BLAS that the task has loaded
        def finished(key: Any, result: Any, *_: Any) -> None:
            if key in wanted:
                arrive(key, result)
            progress.show()

        # A pool of our own, so that no task outlives a failed run.
        # The BLAS limit is held here: threadpoolctl lets only the first thread to set it change it.
        with one_blas_thread(), ThreadPoolExecutor(self.slots()) as pool:
            dask.threaded.get(
                tasks, keys, pool=pool, callbacks=[(None, None, None, finished, None)]
            )


chosen_backend: ContextVar[Backend | None] = ContextVar("chosen_backend", default=None)


def current_backend() -> Backend:
    """The command line's choice, or else the current Dask client, or else threads."""
    if backend := chosen_backend.get():
        return backend
    if "distributed" in sys.modules:
        from rsmdask.runtime.remote import backend_of_current_client

        return backend_of_current_client() or Threads()
    return Threads()


@dataclass(eq=False)
class Job(Progress):
    """One call of the library: a few graphs in turn, with one account of their progress."""

    backend: Backend = field(default_factory=current_backend)

    def run(self, graph: Graph, outputs: Sequence[Output]) -> None:
        """Compute the outputs, and hand each result over as it arrives."""
        if not outputs:
            return
        by_key = defaultdict(list)
        for output in outputs:
            by_key[output.task.key].append(output)
        for first, *_ in by_key.values():
            stage = self.stages.setdefault(first.stage, Stage(first.stage))
            stage.tasks += 1
            stage.work += first.work

        def arrive(key: Any, result: Any) -> None:
            for output in by_key[key]:
                output.receive(result)
            self.stages[by_key[key][0].stage].advance(by_key[key][0].work)

        self.backend.run(graph.tasks, list(by_key), arrive, self)

    def compute(self, graph: Graph, stage: str, tasks: Sequence[TaskRef]) -> list[Any]:
        """The results of ``tasks``, in order."""
        results: list[Any] = [None] * len(tasks)
        keep = results.__setitem__
        self.run(graph, [Output(task, stage, partial(keep, i)) for i, task in enumerate(tasks)])
        return results


def parallel_map(
    name: str, function: Callable[..., Any], *arguments: Iterable[Any], reads: Tasks | None = None
) -> list[Any]:
    """``list(map(function, *arguments))``, with a task for each call, shown as the stage ``name``.

    An argument may be a reference to one of the tasks in ``reads``.
    """
    graph, stage = Graph(dict(reads or {})), name[0].upper() + name[1:].replace("-", " ")
    calls = zip(*arguments, strict=True)
    tasks = [graph.add(name.lower(), None, function, *call) for call in calls]
    return Job(stage).compute(graph, stage, tasks)
