"""Run graphs through a Dask client, so that a lost worker costs little and nothing ever hangs."""

import logging
import time
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import dask.config
import distributed
from dask.utils import key_split, parse_timedelta
from distributed import Client, Future, KilledWorker, as_completed

from rsmdask.errors import ClusterError
from rsmdask.runtime.graph import Arrival, Tasks
from rsmdask.runtime.launcher import Launcher
from rsmdask.runtime.monitor import WorkerMonitor
from rsmdask.runtime.progress import Progress
from rsmdask.runtime.versions import check_versions

_LONGEST_POLL_SECONDS = 0.05
_SHOW_SECONDS = 0.2
_CHECK_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 3
_OVERHEAD_SHARE = 0.01  # of the time of a process that the scheduler may share
_MOST_RETRIES = 5

logger = logging.getLogger(__name__)


def backend_of_current_client() -> "Remote | None":
    """The backend on the user's own client, if there is one."""
    try:
        client = distributed.default_client()
    except ValueError:
        return None
    check_versions(client)
    return Remote(client)


def default_wait() -> float:
    """The seconds to go without any worker, where no cluster file says."""
    return parse_timedelta(dask.config.get("rsmdask.wait", "30s"))


@dataclass(eq=False)
class Remote:
    """The backend on a Dask client.

    Parameters
    ----------
    client : distributed.Client
        Connected to the cluster.
    wait : float, optional
        The seconds to go without any worker.
    launcher : Launcher, optional
        What starts the workers, if rsmdask does so on other machines.
    local_workers : int, optional
        How many workers to keep, if rsmdask started them on this machine.
    token : str, optional
        What Dask's dashboard asks for, if rsmdask started the scheduler.
    """

    client: Client
    wait: float = field(default_factory=default_wait)
    launcher: Launcher | None = None
    local_workers: int = 0
    token: str | None = field(default=None, repr=False)

    @cached_property
    def dashboard(self) -> str | None:
        """The address of Dask's dashboard, with its token."""
        link = urlsplit(self.client.dashboard_link)
        if not link.port:
            return None
        # Dask names the scheduler's host, where a dashboard of ours does not listen.
        ours = f"http://127.0.0.1:{link.port}/status?token={self.token}"
        return ours if self.token else link.geturl()

    def slots(self) -> int:
        """How many tasks can run at once, counting workers that are still to come."""
        present = sum(self.client.nthreads().values())
        return max(1, present, self.launcher.most_slots if self.launcher else 0)

    def run(self, tasks: Tasks, keys: list[Any], arrive: Arrival, progress: Progress) -> None:
        """Call ``arrive(key, result)`` in this thread as each of ``keys`` finishes."""
        futures: list[Future] = []
        try:
            progress.cluster.dashboard = self.dashboard
            with warnings.catch_warnings():
                # Arrays in the graph can be recomputed when a worker dies; scattered ones cannot.
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = self.client.get(tasks, keys, sync=False)
            _Collector(self, progress, futures).collect(arrive)
        except (OSError, CancelledError) as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise _lost_scheduler() from error
        finally:
            for future in futures:
                future.release()


class _Collector:
    """Collects one graph's results, while it shows progress and checks on the workers."""

    def __init__(self, remote: Remote, progress: Progress, futures: list[Future]) -> None:
        self._remote, self._progress = remote, progress
        # Results are fetched in the background: a lost one must not hold up the checks.
        self._finished = as_completed(futures, with_results=True, raise_errors=False)
        self._left = len(futures)
        self._monitor = WorkerMonitor(remote.client)
        self._retries: Counter[Any] = Counter()
        self._no_workers_since: float | None = None

    def collect(self, arrive: Arrival) -> None:
        check = _Periodic(self._check_workers, _CHECK_SECONDS)
        show = _Periodic(self._progress.show, _SHOW_SECONDS)
        last_result = time.monotonic()
        while self._left:
            check.run_if_due()
            show.run_if_due()
            if self._finished.has_ready():
                last_result = time.monotonic()
                future, result = next(self._finished)
                self._receive(future, result, arrive)
            else:
                waited = time.monotonic() - last_result
                time.sleep(min(0.002 + waited / 10, _LONGEST_POLL_SECONDS))
        self._progress.show()

    def _receive(self, future: Future, result: Any, arrive: Arrival) -> None:
        if isinstance(result, CancelledError):
            raise result
        if _is_failure(result):
            self._retry_or_raise(future, result[1].with_traceback(result[2]))
        else:
            self._left -= 1
            arrive(future.key, result)
            future.release()

    def _retry_or_raise(self, future: Future, error: BaseException) -> None:
        """Retry a task whose workers died: Dask blames the task, but it may be pre-emption."""
        if not isinstance(error, KilledWorker):
            raise error
        if self._retries[future.key] == _MOST_RETRIES:
            raise ClusterError(
                f"Workers keep dying while they run {key_split(error.task)}. "
                "They may need more memory: --dry-run says how much."
            ) from error
        self._retries[future.key] += 1
        future.retry()
        self._finished.add(future)

    def _check_workers(self) -> None:
        client, launcher = self._remote.client, self._remote.launcher
        if client.status != "running":
            raise _lost_scheduler()
        workers = self._monitor.update(self._progress.cluster)
        if launcher:
            launcher.update(client, workers, self._left)
        elif len(workers) < self._remote.local_workers:
            # Dask gives up a worker that takes 15 s to restart, or that closed by itself.
            client.cluster.scale(self._remote.local_workers)
        if workers:
            if self._no_workers_since is not None:
                self._progress.restart_clocks()
            self._no_workers_since = None
        elif self._no_workers_since is None:
            self._no_workers_since = time.monotonic()
            logger.info("Waiting for workers.")
        elif time.monotonic() - self._no_workers_since > self._remote.wait:
            raise ClusterError(f"No worker came in {self._remote.wait:.0f} s. {self._advice()}")

    def _advice(self) -> str:
        if self._remote.launcher:
            return self._remote.launcher.advice()
        if self._remote.local_workers:
            return "This machine may be short of memory: try fewer --workers."
        return "Start some with `dask worker`."


@dataclass
class _Periodic:
    """An action to repeat every so many ``seconds``, or less often if it is costly."""

    action: Callable[[], None]
    seconds: float
    due: float = 0

    def run_if_due(self) -> None:
        if time.monotonic() >= self.due:
            started = time.thread_time()
            self.action()
            affordable = (time.thread_time() - started) / _OVERHEAD_SHARE
            self.due = time.monotonic() + max(self.seconds, min(affordable, _LONGEST_PAUSE_SECONDS))


def _is_failure(result: Any) -> bool:
    """`as_completed` gives a failure as its type, exception and traceback."""
    return isinstance(result, tuple) and len(result) == 3 and isinstance(result[1], BaseException)


def _lost_scheduler() -> ClusterError:
    return ClusterError("The scheduler is gone. When it is back, run the same command to resume.")
