"""The time that a method takes, whatever else the machine is doing."""

import threading
import time

import numpy as np
from numba.core import event

from rsmdask.evaluation.recipes import Recipe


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


def working_time() -> float:
    """This thread's processor seconds, less those that it spent compiling."""
    return time.thread_time() - _compiling.seconds


def seconds_per_image(recipe: Recipe, images: np.ndarray) -> float:
    """Of preparing, once the method has built or loaded what it needs."""
    recipe.prepare(images[:1])
    started = working_time()
    recipe.prepare(images)
    return (working_time() - started) / len(images)
