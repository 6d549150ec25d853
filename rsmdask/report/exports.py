"""A report's tables, numbers and figures as files for a paper."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.report.comparison import all_tables
from rsmdask.report.drawing import Plot
from rsmdask.report.folder import Files
from rsmdask.report.formats import as_csv, as_latex
from rsmdask.report.reading import DIMS, over_repeats
from rsmdask.report.score_files import score_files
from rsmdask.report.tables import Summary, notes

_BY_REPEAT = ["accuracy", "errors", "probes", "eer", "pair_eer", "seconds_per_probe", "N", "m", "L"]
_BY_MISS = ["predicted", "true_rank", "true_votes", "genuine", "best_impostor"]


def export_files(result: xr.Dataset, summary: Summary, plots: Iterable[Plot]) -> Files:
    files: dict[str, Callable[[], bytes]] = {
        "tables.tex": lambda: as_latex(all_tables(summary), notes(summary)),
        "summary.csv": lambda: as_csv(_summary_rows(summary)),
    }
    for plot, format in product(plots, ("svg", "pdf")):
        files[f"figures/{plot.name}.{format}"] = partial(plot.render, format)
    if summary["kind"] == "sweep":
        return files | {"accuracy.csv": partial(_means, result, "accuracy")}
    return {
        **files,
        "repeats.csv": lambda: _long_csv(result[_BY_REPEAT], DIMS["evaluation"]),
        "cmc.csv": partial(_means, result, "cmc"),
        "open-set.csv": partial(_means, result, "fnir"),
        "det.csv": partial(_means, result, "fnmr", "pair_fnmr"),
        "paired-tests.csv": lambda: _long_csv(result[["p_value"]], result.p_value.dims),
        "misidentified.csv": lambda: as_csv(_miss_rows(result)),
        **score_files(result),
    }


def _summary_rows(summary: Summary) -> Iterator[Iterable[Any]]:
    rows = [_flattened(row) for row in summary["rows"]]
    header = list(dict.fromkeys(chain(*rows)))
    yield [*header, "failures", "synthetic"]
    for row in rows:
        yield [*map(row.get, header), summary["failures"][row["band"]], summary["synthetic"]]


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if name in ("paper", "best"):
            flat |= {f"{name}_{inner}": figure for inner, figure in (value or {}).items()}
        elif name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            flat[f"{stem}_low"], flat[f"{stem}_high"] = value or (None, None)
        else:
            flat[name] = " ".join(map(str, value)) if isinstance(value, list) else value
    return flat


def _means(result: xr.Dataset, *names: str) -> bytes:
    columns = {}
    for name in names:
        columns[name], columns[f"{name}_deviation"] = over_repeats(result[name])
    return _long_csv(xr.Dataset(columns), columns[names[0]].dims)


def _long_csv(columns: xr.Dataset, dims: Iterable[Any]) -> bytes:
    """A row for each cell."""
    frame = columns.to_dataframe(list(dims))[list(columns.data_vars)].reset_index()
    return as_csv(chain([frame.columns], frame.itertuples(index=False)))


def _miss_rows(table: xr.Dataset) -> Iterator[Iterable[Any]]:
    axes = table.true_rank.dims
    where = np.nonzero(table.true_rank.values > 1)
    columns = {axis: table[axis].values[at] for axis, at in zip(axes, where, strict=True)}
    columns |= {name: table[name].values[where[-1]] for name in ("palm", "session")}
    columns |= {name: table[name].values[where] for name in _BY_MISS}
    columns["winning_votes"] = table.votes.values[..., 0][where]
    yield columns
    yield from zip(*(column.tolist() for column in columns.values()), strict=True)
