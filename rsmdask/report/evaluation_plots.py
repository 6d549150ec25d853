"""An evaluation's plots. Each has a panel for each split, and a style for each method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import xarray as xr

from rsmdask.report import reading
from rsmdask.report.axis_plots import (
    SHADING,
    Figures,
    curves,
    first_panels,
    heat_map,
    measure_axis,
)
from rsmdask.report.graphics.axes import Axis, linear_axis, log_axis, nines_axis
from rsmdask.report.graphics.charts import Chart, IntervalChart, LineChart, Plot, Series
from rsmdask.report.measures import MEASURES, Measure
from rsmdask.report.reading import over_repeats
from rsmdask.report.summary import measures_of
from rsmdask.report.text import spelled

_LONGEST_CMC = 100
_MOST_BINS = 64
_LONGEST_SIDE = 16  # of a matrix
_NO_MISS = "No miss at all is drawn as half of one."
_NINES = "The scale stretches toward 100%, to set the best methods apart."
_KINDS = ["genuine", "impostor"]
_COSTS = {"cost-time": "seconds_per_probe", "cost-size": "template_bytes"}


@dataclass(frozen=True)
class EvaluationPlots:
    """The plots of each section of a report. All but robustness show the least changed probes."""

    table: xr.Dataset

    def overview(self) -> Iterator[Plot]:
        name = measures_of(self.table)[0]
        caption = "Each bar is a 95% bootstrap interval over palms."
        draw = partial(_intervals, self._measure)
        yield self._plot(name, self._measure.title, caption, draw, legend=[])

    def robustness(self) -> Iterator[Plot]:
        for axis in reading.option_axes(self.table):
            name = f"{self._measure.variable}-vs-{axis}"
            title = f"{self._measure.title} against {axis}"
            draw = partial(curves, self._measure, axis, "method")
            yield self._plot(name, title, SHADING, draw, drawn=["method", axis])

    def matrices(self) -> Iterator[Plot]:
        if "probe_band" in self.table.dims:
            yield self._matrix("band-matrix", "bands", "probe_band", "band")
        if {"dataset", "fit_on"} <= set(self.table.dims):
            plots = EvaluationPlots(_on_own_splits(self.table))
            yield plots._matrix("sensor-matrix", "data sets", "dataset", "fit_on")

    def identification(self) -> Iterator[Plot]:
        caption = f"The share of probes whose palm is within each rank. {_NINES} {SHADING}"
        yield self._plot("cmc", "CMC", caption, _cmc)
        caption = f"Each probe is searched with and without its palm enrolled. {_NO_MISS} {SHADING}"
        yield self._plot("open-set", "Open-set identification", caption, partial(_det, "fnir"))

    def verification(self) -> Iterator[Plot]:
        pairs = "Each probe against each palm" if reading.has_ranks(self.table) else "All pairs"
        yield self._plot("det", "DET", f"{pairs}. {_NO_MISS} {SHADING}", partial(_det, "fnmr"))
        if "pair_histogram" in self.table:
            caption = "Pairs of images in one repeat. Each kind adds up to 100%."
            title = "Genuine and impostor scores"
            yield self._plot("histograms", title, caption, _histogram, drawn=[], legend=_KINDS)

    def costs(self) -> Iterator[Plot]:
        caption = _NINES if self._measure.higher_is_better else _NO_MISS
        for name, cost in _COSTS.items():
            if cost in self.table:
                title = f"{self._measure.title} against {name.removeprefix('cost-')}"
                yield self._plot(
                    name, title, caption, partial(_cost, self._measure, MEASURES[cost])
                )

    @cached_property
    def _measure(self) -> Measure:
        return MEASURES[measures_of(self.table)[0]]

    def _matrix(self, name: str, across: str, x: str, y: str) -> Plot:
        title = f"{self._measure.title} across {across}"
        draw = partial(heat_map, self._measure, x, y, longest_side=_LONGEST_SIDE)
        return self._plot(name, title, "A grey cell has no figure.", draw, drawn=[x, y], legend=[])

    def _plot(
        self,
        name: str,
        title: str,
        caption: str,
        draw: Callable[[xr.Dataset, str], Chart],
        *,
        drawn: list[str] | None = None,
        legend: list[str] | None = None,
    ) -> Plot:
        """``draw`` gets a part with only the ``drawn`` axes, by default method, and its title."""
        drawn = ["method"] if drawn is None else drawn
        usual = reading.usual_cell(self.table)
        table = self.table.isel({axis: [at] for axis, at in usual.items() if axis not in drawn})
        axes = [axis for axis in reading.cell_axes(table) if axis not in drawn]
        places, cut = first_panels(reading.places(table, axes))
        panels = [draw(place.of(table), spelled(place.labels)) for place in places]
        legend = table.method.values.tolist() if legend is None else legend
        return Plot(name, title, caption + cut, panels, legend, reading.is_synthetic(table))


def _on_own_splits(table: xr.Dataset) -> xr.Dataset:
    """Without the axes on which each data set has one value of its own, such as its only band."""
    for axis in ("band", "train"):
        applies = (table.probes > 0).any(set(table.probes.dims) - {"dataset", axis})
        if (applies.sum(axis) == 1).all():
            table = table.isel({axis: applies.argmax(axis)})
    return table


def _intervals(measure: Measure, part: xr.Dataset, title: str) -> IntervalChart:
    figures = Figures.of(part, measure, ["method"])
    bounds = 100 * part[f"{measure.variable}_interval"].transpose("bound", "method").values
    series = [
        Series(
            name, at, figures.mean[[at]], np.zeros(1), bounds[:, [at]], *_told(figures, name, at)
        )
        for at, name in enumerate(part.method.values.tolist())
    ]
    return IntervalChart(title, measure_axis(measure, figures.mean, bounds), series)


def _cmc(part: xr.Dataset, title: str) -> LineChart:
    """It ends soon after the rank that holds every method's last miss."""
    is_open = (part.cmc < 1).any(["method", "repeat"]).values
    last = min(_LONGEST_CMC, max(10, 2 * (1 + is_open.sum())))
    series = _lines(part, part.cmc.isel(rank=slice(last)), "rank", 1)
    y = nines_axis("Identification rate (%)", _least(series, 99), _half_a_miss(part))
    return LineChart(title, log_axis("Rank", 1, series[0].x.max()), y, series)


