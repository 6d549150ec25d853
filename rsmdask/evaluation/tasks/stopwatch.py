"""The time that a method takes, whatever else the machine is doing."""

import threading
import time

import numpy as np
from numba.core import event

from rsmdask.methods.spec import MethodSpec
from rsmdask.runtime.graph import task_clock


class _Compiling(event.Listener, threading.local):
    """Each thread's seconds in Numba's compiler, which also loads cached machine code."""

    depth, seconds = 0, 0.0

    def on_start(self, event: event.Event) -> None:
        self.depth += 1
        if self.depth == 1:
            self.seconds -= time.thread_time()

    def on_end(self, event: event.Event) -> None:
        if self.depth == 1:
            self.seconds += time.thread_time()
        self.depth = max(0, self.depth - 1)


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


class Stopwatch:
    """Processor seconds since it was made, less those that this thread spent compiling.

    A built-in method works in its task's thread alone. A user's may start threads or processes, so
    it is charged its task's share of the whole process, if that is more.
    """

    def __init__(self, spec: MethodSpec | None = None) -> None:
        is_users = spec is not None and spec.code is not None
        self._clocks = [time.thread_time, task_clock.seconds] if is_users else [time.thread_time]
        self._started = self._read()

    def seconds(self) -> float:
        return float(max(self._read() - self._started))

    def _read(self) -> np.ndarray:
        return np.array([clock() for clock in self._clocks]) - _compiling.seconds


def seconds_per_image(spec: MethodSpec, images: np.ndarray) -> float:
    """Of preparing, once the method has built or loaded what it needs."""
    spec.prepare(images[:1])
    stopwatch = Stopwatch(spec)
    spec.prepare(images)
    return stopwatch.seconds() / len(images)
