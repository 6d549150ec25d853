"""A measure along any axis of a result as curves, and over any two as a heat map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from rsmdask.report import reading
from rsmdask.report.graphics.axes import Axis, linear_axis, option_axis
from rsmdask.report.graphics.charts import MOST_PANELS, HeatMap, LineChart, Series
from rsmdask.report.measures import Measure
from rsmdask.report.reading import Place, over_repeats
from rsmdask.report.text import spelled, value_text

SHADING = "Shading is one standard deviation over the repeats."
AXIS_TITLES = {
    "N": "Subspace size N",
    "m": "2DLDA directions m",
    "L": "Number of subspaces L",
    "train": "Enrolled samples of each palm",
    "dataset": "Tested on",
    "fit_on": "Learned from",
    "band": "Enrolled band",
    "probe_band": "Probes' band",
    "probe_rotate": "Rotation of the probes (degrees)",
    "probe_shift": "Shift of the probes (pixels)",
    "probe_scale": "Enlargement of the probes",
    "probe_blur": "Blur of the probes (sigma, pixels)",
    "probe_noise": "Noise on the probes (grey levels)",
    "probe_occlude": "Share of each probe that is covered",
    "probe_jpeg": "JPEG quality of the probes",
}

_MOST_POINTS = 200  # of a curve


@dataclass(frozen=True)
class Figures:
    """A measure in some cells, in the units that are shown. The last axis of each is repeat."""

    measure: Measure
    values: xr.DataArray
    finished: np.ndarray

    @classmethod
    def of(cls, result: xr.Dataset, measure: Measure, axes: Sequence[str]) -> "Figures":
        """``result`` has no axes but these and repeat."""
        finished = reading.finished(result).transpose(*axes, "repeat").values
        return cls(measure, measure.of(result).transpose(*axes, "repeat"), finished)

    @cached_property
    def mean_and_deviation(self) -> np.ndarray:
        return self.measure.factor * np.array(over_repeats(self.values))

    @cached_property
    def mean(self) -> np.ndarray:
        return np.where(np.isinf(mean := self.mean_and_deviation[0]), np.nan, mean)

    @property
    def spread(self) -> np.ndarray:
        deviation = self.mean_and_deviation[1]
        return np.array([self.mean - deviation, self.mean + deviation])

    @cached_property
    def is_final(self) -> np.ndarray:
        return np.asarray(self.finished.all(axis=-1))

    def text(self, *at: int) -> str:
        """Such as ``98.20 ± 0.10% (3 of 10 repeats)``."""
        measure, repeats = self.measure, self.finished[at]
        if not repeats.any():
            return "not finished"
        mean, deviation = (each[at] / measure.factor for each in self.mean_and_deviation)
        text = measure.text(mean) + (f" ± {measure.text(deviation)}" if deviation > 0 else "")
        text += "%" * bool(measure.factor == 100 and mean == mean)
        return text + ("" if repeats.all() else f" ({repeats.sum()} of {len(repeats)} repeats)")


def curves(measure: Measure, along: str, lines: str, part: xr.Dataset, title: str) -> LineChart:
    """A line for each value of the axis ``lines``. ``part`` has no others but these and repeat."""
    order = _order(part, along)
    part = part.isel({along: order[_evenly(len(order), _MOST_POINTS)]})
    x_axis, x = _axis_of(part, along)
    figures = Figures.of(part, measure, [lines, along])
    series = []
    for line, label in enumerate(part[lines].values.tolist()):
        name = spelled({lines: label})
        hints = [
            f"{name}, {spelled({along: value})}: {figures.text(line, at)}"
            for at, value in enumerate(part[along].values.tolist())
        ]
        y, spread = figures.mean[line], figures.spread[:, line]
        series.append(Series(name, line, x, y, spread, figures.is_final[line], hints))
    return LineChart(title, x_axis, measure_axis(measure, figures.mean, figures.spread), series)


def heat_map(
    measure: Measure,
    x: str,
    y: str,
    part: xr.Dataset,
    title: str,
    *,
    longest_side: int,
    outlined: dict[str, int] | None = None,
) -> HeatMap:
    """Of a long axis it shows evenly spaced values, and that of the ``outlined`` cell."""
    shown = {}
    for axis in (y, x):
        order = _order(part, axis)
        is_shown = np.isin(np.arange(len(order)), _evenly(len(order), longest_side))
        shown[axis] = order[is_shown | (order == (outlined or {}).get(axis, -1))].tolist()
    part = part.isel(shown)
    figures = Figures.of(part, measure, [y, x])
    xs, ys = (part[axis].values.tolist() for axis in (x, y))
    hints = [
        [
            f"{x}={value_text(at_x)}, {y}={value_text(at_y)}\n{figures.text(row, column)}"
            for column, at_x in enumerate(xs)
        ]
        for row, at_y in enumerate(ys)
    ]
    return HeatMap(
        title,
        measure.label,
        (AXIS_TITLES.get(x, x), xs),
        (AXIS_TITLES.get(y, y), ys),
        figures.mean,
        figures.is_final,
        hints,
        measure.higher_is_better,
        (shown[y].index(outlined[y]), shown[x].index(outlined[x])) if outlined else None,
    )


def measure_axis(measure: Measure, *values: np.ndarray) -> Axis:
    return linear_axis(measure.label, values, is_percent=measure.factor == 100)


def first_panels(places: Sequence[Place]) -> tuple[Sequence[Place], str]:
    """Those that a plot has room for, and a sentence for its caption if some are left out."""
    if len(places) <= MOST_PANELS:
        return places, ""
    return places[:MOST_PANELS], f" These are the first {MOST_PANELS} of {len(places)} panels."


def _order(result: xr.Dataset, axis: str) -> np.ndarray:
    """Numbers rise, and text keeps its order."""
    values = reading.amounts(result, axis)
    return values.argsort() if values.dtype.kind in "iuf" else np.arange(len(values))


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _axis_of(result: xr.Dataset, axis: str) -> tuple[Axis, np.ndarray]:
    values = reading.amounts(result, axis)
    if axis == "probe_jpeg" and 0 in result[axis]:  # no compression is not a quality
        values = np.where(result[axis] == 0, "none", values.astype(int).astype(str))
    return option_axis(AXIS_TITLES.get(axis, axis), values)
