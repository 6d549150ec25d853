"""Measuring how alike different palms score, from which `thresholds` fits its tails."""

import logging
from typing import NamedTuple

import numpy as np

from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.stages import Stages
from rsmdask.gallery.thresholds import Tail, far_out
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.robust.shortlist import Quota, select, tile
from rsmdask.storage.galleries import Manifest
from rsmdask.threads import one_blas_thread

SCORED_OF_A_PALM = 4  # samples

_CHECKPOINTS = (16, 32, 64, 128, 256, 512)  # samples enrolled since the fit
_FEWEST_NEWCOMERS = 12  # palms
_MORE_ALIKE = (
    "The new palms look more alike than those that the model was fitted on, so the threshold rises "
    "for all palms. To lower it, refit the gallery on palms from their sensor."
)
_NO_STRANGER = 1e-12  # a rate
_QUOTA = Quota(40, SCORED_OF_A_PALM)

logger = logging.getLogger(__name__)


class StrangerScores(NamedTuple):
    """The highest scores between samples of different palms, and how many such pairs there are."""

    scores: np.ndarray
    pairs: int


def stranger_scores(
    model: Stages, templates: np.ndarray, palms: np.ndarray, same: float
) -> StrangerScores:
    """Search for each template among the others, and keep the scores between different palms.

    Two ids that score above ``same``, or far above all others, are taken for one palm.
    """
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
    return StrangerScores(others[np.isfinite(others)], len(others))


def check_newcomers(gallery: Snapshot, manifest: Manifest, added: int) -> Manifest:
    """The manifest's changes after ``added`` more samples, which may raise the threshold.

    At each checkpoint, the palms enrolled since the fit are scored against each other. If they are
    clearly more alike than the training palms, as real palms are under a model of synthetic ones,
    their tail is kept too. The checkpoints are fixed, so the batches of enrolment do not matter.
    """
    before = manifest["newcomers"]["samples"]
    newcomers = manifest["newcomers"] | {"samples": before + added}
    if reached := [count for count in _CHECKPOINTS if before < count <= before + added]:
        first = gallery.size - before - added
        templates, ids = gallery.fetch(np.arange(max(first, 0), first + reached[-1]))
        palms, trained = renumbered(ids), Tail(**manifest["strangers"])
        if palms.max() + 1 >= _FEWEST_NEWCOMERS:
            some = evenly_of_each_palm(palms, SCORED_OF_A_PALM)
            same = trained.threshold(_NO_STRANGER, 1)
            with one_blas_thread():
                seen = Tail.fit(*stranger_scores(gallery.model, templates[some], palms[some], same))
            if seen and seen.level > trained.level + trained.slope:
                if not newcomers["strangers"]:
                    logger.warning(_MORE_ALIKE)
                newcomers["strangers"] = seen._asdict()
            else:
                newcomers["strangers"] = None
    return {"newcomers": newcomers}


def evenly_of_each_palm(palms: np.ndarray, most: int) -> np.ndarray:
    """Mark at most this many samples of each palm, evenly over its capture order."""
    return place_in_palm(palms) * most % np.bincount(palms)[palms] < most