def _det(variable: str, part: xr.Dataset, title: str) -> LineChart:
    alarm = {"fnmr": "fmr", "fnir": "fpir"}[variable]
    series = _lines(part, part[variable], alarm, 100)
    measured = series[0].x[~np.isnan([one.y for one in series]).all(axis=0)]
    return LineChart(
        title,
        log_axis(f"{alarm.upper()} (%)", measured.min(initial=10), 100),
        log_axis(f"{variable.upper()} (%)", max(_least(series, 10), _half_a_miss(part)), 100),
        series,
        "Not measurable here" if reading.finished(part).any() else "Not finished",
    )


def _histogram(part: xr.Dataset, title: str) -> LineChart:
    finished = reading.finished(part).values
    one = part.isel(repeat=finished.argmax())
    edges, series = one.pair_bin_edges.values, []
    starts = np.arange(0, len(edges) - 1, -(-(len(edges) - 1) // _MOST_BINS))
    x = np.r_[edges[starts], edges[-1]].repeat(2)[1:-1]
    for style, kind in enumerate(_KINDS):
        y = 100 * np.add.reduceat(one.pair_histogram.sel(kind=kind).values, starts).repeat(2)
        series.append(Series(kind, style, x, y, np.array([0 * y, y])))
    y_axis = linear_axis("Share of pairs (%)", [[0], *(each.y for each in series)], is_percent=True)
    if_empty = "It scores no pairs of images" if finished.any() else "Not finished"
    return LineChart(title, linear_axis("Score", [x]), y_axis, series, if_empty)


def _cost(measure: Measure, cost: Measure, part: xr.Dataset, title: str) -> LineChart:
    merits, costs = (Figures.of(part, each, ["method"]) for each in (measure, cost))
    series = [
        Series(name, at, costs.mean[[at]], merits.mean[[at]], None, *_told(merits, name, at))
        for at, name in enumerate(part.method.values.tolist())
    ]
    spent = costs.mean[costs.mean > 0] if (costs.mean > 0).any() else np.ones(1)
    x = log_axis(cost.label, spent.min() / 2, spent.max() * 2)
    return LineChart(title, x, _merit_axis(measure, merits.mean, _half_a_miss(part)), series)


def _merit_axis(measure: Measure, values: np.ndarray, half_a_miss: float) -> Axis:
    if measure.higher_is_better:
        return nines_axis(measure.label, np.fmin.reduce(values, initial=99), half_a_miss)
    low = max(np.fmin.reduce(values, initial=10) / 2, half_a_miss)
    return log_axis(measure.label, low, np.fmax.reduce(values, initial=2 * low))


def _lines(part: xr.Dataset, rates: xr.DataArray, along: str, factor: float) -> list[Series]:
    mean, deviation = (100 * each.transpose("method", along).values for each in over_repeats(rates))
    x, is_final = factor * rates[along].values, reading.finished(part).all("repeat").values
    return [
        Series(
            name, at, x, y, np.array([y - error, y + error]) if (error > 0).any() else None, final
        )
        for at, (name, y, error, final) in enumerate(
            zip(part.method.values.tolist(), mean, deviation, is_final, strict=True)
        )
    ]


def _told(figures: Figures, name: str, at: int) -> tuple[bool, list[str]]:
    """Whether a method's one point is final, and its hint."""
    return bool(figures.is_final[at]), [f"{name}: {figures.text(at)}"]


def _least(series: list[Series], at_most: float) -> float:
    return float(np.fmin.reduce([one.y for one in series], axis=None, initial=at_most))


def _half_a_miss(part: xr.Dataset) -> float:
    """In percent. It stands for none, which a logarithmic axis cannot show."""
    trials = float(part.probes.max())
    if not reading.has_ranks(part) and "pair_counts" in part:
        trials = np.fmax.reduce(part.pair_counts.sel(kind="genuine").values, None, initial=trials)
    return min(5, 50 / trials)
