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

from rsmdask.errors import InputError, ReadyToDetach, RsmdaskError
from rsmdask.runtime.progress import Event, Progress
from rsmdask.storage import stores
from rsmdask.storage.location import Location

HEARTBEAT_SECONDS = 2

# The prefix keeps it out of the store's content: a folder that holds nothing else is vacant.
FOLDER = ".rsmdask-runs"

_KEPT_RUNS = 10
_OF_A_STAGE = ("name", "fraction", "is_done", "tasks", "tasks_done", "seconds", "seconds_left")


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
        self._tasks_done = 0
        self._last_result = time.monotonic()
        self._longest_quiet = 0.0
        self._link = ""

    def __call__(self, event: Event) -> None:
        if event.job.out is None:
            return
        if event.kind == "started":
            self._start(event.job, Location.of(event.job.out))
        elif event.kind == "progress":
            self._note_results(event.job)
        else:
            self._end(event)

    def _start(self, job: Progress, store: Location) -> None:
        self._store, self._is_new_store = store, not store.exists()
        self._file = store / FOLDER / f"{job.started:015.3f}-{job.id}.json"
        # A thread, since the job's own may go long without an event.
        self._heart = threading.Thread(target=self._beat, args=[job], daemon=True)
        self._heart.start()

    def _note_results(self, job: Progress) -> None:
        if (done := sum(stage.tasks_done for stage in job.stages.values())) != self._tasks_done:
            now = time.monotonic()
            self._longest_quiet = max(self._longest_quiet, now - self._last_result)
            self._tasks_done, self._last_result = done, now

    def _beat(self, job: Progress) -> None:
        with contextlib.suppress(RsmdaskError):
            _prepare(self._store / FOLDER)
        while True:
            with contextlib.suppress(RsmdaskError):
                self._file.write(self._status(job, "running"))
                self._keep_link(job.cluster.dashboard or "")
            if self._ended.wait(HEARTBEAT_SECONDS):
                return

    def _keep_link(self, link: str) -> None:
        """The token of Dask's panes goes only in a file that other users cannot read."""
        if "?" in link and link != self._link and self._store.is_local:
            _link_file(self._file).write(link.encode())
            self._link = link

    def _end(self, event: Event) -> None:
        self._ended.set()
        self._heart.join()
        with contextlib.suppress(RsmdaskError, OSError):
            if self._link:
                _link_file(self._file).remove()
            is_refused = isinstance(event.error, InputError) and self._store.entries() == [FOLDER]
            if is_refused or isinstance(event.error, ReadyToDetach):
                self._withdraw()
            else:
                self._file.write(self._status(event.job, event.kind, event.error))

    def _withdraw(self) -> None:
        """Leave no trace of a run whose input was refused, or that goes on as a SLURM job."""
        self._file.remove()
        if self._is_new_store and not _status_files(self._store / FOLDER):
            (self._store / FOLDER).remove_folder()
            if self._store.is_local:
                Path(self._store.url).rmdir()  # which fails if it has come to hold more

    def _status(self, job: Progress, state: str, error: BaseException | None = None) -> bytes:
        stages = [
            {name: getattr(stage, name) for name in _OF_A_STAGE}
            for stage in list(job.stages.values())
            if stage.work
        ]
        link = job.cluster.dashboard and job.cluster.dashboard.partition("?")[0]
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
            cluster=asdict(job.cluster) | {"dashboard": link},
            quiet_seconds=time.monotonic() - self._last_result,
            longest_quiet_seconds=self._longest_quiet,
        )
        return json.dumps(asdict(status)).encode()


def read_statuses(store: Location) -> list[RunStatus]:
    """The latest runs that wrote to this store, the newest first."""
    found = []
    for file in _status_files(store / FOLDER):
        with contextlib.suppress(ValueError, TypeError):  # removed meanwhile, or damaged
            found.append(status := RunStatus(**json.loads(file.read() or b"")))
            with contextlib.suppress(RsmdaskError):  # another user's
                if store.is_local and (link := _link_file(file).read()):
                    status.cluster["dashboard"] = link.decode()
    return found


def _prepare(folder: Location) -> None:
    (folder / stores.ROOT).write(stores.PLAIN_GROUP)  # Zarr warns of anything else in a group
    for old in _status_files(folder)[_KEPT_RUNS - 1 :]:
        old.remove()
        _link_file(old).remove()


def _link_file(status_file: Location) -> Location:
    return Location(f"{status_file}.link", private=True)


def _status_files(folder: Location) -> list[Location]:
    names = (name for name in folder.entries() if name[0].isdigit() and name.endswith(".json"))
    return [folder / name for name in sorted(names, reverse=True)]


def _described(error: BaseException | None) -> str:
    if not isinstance(error, Exception):
        return ""
    return str(error) if isinstance(error, RsmdaskError) else f"{type(error).__name__}: {error}"
