"""Run a study: check it, read its images, plan its cells, and fill in its result."""

import logging
import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import xarray as xr

from rsmdask.evaluation import checks, tuning
from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.plan.checkpoints import Checkpoints
from rsmdask.evaluation.plan.planner import Planner, Settings
from rsmdask.evaluation.plan.runs import Keep
from rsmdask.evaluation.result.joining import join_datasets
from rsmdask.evaluation.result.table import Table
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

logger = logging.getLogger(__name__)


class Engine:
    """Making one refuses a study that cannot be run. It starts no task, and writes nothing."""

    def __init__(self, study: Study, out: PathLike | None) -> None:
        self._study, self._datasets = study, study.split_datasets()
        has_pairs = any(data.protocol == ALL_PAIRS for data in self._datasets)
        self._variables = list(dict.fromkeys([*study.variables, *["pair_eer"] * has_pairs]))
        counts_only = set(self._variables) <= {"accuracy", "errors"}
        self._keep = Keep.ACCURACY if counts_only else Keep.FIGURES
        checks.check_result(study, self._datasets, self._variables, self._keep)

        self._settings = [Settings.over(s, study.option_axes, self._keep) for s in study.methods]
        self._tables = [Table(data, study.axes(data), self._variables) for data in self._datasets]
        for data, settings in product(self._datasets, self._settings):
            for _, (spec,) in settings.points:
                checks.check_method(spec, study, data)
        self._tuners = tuning.tuners_for(study, self._datasets)
        tuned = (name for tuner in self._tuners.values() for name in tuner.axes)
        self._tuned_options = list(dict.fromkeys(tuned))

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
            recorded = [*PAPER_SIZES, *self._tuned_options]
            table.record_options(position, _shared_options(specs, recorded))
            settings = Settings([({}, specs)])

        def receive(point: Position, figures: Figures) -> None:
            if not spec.reads_images:  # the time of the work that made its file is not known
                figures = figures | {"seconds_per_probe": math.nan}
            table.fill(placed.bands[0], position | point, figures)

        keeps_scores = "scores" in self._variables and position["repeat"] == 0
        keep = Keep.SCORES if keeps_scores else self._keep
        planner.add(settings, placed.bands, position["repeat"], keep, receive)

    def _describe(self, data: DatasetSplits, compared: set[BandSplit]) -> dict[str, Any]:
        """The result's attributes."""
        splits, others = data.band_splits, data.fit_on_images
        return {
            **self._study.attrs(self._datasets, data_hash(others) if others else None),
            **identity(self._study.kind),
            "data_name": data.name,
            "data_hash": data_hash(list(data.images.values())),
            "protocol": data.protocol,
            "synthetic": int(bool(data.dataset.attrs.get("synthetic"))),
            "tuned": as_json(self._tuned_options),
            "dropped_palms": as_json(data.dropped_palms),
            "seen_palms": leaks.check_fit_on([split for split in splits if split in compared]),
            "copied_probes": leaks.copied_probes(splits),
        }


def _shared_options(specs: Sequence[MethodSpec], names: Sequence[str]) -> dict[str, Any]:
    """The value of each option, or None where fused bands were tuned apart."""
    values = [{name: spec.options.get(name) for name in names} for spec in specs]
    return values[0] if all(own == values[0] for own in values) else dict.fromkeys(names)
