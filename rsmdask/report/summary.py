"""A result in a few rows: as JSON values, and for a terminal."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.evaluation.uncertainty import holm
from rsmdask.report import reading
from rsmdask.report.reading import number, over_repeats
from rsmdask.report.tables import QUOTED_FMR, QUOTED_FPIR, headline, main_table, notes
from rsmdask.report.text import printable

_AVERAGED = ("errors", "probes", "enrolled_palms", "eer", "pair_eer", "seconds_per_probe")


def summarise(result: xr.Dataset) -> dict[str, Any]:
    """Means over the finished repeats, with sample deviations. What is not known is None."""
    kind = reading.kind_of(result)
    summary = {
        "kind": kind,
        "synthetic": reading.is_synthetic(result),
        "protocol": result.attrs["protocol"],
        "seed": int(result.attrs["seed"]),
        "repeats": result.sizes["repeat"],
        "cells": result.accuracy.size,
        "unfinished": int(result.accuracy.isnull().sum()),
        "failures": dict(
            zip(result.band.values.tolist(), result.failures.values.tolist(), strict=True)
        ),
        "copied_probes": int(result.attrs.get("copied_probes", 0)),
        "parameters": reading.parameters_of(result),
        "data_hash": result.attrs["data_hash"],
        "version": result.attrs["rsmdask_version"],
    }
    if kind == "evaluation":
        return summary | {"fmr": QUOTED_FMR, "fpir": QUOTED_FPIR, "rows": _evaluation_rows(result)}
    grid = {axis: result[axis].values.tolist() for axis in ("N", "m", "L")}
    return summary | {"method": result.attrs["method"], "grid": grid, "rows": _sweep_rows(result)}


def summary_text(result: xr.Dataset) -> str:
    """`summarise` as a headline, a table and notes, for a terminal."""
    summary = summarise(result)
    lines = [headline(summary), *main_table(summary).lines(), *notes(summary)]
    return "\n".join(map(printable, lines))


def _sweep_rows(cube: xr.Dataset) -> list[dict[str, Any]]:
    rows = []
    for band, train in product(cube.band.values.tolist(), cube.train.values.tolist()):
        part = cube.sel(band=band, train=train)
        paper = _cell(part, reading.paper_cell(cube))
        best = _cell(part, where) | {"chosen_on_probes": True} if (where := _best(part)) else None
        probes = float(part.probes.mean())
        rows.append({"band": band, "train": train, "probes": probes, "paper": paper, "best": best})
    return rows


def _best(part: xr.Dataset) -> dict[str, int] | None:
    """The most accurate cell among those with the most finished repeats.

    A tie goes to the smaller N, then m, then L.
    """
    accuracy = part.accuracy.transpose("N", "m", "L", "repeat")
    finished = accuracy.count("repeat").values
    if not finished.any():
        return None
    totals = np.where(finished == finished.max(), np.nansum(accuracy.values, axis=-1), -1)
    place = np.unravel_index(totals.round(10).argmax(), totals.shape)
    return {axis: int(part[axis][at]) for axis, at in zip(("N", "m", "L"), place, strict=True)}


def _cell(part: xr.Dataset, where: dict[str, int]) -> dict[str, Any]:
    accuracy = part.accuracy.sel(where)
    mean, deviation = over_repeats(accuracy)
    return where | {
        "accuracy": number(mean),
        "deviation": number(deviation),
        "errors": number(over_repeats(((1 - accuracy) * part.probes).round())[0]),
        "repeats": int(accuracy.count()),
    }


def _evaluation_rows(table: xr.Dataset) -> list[dict[str, Any]]:
    figures = {name: table[name] for name in ("accuracy", *_AVERAGED)} | {
        "fnmr": table.fnmr.sel(fmr=QUOTED_FMR),
        "fnir": table.fnir.sel(fpir=QUOTED_FPIR),
    }
    means = {name: over_repeats(values)[0] for name, values in figures.items()}
    means["deviation"] = over_repeats(table.accuracy)[1]

    def by_row(values: xr.DataArray) -> np.ndarray:
        whole = values.broadcast_like(means["accuracy"]).transpose("band", "train", "method", ...)
        return whole.values.reshape(-1, *whole.shape[3:])

    columns: dict[str, list[Any]] = {
        name: by_row(table[name]).tolist() for name in ("method", "band", "train")
    }
    columns["repeats"] = by_row(table.accuracy.count("repeat")).tolist()
    columns |= {name: list(map(number, by_row(mean))) for name, mean in means.items()}
    for name in ("accuracy_interval", "eer_interval"):
        columns[name] = [None if np.isnan(v).any() else v.tolist() for v in by_row(table[name])]
    columns |= {name: list(map(_chosen, by_row(table[name]))) for name in ("N", "m", "L")}
    columns["one_to_one"] = by_row(table.one_to_one.all("repeat")).tolist()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    count = table.sizes["method"]
    tests = by_row(table.p_value.sel(rival=table.method.values)).reshape(-1, count, count)
    for at, p_values in enumerate(tests):
        _test_against_best(rows[at * count : (at + 1) * count], p_values)
    return rows


def _test_against_best(rows: list[dict[str, Any]], p_values: np.ndarray) -> None:
    """Add each row's p-value against the most accurate method.

    The best is known only afterwards, so Holm's correction covers every pair of methods.
    """
    pairs = np.triu_indices(len(rows), 1)
    corrected = np.full(p_values.shape, np.nan)
    corrected[pairs] = corrected.T[pairs] = holm(p_values[pairs])
    best = np.argmax([row["accuracy"] if row["accuracy_interval"] else -1 for row in rows])
    for row, p_value in zip(rows, corrected[best], strict=True):
        row["p_against_best"] = number(p_value)


def _chosen(sizes: np.ndarray) -> int | list[int] | None:
    """One size, or those that the repeats' splits were tuned to."""
    distinct = np.unique(sizes[~np.isnan(sizes)]).astype(int).tolist()
    return distinct if len(distinct) > 1 else next(iter(distinct), None)
