"""One data set's cells, filled in as their runs finish. Until then their figures are NaN."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation.metrics import uncertainty
from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.result.variables import (
    BY_CELL,
    BY_PROBE,
    PALM_VARIABLES,
    SPLIT_DIMS,
    inner_coordinates,
)
from rsmdask.evaluation.study.axes import Axes, coordinate
from rsmdask.evaluation.study.protocols import ALL_PAIRS
from rsmdask.evaluation.study.splits import BandSplit, DatasetSplits, Position

MOST_KEPT_SCORES = 100_000_000


class _GenuineScores(NamedTuple):
    """One repeat's part in the interval of the EER."""

    fmrs: np.ndarray  # at each genuine score
    palms: np.ndarray


class Table:
    """A sweep's table has a few metrics. An evaluation's has all, and each probe's outcome."""

    def __init__(self, data: DatasetSplits, axes: Axes, variables: Sequence[str]) -> None:
        self._data, self._labels, self._cell = data, data.labels, tuple(axes)
        self._coords: dict[str, Any] = {dim: coordinate(dim, axes[dim]) for dim in axes}
        self._coords = inner_coordinates(len(data.labels.names)) | self._coords
        self._coords["candidate"] = data.labels.names
        self._dims: dict[str, tuple[str, ...]] = {}
        self._values: dict[str, np.ndarray] = {}
        self._is_evaluation = "method" in axes
        self._genuine: dict[tuple[int, ...], dict[int, _GenuineScores]] = defaultdict(dict)

        for name in variables:
            if name in BY_CELL and not (name in BY_PROBE and data.protocol == ALL_PAIRS):
                self._declare(name, self._cell + BY_CELL[name].dims, BY_CELL[name].fill)
        if self._is_evaluation:
            for name in ("accuracy_interval", "eer_interval"):
                self._declare(name, (*self._cell[:-1], "bound"), np.nan)
        if "scores" in variables:
            self._declare_scores()
        self._mark_splits()

    def record_options(self, position: Position, options: Mapping[str, Any]) -> None:
        """The values that a cell's options have, as given or as tuned."""
        for name, value in options.items():
            if name not in self._values:
                self._declare(name, self._cell, None)
            self._values[name][self._index(position)] = value

    def fill(self, split: BandSplit, position: Position, figures: Figures) -> None:
        cell, probes = self._index(position), split.probes.samples
        for name in figures.keys() & BY_CELL.keys() & self._values.keys():
            value = figures[name]
            if name in PALM_VARIABLES:
                value = np.append(split.enrolled_palms, -1)[value]
            self._put(name, (*cell, probes) if name in BY_PROBE else cell, value)
        if "scores" in figures and position["repeat"] == 0:
            where = (*cell[:-1], probes[:, None], split.enrolled_palms)
            self._put("scores", where, figures["scores"])
        if self._is_evaluation:
            palms = figures.get("genuine_palms", split.probes.palms)
            repeats = self._genuine[cell[:-1]]
            repeats[cell[-1]] = _GenuineScores(figures["fmr_at_genuine"], palms)
            if len(repeats) == len(self._coords["repeat"]):
                self._pool_repeats(cell[:-1])

    def dataset(self) -> xr.Dataset:
        """The figures so far."""
        labels = self._labels
        shown = {name: xr.Variable(self._dims[name], self._shown(name)) for name in self._values}
        shown["overall_accuracy"] = shown["accuracy"] * (shown["probes"] / shown["attempts"])
        shown["failures"] = self._failures
        used = {dim for dims in self._dims.values() for dim in dims} - {"sample"}
        coords = {dim: self._coords[dim] for dim in dict.fromkeys([*self._cell, *sorted(used)])}
        if self._is_evaluation:
            coords["palm"] = xr.Variable("sample", labels.names[labels.palms])
            coords["session"] = xr.Variable("sample", labels.sessions)
            coords["rival"] = coords["method"]
            shown["p_value"] = p_values(shown | {"palm": coords["palm"]})
        main = "pair_eer" if self._data.protocol == ALL_PAIRS else "accuracy"
        return xr.Dataset(shown, coords, {"missing": int(np.isnan(self._values[main]).sum())})

    def _index(self, position: Position, dims: Sequence[str] | None = None) -> tuple[Any, ...]:
        return tuple(position[dim] for dim in dims or self._cell)

    def _shape(self, dims: Sequence[str]) -> list[int]:
        return [len(self._labels.palms if dim == "sample" else self._coords[dim]) for dim in dims]

    def _declare(self, name: str, dims: tuple[str, ...], fill: Any) -> None:
        self._dims[name], self._values[name] = dims, np.full(self._shape(dims), fill)

    def _declare_scores(self) -> None:
        dims = (*self._cell[:-1], "sample", "candidate")
        if (count := np.prod(self._shape(dims))) > MOST_KEPT_SCORES:
            raise InputError(
                f"keep_scores would keep {count:,} scores, and the limit is {MOST_KEPT_SCORES:,}. "
                "Evaluate fewer methods, bands or values of train at a time."
            )
        self._declare("scores", dims, np.float32(np.nan))

    def _mark_splits(self) -> None:
        dims = tuple(dim for dim in SPLIT_DIMS if dim in self._cell)
        for name in ("probes", "attempts", *["enrolled_palms"] * self._is_evaluation):
            self._declare(name, dims, 0)
        for name in ("is_probe", "is_enrolled") if self._is_evaluation else ():
            self._declare(name, (*dims, "sample"), False)
        for position, split, bands in self._data.splits:
            at = self._index(position, dims)
            self._values["probes"][at] = len(split.probes)
            self._values["attempts"][at] = split.attempts
            if self._is_evaluation:
                self._values["enrolled_palms"][at] = len(bands[0].enrolled_palms)
                self._values["is_probe"][at][split.probes] = True
                self._values["is_enrolled"][at][split.gallery] = True
        self._failures = self._data.failures()

    def _put(self, name: str, where: tuple[Any, ...], value: Any) -> None:
        """Scores keep the precision that their method gave them."""
        if self._values[name].dtype == np.float32 != value.dtype:
            self._values[name] = self._values[name].astype(value.dtype)
        self._values[name][where] = value

    def _shown(self, name: str) -> np.ndarray:
        values, names = self._values[name], self._labels.names
        if name in PALM_VARIABLES:
            return np.append(names, nobody(names))[values]
        if values.dtype == object:  # an option
            are_numbers = all(isinstance(value, Real | None) for value in values.flat)
            shown = [
                value if are_numbers else "" if value is None else str(value)
                for value in values.flat
            ]
            return np.array(shown, float if are_numbers else str).reshape(values.shape)
        return values if "sample" in self._dims[name] else values.copy()

    def _pool_repeats(self, row: tuple[int, ...]) -> None:
        """The intervals of a cell's mean, once all of its repeats have finished."""
        repeats = [genuine for _, genuine in sorted(self._genuine.pop(row).items())]
        if self._data.protocol != ALL_PAIRS:
            missed = self._labels.palms[np.nonzero(self._values["true_rank"][row] > 1)[1]]
            errors, probes = (
                np.bincount(palms, minlength=len(self._labels.names))
                for palms in (missed, np.concatenate([each.palms for each in repeats]))
            )
            interval = uncertainty.accuracy_interval(errors, probes, len(repeats))
            self._values["accuracy_interval"][row] = interval
        if all(each.fmrs is repeats[0].fmrs for each in repeats):  # one run served them all
            repeats = repeats[:1]
        self._values["eer_interval"][row] = uncertainty.eer_interval(
            self._values["eer"][row][: len(repeats)].mean(),
            np.concatenate([each.fmrs for each in repeats]),
            np.concatenate([each.palms for each in repeats]),
            len(repeats),
        )


