"""How sweeps use a cluster. Each run gives several figures, so it is made before its rows."""

import contextlib
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.array as da
from dask.utils import key_split
from distributed import Client, SchedulerPlugin, get_client

import rsmdask
from benchmarks.inputs import Input
from benchmarks.rsm import PAPER_GRID
from benchmarks.timing import Feature, Row, Timed, cores
from rsmdask import runtime

STUDY: dict[str, Any] = {"train": [2, 4, 6], "repeats": 10}
SEARCH = "search-and-vote"


class TaskTimes(SchedulerPlugin):
    """The name and seconds of each finished task, as its worker measured them."""

    def __init__(self, client: Client) -> None:
        self.client, self.workers, self.started = client, set(client.nthreads()), time.time()
        self.tasks: list[tuple[str, float]] = []

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        for span in details.get("startstops", ()):
            if span["action"] == "compute":
                self.tasks.append((key_split(key), span["stop"] - span["start"]))

    def row(self, name: str) -> Row:
        """The time so far, with the workers' health."""
        elapsed, work = time.time() - self.started, sum(seconds for _, seconds in self.tasks)
        peaks = self.client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        name += f"; peak {max(peaks.values()) / 1e6:.2f} GB"
        name += f", {len(self.workers - peaks.keys())} restarted"
        return measured(name, Timed(elapsed), Timed(work / len(self.workers)))


def measured(name: str, ours: Timed, tasks: Timed) -> Row:
    return Row(name, lambda: ours, {"baseline: the tasks' own time": lambda: tasks})


@contextlib.contextmanager
def warm_cluster(workers: int, memory: str = "auto") -> Iterator[TaskTimes]:
    """The commands' local cluster, with workers that have loaded the compiled code."""
    with runtime.on_cluster(runtime.Local(workers=workers, memory=memory), show_dashboard=False):
        rsmdask.sweep(rsmdask.synth(palms=50, samples=8, size=64), L=50, repeats=4 * workers)
        get_client().cluster.scheduler.add_plugin(times := TaskTimes(get_client()))
        yield times


def scaling(given: Input, folder: Path) -> Iterator[Row]:
    """One repeat of the paper's grid with stored results, on one warm worker and on all cores."""
    for workers in sorted({1, cores()}):
        with warm_cluster(workers) as times:
            rsmdask.sweep(given.dataset, **PAPER_GRID, repeats=1, out=folder / f"{workers}.zarr")
            yield times.row(f"Workers: {workers}")


def memory(given: Input, folder: Path) -> Iterator[Row]:
    """A sweep at N=8 and 30, m in 2..30, L=20 and train=2 and 6, on two workers of 1 GB."""
    grid = {"N": [8, 30], "m": PAPER_GRID["m"], "L": 20, "train": [2, 6]}
    with warm_cluster(2, memory="1GB") as times:
        rsmdask.sweep(given.dataset, **grid, repeats=1, out=folder / "out.zarr")
        yield times.row(f"{given.dataset.image.nbytes / 1e9:.2f} GB of images")


def study(given: Input, folder: Path) -> Iterator[Row]:
    """A model of the paper's whole study on many workers, with six shifted copies as the bands."""
    image, labels = given.dataset.image.data, given.dataset
    bands = da.concatenate([da.roll(image, band, axis=2) for band in range(6)], axis=1)
    six = rsmdask.from_arrays(bands, labels.palm.values, bands=list("abcdef"))
    with warm_cluster(2) as times:
        # Short searches on the study's own graph show what the scheduler and the client need.
        started = time.process_time()
        rsmdask.sweep(six, **STUDY, N=PAPER_GRID["N"], m=2, L=1, out=folder / "short.zarr")
        per_task = (time.process_time() - started) / len(times.tasks)
    set_up = [seconds for name, seconds in times.tasks if name != SEARCH]

    # Workers are busy for the work alone; all else is charged as if nothing overlapped it.
    for workers in (100, 300, 500):
        needs = rsmdask.estimate_sweep(six, workers=workers, **STUDY, **PAPER_GRID)
        before = len(set_up) * per_task + sum(set_up) / workers
        during = max(needs.core_seconds / workers, (needs.tasks - len(set_up)) * per_task)
        last_half_task = needs.core_seconds / needs.searches / 2
        yield measured(
            f"Modelled, not run: {workers} workers, {1000 * per_task:.1f} ms to schedule a task",
            Timed(before + during + last_half_task, is_estimate=True),
            Timed(needs.core_seconds / workers, is_estimate=True),
        )


FEATURES = [
    Feature("cluster-scaling", scaling, is_long=True),
    Feature("cluster-study", study, is_long=True),
    Feature("cluster-memory", memory, inputs=["large"], is_long=True),
]
