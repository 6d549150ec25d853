"""What a race is, and how it is timed."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from races.inputs import GENERATED, Input

HEADER = (
    "| Feature | Input | Row | rsmdask | Peer or floor | Its time | rsmdask is | Same answers |\n"
    "|---|---|---|--:|---|--:|---|--:|"
)

_MOST_TURNS = 3
_LONG_SECONDS = 6  # of a race's turns so far, after which it gets no other


class Timed(NamedTuple):
    """What a side returns to report its own time: a part of its run, or a sample scaled up."""

    seconds: float
    answers: Any = None
    is_estimate: bool = False


@dataclass(frozen=True)
class Race:
    """rsmdask and others on the same work. They take turns, and each one's best time counts.

    Where both sides return arrays of answers, the row gives the share that are equal.
    """

    name: str
    ours: Callable[[], Any]
    others: Mapping[str, Callable[[], Any]]  # by name, such as "FAISS" or "floor: decoding"
    before: Callable[[], object] = lambda: None  # untimed, ahead of each of our turns
    warm_up: Callable[[], object] = lambda: None  # untimed, once: compiles what a long run needs


@dataclass(frozen=True)
class Feature:
    """``races`` gets an input and an empty folder. Its docstring describes the feature."""

    name: str
    races: Callable[[Input, Path], Iterator[Race]]
    inputs: Sequence[str] = field(default_factory=lambda: list(GENERATED))
    is_long: bool = False  # runs only when named


def cores() -> int:
    return len(os.sched_getaffinity(0))


def python(*arguments: object) -> str:
    """Run a new interpreter, and give what it printed."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed:\n{done.stderr}")
    return done.stdout


def command(*arguments: object) -> str:
    """Run `rsmdask`, and give what it printed."""
    return python("-m", "rsmdask", *arguments)


def emptying(folder: Path) -> Callable[[], None]:
    """A race's ``before``, for a side that must not find its last turn's output."""
    return partial(shutil.rmtree, folder, ignore_errors=True)


def seconds_of(function: Callable[[], object]) -> float:
    """The processor time of a function that runs on this thread, for a side's own estimate."""
    started = time.thread_time()
    function()
    return time.thread_time() - started


def cpu_time() -> float:
    """Of this process and its ended children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run(feature: Feature, given: Input, clock: Callable[[], float], only: str) -> Iterator[str]:
    """The table's rows for one feature on one input."""
    with tempfile.TemporaryDirectory() as folder:
        for race in feature.races(given, Path(folder)):
            if only in race.name:
                ours, *others = _best_turns(race, clock)
                for name, theirs in zip(race.others, others, strict=True):
                    cells = (feature.name, given.name, race.name, _time(ours), name, _time(theirs))
                    cells += (_ratio(ours, theirs), _agreement(ours.answers, theirs.answers))
                    yield f"| {' | '.join(cells)} |"


def _best_turns(race: Race, clock: Callable[[], float]) -> list[Timed]:
    def turn(side: Callable[[], Any]) -> Timed:
        start = clock()
        result = side()
        return result if isinstance(result, Timed) else Timed(clock() - start, result)

    race.warm_up()
    turns, started = [], clock()
    while len(turns) < _MOST_TURNS and clock() - started < _LONG_SECONDS:
        race.before()
        turns.append([turn(side) for side in (race.ours, *race.others.values())])
    return [min(side, key=lambda timed: timed.seconds) for side in zip(*turns, strict=True)]


def _time(timed: Timed) -> str:
    value, unit = (timed.seconds, "s") if timed.seconds >= 0.1 else (1000 * timed.seconds, "ms")
    return f"{'~' * timed.is_estimate}{float(f'{value:.3g}'):,g} {unit}"


def _ratio(ours: Timed, theirs: Timed) -> str:
    ratio = theirs.seconds / ours.seconds
    return f"{ratio:.1f}x faster" if ratio >= 1 else f"{1 / ratio:.1f}x slower"


def _agreement(ours: Any, theirs: Any) -> str:
    if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray):
        return f"{np.sum(ours == theirs):,} of {ours.size:,}"
    return ""
