"""Axes: their limits, their ticks, and where a value lies between the limits."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.report.graphics.shapes import shortened
from rsmdask.report.text import value_text

_MARGIN = 0.04  # beyond the limits, so that no mark is cut
_MOST_TICKS = 6
_TICK_LETTERS = 36  # that fit along an axis


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]
    scale: Callable[[np.ndarray], np.ndarray] = np.positive

    def position(self, values: Any) -> np.ndarray:
        """From 0 to 1 along the axis. A value beyond a limit is put at that limit."""
        low, high = self.scale(np.array([self.low, self.high], float))
        inside = np.clip(np.asarray(values, float), self.low, self.high)
        return _MARGIN + (1 - 2 * _MARGIN) * (self.scale(inside) - low) / (high - low)


def linear_axis(label: str, values: Iterable[Any], *, is_percent: bool = False) -> Axis:
    """An axis that holds all of the arrays in ``values``. Percentages stay within 0 to 100."""
    known = _finite(values)
    low, high = (known.min(), known.max()) if known.size else (0, 100 if is_percent else 1)
    if math.isclose(low, high, abs_tol=1e-12):
        room = 0.5 if is_percent else abs(low) / 10 or 1
        low, high = low - room, high + room
    if is_percent:
        low, high = np.clip([low, high], 0, 100)
    return Axis(label, low, high, _round_ticks(low, high))


def log_axis(label: str, low: float, high: float) -> Axis:
    high = max(high, 5 * low)  # which holds two ticks
    return Axis(label, low, high, {tick: _plain(tick) for tick in _log_ticks(low, high)}, np.log)


def nines_axis(label: str, low: float, least_miss: float) -> Axis:
    """Percentages spaced as 90, 99 and 99.9, which sets the best apart. The top stands for 100."""
    most_miss = min(100, max(100 - low, 10 * least_miss))
    gap = (most_miss / least_miss) ** 0.08  # which keeps a tick clear of the top one
    ticks = {100 - miss: _plain(100 - miss) for miss in _log_ticks(least_miss * gap, most_miss)} | {
        100.0: "100"
    }
    return Axis(label, 100 - most_miss, 100 - least_miss, ticks, lambda rate: -np.log(100 - rate))


def option_axis(label: str, values: np.ndarray) -> tuple[Axis, np.ndarray]:
    """An axis for the values of an option, and their places on it. Text is evenly spaced."""
    if values.dtype.kind not in "iuf" or len(values) == 1:
        places = np.arange(len(values))
        return Axis(label, -0.3, len(values) - 0.7, named_ticks(values.tolist())), places
    low, high = values.min(), values.max()
    own = {float(value): value_text(value) for value in values.tolist()}
    if low > 0 and high / low >= 100 and np.median(values) < high / 5:
        return log_axis(label, low, high), values
    fits = len(values) <= _MOST_TICKS + 2 and np.diff(np.sort(values)).min() > (high - low) / 10
    return Axis(label, low, high, own if fits else _round_ticks(low, high)), values


def named_ticks(values: Sequence[Any], letters: int = _TICK_LETTERS) -> dict[float, str]:
    """Ticks at 0, 1, ... for as many of the values as fit."""
    longest = max(7, letters // len(values) - 1)
    names = [shortened(value_text(value), longest) for value in values]
    step = math.ceil(len(names) * (max(map(len, names)) + 1) / (letters + 4))
    return {place: names[place] for place in range(0, len(names), step)}


def _finite(values: Iterable[Any]) -> np.ndarray:
    joined = np.concatenate([np.empty(0), *map(np.ravel, values)])
    return joined[np.isfinite(joined)]


def _round_ticks(low: float, high: float) -> dict[float, str]:
    decade = 10 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(
        k * decade for k in (1, 2, 5, 10, 20) if (high - low) / (k * decade) < _MOST_TICKS + 1
    )
    steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return {count * step: _plain(count * step) for count in steps}


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [step * 10.0**power for power in powers for step in steps]
        ticks = [tick for tick in ticks if 0.999 * low <= tick <= 1.001 * high]
        if len(ticks) <= _MOST_TICKS + 1:
            break
    return ticks[:: -math.ceil(len(ticks) / _MOST_TICKS - 0.2) or -1][::-1]


def _plain(number: float) -> str:
    return f"{number:.7g}".replace("e-0", "e-")
