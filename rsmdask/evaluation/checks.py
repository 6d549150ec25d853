"""Refuse, before any work, a study that is too large or whose methods do not suit its data."""

import math
from collections.abc import Sequence

from rsmdask.errors import InputError
from rsmdask.evaluation.plan.planner import MOST_RUNS, runs_for
from rsmdask.evaluation.plan.runs import Keep
from rsmdask.evaluation.result.variables import BY_CELL, check_names, inner_coordinates
from rsmdask.evaluation.study.protocols import ALL_PAIRS
from rsmdask.evaluation.study.splits import DatasetSplits
from rsmdask.evaluation.study.study import Study
from rsmdask.methods.spec import MethodSpec

MOST_VALUES_OF_A_METRIC = 50_000_000
MOST_PREDICTIONS = 100_000_000


def check_result(
    study: Study, datasets: Sequence[DatasetSplits], variables: Sequence[str], keep: Keep
) -> None:
    check_names([*study.option_axes, *(study.tuning_axes or ())], variables)
    if "scores" in variables and any(data.protocol == ALL_PAIRS for data in datasets):
        raise InputError("The protocol 'all-pairs' counts its scores, and cannot keep them.")
    if study.kind == "evaluation":
        if sum(study.cells(data) * len(data.labels.palms) for data in datasets) > MOST_PREDICTIONS:
            raise InputError(
                f"The result would hold over {MOST_PREDICTIONS:,} predictions. "
                "Evaluate fewer methods, bands or repeats at a time."
            )
        return
    inner = inner_coordinates(max(len(data.labels.names) for data in datasets))
    widest = max(math.prod(len(inner[dim]) for dim in BY_CELL[name].dims) for name in variables)
    cells = sum(map(study.cells, datasets))
    splits = cells // math.prod(map(len, study.option_axes.values()))
    runs = splits * runs_for(study.methods[0], study.option_axes, keep)
    if cells * widest > MOST_VALUES_OF_A_METRIC or runs > MOST_RUNS:
        raise InputError(
            f"The grid is too large: the limits are {MOST_VALUES_OF_A_METRIC:,} values of a "
            f"metric, and {MOST_RUNS:,} searches. Split it into several sweeps."
        )


def check_method(spec: MethodSpec, study: Study, data: DatasetSplits) -> None:
    """One setting of a method, against a data set's images and those of fit_on."""
    first, *_ = (images.read_by(spec) for images in data.images.values())
    spec.method.check(example := first.example(spec))
    if not spec.reads_images:
        options = study.split_options
        changes = [*options.perturbation, *options.perturbation_axes]
        if changes := changes + ["equalize"] * spec.equalize_first:
            raise InputError(f"{spec.label} reads no images, so {changes[0]} cannot apply.")
    elif spec.learns:
        for other in data.fit_on_images:
            if other.band.blank.shape != example.shape:
                ours, theirs = map(spec.method.prepared_shape, (example, other.example(spec)))
                if ours != theirs:
                    raise InputError(
                        f"{spec.label} prepares the two data sets to different sizes. Lower size."
                    )
