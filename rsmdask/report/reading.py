"""What every view reads from a result: its dimensions, its attributes and its means."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from rsmdask.errors import InputError

SPLIT_AXES = ("dataset", "band", "probe_band", "fit_on", "train")
"""They choose the samples. Every other axis is a method, an option or a change to the probes."""

_PAPER_CELL = {"N": 8, "m": 10, "L": 500}
_UNCHANGED = {"probe_scale": 1, "probe_jpeg": 101}  # what 0, which leaves a change out, amounts to

_Data = TypeVar("_Data", xr.Dataset, xr.DataArray)


class Place(NamedTuple):
    """A part of a result, by its position and by its label on some axes."""

    at: dict[str, int]
    labels: dict[str, Any]

    def of(self, data: _Data) -> _Data:
        return data.isel(self.at, missing_dims="ignore")


def kind_of(result: xr.Dataset) -> str:
    kind = getattr(result, "attrs", {}).get("rsmdask_kind")
    if kind not in ("sweep", "evaluation") or "accuracy" not in result:
        raise InputError("Expected a result, from rsmdask.sweep, evaluate or open_result.")
    needed = ["method"] * (kind == "evaluation") + ["band", "train", "repeat"]
    for axis in [*needed, *cell_axes(result)]:
        if not result.sizes.get(axis):
            raise InputError(
                f"The result has no {axis} axis. Select with a list: result.sel({axis}=[...])."
            )
    return kind


def cell_axes(result: xr.Dataset) -> list[str]:
    return [str(axis) for axis in result.accuracy.dims if axis != "repeat"]


def split_axes(result: xr.Dataset) -> list[str]:
    return [axis for axis in cell_axes(result) if axis in SPLIT_AXES]


def option_axes(result: xr.Dataset) -> list[str]:
    """Those of a method's options, and of changes to the probes."""
    others = (*SPLIT_AXES, "method")
    return [axis for axis in cell_axes(result) if axis not in others]


def is_probe_change(axis: str) -> bool:
    return axis.startswith("probe_") and axis not in SPLIT_AXES


def places(result: xr.Dataset, axes: Iterable[str]) -> list[Place]:
    """Each combination of these axes that has probes: data sets need not share their bands."""
    labels = {axis: result[axis].values.tolist() for axis in axes}
    has_probes = result.probes.variable > 0
    has_probes = has_probes.any([axis for axis in has_probes.dims if axis not in labels])
    wanted = has_probes.set_dims({axis: len(values) for axis, values in labels.items()})
    ats = (dict(zip(labels, at, strict=True)) for at in np.argwhere(wanted.values).tolist())
    return [Place(at, {axis: labels[axis][i] for axis, i in at.items()}) for at in ats]


def finished(result: xr.Dataset) -> xr.DataArray:
    """Of each cell and repeat. Under the all-pairs protocol there is an EER, and no accuracy."""
    known = [result[name].notnull() for name in ("accuracy", "eer", "pair_eer") if name in result]
    return known[0].copy(data=np.any([each.values for each in known], axis=0))


def over_repeats(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The mean and the sample deviation of the finished repeats; NaN if they are too few."""
    repeats = np.moveaxis(values.values, values.dims.index("repeat"), 0)
    count = np.sum(~np.isnan(repeats), axis=0)
    lowest = np.fmin.reduce(repeats)
    with np.errstate(invalid="ignore"):  # d-prime may be infinite
        excess = repeats - lowest  # so that equal repeats give their own value, and no deviation
        mean = np.nansum(excess, axis=0) / np.maximum(count, 1)
        variance = np.nansum((excess - mean) ** 2, axis=0) / np.where(count > 1, count - 1, np.nan)
    like = values.isel(repeat=0, drop=True)
    return like.copy(data=lowest + mean), like.copy(data=np.sqrt(variance))


def usual_cell(result: xr.Dataset) -> dict[str, int]:
    """On each option's axis, the position nearest to its usual value.

    That is the paper's N, m and L, the method's default, or no change to the probes.
    """
    usual = json_attr(result, "defaults", {}) | _PAPER_CELL
    usual |= {axis: _UNCHANGED.get(axis, 0) for axis in filter(is_probe_change, cell_axes(result))}
    return {axis: _nearest(amounts(result, axis), usual.get(axis)) for axis in option_axes(result)}


def amounts(result: xr.Dataset, axis: str) -> np.ndarray:
    """An axis's values, with a change that is left out put where it belongs among the others."""
    values = result[axis].values
    return np.where(values == 0, _UNCHANGED[axis], values) if axis in _UNCHANGED else values


def _nearest(values: np.ndarray, wanted: Any) -> int:
    if values.dtype.kind in "iuf" and isinstance(wanted, int | float):
        return int(np.lexsort((values, np.abs(values - wanted)))[0])
    return int(np.argmax([str(value) == str(wanted) for value in values.tolist()]))


def labels_at(result: xr.Dataset, at: Mapping[str, int]) -> dict[str, Any]:
    return {axis: result[axis].values[position].item() for axis, position in at.items()}


def of_each_dataset(result: xr.Dataset, name: str) -> list[Any]:
    """A fact that is an attribute where there is one data set, and a coordinate otherwise."""
    if name in result.coords:
        return result[name].values.ravel().tolist()
    return [result.attrs[name]] if name in result.attrs else []


def is_synthetic(result: xr.Dataset) -> bool:
    return any(of_each_dataset(result, "synthetic"))


def has_ranks(result: xr.Dataset) -> bool:
    """Whether probes were identified, and not only compared in pairs."""
    return set(of_each_dataset(result, "protocol")) != {"all-pairs"}


def json_attr(result: xr.Dataset, name: str, default: Any) -> Any:
    return json.loads(result.attrs[name]) if name in result.attrs else default


def number(value: Any) -> float | None:
    """The value as a float for JSON, which has neither NaN nor infinity."""
    return value if np.isfinite(value := float(value)) else None
