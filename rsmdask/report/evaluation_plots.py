"""An evaluation's plots: accuracy with intervals, the CMC, the DET and its open-set kin."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from rsmdask.report.drawing import Plot, add_legend, label, line_style, mark_empty, panels
from rsmdask.report.reading import is_synthetic, over_repeats
from rsmdask.report.sweep_plots import ACCURACY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_SHADING = "Shading is one standard deviation over the repeats."
_LONGEST_CMC = 100


def evaluation_plots(table: xr.Dataset) -> dict[str, Plot]:
    """By name."""
    cmc = table.cmc.isel(rank=slice(_LONGEST_CMC))
    ends = "No miss at all is drawn as half of one."
    plots = [
        (
            "accuracy",
            "Rank-1 accuracy",
            "Each bar is a 95% bootstrap interval over palms.",
            partial(_draw_accuracy, table),
        ),
        (
            "cmc",
            "CMC",
            f"The share of probes whose palm is within each rank. {_SHADING}",
            partial(_draw_curves, table, cmc, _finish_cmc),
        ),
        (
            "open-set",
            "Open-set identification",
            f"Each probe is searched with and without its palm enrolled. {ends} {_SHADING}",
            partial(_draw_curves, table, table.fnir, partial(_finish_det, "FPIR", "FNIR")),
        ),
        (
            "det",
            "DET",
            f"Each probe against each palm. {ends} {_SHADING}",
            partial(_draw_curves, table, table.fnmr, partial(_finish_det, "FMR", "FNMR")),
        ),
    ]
    return {plot[0]: Plot(*plot, is_synthetic(table)) for plot in plots}


def _split_panels(table: xr.Dataset, figure: "Figure") -> Iterator[tuple["Axes", dict]]:
    splits = list(product(table.band.values, table.train.values))
    titles = [f"{label(band)}, train={train}" for band, train in splits]
    columns = 3 if len(table.train) % 3 == 0 else 2
    made = panels(figure, titles, columns, roomy=True)
    for axes, (band, train) in zip(made, splits, strict=False):
        yield axes, {"band": band, "train": train}


def _draw_accuracy(table: xr.Dataset, figure: "Figure") -> None:
    names = [label(method) for method in table.method.values]
    for axes, split in _split_panels(table, figure):
        means = 100 * over_repeats(table.accuracy.sel(split))[0].values
        intervals = 100 * table.accuracy_interval.sel(split).transpose("method", "bound").values
        for index, (mean, bounds) in enumerate(zip(means, intervals, strict=True)):
            colour = line_style(index)["color"]
            axes.plot(bounds, [index, index], color=colour)
            axes.plot(mean, index, "o", color=colour, markersize=5)
        axes.set(xlabel=ACCURACY, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        if np.isnan(means).all():
            mark_empty(axes)
    rows = axes.get_gridspec().nrows  # type: ignore[union-attr]
    figure.set_figheight(rows * (0.9 + 0.19 * max(len(names), 4)) + 0.3)


def _draw_curves(
    table: xr.Dataset,
    curves: xr.DataArray,
    finish: Callable[["Axes", np.ndarray, float], float],
    figure: "Figure",
) -> None:
    """``finish`` sets up the axes from the x values and the least y, and gives a floor for y."""
    (along,) = set(curves.dims) - set(table.accuracy.dims)
    x = curves[along].values * (1 if along == "rank" else 100)
    for axes, split in _split_panels(table, figure):
        means, deviations = (
            100 * each.transpose("method", along).values for each in over_repeats(curves.sel(split))
        )
        known = ~np.isnan(means).all(axis=0)
        # A log axis has no 0, so half a probe stands for it.
        least = np.fmin.reduce(means - np.nan_to_num(deviations), axis=None, initial=100)
        floor = finish(axes, x[known], max(least, 50 / int(table.probes.sel(split).max())))
        for index, (y, error) in enumerate(zip(means, np.nan_to_num(deviations), strict=True)):
            style = line_style(index, marked=known.sum() == 1)
            axes.plot(x, np.maximum(y, floor), **style)
            if error.any():
                low, high = np.clip([y - error, y + error], floor, 100)
                axes.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
        if not known.any():
            finished = table.accuracy.sel(split).notnull().any()
            mark_empty(axes, "Not measurable here" if finished else "Not finished")
    add_legend(figure, axes.lines, table.method.values)


def _finish_cmc(axes: "Axes", ranks: np.ndarray, least: float) -> float:
    axes.set(xscale="log", xlabel="Rank", ylabel="Identification rate (%)")
    last = ranks.max(initial=2)
    _plain_ticks(axes.xaxis, [rank for rank in (1, 2, 5, 10, 20, 50, 100) if rank <= last])
    axes.set_xlim(0.95, last)
    return 0


def _finish_det(alarm: str, miss: str, axes: "Axes", rates: np.ndarray, least: float) -> float:
    decades = 10.0 ** np.arange(-6, 3)
    axes.set(xscale="log", yscale="log", xlabel=f"{alarm} (%)", ylabel=f"{miss} (%)")
    _plain_ticks(axes.xaxis, decades)
    _plain_ticks(axes.yaxis, decades if least < 0.5 else np.outer(decades, [1, 2, 5]).ravel())
    axes.set(xlim=(rates.min(initial=10), 100), ylim=(least * 0.85, 100))
    return least


def _plain_ticks(axis: "Axis", ticks: "np.ndarray | list[int]") -> None:
    """Matplotlib's own labels on a log axis are mathematics, which the style turns off."""
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_ticks([], minor=True)
