"""A checked description of what to measure, which `sweep` and `evaluate` hand to the engine."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, cast

import numpy as np
import xarray as xr

from rsmdask.checks import whole_number
from rsmdask.data.bands import band_names_of
from rsmdask.errors import InputError
from rsmdask.evaluation.study.axes import PAPER_SIZES, Axes, axis_values, is_several
from rsmdask.evaluation.study.protocols import PROTOCOLS
from rsmdask.evaluation.study.splits import DatasetSplits, SplitOptions
from rsmdask.imaging import perturbations
from rsmdask.labels import texts
from rsmdask.methods.registry import open_options
from rsmdask.methods.spec import MethodSpec

MOST_REPEATS = 1000

Datasets = xr.Dataset | Mapping[str, xr.Dataset]


@dataclass(frozen=True, eq=False)
class Study:
    """A set of cells, and what to keep of each.

    A cell is a data set, a band, a split, a method with its options, a change to the probes and a
    repeat.
    """

    kind: str  # "sweep" or "evaluation"
    datasets: Datasets
    split_options: SplitOptions
    methods: list[MethodSpec]
    options: dict[str, Any]  # those of the methods that have one value
    variables: list[str]  # of the result
    keywords: dict[str, Any]  # the call's others, to record
    option_axes: Axes = field(default_factory=dict)
    tuning_axes: Axes | None = None  # None for no tuning, and empty for each method's own

    def split_datasets(self) -> list[DatasetSplits]:
        options = self.split_options
        if not (datasets := by_name("dataset", self.datasets)):
            return [DatasetSplits(name_of(self.datasets), cast(xr.Dataset, self.datasets), options)]
        offered = {name: band_names_of(dataset) for name, dataset in datasets.items()}
        for band in [*(options.band or ()), *(options.probe_band or ())]:
            if not any(band in bands for bands in offered.values()):
                raise InputError(f"There is no band {band!r} in any of the data sets.")
        found = []
        for name, dataset in datasets.items():
            band, probe_band = (
                wanted and ([band for band in wanted if band in offered[name]] or wanted)
                for wanted in (options.band, options.probe_band)
            )
            try:
                own = replace(options, band=band, probe_band=probe_band)
                found.append(DatasetSplits(name, dataset, own))
            except InputError as error:
                raise InputError(f"{name}: {error}") from error
        return found

    def axes(self, data: DatasetSplits) -> Axes:
        """The dimensions of one data set's cells, in the result's order."""
        methods = [spec.label for spec in self.methods]
        return {
            **({"method": methods} if self.kind == "evaluation" else {}),
            **data.axes,
            **self.option_axes,
            **self.split_options.perturbation_axes,
            "repeat": list(range(self.split_options.repeats)),
        }

    def cells(self, data: DatasetSplits) -> int:
        return math.prod(map(len, self.axes(data).values()))

    def attrs(self, datasets: Sequence[DatasetSplits], fit_on_hash: str | None) -> dict[str, Any]:
        """What the result says of the call. ``parameters`` are the keywords that repeat it."""
        split = self.split_options
        options = self.options | self.option_axes | split.perturbation | split.perturbation_axes
        if self.kind == "sweep" and (carried := options.keys() - open_options(self.methods[0])):
            options = {k: v for k, v in options.items() if k not in carried & set(PAPER_SIZES)}
        parameters = self.keywords | options
        parameters |= {"repeats": split.repeats, "seed": split.seed, "drop_short": split.drop_short}
        parameters |= {"band": split.band, "probe_band": split.probe_band}
        defaults = [{"protocol": data.protocol, "train": data.axes["train"]} for data in datasets]
        if len(datasets) == 1 and not split.band:
            parameters["band"] = band_names_of(datasets[0].dataset)
        for name, value in defaults[0].items():
            parameters[name] = value if all(own[name] == value for own in defaults) else None
        given = [*self.options, *self.option_axes, *(self.tuning_axes or ())]
        attrs: dict[str, Any] = {}
        if split.fit_on is not None:
            several = split.fit_on if isinstance(split.fit_on, dict) else None
            attrs["fit_on_name"] = ", ".join(several or [name_of(split.fit_on)])
            parameters["fit_on"] = list(several) if several else fit_on_hash
        if self.kind == "sweep":
            (spec,) = self.methods
            own = {name: spec.options.get(name) for name in self.option_axes}
            own |= {name: int(name == "probe_scale") for name in split.perturbation_axes}
            attrs |= {"method": spec.label, "defaults": as_json(own)}
        return attrs | {
            "parameters": as_json(
                {k: value for k, value in parameters.items() if value is not None}
            ),
            "options": as_json(list(options)),
            "options_by_method": as_json(
                {s.label: [name for name in given if name in open_options(s)] for s in self.methods}
            ),
            "objects": as_json([spec.label for spec in self.methods if not spec.name]),
            "seed": split.seed,
        }


def split_options(
    options: Mapping[str, Any],
    *,
    protocol: str | None,
    train: Any,
    repeats: int,
    seed: int,
    drop_short: bool,
    band: Any,
    probe_band: Any,
    fit_on: Datasets | None,
    fuse: bool = False,
) -> tuple[SplitOptions, dict[str, Any]]:
    """The checked arguments that choose samples and change probes, and the methods' ``options``."""
    if protocol is not None and str(protocol) not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    given = {name: _unwrapped(value) for name, value in options.items() if value is not None}
    changes = {name: given.pop(name) for name in list(given) if name in perturbations.OPTIONS}
    axes = {name: axis_values(name, value) for name, value in changes.items() if is_several(value)}
    splitting = SplitOptions(
        protocol=None if protocol is None else str(protocol),
        train=None if train is None else axis_values("train", train),
        repeats=whole_number("repeats", repeats, most=MOST_REPEATS),
        seed=whole_number("seed", seed, least=0),
        drop_short=bool(drop_short),
        band=_band_names("band", band),
        probe_band=_band_names("probe_band", probe_band),
        fuse=bool(fuse),
        fit_on=by_name("fit_on", fit_on) or cast(xr.Dataset | None, fit_on),
        perturbation={name: value for name, value in changes.items() if name not in axes},
        perturbation_axes=axes,
    )
    return splitting, given


def by_name(what: str, datasets: Any) -> dict[str, xr.Dataset]:
    """Empty unless these are data sets by name. A data set is a mapping too."""
    if isinstance(datasets, xr.Dataset) or not isinstance(datasets, Mapping):
        return {}
    if not datasets or not all(isinstance(name, str) and name for name in datasets):
        raise InputError(f'{what} must be one or several by name, as in {{"tongji": a, "nir": b}}.')
    return dict(datasets)


def name_of(dataset: Any) -> str:
    """The name of a data set's store, or "" for one that is not stored."""
    return PurePath(getattr(dataset, "encoding", {}).get("source", "")).name


def as_json(value: Any) -> str:
    return json.dumps(value, default=_plain)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _unwrapped(value: Any) -> Any:
    """One value may come out of an array, or be a result's coordinate."""
    return np.asarray(value).item() if getattr(value, "shape", None) == () else value


def _band_names(what: str, bands: Any) -> list[str] | None:
    if bands is None:
        return None
    if not (names := texts(bands).tolist()):
        raise InputError(f"There is no band in {what}. Give one, or leave it out.")
    return list(dict.fromkeys(names))
