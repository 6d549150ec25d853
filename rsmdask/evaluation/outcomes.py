"""What a worker keeps of a block of probes: a few numbers for each, and never all the scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rsmdask.errors import InputError
from rsmdask.evaluation import metrics
from rsmdask.evaluation.own_methods import lent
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

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        return self.matcher.encode(lent(self.recipe, prepared))


@dataclass(frozen=True)
class Enrolment:
    """A fitted method with one band's gallery."""

    fitted: Fitted
    templates: np.ndarray
    palms: np.ndarray

    def score(self, prepared: np.ndarray) -> "Scored":
        started = working_time()
        return self._score(self.fitted.encode(prepared), len(prepared), started)

    def search(self, prepared: np.ndarray, scored: "Scored | None") -> "Found":
        """``scored`` is what `score` gave, if the repeats share their scores."""
        started = working_time()
        probes = self.fitted.encode(prepared)
        if scored is None:
            scored = self._score(probes, len(prepared), started)
        started = working_time()
        decision = self.fitted.matcher.decide(probes, *self._gallery())
        return Found(
            scored.scores, scored.pairs, scored.seconds + working_time() - started, decision
        )

    def _score(self, probes: np.ndarray, count: int, started: float) -> "Scored":
        matcher, (gallery, palms) = self.fitted.matcher, self._gallery()
        if type(matcher).score_palms is Matcher.score_palms:
            pairs = self._checked(matcher.score(probes, gallery), count, sample=len(palms))
            scores = best_per_palm(pairs, self.palms)
        else:
            pairs, given = None, matcher.score_palms(probes, gallery, palms)
            scores = self._checked(given, count, palm=int(self.palms.max()) + 1)
        return Scored(scores, pairs, working_time() - started)

    def _gallery(self) -> tuple[np.ndarray, np.ndarray]:
        return lent(self.fitted.recipe, self.templates), lent(self.fitted.recipe, self.palms)

    def _checked(self, scores: np.ndarray, probes: int, **columns: int) -> np.ndarray:
        scores, name = np.asarray(scores), type(self.fitted.matcher).__name__
        if scores.shape != (shape := (probes, *columns.values())):
            wanted = f"(probe, {min(columns)}) = {shape}"
            raise InputError(f"{name} gave scores of shape {scores.shape}, not {wanted}.")
        if scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
            raise InputError(f"{name} gave NaN, infinite or complex scores. Give real numbers.")
        return scores.astype(np.result_type(scores.dtype, np.float32), copy=False)


@dataclass(frozen=True)
class Scored:
    scores: np.ndarray  # (probe, palm)
    pairs: np.ndarray | None  # (probe, sample), unless the method scores whole palms
    seconds: float


@dataclass(frozen=True)
class Found(Scored):
    decision: Decision | None


def identify(
    enrolments: Sequence[Enrolment],
    probes: Sequence[np.ndarray],
    scored: Sequence[Scored | None],
    truth: np.ndarray,
    seconds_to_prepare: Sequence[float],
    keep_scores: bool,
) -> Piece:
    """Identify prepared probes. Several bands are fused: votes added, scores averaged."""
    found = list(map(Enrolment.search, enrolments, probes, scored))
    seconds = sum(band.seconds for band in found) + sum(seconds_to_prepare) * len(truth)
    scores = _mean([band.scores for band in found])
    decision = _fused([band.decision for band in found if band.decision is not None], scores, truth)
    outcome = {"seconds": np.array(seconds), **_ranking(scores, decision, truth)}
    outcome["one_to_one"] = np.array(enrolments[0].fitted.matcher.is_one_to_one)

    is_own = truth[:, None] == np.arange(scores.shape[1])
    outcome |= metrics.condense(scores, is_own)
    outcome["best_impostor"] = np.where(is_own, -np.inf, scores).max(axis=1)
    if pairs := [band.pairs for band in found if band.pairs is not None]:
        outcome |= metrics.condense(_mean(pairs), truth[:, None] == enrolments[0].palms, "pair_")
    return outcome | {"scores": scores} if keep_scores else outcome


def time_preparation(recipe: Recipe, images: np.ndarray) -> float:
    """Seconds for each image, once the method has built or loaded what it needs."""
    recipe.prepare(images[:1])
    started = working_time()
    recipe.prepare(images)
    return (working_time() - started) / len(images)


def _mean(bands: list[np.ndarray]) -> np.ndarray:
    return bands[0] if len(bands) == 1 else np.mean(bands, axis=0)


def _fused(cast: list[Decision], scores: np.ndarray, truth: np.ndarray) -> Decision | None:
    """The most votes win, and of tied palms the best score."""
    if len(cast) < 2:
        return next(iter(cast), None)
    votes = np.array([decision.votes for decision in cast], np.int32).sum(axis=0)
    leading = np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf)
    return Decision(_best(leading, truth), votes)


def _best(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The palm of highest score. A tie counts against the probe."""
    rival, score = _best_but(scores, truth)
    return np.where(scores[np.arange(len(truth)), truth] > score, truth, rival)


def _best_but(scores: np.ndarray, palms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's best palm other than the one given, and its score."""
    probes = np.arange(len(palms))
    others = scores.astype(np.result_type(scores.dtype, np.float32), order="C")
    others[probes, palms] = -np.inf
    best = others.argmax(axis=1)
    return best, others[probes, best]


def _ranking(
    scores: np.ndarray, decision: Decision | None, truth: np.ndarray
) -> dict[str, np.ndarray]:
    """The winner ranks first, and the other palms by score. A tie counts against the probe."""
    probes = np.arange(len(truth))
    winners = _best(scores, truth) if decision is None else decision.winners
    missed = np.flatnonzero(winners != truth)
    ahead = scores[missed] >= scores[missed, truth[missed]][:, None]
    ahead[np.arange(len(missed)), winners[missed]] = True
    ranks = np.ones(len(truth), np.int32)
    ranks[missed] = ahead.sum(axis=1)

    runner_up, strength = _best_but(scores if decision is None else decision.votes, winners)
    has_rival = strength > (-np.inf if decision is None else 0)
    ranking = {
        "predicted": winners.astype(np.int32),
        "runner_up": np.where(has_rival, runner_up, -1).astype(np.int32),
        "true_rank": ranks,
    }
    if decision is not None:
        padded = np.pad(decision.votes.astype(np.int32), ((0, 0), (PLACES, 0)))
        ranking["votes"] = np.sort(padded, axis=1)[:, : -PLACES - 1 : -1].copy()
        ranking["true_votes"] = decision.votes[probes, truth].astype(np.int32)
    return ranking
