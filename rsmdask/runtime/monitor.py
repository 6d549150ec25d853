"""Keep a job's account of the cluster up to date, from what the scheduler knows."""

import time
from dataclasses import dataclass, field
from typing import Any

from distributed import Client

from rsmdask.runtime.progress import ClusterState

Workers = dict[str, dict[str, Any]]  # Dask's description of each worker, by its address

_SILENT_SECONDS = 8


@dataclass
class WorkerMonitor:
    """Counts the workers that are there, those that were lost and those that have gone silent."""

    client: Client
    # Each worker's last heartbeat by the scheduler's clock, and when we learnt of it by ours.
    _heartbeats: dict[str, tuple[float, float]] = field(default_factory=dict)

    def update(self, state: ClusterState) -> Workers:
        """Ask the scheduler for its workers, and note them in ``state``."""
        workers, now = self.client.scheduler_info(n_workers=-1)["workers"], time.monotonic()
        for address in self._heartbeats.keys() - workers.keys():
            del self._heartbeats[address]
            self._note_departure(address, state)
        for address, worker in workers.items():
            if self._heartbeats.get(address, [None])[0] != worker["last_seen"]:
                self._heartbeats[address] = worker["last_seen"], now

        silence = _SILENT_SECONDS + len(workers) / 100  # Dask slows the heartbeat of large clusters
        state.silent_workers = sum(now - heard > silence for _, heard in self._heartbeats.values())
        state.workers = len(workers)
        state.threads = sum(worker["nthreads"] for worker in workers.values())
        return workers

    def _note_departure(self, address: str, state: ClusterState) -> None:
        """A worker that was given back on purpose is no loss."""
        for _, event in self.client.get_events(address):
            if event.get("action") == "remove-worker" and not event.get("expected"):
                state.lost_workers += 1
                state.retried_tasks += len(event.get("processing-tasks", ()))
