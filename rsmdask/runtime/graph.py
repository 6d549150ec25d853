"""Task graphs with readable keys that follow from what a task computes."""

import contextlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dask.task_spec import Task, TaskRef

import rsmdask
from rsmdask.errors import ClusterError
from rsmdask.hashing import digest
from rsmdask.threads import one_blas_thread

Tasks = dict[Any, Any]
Arrival = Callable[[Any, Any], None]  # takes a finished task's key and result


@dataclass
class Graph:
    """Tasks by key. Pass what `add` returns to another task, and it receives the result."""

    tasks: Tasks = field(default_factory=dict)
    _included: set[int] = field(default_factory=set)

    def include(self, tasks: Tasks) -> None:
        """Add the tasks of a Dask collection, once."""
        if id(tasks) not in self._included:
            self._included.add(id(tasks))
            self.tasks |= tasks

    def find(self, name: str, content: Any) -> TaskRef | None:
        """The task that `add` made for this name and content, if there is one."""
        key = f"{name}-{digest(content)}"
        return TaskRef(key) if key in self.tasks else None

    def add(self, name: str, content: Any, function: Callable[..., Any], *args: Any) -> TaskRef:
        """Add ``function(*args)``, once for each ``content``.

        ``name`` shows on the dashboard: lower-case words, hyphens and no digits. ``content`` is
        all that decides the result, as `digest` takes it. None marks a task that is never reused.
        """
        key = f"{name}-{uuid.uuid4().hex if content is None else digest(content)}"
        if key not in self.tasks:
            self.tasks[key] = self.call(function, *args, key=key)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *args: Any, key: str | None = None) -> Task:
        """``function(*args)``. As an argument of a task, it runs inside that one."""
        return Task(key, _call, rsmdask.__version__, function, *args)


class TaskClock:
    """Processor time of this process and its finished children, split among the running tasks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks, self._total, self._share = 0, 0.0, 0.0

    def seconds(self) -> float:
        """What a task that had always been running would have been charged."""
        return self._advance(0)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._advance(1)
        try:
            yield
        finally:
            self._advance(-1)

    def _advance(self, started_tasks: int) -> float:
        with self._lock:
            times = os.times()
            total = time.process_time() + times.children_user + times.children_system
            self._share += (total - self._total) / max(1, self._tasks)
            self._tasks, self._total = self._tasks + started_tasks, total
            return self._share


task_clock = TaskClock()


def _call(version: str, function: Callable[..., Any], *args: Any) -> Any:
    if version != rsmdask.__version__:  # checked here too, since workers may join at any time
        raise ClusterError(
            f"A worker on {socket.gethostname()} has rsmdask {rsmdask.__version__}, this machine "
            f"{version}. Install the same version everywhere."
        )
    with one_blas_thread(), task_clock.running():
        return function(*args)
