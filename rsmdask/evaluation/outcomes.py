"""What a worker keeps of a block of probes: a few numbers for each, and never all the scores."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.contract import Matcher
from rsmdask.storage.results import Piece

PLACES = 5  # leading vote counts kept for each probe

_EXACT_TAIL = 512
_TAIL_STEP = 1.005


@dataclass(frozen=True)
class Enrolment:
    """A fitted method with one band's gallery."""

    matcher: Matcher
    templates: np.ndarray
    palms: np.ndarray


def identify(
    enrolments: Sequence[Enrolment], probes: Sequence[np.ndarray], truth: np.ndarray
) -> Piece:
    """Identify prepared probes. Several bands are fused: their votes added, their scores averaged."""
    started = time.thread_time()
    all_scores, decisions = [], []
    for enrolment, prepared in zip(enrolments, probes, strict=True):
        matcher, gallery = enrolment.matcher, (enrolment.templates, enrolment.palms)
        templates = matcher.encode(prepared)
        all_scores.append(_checked(matcher.score_palms(templates, *gallery), len(truth), enrolment))
        decisions.append(matcher.decide(templates, *gallery))
    scores = all_scores[0] if len(all_scores) == 1 else np.mean(all_scores, axis=0)

    cast = [decision for decision in decisions if decision is not None]
    if not cast:
        votes, winners = None, _best(scores, truth)
    elif len(cast) == 1:
        winners, votes = cast[0]
    else:
        votes = sum(decision.votes.astype(np.int32) for decision in cast)
        winners = _best(np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf), truth)
    seconds = np.array(time.thread_time() - started)
    return {
        "seconds": seconds,
        **_ranking(scores, votes, winners, truth),
        **_verification(scores, truth),
    }


def _checked(scores: np.ndarray, probes: int, enrolment: Enrolment) -> np.ndarray:
    scores, name = np.asarray(scores), type(enrolment.matcher).__name__
    if scores.shape != (shape := (probes, int(enrolment.palms.max()) + 1)):
        raise InputError(
            f"{name} gave scores of shape {scores.shape}, not (probe, palm) = {shape}."
        )
    if not np.isfinite(scores).all():
        raise InputError(f"{name} gave NaN or infinite scores.")
    return scores.astype(np.result_type(scores.dtype, np.float32), copy=False)


def _best(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The palm of highest score. A tie counts against the probe."""
    probes = np.arange(len(truth))
    rivals = scores.copy()
    rivals[probes, truth] = -np.inf
    best_rival = rivals.argmax(axis=1)
    return np.where(scores[probes, truth] > rivals[probes, best_rival], truth, best_rival)


def _ranking(
    scores: np.ndarray, votes: np.ndarray | None, winners: np.ndarray, truth: np.ndarray
) -> Piece:
    """The winner ranks first, and the other palms by score. A tie counts against the probe."""
    probes = np.arange(len(truth))
    ahead = scores >= scores[probes, truth][:, None]
    ahead[probes, winners] = True
    ranking = {"predicted": winners, "rank": np.where(winners == truth, 1, ahead.sum(axis=1))}
    rivals = (scores if votes is None else votes).astype(np.result_type(scores.dtype))
    rivals[probes, winners] = -np.inf
    runner_up = rivals.argmax(axis=1)
    has_rival = rivals[probes, runner_up] > (-np.inf if votes is None else 0)
    ranking["runner_up"] = np.where(has_rival, runner_up, -1)
    if votes is not None:
        padded = np.pad(votes.astype(np.int32), ((0, 0), (PLACES, 0)))
        ranking["votes"] = np.sort(padded, axis=1)[:, : -PLACES - 1 : -1]
        ranking["true_votes"] = votes[probes, truth].astype(np.int32)
    return ranking


def _verification(scores: np.ndarray, truth: np.ndarray) -> Piece:
    """Each probe's genuine and best impostor score, and the tail of all impostor scores.

    The tail lists falling scores with the exact count at or above each: every one at first, then
    in steps of half a percent of that count.
    """
    own = np.arange(len(truth)), truth
    impostors = scores.copy()
    impostors[own] = -np.inf
    ordered = np.sort(impostors, axis=None)[len(truth) :]
    steps = _EXACT_TAIL * _TAIL_STEP ** np.arange(np.log(len(ordered) + 1) / np.log(_TAIL_STEP))
    ranks = np.r_[1:_EXACT_TAIL, steps, len(ordered)].astype(int)
    tail = np.unique(ordered[-ranks[(ranks > 0) & (ranks <= len(ordered))]])[::-1]
    return {
        "genuine": scores[own],
        "best_impostor": impostors.max(axis=1),
        "tail_scores": tail,
        "tail_counts": len(ordered) - np.searchsorted(ordered, tail),
    }
