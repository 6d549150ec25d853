"""Learning a gallery's model and its thresholds, and learning them again without a palm."""

import contextlib
import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.errors import InputError
from rsmdask.gallery import training as trainings
from rsmdask.gallery.confirmation import Confirmation
from rsmdask.gallery.encoder import Encoder
from rsmdask.gallery.model import Arrays, Model
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.thresholds import FMR, Tail, calibrated, far_out
from rsmdask.gallery.training import Training, evenly_of_each_palm
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.records import taken
from rsmdask.storage.galleries import Manifest, Writer
from rsmdask.threads import one_blas_thread

_CALIBRATION_PALMS, _CALIBRATION_SAMPLES_OF_A_PALM = 500, 4
_FEWEST_PALMS = 4  # a model of fewer is worse than one of synthetic palms
_REMOVED_AT_ONCE = 256
_RESCORED = 12  # of each sample's best impostors

logger = logging.getLogger(__name__)


class Fitted(NamedTuple):
    """A model that is not stored yet."""

    arrays: Arrays
    training: Training
    manifest: Manifest

    def written(self, writer: Writer) -> Manifest:
        """Write its parts, and give the manifest's changes."""
        return self.manifest | {
            "model": writer.add("model", self.arrays).folder.name,
            "training_part": writer.add("training", self.training.arrays()).folder.name,
        }


def fit(encoder: Encoder, training: Training, seed: int) -> Fitted:
    from rsmdask.runtime.execution import Job
    from rsmdask.runtime.graph import Graph

    templates, palms = training.template, renumbered(training.palm)
    # Each half of the persons is scored by a model of the other half, as strangers will be.
    # By twos, since left and right palms may alternate under labels that do not say so.
    halves = renumbered(training.person) // 2 % 2
    scored = evenly_of_each_palm(palms, _CALIBRATION_SAMPLES_OF_A_PALM)
    scored &= palms < _CALIBRATION_PALMS
    graph = Graph()
    tasks = [graph.add("fit-model", None, _fit_model, encoder, templates, palms, seed)]
    for half in (0, 1):
        known, unseen = halves != half, (halves == half) & scored
        sides = (templates[known], palms[known], templates[unseen], palms[unseen])
        tasks.append(graph.add("score-impostors", None, _impostor_scores, encoder, seed, *sides))
    (arrays, least), *impostors = Job("Fit").compute(graph, "Fit and calibrate", tasks)

    count = int(palms.max()) + 1
    manifest = {
        "intake": encoder.as_json(),
        "strangers": calibrated(Tail.fit(np.concatenate(impostors)), least, count)._asdict(),
        "confirmation": Confirmation.fit(encoder, templates, training.skin, palms)._asdict(),
        "training": {"palms": count, "samples": len(palms), "seed": seed},
    }
    return Fitted(arrays, training, manifest)


def fit_without(before: Snapshot, removed: set[bytes], after: Snapshot) -> Fitted | None:
    """The model that has never seen the ``removed`` palms, or None if the present one has not."""
    training = before.training()
    if training is not None:
        known = removed | _under_other_ids(before, training, removed)
        if len((left := training.without(known)).palm) == len(training.palm):
            return None
        training = left
    return fit_on_rest(training, before, after)


def fit_on_rest(training: Training | None, before: Snapshot, after: Snapshot) -> Fitted:
    """Fit on the ``training`` samples that a removal left, or on others if those are too few."""
    for choice in _choices(training, after):
        if len(set(choice.palm.tolist())) >= _FEWEST_PALMS:
            with contextlib.suppress(InputError):  # too few images for this method
                return fit(before.encoder, choice, before.seed)
    logger.warning(
        "Too few palms are left to learn from, so the model is now fitted on synthetic ones. "
        "Refit the gallery when it has real palms again."
    )
    return fit(before.encoder, trainings.synthetic(before.encoder), before.seed)


def _choices(training: Training | None, gallery: Snapshot) -> Iterator[Training]:
    """The training samples that are left, and then the first enrolled ones."""
    if training is not None:
        yield training
    if gallery.size:
        numbers = trainings.first_samples(gallery.palms(), np.arange(gallery.size))
        templates, palms = gallery.fetch(numbers)
        # Marks cannot be taken out of a template, so its picture serves as its skin.
        yield Training(palms, renumbered(palms), templates, gallery.encoder.pictures_in(templates))


def _under_other_ids(gallery: Snapshot, training: Training, removed: set[bytes]) -> set[bytes]:
    """The training palms that are not enrolled themselves, and that match a removed one.

    A data set that the gallery was refitted on need not call a palm as the gallery does.
    """
    enrolled = training.palm[gallery.has_templates(training.template)]
    outside = training.without(set(enrolled.tolist()))
    outside = taken(outside, place_in_palm(outside.palm) < 2)
    found: set[bytes] = set()
    if len(outside.palm):
        samples = gallery.samples_of(removed)
        threshold = gallery.impostors.threshold(FMR, 2)
        for batch in batches(len(samples), _REMOVED_AT_ONCE):
            with one_blas_thread():
                scores = gallery.model.score(gallery.fetch(samples[batch])[0], outside.template)
            found |= set(outside.palm[scores.max(axis=0) >= threshold].tolist())
    return found


def _fit_model(
    encoder: Encoder, templates: np.ndarray, palms: np.ndarray, seed: int
) -> tuple[Arrays, Tail]:
    model = Model.fit(encoder, templates, palms, seed)
    return model.arrays(seed), model.least_tail


def _impostor_scores(
    encoder: Encoder,
    seed: int,
    known: np.ndarray,
    known_palms: np.ndarray,
    templates: np.ndarray,
    palms: np.ndarray,
) -> np.ndarray:
    """Fit on the ``known`` templates, and score the others' palms against each other.

    Two ids that score far above all others are taken for one palm.
    """
    if not len(known) or len(set(palms)) < 2:
        return np.empty(0)
    try:
        model = Model.fit(encoder, known, known_palms, seed)
        scores = model.score(templates, templates)
    except InputError:  # too few images to learn from
        return np.empty(0)
    palms = renumbered(palms)
    is_genuine = np.eye(palms.max() + 1, dtype=bool)
    scores[is_genuine[palms][:, palms]] = -np.inf
    if len(model.quotas) > 1:  # `score` leaves most pairs unaligned, and a search does not
        rows = np.arange(len(palms))[:, None]
        best = np.argsort(-scores, axis=1, kind="stable")[:, :_RESCORED]
        encoded, listed = model.encode(templates), np.where(scores[rows, best] > -np.inf, best, -1)
        rescored = model.score_listed(encoded, encoded, listed).scores
        scores[rows, best] = np.maximum(scores[rows, best], rescored)
    first, second = palms[np.array(np.nonzero(scores > far_out(scores.max(axis=1))))]
    is_genuine[first, second] = is_genuine[second, first] = True
    return scores[~is_genuine[palms][:, palms]]
