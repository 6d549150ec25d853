"""Results of separate runs as one, if they can be compared."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation.result.joining import OF_A_DATASET, join, join_datasets, with_palms_as_text
from rsmdask.evaluation.result.table import p_values
from rsmdask.evaluation.result.variables import SPLIT_DIMS

# Keywords that may differ between the runs: they say which cells there are, or what is kept.
_FREE = {"methods", "band", "train", "protocol", "keep_scores", "metrics"}


def combine_results(results: Sequence[xr.Dataset] | Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Combine the results of separate runs, as if one run had made them all.

    Results on the same data set are put side by side, and their methods are tested against each
    other. Different data sets add the dimension ``dataset``. Results that cannot be compared, such
    as those of different protocols or seeds, are refused with the reason.

    Parameters
    ----------
    results
        Evaluations, or sweeps of one method. Give them by name to name their data sets.

    Returns
    -------
    One result. A cell that no run measured is NaN.

    Examples
    --------
    >>> import rsmdask
    >>> dataset = rsmdask.synth(palms=8, samples=4, size=16)
    >>> tables = [rsmdask.evaluate(dataset, method, repeats=1) for method in ("pca", "lrc")]
    >>> rsmdask.combine_results(tables).method.values.tolist()
    ['pca', 'lrc']
    """
    is_named = isinstance(results, Mapping)
    given = list(results.values() if isinstance(results, Mapping) else results)
    if not given or not all(isinstance(r, xr.Dataset) and "parameters" in r.attrs for r in given):
        raise InputError("Give a list of results, from rsmdask.sweep, evaluate or open_result.")
    names = list(map(str, results)) if is_named else [""] * len(given)
    parts = [part for name, one in zip(names, given, strict=True) for part in _datasets(name, one)]
    _check_alike("kind", (part.rsmdask_kind for part in parts))
    if parts[0].rsmdask_kind == "evaluation":
        parts = _with_options_in_labels(parts)
    _check_comparable(parts)

    groups: dict[str, list[xr.Dataset]] = {}
    for part in parts:
        groups.setdefault(_name_among(part, groups), []).append(part)
    joined = {name: _side_by_side(group) for name, group in groups.items()}
    is_one = len(joined) == 1 and not any("dataset" in result.dims for result in given)
    combined = joined.popitem()[1] if is_one else join_datasets(joined)
    if "method" in combined.dims:
        tested = p_values(combined.variables)
        combined = combined.assign(p_value=tested).assign_coords(rival=combined.method.values)
    return combined.assign_attrs(_call_of(combined, parts))


def _datasets(name: str, result: xr.Dataset) -> Iterator[xr.Dataset]:
    """The result of each data set by itself, as a run on that one would have given it."""
    result = result.drop_dims("rival", errors="ignore")
    for dim in ("band", "train", "repeat", *["method"] * (result.rsmdask_kind == "evaluation")):
        if dim not in result.dims:
            raise InputError(f"A result has no {dim} axis. Select with a list: sel({dim}=[...]).")
    if "dataset" not in result.dims:
        yield result.assign_attrs(data_name=name or result.attrs.get("data_name", ""))
        return
    for index, own in enumerate(result.dataset.values.tolist()):
        part = result.isel(dataset=index)
        attrs = {key: part[key].item() for key in OF_A_DATASET} | {"data_name": own}
        dropped = (text.partition(f"{own}: ") for text in _json(result, "dropped_palms", []))
        attrs["dropped_palms"] = json.dumps([palm for other, _, palm in dropped if not other])
        attrs |= {"missing": 0} if index else {}  # they are added up again
        part = part.drop_vars(["dataset", *OF_A_DATASET]).assign_attrs(attrs)
        for dim in (dim for dim in SPLIT_DIMS if dim in part.dims):
            part = part.isel({dim: part.probes.any(set(part.probes.dims) - {dim})})
        yield part.isel(sample=part.palm != "") if "sample" in part.dims else part


