"""Compare methods on the same splits, through the method contract."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import Any

import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation import live, tuning
from rsmdask.evaluation.inputs import Band, bands_of, check_images, data_hash
from rsmdask.evaluation.ledger import Ledger
from rsmdask.evaluation.recipes import Recipe, load_recipes
from rsmdask.evaluation.runs import Run
from rsmdask.evaluation.study import Study, grid_values, usable_in_all
from rsmdask.evaluation.subspaces import SubspaceTasks
from rsmdask.evaluation.table import Cell, Table
from rsmdask.evaluation.trials import Trial
from rsmdask.methods.contract import Draw, Method
from rsmdask.runtime.execution import Job
from rsmdask.runtime.graph import Graph
from rsmdask.storage.location import PathLike
from rsmdask.storage.stores import identity

MOST_PREDICTIONS = 100_000_000

_MOST_BULK = 4  # blocks of probes in a task, which then lasts a few seconds
_TASKS_PER_SLOT = 4  # so that the last ones end at about the same time

logger = logging.getLogger(__name__)


def evaluate(
    dataset: xr.Dataset,
    methods: str | Method | Sequence[str | Method] = "rsm",
    *,
    N: int | None = None,
    m: int | None = None,
    L: int | None = None,
    train: int | Iterable[int] = 2,
    repeats: int = 10,
    seed: int = 0,
    band: str | Sequence[str] | None = None,
    size: int | None = None,
    equalize: bool | None = None,
    protocol: str = "first",
    drop_short: bool = False,
    tune: bool = False,
    fuse: bool = False,
    fit_on: xr.Dataset | None = None,
    keep_scores: bool = False,
    out: PathLike | None = None,
    **options: Any,
) -> xr.Dataset:
    """Accuracy over (method, band, train, repeat), with each probe's prediction and votes.

    ``N``, ``m``, ``L``, ``size`` and ``options`` go to the methods that have them, whose own
    defaults hold otherwise: 8, 10, 500 and 32 for ``rsm``. ``tune`` chooses N and m on the training
    samples, ``fuse`` makes one decision from all bands, and ``fit_on`` is another data set to learn
    from. ``keep_scores`` adds every (probe, palm) score of the first repeat, for export. With
    ``out``, work is stored there as it finishes, and work already there is reused.

    >>> import rsmdask
    >>> table = evaluate(rsmdask.synth(palms=12, samples=4), L=20, repeats=2)
    >>> table.predicted.dims
    ('method', 'band', 'train', 'repeat', 'sample')
    """
    study = Study.of(train, repeats, seed, protocol, drop_short)
    options |= {"N": _single("N", N), "m": _single("m", m), "L": _single("L", L)}
    options |= {"size": size, "equalize": equalize}
    several = isinstance(methods, Iterable) and not isinstance(methods, str)
    recipes = load_recipes(list(methods) if several else [methods], options)  # type: ignore[arg-type, list-item]
    bands = bands_of(dataset, band)
    teachers = _teachers(bands, fit_on, study)
    _check(recipes, teachers, study, tune=tune, fuse=fuse)
    groups = [bands] if fuse else [[one] for one in bands]
    cells = _cells(recipes, [{one: teachers[one] for one in group} for group in groups], study)
    runs = list(dict.fromkeys(cells.values()))
    for (*_, repeat), run in cells.items():
        run.keeps_scores |= bool(keep_scores) and repeat == 0
    tunable = [(run.label, trial) for run in runs if run.recipe.sizes for trial in run.trials]
    tuners = {key: tuning.Tuner(recipes[key[0]], key[1]) for key in dict.fromkeys(tunable) if tune}
    ledger = Ledger(out, "evaluation")

    names = ["+".join(one.name for one in group) for group in groups]
    axes = (list(recipes), names, study.train, range(study.repeats))
    table = Table(cells, axes, bands[0].labels)
    job = Job(
        f"Evaluation of {', '.join(recipes)}" + " on synthetic palms" * bands[0].is_synthetic,
        picture=lambda: live.evaluation_picture(table.accuracy()),
    )
    check_images(job, list(dict.fromkeys([*bands, *teachers.values()])))

    parameters = {"methods": list(recipes), "band": [one.name for one in bands], **options}
    parameters |= {"tune": tune, "fuse": fuse, "keep_scores": keep_scores}
    parameters["fit_on"] = None if fit_on is None else data_hash(list(teachers.values()))
    trials = (trial for run in runs for trial in run.trials)
    attrs = study.attrs(bands, trials, parameters) | identity("evaluation")
    failures = [len(bands[0].labels.palms) - len(usable_in_all(group)) for group in groups]

    def result() -> xr.Dataset:
        return table.dataset().assign(failures=("band", failures)).assign_attrs(attrs)

    with ledger.recording(job, result):
        tuning.tune(job, ledger, list(tuners.values()))
        for run in runs:
            tuned = [tuners.get((run.label, trial)) for trial in run.trials]
            run.sizes = [tuner.choice() if tuner else run.recipe.sizes for tuner in tuned]
        _identify(job, ledger, recipes, runs)
    return result()


def _single(name: str, values: int | Iterable[int] | None) -> int | None:
    """A grid of one is as good as its number."""
    if values is None:
        return None
    first, *others = grid_values(name, values)
    if others:
        raise InputError(f"{name} must be a whole number, not several. Use sweep to try several.")
    return first


def _teachers(bands: Sequence[Band], fit_on: xr.Dataset | None, study: Study) -> dict[Band, Band]:
    """The band that each band's model learns from."""
    if fit_on is None:
        return {band: band for band in bands}
    if study.protocol == "unseen":
        raise InputError("With fit_on every palm is unseen already. Use another protocol.")
    offered = {band.name: band for band in bands_of(fit_on)}
    if len(offered) == 1:
        return dict.fromkeys(bands, *offered.values())
    for band in bands:
        if band.name not in offered:
            raise InputError(f"fit_on has no band {band.name}, only {', '.join(offered)}.")
    return {band: offered[band.name] for band in bands}


