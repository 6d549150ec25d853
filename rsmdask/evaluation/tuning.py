"""Choose a method's options by 2-fold cross-validation on the training samples alone."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.evaluation.metrics.figures import Figures
from rsmdask.evaluation.plan.checkpoints import Checkpoints
from rsmdask.evaluation.plan.planner import MOST_RUNS, Planner, Settings, runs_for
from rsmdask.evaluation.plan.runs import Keep
from rsmdask.evaluation.study.axes import Axes
from rsmdask.evaluation.study.images import BandImages
from rsmdask.evaluation.study.splits import BandSplit, DatasetSplits, Position, positions
from rsmdask.evaluation.study.study import Study
from rsmdask.evaluation.tasks import fitting
from rsmdask.evaluation.tasks.builder import GraphBuilder
from rsmdask.labels import place_in_palm
from rsmdask.methods.registry import open_options
from rsmdask.methods.spec import MethodSpec
from rsmdask.runtime.execution import Job

SIGNIFICANCE = 0.05


def folds_of(split: BandSplit) -> list[BandSplit]:
    """Halve each palm's samples if each half keeps two; else, as Sw would be zero, the palms."""
    palms = split.training_palms
    counts, places = np.bincount(palms), place_in_palm(palms)
    if counts.min() >= 4:
        early = places < counts[palms] // 2
        masks = [(half, half, ~half) for half in (early, ~early)]
    elif np.count_nonzero(counts >= 2) >= 4:
        paired = counts[palms] >= 2
        odd = np.cumsum(counts >= 2)[palms] % 2 == 1
        masks = [
            (~held, held & enrolled, held & ~enrolled)
            for held in (paired & odd, paired & ~odd)
            for enrolled in (places == 0, places > 0)
        ]
    else:
        raise InputError("Tuning needs train=2 or more, and at least four palms.")
    samples = split.training
    return [BandSplit(samples[a], samples[b], samples[c], split.seed) for a, b, c in masks]


def chance_of_lead(gains: np.ndarray) -> float:
    """One-sided sign test over palms, since a palm's probes are correlated."""
    from scipy.special import bdtrc  # slow to load, and only tuning needs it

    wins, losses = np.count_nonzero(gains > 0), np.count_nonzero(gains < 0)
    return float(bdtrc(wins - 1, wins + losses, 0.5))


@dataclass(eq=False)
class Tuner:
    """One method on one training set.

    If ``keeps_own``, its own setting stays unless another beats it by more than chance explains.
    """

    spec: MethodSpec
    folds: list[BandSplit]
    axes: Axes
    keeps_own: bool
    _own_errors: np.ndarray = field(init=False)  # (palm,)
    _errors: np.ndarray | None = None  # (*axes, palm)

    def __post_init__(self) -> None:
        self._level = SIGNIFICANCE / max(1, math.prod(map(len, self.axes.values())))
        self._own_errors = np.zeros(len(self.folds[0].probes.images.labels.names), np.int32)

    def try_own(self, planner: Planner) -> None:
        if self.keeps_own:
            self._try(planner, {}, self._own_errors)

    def can_be_beaten(self) -> bool:
        """Whether even a setting without errors would pass the test."""
        is_open = not self.keeps_own or chance_of_lead(self._own_errors) < self._level
        return is_open and all(self.axes.values())

    def try_grid(self, planner: Planner) -> None:
        self._errors = np.zeros((*map(len, self.axes.values()), len(self._own_errors)), np.int32)
        self._try(planner, self.axes, self._errors)

    @cached_property
    def choice(self) -> MethodSpec:
        """The setting with the fewest errors. A tie goes to the smaller values."""
        if self._errors is None:
            return self.spec
        own = {name: self.spec.options[name] for name in self.axes}
        candidates = [(own, self._own_errors)] if self.keeps_own else []
        for position, values in positions(self.axes):
            errors = self._errors[tuple(position.values())]
            if not self.keeps_own or chance_of_lead(self._own_errors - errors) < self._level:
                candidates.append((values, errors))
        best, _ = min(candidates, key=lambda one: (one[1].sum(), _magnitude(one[0].values())))
        return self.spec.with_options(best)

    def _try(self, planner: Planner, axes: Axes, errors: np.ndarray) -> None:
        def count(fold: BandSplit, position: Position, figures: Figures) -> None:
            counts = errors[tuple(position[name] for name in axes)]
            *settings, probes = np.nonzero(~figures["is_right"])
            np.add.at(counts, (*settings, fold.probes.palms[probes]), 1)

        settings = Settings.over(self.spec, axes, Keep.RIGHT_PROBES)
        for fold in self.folds:  # with the first repeat's draw
            planner.add(settings, [fold], 0, Keep.RIGHT_PROBES, partial(count, fold))


