"""A result in a few rows of JSON values, from which every table is written."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.evaluation.metrics.uncertainty import holm
from rsmdask.report import reading
from rsmdask.report.measures import MEASURES, QUOTED_FMR, QUOTED_FPIR
from rsmdask.report.reading import Place, json_attr, number, over_repeats
from rsmdask.report.text import spelled

Summary = dict[str, Any]
Row = dict[str, Any]

_MOST_LISTED_CELLS = 12  # of each split of a sweep


def summarise(result: xr.Dataset) -> Summary:
    """Reduce a sweep or an evaluation to what ``--json`` prints.

    Parameters
    ----------
    result : xarray.Dataset
        From `sweep`, `evaluate` or `open_result`, or a selection of one.

    Returns
    -------
    dict
        Its ``rows`` hold means over the finished repeats, with sample deviations: one for each
        split of a sweep, or for each method and split. What is not known is None.

    Examples
    --------
    >>> import rsmdask
    >>> table = rsmdask.evaluate(rsmdask.synth(palms=6, samples=4, size=16), "pca")
    >>> [(row["method"], row["probes"]) for row in summarise(table)["rows"]]
    [('pca', 12.0)]
    """
    kind, finished = reading.kind_of(result), reading.finished(result)
    cells = int((result.probes > 0).sum()) * (finished.size // result.probes.size)
    failing = reading.places(result, map(str, result.failures.dims))
    summary = {
        "kind": kind,
        "data": _data_names(result),
        "synthetic": reading.is_synthetic(result),
        "protocol": ", ".join(dict.fromkeys(reading.of_each_dataset(result, "protocol"))),
        "seed": int(result.attrs["seed"]),
        "repeats": result.sizes["repeat"],
        "cells": cells,
        "unfinished": cells - int(finished.sum()),
        "failures": {spelled(at.labels): int(at.of(result.failures)) for at in failing},
        "dropped_palms": json_attr(result, "dropped_palms", []),
        "seen_palms": int(result.attrs.get("seen_palms", 0)),
        "copied_probes": int(result.attrs.get("copied_probes", 0)),
        "parameters": json_attr(result, "parameters", {}),
        "settings": _settings(result),
        "learned_from": result.attrs.get("fit_on_name", ""),
        "data_hash": ", ".join(reading.of_each_dataset(result, "data_hash")),
        "version": result.attrs["rsmdask_version"],
        "measures": measures_of(result),
        "splits": reading.split_axes(result),
        "grid": {axis: result[axis].values.tolist() for axis in reading.option_axes(result)},
        "fixed": reading.labels_at(result, reading.usual_cell(result)),
        "fmr": QUOTED_FMR,
        "fpir": QUOTED_FPIR,
    }
    if kind == "sweep":
        return summary | {"method": result.attrs["method"], "rows": _sweep_rows(result)}
    tuned = json_attr(result, "tuned", ["N", "m"] if summary["parameters"].get("tune") else [])
    return summary | {"tuned": tuned, "rows": _evaluation_rows(result, tuned)}


def measures_of(result: xr.Dataset) -> list[str]:
    """The `MEASURES` that are worth showing. The first is the one that ranks cells and methods."""
    left_out = set()
    if not reading.has_ranks(result):  # the pairs' rates are then the only ones
        left_out = {"accuracy", "overall_accuracy", "cmc", "fnir"}
        left_out |= {f"pair_{name}" for name in ("eer", "fnmr") if name in result}
    elif "attempts" not in result or (result.attempts == result.probes).all():
        left_out = set() if result.failures.any() else {"overall_accuracy"}
    return [name for name, one in MEASURES.items() if name not in left_out and one.is_in(result)]


def best_cell(result: xr.Dataset, split: Place) -> tuple[dict[str, int], int] | None:
    """The position of a sweep's best options, and how many other cells tie with it.

    The probes are least changed. A tie goes to the least value on the first axis, then on the
    second, and so on. Midway, a cell needs half as many repeats as the median one to compete.
    """
    measure, usual = MEASURES[measures_of(result)[0]], reading.usual_cell(result)
    held = {axis: at for axis, at in usual.items() if reading.is_probe_change(axis)}
    rising = {axis: result[axis].values.argsort() for axis in usual if axis not in held}
    part = split.of(measure.of(result)).variable.isel(held | rising)
    values = part.transpose(*rising, "repeat").values * (1 if measure.higher_is_better else -1)
    counts = np.sum(~np.isnan(values), axis=-1)
    if not counts.any():
        return None
    enough = np.median(counts[counts > 0]) / 2
    means = (np.nansum(values, axis=-1) / np.maximum(counts, 1)).round(12)
    means = np.where(counts >= enough, means, -np.inf)
    place = np.unravel_index(means.argmax(), means.shape)
    at = {axis: int(order[i]) for (axis, order), i in zip(rising.items(), place, strict=True)}
    return usual | at, int(np.sum(means == means.max())) - 1


def _data_names(result: xr.Dataset) -> list[str]:
    names = reading.of_each_dataset(result, "dataset") or [result.attrs.get("data_name", "")]
    return [str(name) for name in names if name != ""]


def _settings(result: xr.Dataset) -> dict[str, Any]:
    """The options and the changes to the probes that all cells share."""
    given = json_attr(result, "parameters", {})
    names = (name for name in json_attr(result, "options", []) if name not in result.accuracy.dims)
    return {
        name: result[name].item() if name in result.coords else given[name]
        for name in names
        if name in given
    }


def _pair_counts(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """An unfinished repeat has none."""
    if "pair_counts" not in result:
        return {}
    counts = result.pair_counts.where(reading.finished(result))
    return {f"{kind}_pairs": counts.sel(kind=kind) for kind in ("genuine", "impostor")}


def _sweep_rows(cube: xr.Dataset) -> list[Row]:
    usual, names = reading.usual_cell(cube), measures_of(cube)
    figures = {name: MEASURES[name].of(cube) for name in names}
    figures |= _pair_counts(cube)
    sizes = [cube.sizes[axis] for axis in usual]
    listed = list(np.ndindex(*sizes)) if math.prod(sizes) <= _MOST_LISTED_CELLS else []

    def cell(split: Place, at: Mapping[str, int]) -> Row:
        values = {name: each.isel(split.at | dict(at)) for name, each in figures.items()}
        means = {name: number(over_repeats(each)[0]) for name, each in values.items()}
        errors = (1 - cube.accuracy.isel(split.at | dict(at))) * split.of(cube.probes)
        return reading.labels_at(cube, at) | {
            **means,
            "deviation": number(over_repeats(values[names[0]])[1]),
            "errors": number(over_repeats(errors.round())[0]),
            "repeats": int(values[names[0]].count()),
        }

    rows = []
    for split in reading.places(cube, reading.split_axes(cube)):
        row = split.labels | {"probes": float(split.of(cube.probes).mean())}
        row |= {"paper": cell(split, usual), "best": None}
        if best := best_cell(cube, split):
            row["best"] = cell(split, best[0]) | {"chosen_on_probes": True, "ties": best[1]}
        row["cells"] = [cell(split, dict(zip(usual, at, strict=True))) for at in listed]
        rows.append(row)
    return rows


def _evaluation_rows(table: xr.Dataset, tuned: list[str]) -> list[Row]:
    axes = [*(axis for axis in reading.cell_axes(table) if axis != "method"), "method"]
    places = reading.places(table, axes)
    where = tuple(np.array([place.at[axis] for place in places], int) for axis in axes)

    def by_row(values: xr.DataArray) -> np.ndarray:
        sizes = {axis: table.sizes[axis] for axis in axes} | dict(values.sizes)
        return values.variable.set_dims(sizes).values[where]

    figures = {name: table[name] for name in ("errors", "probes", "enrolled_palms")}
    figures |= {name: one.of(table) for name, one in MEASURES.items() if one.is_in(table)}
    figures |= _pair_counts(table)
    means = {name: over_repeats(values)[0] for name, values in figures.items()}
    means["deviation"] = over_repeats(figures[measures_of(table)[0]])[1]

    columns = {"repeats": by_row(reading.finished(table).sum("repeat")).tolist()}
    columns |= {name: list(map(number, by_row(mean))) for name, mean in means.items()}
    for name in ("accuracy_interval", "eer_interval"):
        columns[name] = [None if np.isnan(v).any() else v.tolist() for v in by_row(table[name])]
    for name in dict.fromkeys(["N", "m", "L", *tuned]):
        if name in table.data_vars:
            columns[name] = list(map(_chosen, by_row(table[name])))
    columns["one_to_one"] = by_row(table.one_to_one.all("repeat")).tolist()
    rows = [
        {"method": None} | place.labels | dict(zip(columns, row, strict=True))
        for place, *row in zip(places, *columns.values(), strict=True)
    ]

    count = table.sizes["method"]
    rivals = table.p_value.reindex(rival=table.method.values)
    for at, p_values in enumerate(by_row(rivals).reshape(-1, count, count)):
        _test_against_best(rows[at * count : (at + 1) * count], p_values)
    return rows


def _test_against_best(rows: list[Row], p_values: np.ndarray) -> None:
    """Add each row's p-value against the most accurate method.

    The best is known only afterwards, so Holm's correction covers every pair of methods.
    """
    pairs = np.triu_indices(len(rows), 1)
    corrected = np.full(p_values.shape, np.nan)
    corrected[pairs] = corrected.T[pairs] = holm(p_values[pairs])
    best = np.argmax([row["accuracy"] if row["accuracy_interval"] else -1 for row in rows])
    for row, p_value in zip(rows, corrected[best], strict=True):
        row["p_against_best"] = number(p_value)


def _chosen(values: np.ndarray) -> Any:
    """An option's one value, or the list of those that the repeats' splits were tuned to."""
    known = sorted({value for value in values.tolist() if value == value and value != ""})
    distinct = [int(v) if isinstance(v, float) and v.is_integer() else v for v in known]
    return distinct if len(distinct) > 1 else next(iter(distinct), None)
