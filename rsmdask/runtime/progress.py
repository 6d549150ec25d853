"""How far a job is: one stream of events, and their display as bars or as lines of a log."""

import contextlib
import datetime
import logging
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from rsmdask.errors import RsmdaskError

_FIRST_LINE_SECONDS = 2
_MOST_LINE_SECONDS = 60


@dataclass(eq=False)
class Stage:
    """Tasks of one kind. Their ``work`` is in any unit that is proportional to time."""

    name: str
    tasks: int = 0
    work: float = 0
    tasks_done: int = 0
    work_done: float = 0
    started: float = field(default_factory=time.monotonic)
    last_result: float = 0

    def advance(self, work: float) -> None:
        self.tasks_done += 1
        self.work_done += work
        self.last_result = time.monotonic()

    @property
    def is_done(self) -> bool:
        return self.tasks_done == self.tasks

    @property
    def fraction(self) -> float:
        return 1.0 if self.is_done else self.work_done / self.work

    @property
    def seconds(self) -> float:
        return (self.last_result if self.is_done else time.monotonic()) - self.started

    @property
    def seconds_left(self) -> float | None:
        """None before the first result, and once the estimate has run out."""
        if self.is_done or not self.work_done:
            return 0.0 if self.is_done else None
        left = (self.last_result - self.started) / self.fraction - self.seconds
        return left if left > 0 else None

    @property
    def status(self) -> str:
        count = f"{self.tasks_done}/{self.tasks} tasks"
        if self.is_done:
            return f"{count} in {clock(self.seconds)}"
        return count if self.seconds_left is None else f"{count}, {clock(self.seconds_left)} left"


@dataclass
class ClusterState:
    """What the backend last saw of its workers. Losses and retries count over the whole job."""

    workers: int = 0
    threads: int = 0
    silent_workers: int = 0  # connected, but without a heartbeat for some seconds
    lost_workers: int = 0
    retried_tasks: int = 0
    dashboard: str | None = None  # the address of Dask's own panes


@dataclass(eq=False, kw_only=True)
class Progress:
    """The state of one call of the library. Whoever changes it calls `show`."""

    title: str = field(kw_only=False)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started: float = field(default_factory=time.time)
    stages: dict[str, Stage] = field(default_factory=dict)
    cluster: ClusterState = field(default_factory=ClusterState)
    about: dict[str, str] = field(default_factory=dict)
    """The names of its "data" and its "methods"."""
    out: str | None = None
    """The store of a sweep or an evaluation."""
    reused: float = 0
    """The share of the work that was already in that store."""
    result: Callable[[], Any] | None = None
    """Gives the `xarray.Dataset` so far. It takes time, and is for the events' thread alone."""
    listeners: list["Listener"] = field(default_factory=lambda: list(_listeners.get()))

    def restart_clocks(self) -> None:
        """Leave the wait for workers out of the estimates."""
        for stage in self.stages.values():
            if not stage.tasks_done:
                stage.started = time.monotonic()

    def show(self) -> None:
        """Backends call it after each task, or several times a second."""
        self._tell("progress")

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Tell the listeners that the work inside starts, and how it ends."""
        self._tell("started")
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(RsmdaskError):  # the first error is the one to report
                self._tell("failed" if isinstance(error, Exception) else "stopped", error)
            raise
        self._tell("finished")

    def _tell(self, kind: "EventKind", error: BaseException | None = None) -> None:
        for listener in self.listeners:
            listener(Event(kind, self, error))


EventKind = Literal["started", "progress", "finished", "stopped", "failed"]


class Event(NamedTuple):
    """Every job gives ``progress``. A sweep or an evaluation also says when it starts and ends."""

    kind: EventKind
    job: Progress
    error: BaseException | None = None


Listener = Callable[[Event], None]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call ``listener`` with each event of the jobs that start inside, in the job's own thread."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


@contextlib.contextmanager
def show_progress() -> Iterator[None]:
    """Show on stderr the progress and the notes of whatever runs inside."""
    logger = logging.getLogger("rsmdask")
    notes = _Notes()
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)

    def show_stages(event: Event) -> None:
        for stage in event.job.stages.values():
            show(stage)

    display = _bars() if sys.stderr.isatty() else contextlib.nullcontext(_Lines())
    try:
        with display as show, listening(show_stages):
            yield
    finally:
        logger.removeHandler(notes)


class _Notes(logging.Handler):
    """Prints each log message once, however many threads and workers log it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self._said:
            self._said.add(note)
            print(note, file=sys.stderr, flush=True)  # the bars redirect stderr


class _Lines:
    """One line as each stage ends, and others at growing intervals while it lasts."""

    def __init__(self) -> None:
        self._next_at: dict[Stage, float] = {}

    def __call__(self, stage: Stage) -> None:
        due = self._next_at.get(stage, _FIRST_LINE_SECONDS)
        if stage.seconds >= due or (stage.is_done and due < float("inf")):
            print(
                f"{stage.name}: {stage.fraction:.0%}, {stage.status}", file=sys.stderr, flush=True
            )
            pause = float("inf") if stage.is_done else min(stage.seconds, _MOST_LINE_SECONDS)
            self._next_at[stage] = stage.seconds + pause


@contextlib.contextmanager
def _bars() -> Iterator[Callable[[Stage], None]]:
    from rich import progress
    from rich.console import Console

    bar = (progress.BarColumn(20), progress.TaskProgressColumn())
    columns = ("{task.description}", *bar, "{task.fields[status]}")
    rows: dict[Stage, progress.TaskID] = {}
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, console=console, refresh_per_second=4, redirect_stdout=False
    ) as bars:

        def show(stage: Stage) -> None:
            if stage not in rows:
                rows[stage] = bars.add_task(stage.name, total=1, status="")
            bars.update(rows[stage], completed=stage.fraction, status=stage.status)

        yield show