def key_of(spec: MethodSpec, split: BandSplit) -> Hashable:
    """Splits that have the same training samples are tuned once."""
    return spec, split.training.images, split.training.samples.tobytes()


def tuners_for(study: Study, datasets: Sequence[DatasetSplits]) -> dict[Hashable, Tuner]:
    """By `key_of`. A method is tuned over the study's axes that it has, or else over its own."""
    if study.tuning_axes is None:
        return {}
    splits = [split for data in datasets for split in data.band_splits]
    pools: dict[BandImages, np.ndarray] = {}  # tuning prepares the training samples alone
    for training in (split.training for split in splits):
        pool = pools.get(training.images, training.samples)
        pools[training.images] = np.union1d(pool, training.samples)

    tuners: dict[Hashable, Tuner] = {}
    for split, spec in product(splits, study.methods):
        if (key := key_of(spec, split)) not in tuners:
            training = replace(split.training, pool=pools[split.training.images])
            if tuner := _tuner(spec, replace(split, training=training), study.tuning_axes):
                tuners[key] = tuner
    if not tuners:
        labels = ", ".join(spec.label for spec in study.methods)
        raise InputError(
            f"Tuning chooses N and m, which none of {labels} has. To tune other options, list "
            "their values: shift=[0, 2] in Python, or --vary shift=0,2."
        )
    return tuners


def tune(job: Job, checkpoints: Checkpoints, tuners: Sequence[Tuner]) -> None:
    """First each method's own setting, then the grid, where its errors leave room to beat it."""
    own, grid = Planner(job, checkpoints), Planner(job, checkpoints)
    for tuner in tuners:
        tuner.try_own(own)
    own.reuse()
    own.run("Tune")

    beatable = [tuner for tuner in tuners if tuner.can_be_beaten()]
    _leave_out_unsuitable_values(job, beatable)
    for tuner in beatable:
        tuner.try_grid(grid)
    grid.reuse()
    grid.run("Tune")


def _tuner(spec: MethodSpec, split: BandSplit, asked: Axes) -> Tuner | None:
    example, options = split.training.images.example(spec), open_options(spec)
    if axes := {name: values for name, values in asked.items() if name in options}:
        if runs_for(spec, axes, Keep.RIGHT_PROBES) > MOST_RUNS:
            raise InputError(f"The grid is too large: tuning tries up to {MOST_RUNS:,} settings.")
        for _, (varied,) in Settings.over(spec, axes, Keep.RIGHT_PROBES).points:
            varied.method.check(example)
        is_listed = all(spec.options.get(name) in values for name, values in axes.items())
        return Tuner(spec, folds_of(split), axes, keeps_own=is_listed)
    axes = {name: v for name, v in spec.method.tuning_grid(example).items() if name in options}
    return Tuner(spec, folds_of(split), axes, keeps_own=True) if axes else None


def _leave_out_unsuitable_values(job: Job, tuners: Sequence[Tuner]) -> None:
    """A fold is smaller than the training set, so it may not support the largest values."""
    builder, tasks = GraphBuilder(), {}
    for tuner in (tuner for tuner in tuners if tuner.spec.method.fits_in_two_steps):
        spec = tuner.spec
        for fold in tuner.folds:
            for name in tuner.axes.keys() & spec.late.keys():
                settings = [spec.late | {name: value} for value in tuner.axes[name]]
                given = (fitting.suitable, builder.steps(fold, spec).analysis, settings)
                tasks[tuner, name, fold] = builder.graph.add("check-options", None, *given)
    unsuitable: dict[tuple[Tuner, str], set[int]] = {}
    results = job.compute(builder.graph, "Check options", list(tasks.values()))
    for (tuner, name, _), suits in zip(tasks, results, strict=True):
        unsuitable.setdefault((tuner, name), set()).update(np.flatnonzero(~suits))
    for (tuner, name), indices in unsuitable.items():
        kept = [value for index, value in enumerate(tuner.axes[name]) if index not in indices]
        tuner.axes = tuner.axes | {name: kept or tuner.axes[name]}


def _magnitude(values: Any) -> float:
    return math.prod(abs(float(value)) for value in values if isinstance(value, Real))
