"""Lay several results out as one. A cell that none of them has is NaN, with no probes."""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation.result.table import nobody
from rsmdask.evaluation.result.variables import PALM_VARIABLES
from rsmdask.hashing import digest

# What a result on one data set has as attributes, and one on several along ``dataset``.
OF_A_DATASET = ("data_hash", "protocol", "synthetic")

_MUST_AGREE = ("accuracy", "pair_eer", "probes")


def join_datasets(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Results of one study on several data sets, along a new first dimension."""
    joined = join([_with_dataset(name, result) for name, result in results.items()])
    each = [result.attrs for result in results.values()]
    dropped = [
        f"{name}: {palm}"
        for name, result in results.items()
        for palm in json.loads(result.attrs.get("dropped_palms", "[]"))
    ]
    return joined.assign_attrs(
        each[0],
        data_name=", ".join(results),
        data_hash=digest([attrs["data_hash"] for attrs in each]),
        protocol=", ".join(dict.fromkeys(attrs["protocol"] for attrs in each)),
        synthetic=max(attrs["synthetic"] for attrs in each),
        dropped_palms=json.dumps(dropped),
        **{
            name: sum(attrs.get(name, 0) for attrs in each)
            for name in ("missing", "copied_probes", "seen_palms")
        },
    )


def join(results: Sequence[xr.Dataset]) -> xr.Dataset:
    """Over the union of their coordinates. Samples are lined up by their place."""
    dims = dict.fromkeys(dim for result in results for dim in result.dims)
    coords, places = {}, {}
    for dim in dims:
        own = [_labels(result, dim) for result in results]
        coords[dim], places[dim] = _union(own)

    variables = {}
    for name in dict.fromkeys(name for result in results for name in result.variables):
        if name in dims:
            continue
        parts = {at: result[name].variable for at, result in enumerate(results) if name in result}
        first = next(iter(parts.values()))
        values = _empty(name, list(parts.values()), [len(coords[dim]) for dim in first.dims])
        for at, part in parts.items():
            where = np.ix_(*(places[dim][at] for dim in first.dims))
            values[where] = _merged(name, values[where], part.transpose(*first.dims).values)
        variables[name] = first.dims, values
    labels = {name for result in results for name in result.coords} & variables.keys()
    coords.pop("sample", None)
    return xr.Dataset(variables, coords).set_coords(sorted(labels, key=str))


def with_palms_as_text(result: xr.Dataset) -> xr.Dataset:
    """Numbers and text cannot share an array."""
    if "palm" not in result.coords:
        return result
    none = nobody(result.palm.values)
    palms = {name: result[name] for name in PALM_VARIABLES if name in result}
    as_text = {name: named.astype(str).where(named != none, "") for name, named in palms.items()}
    return result.assign(as_text).assign_coords(palm=result.palm.astype(str))


def _with_dataset(name: str, result: xr.Dataset) -> xr.Dataset:
    labels = [label for label in ("palm", "session") if label in result.coords]
    result = with_palms_as_text(result)
    result = result.reset_coords(labels).expand_dims(dataset=[name]).set_coords(labels)
    return result.assign_coords({key: ("dataset", [result.attrs[key]]) for key in OF_A_DATASET})


def _labels(result: xr.Dataset, dim: Hashable) -> np.ndarray:
    return result[dim].values if dim in result.dims else np.zeros(0, int)


def _union(labels: Sequence[np.ndarray]) -> tuple[np.ndarray, list[list[int]]]:
    """All labels, and each one's place among them. Numbers rise, unless all lists are the same."""
    given = [some for some in labels if len(some)]
    if any(some.dtype.kind in "UOT" for some in given):
        labels = given = [np.array(list(map(str, some.tolist()))) for some in labels]
    union = list(dict.fromkeys(label for some in given for label in some.tolist()))
    if not isinstance(union[0], str) and any(some.tolist() != union for some in given):
        union.sort()
    place = {label: index for index, label in enumerate(union)}
    return np.array(union), [[place[label] for label in some.tolist()] for some in labels]


def _empty(name: Hashable, parts: Sequence[xr.Variable], shape: list[int]) -> np.ndarray:
    dtype = np.result_type(*(part.dtype for part in parts))
    return np.full(shape, _fill(name, dtype), dtype)


def _fill(name: Hashable, dtype: np.dtype) -> Any:
    if name == "one_to_one":
        return True
    if dtype.kind in "iu" and name in PALM_VARIABLES:
        return -1
    return {"f": np.nan, "U": "", "O": "", "T": ""}.get(dtype.kind, 0)


def _merged(name: Hashable, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    had, has = ((v == v) & (v != _fill(name, old.dtype)) for v in (old, new))
    if name in _MUST_AGREE and (had & has & (old != new)).any():
        raise InputError(
            f"Two of the results give the same cell another {name}. Was the method changed between "
            "the runs? Give each version its own label."
        )
    return np.where(has, new, old)
