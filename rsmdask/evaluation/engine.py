"""Run a study: check it, read its images, plan its cells, and fill in its result."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation import tuning
from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.plan.checkpoints import Checkpoints
from rsmdask.evaluation.plan.planner import MOST_RUNS, Planner, Settings, runs_for
from rsmdask.evaluation.plan.runs import Keep
from rsmdask.evaluation.result.joining import join_datasets
from rsmdask.evaluation.result.table import Table
from rsmdask.evaluation.result.variables import BY_CELL, check_names, inner_coordinates
from rsmdask.evaluation.study import leaks
from rsmdask.evaluation.study.axes import PAPER_SIZES
from rsmdask.evaluation.study.images import check_images, data_hash
from rsmdask.evaluation.study.protocols import ALL_PAIRS
from rsmdask.evaluation.study.splits import BandSplit, DatasetSplits, PlacedSplit, Position
from rsmdask.evaluation.study.study import Study, as_json
from rsmdask.methods.spec import MethodSpec
from rsmdask.runtime.execution import Job
from rsmdask.runtime.status import StatusWriter
from rsmdask.storage.location import PathLike
from rsmdask.storage.stores import identity

MOST_CELLS = 50_000_000
MOST_PREDICTIONS = 100_000_000

logger = logging.getLogger(__name__)


class Engine:
    """Making one refuses a study that cannot be run. It reads no data set, and writes nothing."""

    def __init__(self, study: Study, out: PathLike | None) -> None:
        self._study, self._datasets = study, study.split_datasets()
        has_pairs = any(data.protocol == ALL_PAIRS for data in self._datasets)
        self._variables = list(dict.fromkeys([*study.variables, *["pair_eer"] * has_pairs]))
        if has_pairs and "scores" in self._variables:
            raise InputError("The protocol 'all-pairs' counts its scores, and cannot keep them.")
        counts_only = set(self._variables) <= {"accuracy", "errors"}
        self._keep = Keep.ACCURACY if counts_only else Keep.FIGURES
        check_names([*study.option_axes, *(study.tuning_axes or ())], self._variables)
        self._check_extent()

        self._settings = [Settings.over(s, study.option_axes, self._keep) for s in study.methods]
        self._tables = [Table(data, study.axes(data), self._variables) for data in self._datasets]
        for data in self._datasets:
            for _, (spec,) in (point for each in self._settings for point in each.points):
                _check_method(spec, data)
                if not spec.reads_images:
                    _check_needs_no_images(spec, study)
        self._tuners = tuning.tuners_for(study, self._datasets)

        labels = ", ".join(spec.label for spec in study.methods)
        is_synthetic = any(data.dataset.attrs.get("synthetic") for data in self._datasets)
        self.job = Job(
            f"{study.kind.capitalize()} of {labels}" + " on synthetic palms" * is_synthetic,
            about={"data": ", ".join(data.name for data in self._datasets), "methods": labels},
            out=None if out is None else str(out),
        )
        self.job.listeners.append(StatusWriter())
        self._checkpoints = Checkpoints(self.job, out, study.kind)
        self._attrs: list[dict[str, Any]] = []

    @property
    def cells(self) -> int:
        return sum(map(self._study.cells, self._datasets))

    def run(self) -> xr.Dataset:
        job = self.job
        with job.reporting():
            self.read_images()
            with self._checkpoints.recording():
                tuning.tune(job, self._checkpoints, list(self._tuners.values()))
                planner = self.plan()
                if job.reused:
                    logger.info(
                        f"Reusing stored work: {job.reused:.0%} of the {self._study.kind} is done."
                    )
                planner.run()
        return self.result()

    def read_images(self) -> None:
        """Check and hash every image, and refuse a fit_on that has seen what is tested."""
        splits = [split for data in self._datasets for split in data.band_splits]
        learns = any(spec.learns or spec.method.adapts_to for spec in self._study.methods)
        with_fit_on = [split for split in splits if split.has_fit_on]
        compared = set(with_fit_on if learns else ())
        own = [images for data in self._datasets for images in data.images.values()]
        check_images(
            self.job,
            list(dict.fromkeys([*own, *(split.training.images for split in with_fit_on)])),
            {some.images for split in compared for some in split.selections},
        )
        leaks.check_inputs_differ(own)
        self._attrs = [self._describe(data, compared) for data in self._datasets]
        self.job.result = self.result

    def plan(self) -> Planner:
        """Every cell's run, with what is stored already in the result."""
        planner = Planner(self.job, self._checkpoints)
        for data, table in zip(self._datasets, self._tables, strict=True):
            for placed in data.splits:
                for method in range(len(self._settings)):
                    self._add_cells(planner, table, placed, method)
        self.job.reused = planner.reuse()
        return planner

    def result(self) -> xr.Dataset:
        """The figures so far."""
        results = {
            data.name: table.dataset().assign_attrs(attrs)
            for data, table, attrs in zip(self._datasets, self._tables, self._attrs, strict=True)
        }
        is_one = isinstance(self._study.datasets, xr.Dataset)
        return results.popitem()[1] if is_one else join_datasets(results)

    def _add_cells(self, planner: Planner, table: Table, placed: PlacedSplit, method: int) -> None:
        settings, spec = self._settings[method], self._study.methods[method]
        position = placed.position | {"method": method}
        if self._study.kind == "evaluation":
            tuners = (self._tuners.get(tuning.key_of(spec, split)) for split in placed.bands)
            specs = [tuner.choice if tuner else spec for tuner in tuners]
            table.record_options(position, _shared_options(specs, self._recorded_options))
            settings = Settings([({}, specs)])

        def receive(point: Position, figures: Figures) -> None:
            if not spec.reads_images:  # the time of the work that made its file is not known
                figures = figures | {"seconds_per_probe": math.nan}
            table.fill(placed.bands[0], position | point, figures)

        keeps_scores = "scores" in self._variables and position["repeat"] == 0
        keep = Keep.SCORES if keeps_scores else self._keep
        planner.add(settings, placed.bands, position["repeat"], keep, receive)

    @property
    def _tuned_options(self) -> list[str]:
        return list(dict.fromkeys(name for tuner in self._tuners.values() for name in tuner.axes))

    @property
    def _recorded_options(self) -> list[str]:
        return [*PAPER_SIZES, *self._tuned_options]

    def _describe(self, data: DatasetSplits, compared: set[BandSplit]) -> dict[str, Any]:
        """The result's attributes."""
        study, splits = self._study, data.band_splits
        others = data.fit_on_images
        attrs = study.attrs(self._datasets, data_hash(others) if others else None)
        return (
            attrs
            | identity(study.kind)
            | {
                "data_name": data.name,
                "data_hash": data_hash(list(data.images.values())),
                "protocol": data.protocol,
                "synthetic": int(bool(data.dataset.attrs.get("synthetic"))),
                "tuned": as_json(self._tuned_options),
                "dropped_palms": as_json(data.dropped_palms),
                "seen_palms": leaks.check_fit_on([s for s in splits if s in compared]),
                "copied_probes": leaks.copied_probes(splits),
            }
        )

    def _check_extent(self) -> None:
        study = self._study
        if study.kind == "evaluation":
            predictions = sum(study.cells(data) * len(data.labels.palms) for data in self._datasets)
            if predictions > MOST_PREDICTIONS:
                raise InputError(
                    f"The result would hold over {MOST_PREDICTIONS:,} predictions. "
                    "Evaluate fewer methods, bands or repeats at a time."
                )
            return
        sizes = {dim: len(values) for dim, values in inner_coordinates(10**6).items()}
        widest = max(
            math.prod(sizes[dim] for dim in BY_CELL[name].dims) for name in self._variables
        )
        splits = self.cells // math.prod(map(len, study.option_axes.values()))
        runs = splits * runs_for(study.methods[0], study.option_axes, self._keep)
        if self.cells * widest > MOST_CELLS or runs > MOST_RUNS:
            raise InputError(
                f"The grid is too large: the limits are {MOST_CELLS:,} values of a metric, and "
                f"{MOST_RUNS:,} cells that need their own search. Split it into several sweeps."
            )


def _check_method(spec: MethodSpec, data: DatasetSplits) -> None:
    """Refuse options that do not suit these images, or those of fit_on."""
    first, *_ = (images.read_by(spec) for images in data.images.values())
    spec.method.check(example := first.example(spec))
    for other in data.fit_on_images if spec.learns and spec.reads_images else ():
        if other.band.blank.shape != example.shape:
            shapes = map(spec.method.prepared_shape, (example, other.example(spec)))
            if len(set(shapes)) > 1:
                raise InputError(
                    f"{spec.label} prepares the two data sets to different sizes. Lower size."
                )


def _check_needs_no_images(spec: MethodSpec, study: Study) -> None:
    options = study.split_options
    changes = [*options.perturbation, *options.perturbation_axes]
    if changes := changes + ["equalize"] * spec.equalize_first:
        raise InputError(f"{spec.label} reads a file and no images, so {changes[0]} cannot apply.")


def _shared_options(specs: Sequence[MethodSpec], names: Sequence[str]) -> dict[str, Any]:
    """The value of each option, or None where fused bands were tuned apart."""
    values = [{name: spec.options.get(name) for name in names} for spec in specs]
    return values[0] if all(own == values[0] for own in values) else dict.fromkeys(names)
