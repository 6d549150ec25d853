"""What a row of a benchmark is, and how it is timed and printed."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.inputs import Input

COLUMNS = ("Work", "Input", "rsmdask", "Against", "Its time", "Ratio", "Same answers")
MOST_TURNS = 5
ENOUGH_SECONDS = 2  # of one side's turns, after which it gets no other


class Timed(NamedTuple):
    """What a side returns to report its own time: a part of its run, or a sample scaled up."""

    seconds: float
    answers: Any = None
    is_estimate: bool = False

    def __str__(self) -> str:
        value, unit = (self.seconds, "s") if self.seconds >= 0.1 else (1000 * self.seconds, "ms")
        return f"{'~' * self.is_estimate}{rounded(value, 3)} {unit}"


@dataclass(frozen=True)
class Row:
    """rsmdask and others on the same work. They take turns, and each one's best time counts.

    Where both sides return arrays of answers, the row says how many are equal.
    """

    name: str
    ours: Callable[[], Any]
    others: Mapping[str, Callable[[], Any]]  # by name, such as "FAISS" or "baseline: decoding"
    before: Callable[[], object] = lambda: None  # untimed, ahead of each of our turns
    warm_up: Callable[[], object] = lambda: None  # untimed, once: loads the compiled code
    least_turns: int = 1


@dataclass(frozen=True)
class Feature:
    """``rows`` gets an input and an empty folder. Its docstring describes the feature."""

    name: str
    rows: Callable[[Input, Path], Iterator[Row]]
    inputs: Sequence[str] = ("usual",)
    is_long: bool = False  # runs only when named


@dataclass
class Timer:
    clock: Callable[[], float]
    only: str = ""
    failures: list[str] = field(default_factory=list)

    def table(self, feature: Feature, inputs: Iterable[Input]) -> str:
        lines, started = [], time.monotonic()
        for given in inputs:
            where = f"{feature.name} on {given.name}"
            with self._noting_failure(where), tempfile.TemporaryDirectory() as folder:
                for row in feature.rows(given, Path(folder)):
                    with self._noting_failure(f"{where}, {row.name}"):
                        lines += self._lines(row, given) if self.only in row.name else []
        print(f"{feature.name} took {time.monotonic() - started:.0f} s.", file=sys.stderr)
        return markdown(lines)

    @contextlib.contextmanager
    def _noting_failure(self, where: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.failures.append(where)
            print(f"{where} failed.\n{traceback.format_exc()}", file=sys.stderr)

    def _lines(self, row: Row, given: Input) -> Iterator[tuple[str, ...]]:
        ours, *others = self._best_turns(row)
        for name, theirs in zip(row.others, others, strict=True):
            ratio, same = theirs.seconds / ours.seconds, ""
            if isinstance(ours.answers, np.ndarray) and isinstance(theirs.answers, np.ndarray):
                same = f"{np.sum(ours.answers == theirs.answers):,} of {ours.answers.size:,}"
            ratio_text = f"{ratio:.2f}" if ratio < 2 else rounded(ratio, 2)
            line = (row.name, given.name, str(ours), name, str(theirs), ratio_text, same)
            print(*line, sep="  ", file=sys.stderr)
            yield line

    def _best_turns(self, row: Row) -> list[Timed]:
        row.warm_up()
        sides = [row.ours, *row.others.values()]
        turns: list[list[Timed]] = [[] for _ in sides]
        spent = [0.0] * len(sides)
        for turn in range(MOST_TURNS):
            for place, side in enumerate(sides):
                if turn < row.least_turns or spent[place] < ENOUGH_SECONDS:
                    if place == 0:
                        row.before()
                    started = self.clock()
                    result = side()
                    seconds = self.clock() - started
                    spent[place] += seconds
                    is_timed = isinstance(result, Timed)
                    turns[place].append(result if is_timed else Timed(seconds, result))
        return [min(own, key=lambda each: each.seconds) for own in turns]


def markdown(lines: list[tuple[str, ...]]) -> str:
    """Without the columns that say nothing: that of a single input, and any that is empty."""
    columns = {name: [line[place] for line in lines] for place, name in enumerate(COLUMNS)}
    if len(set(columns["Input"])) == 1:
        del columns["Input"]
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rule = ["---" if name in ("Work", "Input", "Against") else "--:" for name in columns]
    table = [columns, rule, *zip(*columns.values(), strict=True)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table) if lines else "No rows."


def rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def cores() -> int:
    return len(psutil.Process().cpu_affinity())


def cpu_time() -> float:
    """Of this process and its ended children."""
    times = psutil.Process().cpu_times()
    return time.process_time() + times.children_user + times.children_system


def on_one_core(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Its result, and its processor time on this thread alone."""
    with threadpool_limits(1):
        started = time.thread_time()
        return function(*arguments), time.thread_time() - started


def estimate(core_seconds: float, answers: np.ndarray | None = None) -> Timed:
    """Of a peer, which is taken to scale perfectly over the cores."""
    return Timed(core_seconds / cores(), answers, is_estimate=True)


def python(*arguments: object) -> str:
    """Run a new interpreter, and give what it printed."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed:\n{done.stderr}")
    return done.stdout


def command(*arguments: object) -> str:
    """Run `rsmdask`, and give what it printed."""
    return python("-m", "rsmdask", *arguments)


def importing(libraries: str) -> dict[str, Callable[[], str]]:
    """The baseline of a command."""
    return {f"baseline: importing {libraries}": partial(python, "-c", f"import {libraries}")}


def emptying(folder: Path) -> Callable[[], None]:
    """A row's ``before``, for a side that must not find its last turn's output."""
    return partial(shutil.rmtree, folder, ignore_errors=True)