def _with_options_in_labels(parts: list[xr.Dataset]) -> list[xr.Dataset]:
    """An option that only some runs were given moves into the labels of the methods that had it."""
    taken = [
        {name for names in _json(p, "options_by_method", {}).values() for name in names}
        for p in parts
    ]
    values = [_json(part, "parameters", {}) for part in parts]
    differing = {
        name
        for name in set().union(*taken)
        if any(own.get(name) != values[0].get(name) for own in values)
    }
    relabelled = []
    for part, parameters in zip(parts, values, strict=True):
        labels, by_method = {}, _json(part, "options_by_method", {})
        for label in part.method.values.tolist():
            moved = [name for name in by_method.get(label, []) if name in differing]
            labels[label] = _carrying(label, {name: parameters[name] for name in moved})
        attrs = {
            "parameters": {name: v for name, v in parameters.items() if name not in differing},
            "options": [name for name in _json(part, "options", []) if name not in differing],
            "options_by_method": {
                new: [name for name in by_method.get(old, []) if name not in differing]
                for old, new in labels.items()
            },
            "objects": [labels[old] for old in _json(part, "objects", []) if old in labels],
        }
        part = part.assign_coords(method=list(labels.values()))
        relabelled.append(part.assign_attrs({key: json.dumps(v) for key, v in attrs.items()}))
    return relabelled


def _carrying(label: str, options: Mapping[str, Any]) -> str:
    if not options:
        return label
    start = f"{label[:-1]}," if label.endswith(")") else f"{label}("
    return start + ",".join(f"{name}={json.dumps(value)}" for name, value in options.items()) + ")"


def _check_comparable(parts: Sequence[xr.Dataset]) -> None:
    _check_alike("axes", (part.accuracy.dims for part in parts))
    _check_alike("repeats", (part.sizes["repeat"] for part in parts))
    _check_alike("protocol", (part.protocol for part in parts))
    parameters = [_json(part, "parameters", {}) for part in parts]
    for name in sorted(set().union(*parameters) - _FREE - set(parts[0].accuracy.dims)):
        _check_alike(name, (own.get(name) for own in parameters))


def _check_alike(what: str, values: Iterable[Any]) -> None:
    first, *others = values
    for other in others:
        if other != first:
            raise InputError(
                f"These results cannot be compared, since they differ in {what}: {first!r} and "
                f"{other!r}. Run them alike, or report each by itself."
            )


def _name_among(part: xr.Dataset, groups: Mapping[str, list[xr.Dataset]]) -> str:
    """That of the earlier results on the same images, or a new one."""
    for name, (first, *_) in groups.items():
        if first.data_hash == part.data_hash:
            return name
    name = part.data_name.removesuffix(".zarr") or f"data set {len(groups) + 1}"
    if name in groups:
        raise InputError(
            f"These results cannot be compared, since two were made on different images, labels or "
            f"bands of {name}. Run them on the same data, or give each data set its own name."
        )
    return name


def _side_by_side(parts: list[xr.Dataset]) -> xr.Dataset:
    if len({part.palm.dtype.kind for part in parts if "palm" in part.coords}) > 1:
        parts = list(map(with_palms_as_text, parts))
    dropped = dict.fromkeys(palm for part in parts for palm in _json(part, "dropped_palms", []))
    return join(parts).assign_attrs(
        parts[0].attrs,
        missing=sum(part.missing for part in parts),
        copied_probes=max(part.attrs.get("copied_probes", 0) for part in parts),
        dropped_palms=json.dumps(list(dropped)),
    )


def _call_of(combined: xr.Dataset, parts: Sequence[xr.Dataset]) -> dict[str, str]:
    """The attributes of the one call that would give all of it."""
    parameters = _json(parts[0], "parameters", {})
    for dim in parameters.keys() & set(combined.accuracy.dims):
        listed = [value for part in parts for value in _json(part, "parameters", {}).get(dim, [])]
        parameters[dim] = [value for at, value in enumerate(listed) if value not in listed[:at]]
    if "method" in combined.dims:
        parameters["methods"] = combined.method.values.tolist()
    attrs: dict[str, Any] = {"parameters": parameters, "options_by_method": {}}
    for part in parts:
        attrs["options_by_method"] |= _json(part, "options_by_method", {})
    for key in ("options", "objects", "tuned"):
        attrs[key] = list(dict.fromkeys(name for part in parts for name in _json(part, key, [])))
    return {key: json.dumps(value) for key, value in attrs.items()}


def _json(result: xr.Dataset, name: str, default: Any) -> Any:
    return json.loads(result.attrs[name]) if name in result.attrs else default
