"""What a worker keeps of a block of probes: a few numbers for each, and never all the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rsmdask.errors import InputError
from rsmdask.evaluation import metrics
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.stopwatch import working_time
from rsmdask.methods.contract import Decision, Matcher, best_per_palm
from rsmdask.storage.results import Piece

PLACES = 5  # leading vote counts kept for each probe


@dataclass(frozen=True)
class Fitted:
    """The recipe travels first: it tells a worker where to import a user's matcher from."""

    recipe: Recipe
    matcher: Matcher

    def __post_init__(self) -> None:
        if not isinstance(self.matcher, Matcher):
            name = type(self.recipe.method).__name__
            raise InputError(f"{name}.fit must return an rsmdask.Matcher, such as self.")


@dataclass(frozen=True)
class Enrolment(Fitted):
    """A fitted method with one band's gallery."""

    templates: np.ndarray
    palms: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, images: np.ndarray, palms: np.ndarray) -> "Enrolment":
        recipe, matcher = fitted.recipe, fitted.matcher
        return cls(recipe, matcher, matcher.encode(recipe.lend(images)), palms)

    def beside(self, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matcher's arguments: the probes' templates, the gallery's, and its palms."""
        return self.recipe.lend((probes, self.templates, self.palms))

    def score(self, probes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray | None]:
        """(probe, palm) scores, and (probe, sample) unless the method scores whole palms."""
        if type(self.matcher).score_palms is Matcher.score_palms:
            pairs = self.matcher.score(*self.beside(probes)[:2])
            pairs = self._checked(pairs, "sample", (count, len(self.palms)))
            return best_per_palm(pairs, self.palms), pairs
        scores = self.matcher.score_palms(*self.beside(probes))
        return self._checked(scores, "palm", (count, int(self.palms.max()) + 1)), None

    def _checked(self, scores: np.ndarray, columns: str, shape: tuple[int, int]) -> np.ndarray:
        scores, name = np.asarray(scores), type(self.matcher).__name__
        if scores.shape != shape:
            wanted = f"(probe, {columns}) = {shape}"
            raise InputError(f"{name} gave scores of shape {scores.shape}, not {wanted}.")
        if scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
            raise InputError(f"{name} gave NaN, infinite or complex scores. Give real numbers.")
        wide = np.result_type(scores.dtype, np.float32) != np.float32
        return scores.astype(np.float64 if wide else np.float32, copy=False)


class Scored(NamedTuple):
    """All of a block's work that comes before the vote."""

    scores: np.ndarray  # (probe, palm)
    truth: np.ndarray  # (probe,)
    probes: list[np.ndarray]  # each band's templates
    groundwork: list[tuple[Any, ...]]  # each band's
    figures: dict[str, np.ndarray]


def score(
    bands: Sequence[Enrolment],
    prepared: Sequence[np.ndarray],
    seconds_to_prepare: Sequence[float],
    truth: np.ndarray,
) -> Scored:
    """Score each band's probes. The scores of several bands are averaged."""
    started = working_time()
    probes, by_palm, by_sample, groundwork = [], [], [], []
    for band, images in zip(bands, prepared, strict=True):
        probes.append(band.matcher.encode(band.recipe.lend(images)))
        scores, pairs = band.score(probes[-1], len(truth))
        by_palm.append(scores)
        by_sample += [] if pairs is None else [pairs]
        groundwork.append(band.matcher.groundwork(*band.beside(probes[-1])))
    seconds = working_time() - started + sum(seconds_to_prepare) * len(truth)

    scores = _mean(by_palm)
    figures = {"seconds": np.array(seconds), "one_to_one": np.array(band.matcher.is_one_to_one)}
    figures |= metrics.condense(scores, (np.arange(len(truth)), truth))
    if by_sample:
        is_own = truth.astype(np.int32)[:, None] == band.palms.astype(np.int32)
        own = np.divmod(np.flatnonzero(is_own), len(band.palms))
        figures |= metrics.condense(_mean(by_sample), own, "pair_")
    return Scored(scores, truth, probes, groundwork, figures)


def identify(
    bands: Sequence[Enrolment], blocks: Sequence[Scored], keep_scores: bool
) -> list[Piece]:
    """The outcome of each block. They are voted on together, so only one may have groundwork."""
    started, cast = working_time(), []
    for index, band in enumerate(bands):
        each = [block.probes[index] for block in blocks]
        probes = each[0] if len(each) == 1 else np.concatenate(each)
        cast.append(band.matcher.decide(*band.beside(probes), *blocks[0].groundwork[index]))
    edges = np.cumsum([0, *(len(block.truth) for block in blocks)])
    seconds = (working_time() - started) / edges[-1]

    pieces: list[Piece] = []
    for (scores, truth, _, _, figures), (start, stop) in zip(blocks, pairwise(edges), strict=True):
        own = [Decision(*(part[start:stop] for part in one)) for one in cast if one is not None]
        piece = figures | _ranking(scores, truth, _fused(own, scores, truth))
        piece["seconds"] = np.array(figures["seconds"] + seconds * len(truth))
        pieces.append(piece | {"scores": scores} if keep_scores else piece)
    return pieces


def _fused(cast: list[Decision], scores: np.ndarray, truth: np.ndarray) -> Decision | None:
    """Bands add their votes. The most win, and of tied palms the best score."""
    if len(cast) < 2:
        return next(iter(cast), None)
    votes = np.array([decision.votes for decision in cast], np.int32).sum(axis=0)
    leading = np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf)
    return Decision(_winners(leading, truth, *_best_but(leading, truth)), votes)


def _mean(bands: list[np.ndarray]) -> np.ndarray:
    return bands[0] if len(bands) == 1 else np.mean(bands, axis=0)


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
