"""Learning a gallery's model and its thresholds from a data set."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.gallery import likeness
from rsmdask.gallery.intake import Intake
from rsmdask.gallery.sources import Source, from_dataset
from rsmdask.gallery.stages import Stages, stages_of
from rsmdask.gallery.strangers import (
    SCORED_OF_A_PALM,
    StrangerScores,
    evenly_of_each_palm,
    stranger_scores,
)
from rsmdask.gallery.thresholds import Tail, calibrated
from rsmdask.imaging.pixels import checked_images
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.contract import Draw, Method
from rsmdask.methods.registry import BUILT_IN, make_methods
from rsmdask.records import joined
from rsmdask.storage.galleries import Manifest
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

_TRAINING_SAMPLES, _TRAINING_SAMPLES_OF_A_PALM = 8192, 20
_CALIBRATION_PALMS = 500

Arrays = dict[str, np.ndarray]


def adapted(
    name: str,
    options: dict[str, Any],
    dataset: "xr.Dataset",
    source: Source,
    band: str,
    seed: int,
) -> Method:
    """The method, with whatever it learns from the first palms' images to prepare them."""
    if not isinstance(name, str) or name not in BUILT_IN:
        raise InputError(f"A gallery's method is one of {', '.join(BUILT_IN)}, not {name!r}.")
    method, usable = make_methods([name], options)[name], np.flatnonzero(source.failures == "")
    if not method.adapts_to:
        return method
    assert source.palms is not None
    firsts = usable[place_in_palm(source.palms[usable]) == 0][: method.adapts_to]
    images = dataset.image.isel(sample=firsts)
    images = images.sel(band=band) if images.sizes.get("band", 1) > 1 else images
    images = images.transpose(..., "row", "col").values.reshape(
        len(firsts), -1, images.sizes["col"]
    )
    with one_blas_thread():
        return method.adapt(checked_images(images, firsts), whole_number("seed", seed, least=0))


def fit(intake: Intake, dataset: "xr.Dataset", seed: int) -> tuple[Arrays, Manifest]:
    """Fit on the data set's first palms. Gives the model's arrays, and the manifest's changes."""
    from rsmdask.runtime.execution import Job
    from rsmdask.runtime.graph import Graph

    source = from_dataset(dataset, intake.band)
    persons = np.broadcast_to(np.asarray(dataset.get("person", source.palms)), len(source))
    seed = whole_number("seed", seed, least=0)
    assert source.palms is not None
    samples = _training_samples(source.palms, np.flatnonzero(source.failures == ""))
    templates, failures = joined(source.encode(dataclasses.replace(intake, limits=None), samples))
    usable = np.isin(failures, ["", likeness.NOISE])
    if not usable.any():
        raise InputError(f"No image is usable ({source.name(samples[0])}: {failures[0]}).")
    templates, samples = templates[usable], samples[usable]
    palms = renumbered(source.palms[samples])

    # Each half of the persons is scored by a model of the other half, as strangers will be.
    # By twos, since left and right palms may alternate under labels that do not say so.
    halves = renumbered(persons[samples]) // 2 % 2
    scored = (palms < _CALIBRATION_PALMS) & evenly_of_each_palm(palms, SCORED_OF_A_PALM)
    graph = Graph()
    tasks = [graph.add("fit-model", None, _model_arrays, intake, templates, palms, seed)]
    for half in (0, 1):
        known, unseen = halves != half, (halves == half) & scored
        sides = (templates[known], palms[known], templates[unseen], palms[unseen])
        tasks.append(graph.add("score-strangers", None, _score_unseen, intake, seed, *sides))
    arrays, *strangers = Job("Fit").compute(graph, "Fit and calibrate", tasks)

    scores, pairs = zip(*strangers, strict=True)
    count, real = int(palms.max()) + 1, Tail(*stages_of(intake.method).real_strangers)
    tail = calibrated(Tail.fit(np.concatenate(scores), sum(pairs)), real, count)
    pictures = intake.for_likeness()
    if pictures is not intake:
        templates = joined(source.encode(pictures, samples)).templates
    limits = likeness.learn_limits(pictures.decode(templates), failures[usable])
    manifest = {
        "intake": dataclasses.asdict(dataclasses.replace(intake, limits=limits)),
        "strangers": tail._asdict(),
        "newcomers": {"samples": 0, "strangers": None},
        "training": {"palms": count, "samples": len(palms), "seed": seed},
    }
    return arrays, manifest


def _training_samples(palms: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Some of the ``usable`` samples of each palm, for as many palms as training takes."""
    numbers = renumbered(palms[usable])
    chosen = evenly_of_each_palm(numbers, _TRAINING_SAMPLES_OF_A_PALM)
    fitting = np.cumsum(np.bincount(numbers[chosen])) <= _TRAINING_SAMPLES
    return usable[chosen & fitting[numbers]]


def _model(intake: Intake, templates: np.ndarray, palms: np.ndarray, seed: int) -> Stages:
    prepared = intake.decode(templates)
    matcher = intake.make_method().fit(prepared, palms := renumbered(palms), Draw(seed))
    return stages_of(intake.method).of(matcher, prepared, palms)


def _model_arrays(*training: Any) -> Arrays:
    return _model(*training).arrays()


def _score_unseen(
    intake: Intake,
    seed: int,
    known: np.ndarray,
    known_palms: np.ndarray,
    templates: np.ndarray,
    palms: np.ndarray,
) -> StrangerScores:
    """Fit on the ``known`` templates, and score the others' palms against each other."""
    if len(known) and len(set(palms)) > 1:
        with contextlib.suppress(InputError):  # too few images to learn from
            return stranger_scores(_model(intake, known, known_palms, seed), templates, palms, 1)
    return StrangerScores(np.empty(0), 0)
