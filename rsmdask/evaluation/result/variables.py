"""The variables of a result, each declared once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rsmdask.errors import InputError
from rsmdask.evaluation.metrics import rates
from rsmdask.evaluation.metrics.figures import HISTOGRAM_BINS, LONGEST_CMC
from rsmdask.evaluation.tasks.scoring import PLACES


class Variable(NamedTuple):
    """Its dimensions after those of the cell, and its value where there is none."""

    dims: tuple[str, ...] = ()
    fill: Any = np.nan


METRICS = {
    "accuracy": Variable(),
    "errors": Variable(),
    "cmc": Variable(("rank",)),
    "fnir": Variable(("fpir",)),
    "eer": Variable(),
    "fnmr": Variable(("fmr",)),
    "pair_eer": Variable(),
    "pair_eer_threshold": Variable(),
    "pair_fnmr": Variable(("fmr",)),
    "pair_tar": Variable(("far",)),
    "pair_d_prime": Variable(),
    "pair_counts": Variable(("kind",), 0),
    "pair_histogram": Variable(("kind", "bin")),
    "pair_bin_edges": Variable(("edge",)),
    "seconds_per_probe": Variable(),
    "template_bytes": Variable(),
}
BY_PROBE = {
    "predicted": Variable(("sample",), np.int32(-1)),
    "runner_up": Variable(("sample",), np.int32(-1)),
    "true_rank": Variable(("sample",), np.int32(0)),
    "votes": Variable(("sample", "place"), np.int32(0)),
    "true_votes": Variable(("sample",), np.int32(0)),
    "genuine": Variable(("sample",), np.float32(np.nan)),
    "best_impostor": Variable(("sample",), np.float32(np.nan)),
}
BY_CELL = METRICS | {"one_to_one": Variable(fill=True)} | BY_PROBE
PALM_VARIABLES = ("predicted", "runner_up")
SPLIT_DIMS = ("band", "probe_band", "fit_on", "train", "repeat")

_OTHER_NAMES = (
    *("overall_accuracy", "accuracy_interval", "eer_interval", "p_value", "scores", "failures"),
    *("probes", "attempts", "enrolled_palms", "is_probe", "is_enrolled", "palm", "session"),
    *("dataset", "method", "sample", "rival", "candidate", "data_hash", "synthetic"),
)


def inner_coordinates(palms: int) -> dict[str, Any]:
    """Of the dimensions within a cell, for a data set of so many palms."""
    return {
        "rank": np.arange(1, min(LONGEST_CMC, palms) + 1),
        "place": np.arange(1, PLACES + 1),
        "fmr": rates.FMR,
        "fpir": rates.FPIR,
        "far": rates.FAR,
        "kind": ["genuine", "impostor"],
        "bin": np.arange(HISTOGRAM_BINS),
        "edge": np.arange(HISTOGRAM_BINS + 1),
        "bound": ["low", "high"],
    }


def check_names(options: Iterable[str], variables: Iterable[str]) -> None:
    """Refuse options that cannot name an axis or a variable beside these variables."""
    taken = {*_OTHER_NAMES, *SPLIT_DIMS, *variables}
    taken |= {dim for name in variables for dim in BY_CELL.get(name, Variable()).dims}
    if clash := taken.intersection(options):
        raise InputError(f"A result has a {min(clash)} of its own. Give that option another name.")


def checked_metrics(metrics: str | Iterable[str]) -> list[str]:
    """The variables of a sweep that asks for these. Accuracy is always among them."""
    names = metrics.split(",") if isinstance(metrics, str) else list(metrics)
    names = [str(name).strip() for name in names]
    for name in names:
        if name not in (*METRICS, "overall_accuracy"):
            raise InputError(f"There is no metric {name!r}. Choose from {', '.join(METRICS)}.")
    names += ["pair_bin_edges"] * ("pair_histogram" in names)
    names += ["pair_counts"] * bool({"pair_tar", "pair_fnmr"} & set(names))
    return [name for name in METRICS if name in ("accuracy", *names)]
