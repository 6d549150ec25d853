"""Keep workers running on other machines: replace those that end, and follow the work left."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable

from distributed import Client

from rsmdask.errors import ClusterError
from rsmdask.runtime.settings import Slurm, Ssh

LOOPBACK = "127.0.0.1:0"  # for every dashboard and HTTP server, which Dask would open to all
CONNECT_SECONDS = 30  # a worker that cannot reach the scheduler in this time ends

_LOOK_SECONDS = 3
_SURPLUS_SECONDS = 15  # before shrinking; a lull between two graphs is shorter
_FRUITLESS_ROUNDS = 3

logger = logging.getLogger(__name__)


class Launcher(ABC):
    """As many launches as the settings allow. A launch is a SLURM job or an SSH session.

    A launch's workers are called by its name, with a suffix after a hyphen if there are several.
    """

    def __init__(self, settings: Slurm | Ssh) -> None:
        self._fewest, self._most = settings.launches
        self._slots_each = settings.cores
        self._live: list[str] = []
        self._launched = 0
        self._ended_in_vain = 0
        self._has_worked = False
        self._next_look = self._last_needed = 0.0

    @property
    def most_slots(self) -> int:
        return self._most * self._slots_each

    @abstractmethod
    def launch(self, name: str) -> None: ...

    @abstractmethod
    def ended(self, names: list[str]) -> list[str]:
        """Those of these launches that are neither running nor queued any more."""

    @abstractmethod
    def stop(self, names: list[str]) -> None: ...

    @abstractmethod
    def why_ended(self, name: str) -> str:
        """Why a launch ended, as far as its output tells."""

    @abstractmethod
    def advice(self) -> str:
        """What to tell the user when no worker comes."""

    def tend(self, client: Client, workers: int, tasks_left: int) -> None:
        """Replace launches that ended, and grow or shrink to suit the tasks left. Call it often."""
        if workers:
            self._has_worked, self._ended_in_vain = True, 0
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        for name in self.ended(self._live):
            self._live.remove(name)
            self._ended_in_vain += 1
            # Losing every launch at once is pre-emption; losing their successors too is a fault.
            patience = max(1, self._fewest, len(self._live)) * _FRUITLESS_ROUNDS
            if not workers and (
                self._ended_in_vain > patience or not (self._has_worked or self._live)
            ):
                raise ClusterError(
                    f"Workers end without reaching the scheduler. {self.why_ended(name)}"
                )
            logger.info(f"The workers of {name} ended.")

        wanted = min(self._most, max(self._fewest, math.ceil(tasks_left / self._slots_each)))
        if wanted >= len(self._live):
            self._last_needed = time.monotonic()
            if self._has_worked or not self._ended_in_vain:
                self._grow(wanted)
        elif time.monotonic() - self._last_needed > _SURPLUS_SECONDS:
            self._shrink(client, wanted)

    def close(self) -> None:
        if self._live:
            self.stop(self._live)

    def _grow(self, wanted: int) -> None:
        while len(self._live) < wanted:
            self._launched += 1
            name = f"rsmdask.{self._launched}"
            try:
                self.launch(name)
            except ClusterError as error:
                if not (self._live or self._has_worked):
                    raise
                logger.info(error)  # a full queue need not end a run that has workers
                self._next_look += 10 * _LOOK_SECONDS
                return
            self._live.append(name)

    def _shrink(self, client: Client, wanted: int) -> None:
        workers = client.scheduler_info(n_workers=-1)["workers"]
        launch_of = {
            address: str(info["name"]).partition("-")[0] for address, info in workers.items()
        }
        busy = {launch_of.get(address) for address, tasks in client.processing().items() if tasks}
        idle = [name for name in reversed(self._live) if name not in busy]
        if surplus := idle[: len(self._live) - wanted]:
            client.retire_workers([address for address in workers if launch_of[address] in surplus])
            self.stop(surplus)
            self._live = [name for name in self._live if name not in surplus]


def last_line(lines: Iterable[str]) -> str:
    """The last line that tells of an error, or else the last of all."""
    said = [line.strip() for line in lines if line.strip()]
    errors = [line for line in said if "error" in line.lower() or "no module" in line.lower()]
    return (errors or said or ["nothing"])[-1][:300]
