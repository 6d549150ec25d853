"""How sweeps use a cluster.

python scripts/benchmark_cluster.py scaling NIR.zarr   two workers against one; Dask's overhead
python scripts/benchmark_cluster.py study NIR.zarr     the paper's whole study: start and reach
python scripts/benchmark_cluster.py memory BIG.zarr    a large data set on workers of 1 GB
"""

import argparse
import contextlib
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.utils import key_split
from distributed import Client, SchedulerPlugin

import rsmdask
from rsmdask.evaluation.estimate import estimate
from rsmdask.evaluation.study import Study
from rsmdask.evaluation.sweep import Sweep
from rsmdask.runtime import progress
from rsmdask.runtime.clusters import open_cluster
from rsmdask.runtime.graph import Graph
from rsmdask.runtime.settings import Local
from rsmdask.storage.datasets import draft_dataset

GRID: dict[str, Any] = {"N": range(2, 31, 2), "m": range(2, 31, 2), "L": range(20, 501, 20)}
SEARCH = "search-and-vote"


@dataclass
class Finished:
    name: str
    start: float
    stop: float
    nbytes: int


class Stopwatch(SchedulerPlugin):
    """When each task ran, as its worker measured it."""

    name = "stopwatch"

    def __init__(self) -> None:
        self.tasks: list[Finished] = []

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        for span in details.get("startstops", ()):
            if span["action"] == "compute":
                self.tasks.append(
                    Finished(key_split(key), span["start"], span["stop"], details.get("nbytes", 0))
                )


@contextlib.contextmanager
def warm_cluster(
    workers: int, memory: str = "auto"
) -> Iterator[tuple[Client, list[Finished], str]]:
    """Workers that have loaded the compiled code; the tasks they then finish; an output path."""
    with open_cluster(Local(workers=workers, memory=memory), show_dashboard=True) as remote:
        rsmdask.sweep(rsmdask.synth(palms=50, samples=8, size=64), L=50, repeats=4 * workers)
        stopwatch = Stopwatch()
        remote.client.cluster.scheduler.add_plugin(stopwatch)
        with tempfile.TemporaryDirectory() as folder:
            yield remote.client, stopwatch.tasks, folder


def peak_gigabytes(client: Client) -> float:
    peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return max(peaks.values()) / 1e6


def scaling(dataset: xr.Dataset, repeats: int) -> None:
    seconds = {}
    for workers in (1, 2):
        with warm_cluster(workers) as (client, tasks, out):
            started = time.perf_counter()
            rsmdask.sweep(dataset, **GRID, repeats=repeats, out=out)
            seconds[workers] = time.perf_counter() - started
            work = sum(task.stop - task.start for task in tasks)
            print(
                f"{workers} workers: {seconds[workers]:.1f} s for {work:.1f} s of work; "
                f"overhead and idling {workers * seconds[workers] / work - 1:.1%}; "
                f"a worker's peak {peak_gigabytes(client):.2f} GB"
            )
    print(f"Two workers are {seconds[1] / seconds[2]:.2f}x as fast as one.")


def memory(dataset: xr.Dataset, repeats: int) -> None:
    with warm_cluster(2, memory="1GB") as (client, _, out):
        workers, started = set(client.nthreads()), time.perf_counter()
        cube = rsmdask.sweep(
            dataset, N=[8, 30], m=GRID["m"], L=[20], train=[2, 6], repeats=repeats, out=out
        )
        seconds, restarted = time.perf_counter() - started, workers - set(client.nthreads())
        print(f"{dataset.sizes['sample']:,} samples, {dataset.image.nbytes / 1e9:.2f} GB")
        print(f"{cube.missing} cells missing after {seconds:.0f} s")
        print(f"A worker's peak {peak_gigabytes(client):.2f} GB; {len(restarted)} restarted")


@contextlib.contextmanager
def six_bands(dataset: xr.Dataset) -> Iterator[xr.Dataset]:
    """A store with the first band six times, shifted so that they differ."""
    images = dataset.image.values[:, 0]
    shape = (len(images), 6, *images.shape[1:])
    with tempfile.TemporaryDirectory() as folder:
        with draft_dataset(f"{folder}/six", shape, images.dtype) as draft:
            for run, band in product(draft.images.runs, range(6)):
                draft.record([draft.images.write(run, band, np.roll(images[run], band, axis=1))])
            labels = {name: dataset[name].values for name in ("palm", "session")}
            draft.publish(labels | {"band": np.array(list("abcdef"))}, {})
        yield rsmdask.open_dataset(f"{folder}/six")


def study(dataset: xr.Dataset, repeats: int) -> None:
    with six_bands(dataset) as six:
        time_study(six)


def time_study(six: xr.Dataset) -> None:
    sweep = {"N": GRID["N"], "train": [2, 4, 6], "repeats": 10}

    with warm_cluster(2) as (_, tasks, out):
        # Short searches on the study's own graph show what the scheduler and the client need.
        started, head = time.time(), time.process_time()
        rsmdask.sweep(six, **sweep, m=2, L=1, out=out)
        head_per_task = (time.process_time() - head) / len(tasks)
        set_up = [t for t in tasks if t.name != SEARCH]
        print(f"Scheduler and client: {1000 * head_per_task:.2f} ms of CPU a task")

    with warm_cluster(2) as (_, tasks, out), contextlib.suppress(KeyboardInterrupt):

        def stop_after_a_sample(stage: progress.Stage) -> None:
            if stage.name == "Search and vote" and stage.tasks_done >= 12:
                raise KeyboardInterrupt

        progress.display.set(stop_after_a_sample)
        started = time.time()
        rsmdask.sweep(six, **sweep | GRID, out=out)
    progress.display.set(lambda stage: None)
    first_task = min(t.start for t in tasks) - started
    first_search = min(t.start for t in tasks if t.name == SEARCH) - started
    print(f"First task after {first_task:.1f} s, first search after {first_search:.1f} s")
    model_reach(six, head_per_task, set_up)


def model_reach(six: xr.Dataset, head_per_task: float, set_up: list[Finished]) -> None:
    """Workers are busy for the work alone; all else is charged as if nothing overlapped it."""
    plan = Sweep(six, None, Study.of([2, 4, 6], 10, 0, "first", False), "rsm", GRID, {}, None)
    work = estimate(plan, 2).core_seconds
    pace = work / sum(search.seconds for search in plan.tasks(2))
    print(f"The study is {work:,.0f} s of work. Modelled, not run:")
    for workers in (50, 100, 200, 300, 400, 500, 700):
        searches, graph = plan.tasks(workers), Graph()
        plan.outputs(graph, searches)
        before = len(set_up) * head_per_task + sum(t.stop - t.start for t in set_up) / workers
        during = max(work / workers, (len(graph.tasks) - len(set_up)) * head_per_task)
        tail = pace * np.mean([search.seconds for search in searches]) / 2
        wall = before + during + tail
        busy = work / workers / wall
        print(f"{workers:4} workers: {len(graph.tasks):6,} tasks, {wall:4.0f} s, {busy:.0%} busy")


def main() -> None:
    benchmarks = {each.__name__: each for each in (scaling, study, memory)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("store", type=Path, metavar="DATA.zarr")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](rsmdask.open_dataset(arguments.store), arguments.repeats)


if __name__ == "__main__":
    main()