def _check(
    recipes: dict[str, Recipe], teachers: dict[Band, Band], study: Study, *, tune: bool, fuse: bool
) -> None:
    band, teacher = next(iter(teachers.items()))
    if fuse and len(teachers) < 2:
        raise InputError(f"Fusing needs several bands, and there is only {band.name}.")
    if tune and not any(recipe.sizes for recipe in recipes.values()):
        raise InputError(f"Tuning chooses N and m, which none of {', '.join(recipes)} has.")
    cells = len(recipes) * len(teachers) * len(study.train) * study.repeats
    if cells * len(band.labels.palms) > MOST_PREDICTIONS:
        raise InputError(
            f"The result would hold over {MOST_PREDICTIONS:,} predictions. "
            "Evaluate fewer methods, bands or repeats at a time."
        )
    for label, recipe in recipes.items():
        if recipe.sizes:
            recipe.check(band.blank, recipe.sizes)
        shapes = (recipe.method.prepared_shape(one.blank) for one in (teacher, band))
        if teacher is not band and len(set(shapes)) > 1:
            raise InputError(f"{label} prepares the two data sets to different sizes. Lower size.")


def _cells(
    recipes: dict[str, Recipe], groups: Sequence[dict[Band, Band]], study: Study
) -> dict[Cell, Run]:
    """The run of each cell. Repeats in which nothing is random share one."""

    @cache
    def run_of(label: str, trials: tuple[Trial, ...], repeat: int) -> Run:
        return Run(label, recipes[label], trials, Draw(study.seed, repeat))

    return {
        (k, b, t, repeat): run_of(label, trials, repeat if recipe.method.is_random else 0)
        for (b, teachers), (t, train) in product(enumerate(groups), enumerate(study.train))
        for repeat, trials in enumerate(study.trials(teachers, train))
        for k, (label, recipe) in enumerate(recipes.items())
    }


def _identify(job: Job, ledger: Ledger, recipes: dict[str, Recipe], runs: Sequence[Run]) -> None:
    stored = ledger.stored(run.key for run in runs)
    for run in runs:
        run.reuse(stored[run.key])
    missing = sum(len(run.missing()) for run in runs)
    if done := 1 - missing / sum(len(run.blocks) for run in runs):
        logger.info(f"Reusing stored work: {done:.0%} of the evaluation is done.")
    bulk = min(_MOST_BULK, max(1, missing // (_TASKS_PER_SLOT * job.backend.slots())))
    graph = Graph()
    tasks_of = cache(lambda trial, label: SubspaceTasks(graph, trial, recipes[label]))
    job.run(graph, [output for run in runs for output in run.outputs(tasks_of, ledger, bulk)])
