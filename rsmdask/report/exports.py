"""A report's tables, numbers and figures as files for a paper."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.report import graphics, reading
from rsmdask.report.folder import Files
from rsmdask.report.formats import as_csv
from rsmdask.report.graphics.charts import Plot
from rsmdask.report.graphics.layout import sheet
from rsmdask.report.graphics.svg import svg_file
from rsmdask.report.latex import latex_figures, latex_tables
from rsmdask.report.notes import notes
from rsmdask.report.reading import over_repeats
from rsmdask.report.score_files import score_files
from rsmdask.report.sections import Section
from rsmdask.report.summary import Row, Summary
from rsmdask.report.sweep_plots import sweep_plots
from rsmdask.report.text import spelled

_CURVES = {
    "cmc.csv": ["cmc"],
    "open-set.csv": ["fnir"],
    "det.csv": ["fnmr", "pair_fnmr"],
    "tar.csv": ["pair_tar"],
}
_FAILURE_AXES = ("dataset", "band", "probe_band")
_BY_MISS = ["palm", "session", "predicted", "true_rank", "true_votes", "genuine", "best_impostor"]


def export_files(result: xr.Dataset, summary: Summary, sections: Sequence[Section]) -> Files:
    tables = [table for section in sections for table in section.tables]
    plots = [plot for section in sections for plot in section.plots]
    files: dict[str, Callable[[], bytes]] = {
        "tables.tex": partial(latex_tables, tables, notes(summary)),
        "figures.tex": partial(latex_figures, plots),
        "summary.csv": lambda: as_csv(_summary_rows(summary)),
    }
    for plot in sweep_plots(result).values() if summary["kind"] == "sweep" else plots:
        files[f"figures/{plot.name}.svg"] = partial(_svg, plot)
        files[f"figures/{plot.name}.pdf"] = partial(graphics.pdf_file, plot)
    for name, variables in _CURVES.items():
        if present := [variable for variable in variables if variable in result]:
            files[name] = partial(_means, result, present)
    if summary["dropped_palms"]:
        files["dropped-palms.csv"] = lambda: as_csv(zip(["palm", *summary["dropped_palms"]]))
    cell = {*result.accuracy.dims}
    single = [str(name) for name, each in result.data_vars.items() if {*each.dims} == cell]
    if summary["kind"] == "sweep":
        single = [name for name in single if result[name].dtype.kind == "f"]
        return files | {"accuracy.csv": partial(_means, result, single)}
    if reading.has_ranks(result):
        files["misidentified.csv"] = lambda: as_csv(_miss_rows(result))
    if "pair_histogram" in result:
        files["histograms.csv"] = partial(_histograms, result)
    return {
        **files,
        "repeats.csv": partial(
            _long_csv, result, result[[*single, "probes"]], result.accuracy.dims
        ),
        "paired-tests.csv": partial(_long_csv, result, result[["p_value"]], result.p_value.dims),
        **score_files(result),
    }


def _svg(plot: Plot) -> bytes:
    return svg_file(sheet(plot, plot.panels))


def _summary_rows(summary: Summary) -> Iterator[Iterable[Any]]:
    rows = [_flattened(row) for row in summary["rows"]]
    header = list(dict.fromkeys(chain(*rows)))
    yield [*header, "failures", "synthetic"]
    for row in rows:
        where = {axis: row[axis] for axis in summary["splits"] if axis in _FAILURE_AXES}
        yield [*map(row.get, header), summary["failures"][spelled(where)], summary["synthetic"]]


def _flattened(row: Row) -> Row:
    flat: Row = {}
    for name, value in row.items():
        if name in ("paper", "best"):
            flat |= {f"{name}_{inner}": figure for inner, figure in (value or {}).items()}
        elif name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            flat[f"{stem}_low"], flat[f"{stem}_high"] = value or (None, None)
        elif name != "cells":
            flat[name] = " ".join(map(str, value)) if isinstance(value, list) else value
    return flat


def _means(result: xr.Dataset, names: list[str]) -> bytes:
    columns = {}
    for name in names:
        columns[name], columns[f"{name}_deviation"] = over_repeats(result[name])
    if "pair_tar" in names and "pair_counts" in result:
        columns["impostor_pairs"] = over_repeats(result.pair_counts.sel(kind="impostor") * 1.0)[0]
    return _long_csv(result, xr.Dataset(columns), columns[names[0]].dims)


def _histograms(table: xr.Dataset) -> bytes:
    """Of the first repeat, since each has bins of its own."""
    first = table.isel(repeat=[0])
    edges = first.pair_bin_edges.transpose(..., "edge")
    dims = (*edges.dims[:-1], "bin")
    columns = {"low": (dims, edges.values[..., :-1]), "high": (dims, edges.values[..., 1:])}
    shares = first.pair_histogram
    return _long_csv(table, xr.Dataset(columns | {"share": shares}), shares.dims)  # type: ignore[operator]


def _long_csv(result: xr.Dataset, columns: xr.Dataset, dims: Iterable[Any]) -> bytes:
    """A row for each cell that has probes."""
    applies = (result.probes > 0).any("repeat")
    frame = columns.assign(_applies=applies).to_dataframe(list(dims))
    frame = frame.loc[frame["_applies"], list(columns.data_vars)].reset_index()
    return as_csv(chain([frame.columns], frame.itertuples(index=False)))


def _miss_rows(table: xr.Dataset) -> Iterator[Iterable[Any]]:
    ranks = table.true_rank.transpose(*reading.cell_axes(table), "repeat", "sample")
    where = np.nonzero(ranks.values > 1)
    columns = {axis: table[axis].values[at] for axis, at in zip(ranks.dims, where, strict=True)}
    variables = {name: table[name] for name in _BY_MISS}
    for name, values in (variables | {"winning_votes": table.votes.isel(place=0)}).items():
        columns[name] = values.variable.set_dims(ranks.sizes).values[where]
    yield columns
    yield from zip(*(column.tolist() for column in columns.values()), strict=True)
