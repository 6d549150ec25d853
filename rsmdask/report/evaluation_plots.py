"""An evaluation's plots: accuracy with intervals, the CMC, the DET and the open-set DET."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.textpath import TextPath
from matplotlib.ticker import FixedLocator, NullLocator

from rsmdask.report import drawing
from rsmdask.report.drawing import Plot
from rsmdask.report.reading import is_synthetic, over_repeats

_SHADING = "Shading is one standard deviation over the repeats."
_LONGEST_CMC = 100
_LONE_PANEL = (5.2, 3.4)  # inches


def evaluation_plots(table: xr.Dataset) -> dict[str, Plot]:
    """The plots by their names. None is drawn yet."""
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


def _draw_accuracy(table: xr.Dataset, figure: Figure) -> None:
    names = [drawing.label(method) for method in table.method.values]
    left = 0.3 + max(TextPath((0, 0), f"|{name}|").vertices[:, 0].max() for name in names) / 72
    size = (_panel(table)[0], 0.1 + 0.19 * max(len(names), 4))
    means = 100 * over_repeats(table.accuracy)[0]
    for axes, split in drawing.split_panels(figure, table, size=size, left=left):
        rows, x = range(len(names)), means.sel(split).values
        colours = [drawing.line_style(row)["color"] for row in rows]
        low, high = 100 * table.accuracy_interval.sel(split).transpose("bound", "method").values
        axes.hlines(rows, low, high, colors=colours)
        axes.scatter(x, rows, s=25, c=colours, zorder=3)
        axes.set(xlabel=drawing.ACCURACY)
        drawing.show_rates(axes.xaxis)
        axes.set_yticks(rows, names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        if np.isnan(x).all():
            drawing.mark_empty(axes)


def _draw_curves(
    table: xr.Dataset,
    curves: xr.DataArray,
    finish: Callable[[Axes, np.ndarray, float], None],
    figure: Figure,
) -> None:
    """``finish`` sets up the axes from the x values and the least y."""
    (along,) = set(curves.dims) - set(table.accuracy.dims)
    x = curves[along].values * (1 if along == "rank" else 100)
    mean, deviation = (100 * each.transpose(..., "method", along) for each in over_repeats(curves))
    drawing.add_legend(figure, table.method.values.tolist())
    for axes, split in drawing.split_panels(figure, table, size=_panel(table)):
        means, deviations = mean.sel(split).values, np.nan_to_num(deviation.sel(split).values)
        known = ~np.isnan(means).all(axis=0)
        # A log axis has no 0, so half a probe stands for it.
        floor = 0 if along == "rank" else 50 / int(table.probes.sel(split).max())
        for index, (y, error) in enumerate(zip(means, deviations, strict=True)):
            style = drawing.line_style(index, marked=known.sum() == 1)
            axes.plot(x, np.maximum(y, floor), **style)
            if error.any():
                low, high = np.clip([y - error, y + error], floor, 100)
                axes.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
        least = np.fmin.reduce(means - deviations, axis=None, initial=100)
        finish(axes, x[known], max(least, floor))
        if not known.any():
            finished = table.accuracy.sel(split).notnull().any()
            drawing.mark_empty(axes, "Not measurable here" if finished else "Not finished")


def _panel(table: xr.Dataset) -> tuple[float, float]:
    return _LONE_PANEL if len(table.band) == len(table.train) == 1 else drawing.PANEL


def _finish_cmc(axes: Axes, ranks: np.ndarray, least: float) -> None:
    axes.set_xlim(0.95, ranks.max(initial=2))
    drawing.show_rates(axes.yaxis)
    axes.set(xscale="log", xlabel="Rank", ylabel="Identification rate (%)")
    _plain_ticks(axes.xaxis, [1, 2, 5, 10, 20, 50, 100])


def _finish_det(alarm: str, miss: str, axes: Axes, rates: np.ndarray, least: float) -> None:
    axes.set(xlim=(rates.min(initial=10), 100), ylim=(least * 0.85, 100))
    axes.set(xscale="log", yscale="log", xlabel=f"{alarm} (%)", ylabel=f"{miss} (%)")
    decades = [10.0**power for power in range(-6, 3)]
    steps = [1] if least < 0.5 else [1, 2, 5]
    _plain_ticks(axes.xaxis, decades)
    _plain_ticks(axes.yaxis, [decade * step for decade in decades for step in steps])


def _plain_ticks(axis: Axis, ticks: Sequence[float]) -> None:
    """Label a log axis with plain numbers: Matplotlib's own need the math text that is off."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(FixedLocator([tick for tick in ticks if 0.999 * low <= tick <= high]))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
