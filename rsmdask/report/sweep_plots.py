"""A sweep's plots: for each measure, a curve along each axis and a heat map over two."""

import math
from collections.abc import Mapping, Sequence

import xarray as xr

from rsmdask.report import reading
from rsmdask.report.axis_plots import SHADING, curves, first_panels, heat_map
from rsmdask.report.graphics.charts import Plot
from rsmdask.report.measures import MEASURES
from rsmdask.report.summary import best_cell, measures_of
from rsmdask.report.text import file_names, spelled

_LONGEST_SIDE = 30  # of a map, whose cells are then still wide enough to point at
_MOST_MAP_CELLS = 6000  # in all of a plot's panels


def sweep_plots(
    cube: xr.Dataset,
    *,
    measures: Sequence[str] | None = None,
    held: Mapping[str, int] | None = None,
    across: Sequence[str] = (),
) -> dict[str, Plot]:
    """The plots by their names.

    ``held`` has the positions at which to hold some axes, and ``across`` the map's axes. Otherwise
    curves pass through the fixed cell, and maps through the best.
    """
    options, held = reading.option_axes(cube), dict(held or {})
    across = list(dict.fromkeys([*across, *varying_axes(cube), *options]))[:2]
    stems = file_names([*options, "train"])
    plots = []
    for name in measures or measures_of(cube):
        for axis in options if varying_axes(cube) or cube.sizes["train"] == 1 else ["train"]:
            plots.append(_curves(cube, name, axis, f"{name}-vs-{stems[axis]}", held))
        if len(across) == 2:
            plots.append(_maps(cube, name, across, held))
    return {plot.name: plot for plot in plots}


def varying_axes(cube: xr.Dataset) -> list[str]:
    return [axis for axis in reading.option_axes(cube) if cube.sizes[axis] > 1]


def _curves(cube: xr.Dataset, name: str, axis: str, stem: str, held: dict[str, int]) -> Plot:
    held = {other: at for other, at in (reading.usual_cell(cube) | held).items() if other != axis}
    at, measure = spelled(reading.labels_at(cube, held)), MEASURES[name]
    lines, part = "band" if axis == "train" else "train", cube.isel(held)
    others = [split for split in reading.split_axes(cube) if split not in (lines, axis)]
    places, cut = first_panels(reading.places(cube, others))
    panels = [
        curves(measure, axis, lines, place.of(part), _title(spelled(place.labels), at))
        for place in places
    ]
    return Plot(
        stem,
        f"{measure.title} against {axis}",
        f"At {at}. " * bool(at) + SHADING + cut,
        panels,
        [series.name for series in panels[0].series],
        reading.is_synthetic(cube),
    )


def _maps(cube: xr.Dataset, name: str, across: list[str], held: dict[str, int]) -> Plot:
    (x, y), measure = across, MEASURES[name]
    splits, cut = first_panels(reading.places(cube, reading.split_axes(cube)))
    side = min(_LONGEST_SIDE, math.isqrt(_MOST_MAP_CELLS // len(splits)))
    panels = []
    for split in splits:
        best = found[0] if (found := best_cell(cube, split)) else None
        through = (best or reading.usual_cell(cube)) | held
        others = {axis: at for axis, at in through.items() if axis not in across}
        outlined = best if best and others.items() <= best.items() else None
        title = _title(spelled(split.labels), spelled(reading.labels_at(cube, others)))
        part = cube.isel(split.at | others)
        panels.append(heat_map(measure, x, y, part, title, longest_side=side, outlined=outlined))
    caption = "The outlined cell is the best of the sweep, and was chosen on the probes."
    if max(cube.sizes[x], cube.sizes[y]) > side:
        caption += f" A long axis shows {side} evenly spaced values, and the best."
    title = f"{measure.title} over {x} and {y}"
    return Plot(f"{name}-map", title, caption + cut, panels, synthetic=reading.is_synthetic(cube))


def _title(split: str, held: str) -> str:
    return f"{split} ({held})" if held else split
