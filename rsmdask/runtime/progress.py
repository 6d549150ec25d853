"""How far a job is, as bars on a terminal and as an occasional line in a log."""

import contextlib
import datetime
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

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
        if not self.work_done:
            return None
        return max(0.0, (self.last_result - self.started) / self.fraction - self.seconds)

    @property
    def status(self) -> str:
        count = f"{self.tasks_done}/{self.tasks} tasks"
        if self.is_done:
            return f"{count} in {clock(self.seconds)}"
        return count if self.seconds_left is None else f"{count}, {clock(self.seconds_left)} left"


Display = Callable[[Stage], None]

display: ContextVar[Display] = ContextVar("display", default=lambda stage: None)


@dataclass(eq=False, kw_only=True)
class Progress:
    """The stages of one call of the library, and who follows them."""

    title: str = field(kw_only=False)
    stages: dict[str, Stage] = field(default_factory=dict)
    picture: Callable[[], dict[str, Any]] = dict
    """The results so far, as the dashboard draws them."""
    heartbeat: Callable[[], None] = lambda: None
    """Called often while tasks run, even when none finishes."""

    def restart_clocks(self) -> None:
        """Leave the wait for workers out of the estimates."""
        for stage in self.stages.values():
            if not stage.tasks_done:
                stage.started = time.monotonic()

    def show(self) -> None:
        self.heartbeat()
        for stage in self.stages.values():
            display.get()(stage)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


@contextlib.contextmanager
def show_progress() -> Iterator[None]:
    """Show on stderr the progress and the notes of whatever runs inside."""
    logger = logging.getLogger("rsmdask")
    notes = _Notes()
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    with _bars() if sys.stderr.isatty() else contextlib.nullcontext(_Lines()) as show:
        token = display.set(show)
        try:
            yield
        finally:
            display.reset(token)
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
def _bars() -> Iterator[Display]:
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
