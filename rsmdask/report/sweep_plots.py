"""A sweep's plots: the paper's three curves, and a heat map over N and m."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from rsmdask.report import drawing
from rsmdask.report.drawing import ACCURACY, Plot
from rsmdask.report.reading import is_synthetic, over_repeats, paper_cell

AXES = {"N": "Subspace size N", "L": "Number of subspaces L", "m": "2DLDA directions m"}

_MOST_MARKERS = 30
_MOST_TICKS = 8
_MOST_NUMBERED = 7  # cells on a side of a heat map


def sweep_plots(cube: xr.Dataset) -> dict[str, Plot]:
    """The plots by their names. None is drawn yet."""
    accuracy = cube.accuracy.sortby(list(AXES))
    fixed, synthetic = paper_cell(cube), is_synthetic(cube)
    plots = []
    for axis in AXES:
        held = {other: value for other, value in fixed.items() if other != axis}
        caption = f"At {spelled(held)}. Shading is one standard deviation over the repeats."
        draw = partial(_draw_curves, accuracy.sel(held), axis, spelled(held))
        plots.append(
            Plot(f"accuracy-vs-{axis}", f"Accuracy against {axis}", caption, draw, synthetic)
        )
    caption = f"At L={fixed['L']}. The outlined cell, the best at this L, was chosen on the probes."
    draw = partial(_draw_maps, accuracy.sel(L=fixed["L"]))
    plots.append(Plot("accuracy-map", "Accuracy over N and m", caption, draw, synthetic))
    return {plot.name: plot for plot in plots}


def spelled(cell: dict[str, int]) -> str:
    return ", ".join(f"{axis}={value}" for axis, value in cell.items())


def _draw_curves(accuracy: xr.DataArray, axis: str, held: str, figure: Figure) -> None:
    mean, deviation = (
        100 * each.transpose("band", "train", axis).values for each in over_repeats(accuracy)
    )
    x = accuracy[axis].values
    marked = len(x) <= _MOST_MARKERS or np.isnan(mean).any()  # or lone cells would not show
    drawing.add_legend(figure, [f"train={train}" for train in accuracy.train.values], marked=marked)
    made = drawing.panels(figure, [f"{drawing.label(b)} ({held})" for b in accuracy.band.values])
    for axes, means, deviations in zip(made, mean, np.nan_to_num(deviation), strict=False):
        for index, (y, error) in enumerate(zip(means, deviations, strict=True)):
            (line,) = axes.plot(x, y, **drawing.line_style(index, marked=marked))
            low, high = np.maximum(y - error, 0), np.minimum(y + error, 100)
            if len(x) == 1:
                axes.vlines(x, low, high, color=line.get_color(), alpha=0.4, linewidth=5)
            else:
                axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(xlabel=AXES[axis], ylabel=ACCURACY)
        drawing.show_rates(axes.yaxis)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        if len(x) == 1:
            axes.set_xticks(x)
        if np.isnan(means).all():
            drawing.mark_empty(axes)


def _draw_maps(accuracy: xr.DataArray, figure: Figure) -> None:
    means = 100 * over_repeats(accuracy)[0].transpose(..., "m", "N")
    note = "Outlined: the best cell at this L, chosen on the probes"
    layout = {"size": (3.1, drawing.PANEL[1]), "left": 0.6, "right": 1.1, "note": note}
    for axes, split in drawing.split_panels(figure, means, f" (L={int(means.L)})", **layout):
        axes.set(xlabel=AXES["N"], ylabel=AXES["m"])
        axes.grid(False)
        if np.isnan(grid := means.sel(split).values).all():
            drawing.mark_empty(axes)
        else:
            _draw_map(figure, axes, grid)
        for ticks, values in ((axes.xaxis, means.N.values), (axes.yaxis, means.m.values)):
            places = np.arange(0, len(values), -(-len(values) // _MOST_TICKS))
            ticks.set_ticks(places, values[places].astype(str))


def _draw_map(figure: Figure, axes: Axes, grid: np.ndarray) -> None:
    # The worst few cells would take the whole scale, and leave the plateau one colour.
    low, high = np.nanpercentile(grid, [10, 100])
    low = min(low, high - 0.1)
    edges = (np.arange(length + 1) - 0.5 for length in grid.shape[::-1])
    mesh = axes.pcolormesh(*edges, np.ma.masked_invalid(grid), vmin=low, vmax=high)
    extend = "min" if np.nanmin(grid) < low else "neither"
    figure.colorbar(mesh, axes.inset_axes((1.04, 0, 0.04, 1)), label=ACCURACY, extend=extend)
    row, column = divmod(int(np.nanargmax(grid)), grid.shape[1])
    outline = {"fill": False, "edgecolor": "#d55e00", "linewidth": 1.8, "clip_on": False}
    axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, **outline))  # type: ignore[arg-type]
    if max(grid.shape) <= _MOST_NUMBERED:
        for row, column in np.argwhere(~np.isnan(grid)):
            value = grid[row, column]
            ink = "black" if value > (low + high) / 2 else "white"
            axes.text(column, row, f"{value:.1f}", ha="center", va="center", color=ink, size=8)