def p_values(variables: Mapping[Any, xr.Variable]) -> xr.Variable:
    """The paired test of every two methods whose repeats have all finished."""
    accuracy, true_rank = variables["accuracy"], variables.get("true_rank")
    order = [dim for dim in accuracy.dims if dim != "repeat"]
    if true_rank is None:  # under all-pairs
        shape = [accuracy.sizes[dim] for dim in (*order, "method")]
        return xr.Variable([*order, "rival"], np.full(shape, np.nan))
    dims = [dim for dim in accuracy.dims if dim not in ("method", "repeat")]
    ranks = true_rank.transpose(*dims, "method", "sample", "repeat").values
    is_finished = ~np.isnan(accuracy.transpose(*dims, "method", "repeat").values).any(axis=-1)
    errors = np.where(is_finished[..., None], (ranks > 1).sum(axis=-1), np.nan)
    sizes = {dim: true_rank.sizes[dim] for dim in (*dims, "sample")}
    palms = variables["palm"].set_dims(sizes).values
    found = np.empty((*errors.shape[:-1], errors.shape[-2]))
    for at in np.ndindex(errors.shape[:-2]):
        numbers = np.unique(palms[at], return_inverse=True)[1]
        by_palm = [np.bincount(numbers, method) for method in errors[at]]
        found[at] = uncertainty.paired_p_values(np.array(by_palm))
    return xr.Variable([*dims, "method", "rival"], found).transpose(*order, "rival")


def nobody(names: np.ndarray) -> Any:
    """What stands where no palm is predicted: empty text, or a number that is no palm's."""
    return "" if names.dtype.kind in "UOT" else min(-1, int(names.min()) - 1)
