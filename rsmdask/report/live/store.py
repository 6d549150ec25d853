"""One result's store, read again only when it has changed."""

import time
from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from rsmdask.errors import RsmdaskError
from rsmdask.report.live.runs import Run
from rsmdask.report.summary import Summary, summarise
from rsmdask.runtime.status import read_statuses
from rsmdask.storage import stores
from rsmdask.storage.location import Location
from rsmdask.storage.results import open_result

# Of one core, for new figures while a run goes on. The run may be using the same cores.
_CPU_SHARE = 0.02
_LONGEST_PAUSE_SECONDS = 30


@dataclass(frozen=True)
class Snapshot:
    version: int
    result: xr.Dataset

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.result)


class WatchedStore:
    def __init__(self, location: Location) -> None:
        self.location = location
        self._heartbeats: dict[str, tuple[float, float]] = {}  # each run's last, and when it came
        self._snapshot: Snapshot | None = None
        self._read_at = 0.0
        self._cpu_seconds = 0.0  # that the last snapshot took to read and to draw

    def runs(self) -> list[Run]:
        """Those that are alive, or else the latest."""
        runs = []
        for status in read_statuses(self.location):
            now, last = time.monotonic(), self._heartbeats.get(status.id)
            # The machines' clocks may differ, so they are compared only at first sight.
            if last is None:
                last = (status.heartbeat, now - max(0, time.time() - status.heartbeat))
            elif last[0] != status.heartbeat:
                last = (status.heartbeat, now)
            self._heartbeats[status.id] = last
            runs.append(Run(status, now - last[1]))
        return [run for run in runs if run.is_alive] or runs[:1]

    def snapshot(self, *, is_running: bool) -> Snapshot | None:
        """None until the store has figures."""
        pause = min(self._cpu_seconds / _CPU_SHARE, _LONGEST_PAUSE_SECONDS)
        if is_running and self._has_figures and time.monotonic() < self._read_at + pause:
            return self._snapshot
        if not stores.is_ours(root := (self.location / stores.ROOT).read()):
            self._snapshot = None
        elif not self._snapshot or self._snapshot.version != stores.checksum(root):
            started = time.thread_time()
            try:
                self._snapshot = Snapshot(stores.checksum(root), open_result(str(self.location)))
            except RsmdaskError:
                if not is_running:  # which may be in the middle of its first write
                    raise
            self._read_at, self._cpu_seconds = time.monotonic(), time.thread_time() - started
        return self._snapshot

    def charge(self, cpu_seconds: float) -> None:
        """Count time that was spent on drawing the snapshot."""
        self._cpu_seconds += cpu_seconds

    @property
    def _has_figures(self) -> bool:
        summary = self._snapshot.summary if self._snapshot else None
        return summary is not None and 0 < summary["unfinished"] < summary["cells"]
