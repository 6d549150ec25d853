"""Keep workers running on other machines: replace those that end, and follow the work left."""

import logging
import math
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from distributed import Client, Security

from rsmdask.errors import ClusterError
from rsmdask.runtime.monitor import Workers
from rsmdask.runtime.settings import Slurm, Ssh

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 120
_SURPLUS_SECONDS = 15  # before shrinking; a pause between two graphs is shorter
_MOST_FAILED_ROUNDS = 3  # of launches that all end before any worker connects

_Settings = TypeVar("_Settings", bound=Slurm | Ssh)

logger = logging.getLogger(__name__)


class Launcher(ABC, Generic[_Settings]):
    """Keeps as many launches as the settings allow. A launch is a SLURM job or an SSH session.

    A launch whose workers are connected is alive. SLURM is asked only about the others, ever less
    often, since sites forbid polling it.

    Parameters
    ----------
    settings : Slurm or Ssh
        What the cluster file says.
    scheduler : str
        The address that the workers connect to.
    security : distributed.Security or None
        The run's keys, unless the file turns TLS off.
    """

    def __init__(self, settings: _Settings, scheduler: str, security: Security | None) -> None:
        self.settings = settings
        self.live: list[str] = []
        tls = security.get_tls_config_for_role("worker") if security else None
        self.worker_options: dict[str, Any] = {
            "scheduler": scheduler,
            "cores": settings.cores,
            "keys": tls and [tls["cert"], tls["key"]],
        }
        self._fewest, self._most = settings.launches
        self._connected: set[str] = set()
        self._launched = self._ended_without_workers = 0
        self._has_had_workers = self._was_refused = False
        self._last_needed = 0.0
        self._queries, self._retries = Backoff(), Backoff()

    @property
    def most_slots(self) -> int:
        """How many tasks could run at once, with every launch that the settings allow."""
        return self._most * self.settings.cores

    def worker_command(self, name: str) -> str:
        """The shell command whose workers are called NAME-0, NAME-1 and so on."""
        return shlex.join([self.settings.python, "-m", "rsmdask.runtime.worker", name])

    @staticmethod
    @abstractmethod
    def peers(settings: _Settings) -> Iterable[str]:
        """The names or addresses of the machines on which workers may run."""

    @abstractmethod
    def launch(self, name: str) -> None:
        """Start `worker_command`, with `worker_options` on its standard input."""

    @abstractmethod
    def ended(self, names: list[str]) -> list[str]:
        """Those of these launches that are neither running nor queued any more."""

    @abstractmethod
    def stop(self, names: list[str]) -> None:
        """End these launches."""

    @abstractmethod
    def why_ended(self, name: str) -> str:
        """Why a launch ended, as far as its output tells."""

    @abstractmethod
    def advice(self) -> str:
        """What to tell the user when no worker comes."""

    @abstractmethod
    def close(self) -> None:
        """Leave nothing running or queued."""

    def update(self, client: Client, workers: Workers, tasks_left: int) -> None:
        """Replace launches that ended, and grow or shrink to suit the tasks left. Call it often."""
        if workers:
            self._has_had_workers, self._ended_without_workers = True, 0
        launch_of = {
            address: str(worker["name"]).partition("-")[0] for address, worker in workers.items()
        }
        self._forget_ended(connected=set(launch_of.values()))

        wanted = min(self._most, max(self._fewest, math.ceil(tasks_left / self.settings.cores)))
        if wanted >= len(self.live):
            self._last_needed = time.monotonic()
            if self._has_had_workers or not self._ended_without_workers:
                self._grow(wanted)
        elif time.monotonic() - self._last_needed > _SURPLUS_SECONDS:
            self._shrink(client, launch_of, wanted)

    def _forget_ended(self, connected: set[str]) -> None:
        silent = [name for name in self.live if name not in connected]
        if not silent or self._connected.intersection(silent):  # nothing to ask, or a fresh loss
            self._queries.reset()
        self._connected = connected
        if not (silent and self._queries.is_due()):
            return
        for name in self.ended(silent):
            self.live.remove(name)
            self._ended_without_workers += 1
            # Losing every launch at once is pre-emption; losing their successors too is a fault.
            allowed = max(1, self._fewest, len(self.live)) * _MOST_FAILED_ROUNDS
            if not connected and (
                self._ended_without_workers > allowed or not (self._has_had_workers or self.live)
            ):
                raise ClusterError(
                    f"Workers end without reaching the scheduler. {self.why_ended(name)}"
                )
            logger.info(f"The workers of {name} ended.")

    def _grow(self, wanted: int) -> None:
        if self._was_refused and not self._retries.is_due():
            return
        while len(self.live) < wanted:
            self._launched += 1
            name = f"rsmdask.{self._launched}"
            try:
                self.launch(name)
            except ClusterError as error:
                if not (self.live or self._has_had_workers):
                    raise
                logger.info(error)  # a full queue need not end a run that has workers
                self._was_refused = True
                return
            self.live.append(name)
            self._was_refused = False
            self._retries.reset()

    def _shrink(self, client: Client, launch_of: dict[str, str], wanted: int) -> None:
        busy = {launch_of.get(address) for address, tasks in client.processing().items() if tasks}
        idle = [name for name in reversed(self.live) if name not in busy]
        if surplus := idle[: len(self.live) - wanted]:
            workers = [worker for worker, name in launch_of.items() if name in surplus]
            client.retire_workers(workers)
            self.stop(surplus)
            self.live = [name for name in self.live if name not in surplus]


class Backoff:
    """Pauses that double, up to a limit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start again with the shortest pause."""
        self._pause = _SHORTEST_PAUSE_SECONDS
        self._due = time.monotonic() + self._pause

    def is_due(self) -> bool:
        """Whether the pause is over. If it is, the next one starts."""
        if time.monotonic() < self._due:
            return False
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self._due = time.monotonic() + self._pause
        return True


def last_line(log: bytes) -> str:
    """The last line that tells of an error, or else the last of all."""
    said = [line.strip() for line in log.decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in said if "error" in line.lower() or "no module" in line.lower()]
    return (errors or said or ["nothing"])[-1][:300]
