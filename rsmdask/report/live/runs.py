"""The state of a run, judged from its status and from how long ago that was written."""

import datetime
from dataclasses import dataclass
from typing import Any

from rsmdask.runtime.progress import clock
from rsmdask.runtime.status import HEARTBEAT_SECONDS, RunStatus

LOST_SECONDS = 6 * HEARTBEAT_SECONDS
RESUME = "Finished work is kept: run the same command again to resume."

_LEAST_STALL_SECONDS = 60
_STALL_FACTOR = 5  # times the longest wait for a task so far


@dataclass(frozen=True)
class Run:
    status: RunStatus
    silent_seconds: float  # since its last heartbeat

    @property
    def state(self) -> str:
        """Running, Stalled, Finished, Stopped, Failed or Lost."""
        if self.status.state != "running":
            return self.status.state.capitalize()
        if self.silent_seconds > LOST_SECONDS:
            return "Lost"
        return "Stalled" if self._stall else "Running"

    @property
    def is_alive(self) -> bool:
        return self.state in ("Running", "Stalled")

    @property
    def advice(self) -> str:
        if self.is_alive:
            silent = self.status.cluster.get("silent_workers")
            return self._stall or f"Workers that do not answer: {silent}." * bool(silent)
        return {
            "Finished": "",
            "Stopped": f"It was interrupted. {RESUME}",
            "Failed": f"{self.status.error} {RESUME}",
            "Lost": f"No heartbeat for {clock(self.silent_seconds)}: the command was killed, or "
            f"its machine is cut off. {RESUME}",
        }[self.state]

    @property
    def started(self) -> str:
        moment = datetime.datetime.fromtimestamp(self.status.started).astimezone()
        return f"{moment:%Y-%m-%d %H:%M:%S %Z}"

    @property
    def seconds_left(self) -> float | None:
        """Stages overlap, so it is that of the slowest."""
        known = [stage["seconds_left"] for stage in self.status.stages if not stage["is_done"]]
        known = [seconds for seconds in known if seconds]  # 0 is an estimate that has run out
        return max(known, default=None) if self.state == "Running" else None

    @property
    def progress(self) -> float:
        """Of the last stage, with the work that was reused."""
        if self.state == "Finished":
            return 1
        done = self.status.stages[-1]["fraction"] if self.status.stages else 0
        return self.status.reused + (1 - self.status.reused) * done

    @property
    def tiles(self) -> list[tuple[str, str, bool]]:
        """Figures, each with its label and whether it means trouble."""
        status, cluster, left = self.status, self.status.cluster, self.seconds_left
        elapsed = clock(status.heartbeat - status.started)
        tiles = [(elapsed, "so far" if self.is_alive else "in all", False)]
        if self.is_alive:
            tiles.append(("…" if left is None else clock(left), "left", False))
        tiles.append((f"{status.reused:.0%}", "work reused", False))
        if cluster["workers"] or cluster["lost_workers"] or cluster["dashboard"]:
            tiles.append((str(cluster["workers"]), "workers", False))
            troubles = {"workers lost": "lost_workers", "tasks retried": "retried_tasks"}
            tiles += [(str(cluster[key]), name, cluster[key] > 0) for name, key in troubles.items()]
        return tiles

    @property
    def dask_panes(self) -> str | None:
        """Others may be able to write to the store, so nothing but a web address is linked."""
        link = self.status.cluster["dashboard"] or ""
        return link if self.is_alive and link.startswith(("http://", "https://")) else None

    def stage_text(self, stage: dict[str, Any]) -> str:
        text = f"{stage['tasks_done']:,} of {stage['tasks']:,} tasks"
        return f"{text} in {clock(stage['seconds'])}" if stage["is_done"] else text

    @property
    def _stall(self) -> str:
        status, cluster = self.status, self.status.cluster
        quiet = f"No task has finished for {clock(status.quiet_seconds)}."
        if 0 < cluster["workers"] <= cluster.get("silent_workers", 0):
            return f"No worker answers. {quiet} They may be suspended, or short of memory."
        usual = max(_LEAST_STALL_SECONDS, _STALL_FACTOR * status.longest_quiet_seconds)
        if status.quiet_seconds <= usual:
            return ""
        waits = cluster["dashboard"] and not cluster["workers"]
        return f"{quiet} It is waiting for workers." if waits else quiet
