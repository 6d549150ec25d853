"""How sweeps use a cluster. Each run gives several figures, so it is made before its rows."""

import contextlib
import resource
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from dask.utils import key_split
from distributed import Client, SchedulerPlugin

import rsmdask
from races.harness import Feature, Race, Timed, cores
from races.inputs import Input
from rsmdask.evaluation.estimate import estimate
from rsmdask.evaluation.study import Study
from rsmdask.evaluation.sweep import Sweep
from rsmdask.runtime import progress
from rsmdask.runtime.clusters import open_cluster
from rsmdask.runtime.graph import Graph
from rsmdask.runtime.settings import Local
from rsmdask.storage.datasets import draft_dataset

GRID: dict[str, Any] = {"N": range(2, 31, 2), "m": range(2, 31, 2), "L": range(20, 501, 20)}
STUDY: dict[str, Any] = {"train": [2, 4, 6], "repeats": 10}
SEARCH = "search-and-vote"
OWN_TIME = "floor: the tasks' own time"


class Finished(NamedTuple):
    name: str
    start: float
    seconds: float


class Stopwatch(SchedulerPlugin):
    """When each task ran, as its worker measured it."""

    def __init__(self, client: Client) -> None:
        self.client, self.workers, self.started = client, set(client.nthreads()), time.time()
        self.tasks: list[Finished] = []

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        for span in details.get("startstops", ()):
            if span["action"] == "compute":
                at, seconds = span["start"] - self.started, span["stop"] - span["start"]
                self.tasks.append(Finished(key_split(key), at, seconds))

    def row(self, name: str) -> Race:
        """The time so far, with the workers' health."""
        seconds, work = time.time() - self.started, sum(task.seconds for task in self.tasks)
        peaks = self.client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        name += f"; peak {max(peaks.values()) / 1e6:.2f} GB"
        name += f", {len(self.workers - peaks.keys())} restarted"
        return measured(name, Timed(seconds), OWN_TIME, Timed(work / len(self.workers)))


def measured(name: str, ours: Timed, floor: str, theirs: Timed) -> Race:
    return Race(name, lambda: ours, {floor: lambda: theirs})


@contextlib.contextmanager
def warm_cluster(workers: int, memory: str = "auto") -> Iterator[Stopwatch]:
    """Workers that have loaded the compiled code."""
    with open_cluster(Local(workers=workers, memory=memory), show_dashboard=False) as remote:
        rsmdask.sweep(rsmdask.synth(palms=50, samples=8, size=64), L=50, repeats=4 * workers)
        remote.client.cluster.scheduler.add_plugin(stopwatch := Stopwatch(remote.client))
        yield stopwatch


def scaling(given: Input, folder: Path) -> Iterator[Race]:
    """One repeat of the paper's grid with stored results, on one warm worker and on all cores."""
    for workers in sorted({1, cores()}):
        with warm_cluster(workers) as stopwatch:
            rsmdask.sweep(given.dataset, **GRID, repeats=1, out=folder / f"{workers}.zarr")
            yield stopwatch.row(f"workers: {workers}")


def memory(given: Input, folder: Path) -> Iterator[Race]:
    """A sweep at N=8 and 30, m in 2..30, L=20 and train=2 and 6, on two workers of 1 GB."""
    grid = GRID | {"N": [8, 30], "L": 20}
    with warm_cluster(2, memory="1GB") as stopwatch:
        rsmdask.sweep(given.dataset, **grid, train=[2, 6], repeats=1, out=folder / "out.zarr")
        yield stopwatch.row(f"{given.dataset.image.nbytes / 1e9:.2f} GB of images")


def study(given: Input, folder: Path) -> Iterator[Race]:
    """The paper's whole study on six shifted bands: its start, and a model for many workers."""
    six = six_bands(given, folder / "six.zarr")
    with warm_cluster(2) as short:
        # Short searches on the study's own graph show what the scheduler and the client need.
        started = time.process_time()
        rsmdask.sweep(six, **STUDY, N=GRID["N"], m=2, L=1, out=folder / "short.zarr")
        per_task = (time.process_time() - started) / len(short.tasks)
    set_up = [task for task in short.tasks if task.name != SEARCH]

    def stop_at_a_search(stage: progress.Stage) -> None:
        if stage.name == "Search and vote" and stage.tasks_done:
            raise KeyboardInterrupt

    with warm_cluster(2) as whole, contextlib.ExitStack() as stack:
        stack.callback(progress.display.reset, progress.display.set(stop_at_a_search))
        with contextlib.suppress(KeyboardInterrupt):
            rsmdask.sweep(six, **STUDY, **GRID, out=folder / "whole.zarr")
    first = min(task.start for task in whole.tasks if task.name == SEARCH)
    before = sum(task.seconds for task in whole.tasks if task.start < first) / 2
    yield measured("until the first search", Timed(first), OWN_TIME, Timed(before))
    yield from modelled(six, per_task, set_up)


def modelled(six: xr.Dataset, per_task: float, set_up: list[Finished]) -> Iterator[Race]:
    """Workers are busy for the work alone; all else is charged as if nothing overlapped it."""
    plan = Sweep(six, None, Study.of(*STUDY.values(), 0, "first", False), "rsm", GRID, {}, None)
    work = estimate(plan, 2).core_seconds
    pace = work / sum(search.seconds for search in plan.tasks(2))
    for workers in (50, 100, 200, 300, 500):
        searches, graph = plan.tasks(workers), Graph()
        plan.outputs(graph, searches)
        before = len(set_up) * per_task + sum(task.seconds for task in set_up) / workers
        during = max(work / workers, (len(graph.tasks) - len(set_up)) * per_task)
        tail = pace * np.mean([search.seconds for search in searches]) / 2
        yield measured(
            f"modelled, not run: {workers} workers, {1000 * per_task:.1f} ms to schedule a task",
            Timed(before + during + tail, is_estimate=True),
            OWN_TIME,
            Timed(work / workers, is_estimate=True),
        )


def six_bands(given: Input, store: Path) -> xr.Dataset:
    images = given.images
    with draft_dataset(store, (len(images), 6, *images.shape[1:]), images.dtype) as draft:
        for run, band in product(draft.images.runs, range(6)):
            draft.record([draft.images.write(run, band, np.roll(images[run], band, axis=1))])
        labels = {name: given.dataset[name].values for name in ("palm", "session")}
        draft.publish(labels | {"band": np.array(list("abcdef"))}, {})
    return rsmdask.open_dataset(store)


FEATURES = [
    Feature("cluster-scaling", scaling, inputs=["usual"], is_long=True),
    Feature("cluster-study", study, inputs=["usual"], is_long=True),
    Feature("cluster-memory", memory, inputs=["large"], is_long=True),
]
