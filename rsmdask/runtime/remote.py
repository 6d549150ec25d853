"""Run graphs through a Dask client, so that a lost worker costs little and nothing ever hangs."""

import logging
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

import dask.config
import distributed
from dask.utils import key_split, parse_timedelta
from distributed import Client, Future, KilledWorker, as_completed

import rsmdask
from rsmdask.errors import ClusterError
from rsmdask.runtime import dashboard
from rsmdask.runtime.graph import Arrival, Tasks
from rsmdask.runtime.launcher import Launcher
from rsmdask.runtime.progress import Progress

_LONGEST_POLL_SECONDS = 0.05
_SHOW_SECONDS = 0.2
_TEND_SECONDS = 1
_CHORE_SHARE = 0.01  # of the time of a process that the scheduler may share
_MOST_RETRIES = 5

logger = logging.getLogger(__name__)


def backend_of_current_client() -> "Remote | None":
    try:
        return Remote(distributed.default_client())
    except ValueError:
        return None


def default_wait() -> float:
    return parse_timedelta(dask.config.get("rsmdask.wait", "30s"))


@dataclass(eq=False)
class Remote:
    """The backend on a Dask client.

    ``wait`` is how many seconds to go without any worker. ``launcher`` starts them, if we do.
    """

    client: Client
    wait: float = field(default_factory=default_wait)
    launcher: Launcher | None = None

    def __post_init__(self) -> None:
        _check_versions(self.client)
        self.client.register_plugin(dashboard.Page())

    def slots(self) -> int:
        present = sum(self.client.nthreads().values())
        return max(1, present, self.launcher.most_slots if self.launcher else 0)

    def run(self, tasks: Tasks, keys: list[Any], arrive: Arrival, progress: Progress) -> None:
        futures: list[Future] = []
        try:
            with warnings.catch_warnings():
                # Arrays in the graph can be recomputed when a worker dies; scattered ones cannot.
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = self.client.get(tasks, keys, sync=False)
            _Watch(self, progress, len(futures)).follow(futures, arrive)
        except (OSError, CancelledError) as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise _lost_scheduler() from error
        finally:
            for future in futures:
                future.release()


@dataclass(eq=False)
class _Watch:
    """Collects one graph's results, while it shows progress and looks after the workers."""

    remote: Remote
    progress: Progress
    left: int
    retries: Counter[Any] = field(default_factory=Counter)
    deserted_since: float | None = None

    def follow(self, futures: list[Future], arrive: Arrival) -> None:
        # Results are fetched in the background: a lost one must not keep us from tending workers.
        finished = as_completed(futures, with_results=True, raise_errors=False)
        chores = {self._tend: _TEND_SECONDS, self.progress.show: _SHOW_SECONDS}
        due, last_result = dict.fromkeys(chores, 0.0), time.monotonic()
        while self.left:
            for chore, pause in chores.items():
                if time.monotonic() >= due[chore]:
                    started = time.thread_time()
                    chore()
                    cost = time.thread_time() - started
                    due[chore] = time.monotonic() + max(pause, min(cost / _CHORE_SHARE, 3))
            if not finished.has_ready():
                time.sleep(
                    min(0.002 + (time.monotonic() - last_result) / 10, _LONGEST_POLL_SECONDS)
                )
                continue
            last_result = time.monotonic()
            future, result = next(finished)
            if isinstance(result, CancelledError):
                raise result
            if _is_failure(result):
                self._retry_or_raise(future, result[1].with_traceback(result[2]))
                finished.add(future)
            else:
                self.left -= 1
                arrive(future.key, result)
                future.release()
        self.progress.show()
        dashboard.publish(self.remote.client, self.progress)

    def _retry_or_raise(self, future: Future, error: BaseException) -> None:
        """Retry a task whose workers died: Dask blames the task, but it may be pre-emption."""
        if not isinstance(error, KilledWorker):
            raise error
        if self.retries[future.key] == _MOST_RETRIES:
            raise ClusterError(
                f"Workers keep dying while they run {key_split(error.task)}. "
                "They may need more memory: --dry-run says how much."
            ) from error
        self.retries[future.key] += 1
        future.retry()

    def _tend(self) -> None:
        client, launcher = self.remote.client, self.remote.launcher
        if client.status != "running":
            raise _lost_scheduler()
        workers = len(client.nthreads())
        if launcher:
            launcher.tend(client, workers, self.left)
        dashboard.publish(client, self.progress)
        if workers:
            if self.deserted_since is not None:
                self.progress.restart_clocks()
            self.deserted_since = None
        elif self.deserted_since is None:
            self.deserted_since = time.monotonic()
            logger.info("Waiting for workers.")
        elif time.monotonic() - self.deserted_since > self.remote.wait:
            cure = launcher.advice() if launcher else "Start some with `dask worker`."
            raise ClusterError(f"No worker came in {self.remote.wait:.0f} s. {cure}")


def _is_failure(result: Any) -> bool:
    """`as_completed` gives a failure as its type, exception and traceback."""
    return isinstance(result, tuple) and len(result) == 3 and isinstance(result[1], BaseException)


def _lost_scheduler() -> ClusterError:
    return ClusterError("The scheduler is gone. When it is back, run the same command to resume.")


def _check_versions(client: Client) -> None:
    """Refuse a cluster with other versions. Workers that join later are checked by each task."""
    found: Any = client.get_versions(packages=["rsmdask"])
    ours = {
        "python": "{}.{}".format(*sys.version_info),
        "distributed": distributed.__version__,
        "rsmdask": rsmdask.__version__,
    }
    others = {"The scheduler": found["scheduler"]}
    others |= {f"The worker at {address}": info for address, info in found["workers"].items()}
    for who, info in others.items():
        theirs = dict(info["packages"])
        theirs["python"] = ".".join(theirs["python"].split(".")[:2])
        for package, version in ours.items():
            if theirs.get(package) != version:
                has = f"{package} {theirs[package]}" if theirs.get(package) else f"no {package}"
                raise ClusterError(
                    f"{who} has {has}, and this machine has {version}. "
                    "Install the same version everywhere."
                )
