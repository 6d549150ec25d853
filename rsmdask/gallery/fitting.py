"""Learning a gallery's model, and how strangers score under it."""

import contextlib
import dataclasses
import logging
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.gallery import likeness
from rsmdask.gallery.intake import Intake
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.sources import Source, from_dataset
from rsmdask.gallery.stages import Stages, stages_of
from rsmdask.gallery.thresholds import Tail, calibrated, far_out
from rsmdask.imaging.pixels import checked_images
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.contract import Draw, Method
from rsmdask.methods.registry import BUILT_IN, make_methods
from rsmdask.methods.robust.shortlist import Quota, select, tile
from rsmdask.records import joined
from rsmdask.storage.galleries import Manifest
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

_TRAINING_SAMPLES, _TRAINING_SAMPLES_OF_A_PALM = 8192, 20
_CALIBRATION_PALMS, _CALIBRATION_SAMPLES_OF_A_PALM = 500, 4
_CHECKPOINTS = (16, 32, 64, 128, 256, 512)  # samples enrolled since the fit
_FEWEST_NEWCOMERS = 12  # palms
_MORE_ALIKE = (
    "The new palms look more alike than those that the model was fitted on, so the threshold rises "
    "for all palms. To lower it, refit the gallery on palms from their sensor."
)
_NO_STRANGER = 1e-12  # a rate
_QUOTA = Quota(40, _CALIBRATION_SAMPLES_OF_A_PALM)

Arrays = dict[str, np.ndarray]

logger = logging.getLogger(__name__)


class _Strangers(NamedTuple):
    """The highest non-mated scores among some palms, and how many such pairs there are."""

    scores: np.ndarray
    pairs: int


def adapted(
    name: str,
    options: dict[str, Any],
    dataset: "xr.Dataset",
    source: Source,
    band: str | None,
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
    """The model of the data set's first palms, and what a manifest says of it."""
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
    scored = (palms < _CALIBRATION_PALMS) & _spread(palms, _CALIBRATION_SAMPLES_OF_A_PALM)
    graph = Graph()
    tasks = [graph.add("fit-model", None, _model_arrays, intake, templates, palms, seed)]
    for half in (0, 1):
        known, unseen = halves != half, (halves == half) & scored
        sides = (templates[known], palms[known], templates[unseen], palms[unseen])
        tasks.append(graph.add("score-strangers", None, _strangers, intake, seed, *sides))
    arrays, *strangers = Job("Fit").compute(graph, "Fit and calibrate", tasks)

    scores, pairs = zip(*strangers, strict=True)
    count, real = int(palms.max()) + 1, Tail(*stages_of(intake.method).real_strangers)
    tail = calibrated(Tail.fit(np.concatenate(scores), sum(pairs)), real, count)
    pictures = intake.pictures()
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


def check_newcomers(gallery: Snapshot, manifest: Manifest, added: int) -> Manifest:
    """Score the first palms enrolled since the fit against each other, now with ``added`` more.

    If they are clearly more alike than the training palms were, as real palms are under a model of
    synthetic ones, their tail holds too. Fixed checkpoints keep it free of how they were batched.
    """
    before = manifest["newcomers"]["samples"]
    newcomers = manifest["newcomers"] | {"samples": before + added}
    if reached := [count for count in _CHECKPOINTS if before < count <= before + added]:
        first = gallery.size - before - added
        templates, ids = gallery.fetch(np.arange(max(first, 0), first + reached[-1]))
        palms, trained = renumbered(ids), Tail(**manifest["strangers"])
        if palms.max() + 1 >= _FEWEST_NEWCOMERS:
            some = _spread(palms, _CALIBRATION_SAMPLES_OF_A_PALM)
            same = trained.threshold(_NO_STRANGER, 1)
            with one_blas_thread():
                seen = Tail.fit(*_non_mated(gallery.model, templates[some], palms[some], same))
            if seen and seen.level > trained.level + trained.slope:
                if not newcomers["strangers"]:
                    logger.warning(_MORE_ALIKE)
                newcomers["strangers"] = seen._asdict()
            else:
                newcomers["strangers"] = None
    return {"newcomers": newcomers}


def _training_samples(palms: np.ndarray, usable: np.ndarray) -> np.ndarray:
    numbers = renumbered(palms[usable])
    chosen = _spread(numbers, _TRAINING_SAMPLES_OF_A_PALM)
    fitting = np.cumsum(np.bincount(numbers[chosen])) <= _TRAINING_SAMPLES
    return usable[chosen & fitting[numbers]]


def _spread(palms: np.ndarray, most: int) -> np.ndarray:
    """Mark at most this many samples of each palm, evenly over its capture order."""
    return place_in_palm(palms) * most % np.bincount(palms)[palms] < most


def _model(intake: Intake, templates: np.ndarray, palms: np.ndarray, seed: int) -> Stages:
    prepared = intake.decode(templates)
    matcher = intake.make_method().fit(prepared, palms := renumbered(palms), Draw(seed))
    return stages_of(intake.method).of(matcher, prepared, palms)


def _model_arrays(*training: Any) -> Arrays:
    return _model(*training).arrays()


def _strangers(
    intake: Intake,
    seed: int,
    known: np.ndarray,
    known_palms: np.ndarray,
    templates: np.ndarray,
    palms: np.ndarray,
) -> _Strangers:
    if len(known) and len(set(palms)) > 1:
        with contextlib.suppress(InputError):  # too few images to learn from
            return _non_mated(_model(intake, known, known_palms, seed), templates, palms, 1)
    return _Strangers(np.empty(0), 0)


def _non_mated(model: Stages, templates: np.ndarray, palms: np.ndarray, same: float) -> _Strangers:
    """Search for each template among the others. A score above ``same`` shows one palm."""
    palms = renumbered(palms)
    if model.shortlists:
        tiles, probes = tile(model.embed(templates)), np.arange(len(palms))[:, None]
        scores = np.full((len(palms), len(palms)), -np.inf, np.float32)
        for tier in range(len(model.quotas)):
            listed = select(model.queries(templates, tier), tiles, palms, _QUOTA)
            found = model.compare(templates, templates, listed.samples, (tier, listed.poses))
            np.maximum.at(scores, (probes, found.samples), found.scores)
    else:
        scores = model.score(templates, templates)

    mated = np.eye(palms.max() + 1, dtype=bool)
    scores[mated[palms][:, palms]] = -np.inf
    first, second = palms[np.array(np.nonzero(scores > min(same, far_out(scores.max(axis=1)))))]
    mated[first, second] = mated[second, first] = True
    others = scores[~mated[palms][:, palms]]
    return _Strangers(others[np.isfinite(others)], len(others))
