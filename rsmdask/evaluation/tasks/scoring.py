"""What a worker keeps of a block of probes: a few numbers for each, and never all the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from rsmdask.evaluation.metrics import rates
from rsmdask.evaluation.tasks.fitting import EnrolledGallery
from rsmdask.evaluation.tasks.stopwatch import Stopwatch
from rsmdask.methods.contract import Decision
from rsmdask.methods.spec import MethodSpec
from rsmdask.storage.results import Checkpoint

PLACES = 5  # leading vote counts kept for each probe


@dataclass(frozen=True)
class ScoredBlock:
    """All of a block's work that comes before the vote."""

    spec: MethodSpec
    scores: np.ndarray  # (probe, palm)
    truth: np.ndarray  # (probe,)
    probes: list[np.ndarray]  # each band's templates
    groundwork: list[tuple[Any, ...]]  # each band's
    seconds: float
    figures: dict[str, np.ndarray]


def score(
    bands: Sequence[EnrolledGallery],
    prepared: Sequence[np.ndarray],
    truth: np.ndarray,
    seconds_to_prepare: Sequence[float] | None,
) -> ScoredBlock:
    """Score each band's probes. The scores of several bands are averaged.

    Without ``seconds_to_prepare``, only ranks are wanted, and no figures are kept.
    """
    stopwatch = Stopwatch(bands[0].spec)
    probes, by_palm, by_sample, groundwork = [], [], [], []
    for band, images in zip(bands, prepared, strict=True):
        probes.append(band.encode(images))
        scores, pairs = band.score_palms(probes[-1])
        by_palm.append(scores)
        by_sample += [] if pairs is None else [pairs]
        groundwork.append(band.matcher.groundwork(*band.beside(probes[-1])))
    seconds = stopwatch.seconds() + sum(seconds_to_prepare or ()) * len(truth)

    scores, figures = mean_of_bands(by_palm), {}
    if seconds_to_prepare is not None:
        figures["one_to_one"] = np.array(band.matcher.is_one_to_one)
        figures["template_bytes"] = template_bytes(bands)
        figures |= rates.condense(scores, (np.arange(len(truth)), truth))
        if by_sample:
            pairs = mean_of_bands(by_sample)
            is_own = truth.astype(np.int32)[:, None] == band.palms.astype(np.int32)
            own = np.divmod(np.flatnonzero(is_own), len(band.palms))
            figures |= rates.condense(pairs, own, "pair_")
            figures["pair_moments"] = rates.moments(pairs) - rates.moments(pairs[own][None])
    return ScoredBlock(band.spec, scores, truth, probes, groundwork, seconds, figures)


def identify(
    bands: Sequence[EnrolledGallery], blocks: Sequence[ScoredBlock], keep_scores: bool
) -> list[Checkpoint]:
    """The outcome of each block. They are voted on together, unless they have groundwork."""
    if len(blocks) > 1 and any(blocks[0].groundwork):
        return [identify(bands, [block], keep_scores)[0] for block in blocks]
    stopwatch, cast = Stopwatch(bands[0].spec), []
    for index, band in enumerate(bands):
        each = [block.probes[index] for block in blocks]
        probes = each[0] if len(each) == 1 else np.concatenate(each)
        cast.append(band.matcher.decide(*band.beside(probes), *blocks[0].groundwork[index]))
    edges = np.cumsum([0, *(len(block.truth) for block in blocks)])
    seconds = stopwatch.seconds() / edges[-1]

    outcomes: list[Checkpoint] = []
    for block, (start, stop) in zip(blocks, pairwise(edges), strict=True):
        scores, truth = block.scores, block.truth
        own = [Decision(one.winners[start:stop], one.votes[start:stop]) for one in cast if one]
        outcome = block.figures | _ranking(scores, truth, _fused(own, scores, truth))
        outcome["seconds"] = np.array(block.seconds + seconds * len(truth))
        outcomes.append(outcome | {"scores": scores} if keep_scores else outcome)
    return outcomes


def template_bytes(bands: Sequence[EnrolledGallery]) -> np.ndarray:
    """Of one sample, in all bands."""
    return np.array(sum(band.matcher.template_bytes(band.templates) for band in bands))


def mean_of_bands(bands: list[np.ndarray]) -> np.ndarray:
    return bands[0] if len(bands) == 1 else np.mean(bands, axis=0)


def _fused(cast: list[Decision], scores: np.ndarray, truth: np.ndarray) -> Decision | None:
    """Bands add their votes. The most win, and of tied palms the best score."""
    if len(cast) < 2:
        return next(iter(cast), None)
    votes = np.array([decision.votes for decision in cast], np.int32).sum(axis=0)
    leading = np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf)
    return Decision(_winners(leading, truth, *_best_but(leading, truth)), votes)


def _best_but(scores: np.ndarray, palms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's best palm other than the one given, and its score."""
    probes = np.arange(len(palms))
    others = scores.astype(np.result_type(scores.dtype, np.float32), order="C")
    others[probes, palms] = -np.inf
    best = others.argmax(axis=1)
    return best, others[probes, best]


def _winners(
    scores: np.ndarray, truth: np.ndarray, rivals: np.ndarray, to_beat: np.ndarray
) -> np.ndarray:
    """The palm of highest score. A tie counts against the probe."""
    return np.where(scores[np.arange(len(truth)), truth] > to_beat, truth, rivals)


def _ranking(
    scores: np.ndarray, truth: np.ndarray, decision: Decision | None
) -> dict[str, np.ndarray]:
    """The winner ranks first, and the other palms by score. A tie counts against the probe."""
    runner_up, best_impostor = _best_but(scores, truth)
    winners = decision.winners if decision else _winners(scores, truth, runner_up, best_impostor)
    missed = np.flatnonzero(winners != truth)
    ahead = scores[missed] >= scores[missed, truth[missed]][:, None]
    ahead[np.arange(len(missed)), winners[missed]] = True
    ranks = np.ones(len(truth), int)
    ranks[missed] = ahead.sum(axis=1)

    counts = {"predicted": winners, "true_rank": ranks}
    if decision:
        runner_up, its_votes = _best_but(decision.votes, winners)
        counts["runner_up"] = np.where(its_votes > 0, runner_up, -1)
        padded = np.pad(decision.votes.astype(np.int32), ((0, 0), (PLACES, 0)))
        counts["votes"] = np.sort(padded, axis=1)[:, : -PLACES - 1 : -1]
        counts["true_votes"] = decision.votes[np.arange(len(truth)), truth]
    else:
        runner_up[missed] = _best_but(scores[missed], winners[missed])[0]
        counts["runner_up"] = np.where(best_impostor > -np.inf, runner_up, -1)
    return {n: v.astype(np.int32) for n, v in counts.items()} | {"best_impostor": best_impostor}
