"""What every view of a result reads from it."""

import json
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.errors import InputError

DIMS = {
    "sweep": ("band", "train", "N", "m", "L", "repeat"),
    "evaluation": ("method", "band", "train", "repeat"),
}


def kind_of(result: xr.Dataset) -> str:
    kind = getattr(result, "attrs", {}).get("rsmdask_kind")
    if kind not in DIMS or "accuracy" not in result:
        raise InputError("Expected a result, from rsmdask.sweep, evaluate or open_result.")
    if lost := [dim for dim in DIMS[kind] if not result.sizes.get(dim)]:
        raise InputError(
            f"The result has no {lost[0]} axis. Select with a list: result.sel({lost[0]}=[...])."
        )
    return kind


def is_synthetic(result: xr.Dataset) -> bool:
    return bool(result.attrs.get("synthetic"))


def parameters_of(result: xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs.get("parameters", "{}"))


def over_repeats(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The mean and the sample deviation of the finished repeats; NaN if they are too few."""
    repeats = np.moveaxis(values.values, values.dims.index("repeat"), 0)
    finished = np.sum(~np.isnan(repeats), axis=0)
    lowest = np.fmin.reduce(repeats)
    excess = repeats - lowest  # so that equal repeats give their own value, and no deviation
    mean = np.nansum(excess, axis=0) / np.maximum(finished, 1)
    variance = np.nansum((excess - mean) ** 2, axis=0) / np.where(
        finished > 1, finished - 1, np.nan
    )
    like = values.isel(repeat=0, drop=True)
    return like.copy(data=lowest + mean), like.copy(data=np.sqrt(variance))


def paper_cell(cube: xr.Dataset) -> dict[str, int]:
    """The cell nearest to N=8, m=10 and L=500, which the paper holds fixed in its figures."""
    return {
        axis: int(min(cube[axis].values, key=lambda value: abs(value - wanted)))
        for axis, wanted in {"N": 8, "m": 10, "L": 500}.items()
    }


def number(value: Any) -> float | None:
    """The value as a float for JSON, with None for NaN."""
    return None if np.isnan(value := float(value)) else value
