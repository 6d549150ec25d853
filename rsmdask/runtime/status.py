"""What each run says of itself in its result's store, for `rsmdask watch` on any machine.

A run rewrites its own small file every few seconds. One that stops doing so has been killed.
"""

import contextlib
import json
import socket
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rsmdask.errors import InputError, RsmdaskError
from rsmdask.runtime.progress import Event, Progress
from rsmdask.storage import stores
from rsmdask.storage.location import Location

HEARTBEAT_SECONDS = 2

# The prefix keeps it out of the store's content: a folder that holds nothing else is vacant.
FOLDER = ".rsmdask-runs"

_KEPT_RUNS = 10


@dataclass(frozen=True)
class RunStatus:
    """Times are seconds since 1970 on the run's machine."""

    id: str
    title: str
    about: dict[str, str]
    host: str
    state: str  # running, finished, stopped or failed
    error: str
    started: float
    heartbeat: float
    reused: float  # the share of the work that was already stored
    stages: list[dict[str, Any]]
    cluster: dict[str, Any]  # the fields of `ClusterState`
    quiet_seconds: float  # since a task last finished
    longest_quiet_seconds: float  # between two tasks


class StatusWriter:
    """A listener to a job that has ``out``. A status that cannot be written never ends the run."""

    def __init__(self) -> None:
        self._ended = threading.Event()
        self._heart: threading.Thread | None = None
        self._is_new_store = False
        self._tasks_done = 0
        self._last_result = time.monotonic()
        self._longest_quiet = 0.0

    def __call__(self, event: Event) -> None:
        job = event.job
        if job.out is None:
            return
        if event.kind == "started":
            self._is_new_store = not Location.of(job.out).exists()
            self._heart = threading.Thread(target=self._beat, args=[job], daemon=True)
            self._heart.start()
        elif event.kind == "progress":
            self._note_results(job)
        elif self._heart:
            self._ended.set()
            self._heart.join()
            self._write(job, event.kind, event.error)
            if self._is_new_store and isinstance(event.error, InputError):
                _withdraw(Location.of(job.out))

    def _note_results(self, job: Progress) -> None:
        if (done := sum(stage.tasks_done for stage in job.stages.values())) != self._tasks_done:
            now = time.monotonic()
            self._longest_quiet = max(self._longest_quiet, now - self._last_result)
            self._tasks_done, self._last_result = done, now

    def _beat(self, job: Progress) -> None:
        """In a thread, since the job's own may go long without an event."""
        with contextlib.suppress(RsmdaskError):
            _prepare(Location.of(str(job.out)) / FOLDER)
        while True:
            self._write(job, "running")
            if self._ended.wait(HEARTBEAT_SECONDS):
                return

    def _write(self, job: Progress, state: str, error: BaseException | None = None) -> None:
        stages = [
            {"name": stage.name, "fraction": stage.fraction, "is_done": stage.is_done}
            | {"tasks": stage.tasks, "tasks_done": stage.tasks_done}
            | {"seconds": stage.seconds, "seconds_left": stage.seconds_left}
            for stage in list(job.stages.values())
            if stage.work
        ]
        status = RunStatus(
            id=job.id,
            title=job.title,
            about=job.about,
            host=socket.gethostname(),
            state=state,
            error=_described(error),
            started=job.started,
            heartbeat=time.time(),
            reused=job.reused,
            stages=stages,
            cluster=asdict(job.cluster),
            quiet_seconds=time.monotonic() - self._last_result,
            longest_quiet_seconds=self._longest_quiet,
        )
        file = Location.of(str(job.out)) / FOLDER / f"{job.started:015.3f}-{job.id}.json"
        with contextlib.suppress(RsmdaskError):
            file.write(json.dumps(asdict(status)).encode())


def read_statuses(store: Location) -> list[RunStatus]:
    """The latest runs that wrote to this store, the newest first."""
    found = []
    for file in _status_files(store / FOLDER):
        with contextlib.suppress(ValueError, TypeError):  # removed meanwhile, or damaged
            found.append(RunStatus(**json.loads(file.read() or b"")))
    return found


def _prepare(folder: Location) -> None:
    (folder / stores.ROOT).write(stores.PLAIN_GROUP)  # Zarr warns of anything else in a group
    for old in _status_files(folder)[_KEPT_RUNS - 1 :]:
        old.remove()


def _withdraw(store: Location) -> None:
    """Input that was refused leaves no folder behind, unless that has come to hold more."""
    with contextlib.suppress(RsmdaskError, OSError):
        if store.entries() == [FOLDER] and len(_status_files(store / FOLDER)) == 1:
            (store / FOLDER).remove_folder()
            if store.is_local:
                Path(store.url).rmdir()


def _status_files(folder: Location) -> list[Location]:
    names = (name for name in folder.entries() if name[0].isdigit())
    return [folder / name for name in sorted(names, reverse=True)]


def _described(error: BaseException | None) -> str:
    if not isinstance(error, Exception):
        return ""
    return str(error) if isinstance(error, RsmdaskError) else f"{type(error).__name__}: {error}"
