"""An evaluation's runs as one labelled data set."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation import metrics, uncertainty
from rsmdask.evaluation.metrics import Tradeoff, joined
from rsmdask.evaluation.outcomes import PLACES
from rsmdask.evaluation.protocols import Labels
from rsmdask.evaluation.runs import Run
from rsmdask.storage.results import Piece

DIMS = ("method", "band", "train", "repeat")
LONGEST_CMC = 500
MOST_KEPT_SCORES = 100_000_000

Cell = tuple[int, int, int, int]

# Each variable's dimensions after DIMS, and its value where there is none.
_VARIABLES: dict[str, tuple[tuple[str, ...], Any]] = {
    "accuracy": ((), np.nan),
    "errors": ((), np.nan),
    "cmc": (("rank",), np.nan),
    "fnir": (("fpir",), np.nan),
    "eer": ((), np.nan),
    "fnmr": (("fmr",), np.nan),
    "pair_eer": ((), np.nan),
    "pair_fnmr": (("fmr",), np.nan),
    "one_to_one": ((), True),
    "seconds_per_probe": ((), np.nan),
    "N": ((), np.nan),
    "m": ((), np.nan),
    "L": ((), np.nan),
    "predicted": (("sample",), np.int32(-1)),
    "runner_up": (("sample",), np.int32(-1)),
    "true_rank": (("sample",), np.int32(0)),
    "votes": (("sample", "place"), np.int32(0)),
    "true_votes": (("sample",), np.int32(0)),
    "genuine": (("sample",), np.float32(np.nan)),
    "best_impostor": (("sample",), np.float32(np.nan)),
}
_PALMS = ("predicted", "runner_up")
_BY_PROBE = [name for name, (dims, _) in _VARIABLES.items() if "sample" in dims]


class Table:
    """Fills in each cell once its run has finished. Until then its figures are NaN."""

    def __init__(self, runs: Mapping[Cell, Run], axes: Sequence[Any], labels: Labels) -> None:
        self._runs, self._waiting, self._labels = runs, dict(runs), labels
        self._coords: dict[str, Any] = dict(zip(DIMS, axes, strict=True)) | {
            "rank": np.arange(1, min(LONGEST_CMC, len(labels.names)) + 1),
            "place": np.arange(1, PLACES + 1),
            "fmr": metrics.FMR,
            "fpir": metrics.FPIR,
            "bound": ["low", "high"],
            "rival": axes[0],
        }
        self._sizes = {dim: len(values) for dim, values in self._coords.items()}
        self._sizes |= {"sample": len(labels.palms), "candidate": len(labels.names)}
        self._dims: dict[str, tuple[str, ...]] = {}
        self._values: dict[str, np.ndarray] = {}
        for name, (dims, fill) in _VARIABLES.items():
            self._declare(name, DIMS + dims, fill)
        for name in ("accuracy_interval", "eer_interval"):
            self._declare(name, (*DIMS[:3], "bound"), np.nan)
        self._declare("p_value", (*DIMS[:3], "rival"), np.nan)
        self._mark_splits()
        if any(run.keeps_scores for run in runs.values()):
            self._declare_scores()
        self._fmrs: dict[Run, np.ndarray] = {}  # at each probe's genuine score
        self._palm_errors: dict[tuple[int, ...], np.ndarray] = {}  # by method, band and train

    def accuracy(self) -> xr.DataArray:
        self._catch_up()
        return xr.DataArray(self._values["accuracy"], {d: self._coords[d] for d in DIMS}, DIMS)

    def dataset(self) -> xr.Dataset:
        self._catch_up()
        self._pool_repeats()
        labels = self._labels
        names = np.append(labels.names, _nobody(labels.names))
        variables = {
            name: (self._dims[name], names[values] if name in _PALMS else values)
            for name, values in self._values.items()
        }
        coords = self._coords | {
            "palm": ("sample", labels.names[labels.palms]),
            "session": ("sample", labels.sessions),
        }
        return xr.Dataset(variables, coords, {"missing": len(self._waiting)})

    def _declare(self, name: str, dims: tuple[str, ...], fill: Any) -> None:
        self._dims[name] = dims
        self._values[name] = np.full([self._sizes[dim] for dim in dims], fill)

    def _mark_splits(self) -> None:
        for name in ("is_probe", "is_enrolled"):
            self._declare(name, (*DIMS[1:], "sample"), False)
        for name in ("probes", "enrolled_palms"):
            self._declare(name, DIMS[1:], 0)
        for split, trial in {at[1:]: run.trials[0] for at, run in self._runs.items()}.items():
            self._values["is_probe"][split][trial.split.probes] = True
            self._values["is_enrolled"][split][trial.split.gallery] = True
            self._values["probes"][split] = len(trial.split.probes)
            self._values["enrolled_palms"][split] = len(trial.enrolled_palms)

    def _declare_scores(self) -> None:
        dims = (*DIMS[:3], "sample", "candidate")
        if (count := np.prod([self._sizes[dim] for dim in dims])) > MOST_KEPT_SCORES:
            raise InputError(
                f"keep_scores would keep {count:,} scores, and the limit is {MOST_KEPT_SCORES:,}. "
                "Evaluate fewer methods, bands or values of train at a time."
            )
        self._declare("scores", dims, np.float32(np.nan))
        self._coords["candidate"] = self._labels.names

    def _catch_up(self) -> None:
        figures: dict[Run, dict[str, Any]] = {}
        for cell, run in list(self._waiting.items()):
            if blocks := run.finished_blocks():
                if run not in figures:
                    figures[run] = self._figures(run, blocks)
                probes, palms = run.trials[0].split.probes, run.trials[0].enrolled_palms
                for name, value in figures[run].items():
                    self._put(name, (*cell, probes) if name in _BY_PROBE else cell, value)
                if run.keeps_scores and cell[-1] == 0:
                    self._put(
                        "scores", (*cell[:3], probes[:, None], palms), joined(blocks, "scores")
                    )
                del self._waiting[cell]

    def _put(self, name: str, where: tuple[Any, ...], value: Any) -> None:
        """Scores keep the precision that their method gave them."""
        if self._values[name].dtype == np.float32 != value.dtype:
            self._values[name] = self._values[name].astype(value.dtype)
        self._values[name][where] = value

    def _figures(self, run: Run, blocks: list[Piece]) -> dict[str, Any]:
        figures: dict[str, Any] = {n: joined(blocks, n) for n in _BY_PROBE if n in blocks[0]}
        enrolled = np.append(run.trials[0].enrolled_palms, -1)
        figures |= {name: enrolled[figures[name]] for name in _PALMS}
        ranks = figures["true_rank"]
        figures |= {
            "accuracy": np.mean(ranks == 1),
            "errors": np.sum(ranks > 1),
            "cmc": metrics.cmc(ranks, self._sizes["rank"]),
            "seconds_per_probe": sum(block["seconds"] for block in blocks) / len(ranks),
            "one_to_one": blocks[0]["one_to_one"],
        }
        for prefix in ("", "pair_") if "pair_genuine" in blocks[0] else ("",):
            tradeoff = Tradeoff.of_blocks(blocks, prefix)
            figures[f"{prefix}eer"] = tradeoff.equal_error_rate()
            figures[f"{prefix}fnmr"] = tradeoff.misses_at(metrics.FMR)
            if not prefix:
                self._fmrs[run] = tradeoff.alarm_rates(figures["genuine"])
        if figures["one_to_one"]:  # or a search without the probe's palm would score otherwise
            searches = Tradeoff.of_searches(
                figures["genuine"], figures["best_impostor"], ranks == 1
            )
            figures["fnir"] = searches.misses_at(metrics.FPIR)
        if all(sizes == run.sizes[0] for sizes in run.sizes):  # fused bands may be tuned apart
            figures |= run.sizes[0]
        return figures

    def _pool_repeats(self) -> None:
        """Intervals and tests, for each method, band and train whose repeats have all finished."""
        finished = ~np.isnan(self._values["accuracy"]).any(axis=-1)
        fresh = {tuple(at) for at in np.argwhere(finished).tolist()} - self._palm_errors.keys()
        for at in fresh:
            self._pool(at)
            self._values["p_value"][at][at[0]] = 1
        for one, other in combinations(self._palm_errors, 2):
            if one[1:] == other[1:] and fresh & {one, other}:
                p = uncertainty.paired_p_value(self._palm_errors[one] - self._palm_errors[other])
                self._values["p_value"][one][other[0]] = self._values["p_value"][other][one[0]] = p

    def _pool(self, at: tuple[int, ...]) -> None:
        runs = [self._runs[*at, repeat] for repeat in range(self._sizes["repeat"])]  # type: ignore[index]
        palms = [self._labels.palms[run.trials[0].split.probes] for run in runs]
        missed = self._labels.palms[np.nonzero(self._values["true_rank"][at] > 1)[1]]
        errors, probes = (
            np.bincount(some, minlength=len(self._labels.names))
            for some in (missed, np.concatenate(palms))
        )
        self._palm_errors[at] = errors
        self._values["accuracy_interval"][at] = uncertainty.accuracy_interval(
            errors, probes, len(runs)
        )
        distinct = len(set(runs))  # every repeat, or one that serves them all
        self._values["eer_interval"][at] = uncertainty.eer_interval(
            self._values["eer"][at][:distinct].mean(),
            np.concatenate([self._fmrs[run] for run in runs[:distinct]]),
            np.concatenate(palms[:distinct]),
            distinct,
        )


def _nobody(names: np.ndarray) -> Any:
    """What stands where no palm is predicted: empty text, or a number that is no palm's."""
    return "" if names.dtype.kind in "UOT" else min(-1, int(names.min()) - 1)
