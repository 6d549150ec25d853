"""Score every pair of samples once. Genuine scores are kept, and impostor scores are counted.

The samples come in blocks of whole palms, so only a block against itself has genuine pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rsmdask.evaluation.metrics.counting import ScoreBins
from rsmdask.evaluation.tasks.fitting import EnrolledGallery, FittedMethod, enrol
from rsmdask.evaluation.tasks.scoring import mean_of_bands, template_bytes
from rsmdask.evaluation.tasks.stopwatch import Stopwatch
from rsmdask.storage.results import Checkpoint

_GROUP_SAMPLES = 48  # scored against each other for the sake of their genuine pairs


@dataclass(frozen=True)
class EncodedBlock:
    bands: list[EnrolledGallery]
    seconds: float


def encode(
    fitted: Sequence[FittedMethod],
    prepared: Sequence[np.ndarray],
    palms: np.ndarray,
    seconds_to_prepare: Sequence[float],
) -> EncodedBlock:
    stopwatch = Stopwatch(fitted[0].spec)
    bands = [enrol(*band, palms) for band in zip(fitted, prepared, strict=True)]
    return EncodedBlock(bands, stopwatch.seconds() + sum(seconds_to_prepare) * len(palms))


def score_genuine(block: EncodedBlock) -> Checkpoint:
    """The block's genuine scores and their palms, with the range of a sample of all its scores."""
    palms, stopwatch = block.bands[0].palms, Stopwatch(block.bands[0].spec)
    distinct, genuine, owners, bounds = np.unique(palms), [], [], []
    groups = max(1, min(len(palms) // _GROUP_SAMPLES, len(distinct) // 2))
    for group in np.array_split(distinct, groups):
        samples = np.flatnonzero((group[0] <= palms) & (palms <= group[-1]))
        one, other = np.triu_indices(len(samples), 1)
        scores = _scores_within(block, samples)[one, other]
        is_genuine = palms[samples[one]] == palms[samples[other]]
        genuine.append(scores[is_genuine])
        owners.append(palms[samples[one[is_genuine]]])
        bounds += [scores.min(), scores.max()] if len(scores) else []
    return {
        "genuine": np.concatenate(genuine),
        "palms": np.concatenate(owners).astype(np.int32),
        "bounds": np.array(bounds),
        "seconds": np.array([block.seconds + stopwatch.seconds()]),
        "template_bytes": template_bytes(block.bands)[None],
    }


def join_genuine(blocks: Sequence[Checkpoint]) -> Checkpoint:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def bins_for(genuine: Checkpoint) -> ScoreBins:
    bounds = genuine["bounds"]
    return ScoreBins.of(genuine["genuine"], float(bounds.min()), float(bounds.max()))


def count_impostors(
    bins: ScoreBins, block: EncodedBlock, others: Sequence[EncodedBlock], within: bool
) -> Checkpoint:
    """Of a block against ``others`` and, if ``within``, against itself."""
    palms, seconds = block.bands[0].palms, []

    def impostor_scores(other: EncodedBlock | None) -> np.ndarray:
        stopwatch = Stopwatch(block.bands[0].spec)
        scores = _scores_across(block, other) if other else _scores_within(block, slice(None))
        seconds.append(stopwatch.seconds())
        return scores if other else scores[palms[:, None] < palms]

    counts = bins.count(map(impostor_scores, [*[None] * within, *others]))
    used = np.flatnonzero(counts)
    # Small numbers in small types are much quicker to send and to compress.
    steps, counts = (_narrowed(some) for some in (np.diff(used, prepend=0), counts[used]))
    return {"steps": steps, "counts": counts, "seconds": np.array(sum(seconds))}


def _narrowed(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def _scores_within(block: EncodedBlock, samples: np.ndarray | slice) -> np.ndarray:
    """A pair's score is the higher of its two directions, so it is the same either way."""
    each_band = []
    for band in block.bands:
        scores = band.score(band.templates[samples], band.templates[samples])
        each_band.append(scores if band.matcher.is_symmetric else np.maximum(scores, scores.T))
    return mean_of_bands(each_band)


def _scores_across(block: EncodedBlock, other: EncodedBlock) -> np.ndarray:
    each_band = []
    for ours, theirs in zip(block.bands, other.bands, strict=True):
        scores = ours.score(ours.templates, theirs.templates)
        if not ours.matcher.is_symmetric:
            scores = np.maximum(scores, ours.score(theirs.templates, ours.templates).T)
        each_band.append(scores)
    return mean_of_bands(each_band)
