"""The second stage of a search: read the shortlisted templates, score them, and vote."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.methods.contract import Decision
from rsmdask.methods.robust.matcher import Candidates
from rsmdask.methods.robust.shortlist import Quota, Shortlist, best_of_palms, pool
from rsmdask.records import joined, taken

_PLACES_AT_ONCE, _MOST_SHARED = 512, 8192


@dataclass(frozen=True)
class Plan:
    """The gallery to search, and how thoroughly."""

    gallery: Snapshot
    top: int  # at most the gallery's palms
    sure: float  # a clear leader with this score ends a probe's search
    tiers: int
    exhaustive: bool = False
    voting: bool = True

    def quota(self, tier: int) -> Quota:
        """The size of a tier's shortlist.

        The first one grows with ``top``. Its extra places fill the ranking, but never decide it.
        """
        samples, of_a_palm = self.gallery.model.quotas[tier]
        return Quota(samples if tier else max(samples, of_a_palm * self.top), of_a_palm)


class Ranking(NamedTuple):
    """The winner of the vote comes first, and then the other palms by falling score."""

    palms: np.ndarray  # (probe, rank) ids as bytes
    scores: np.ndarray  # (probe, rank)
    votes: np.ndarray  # (probe, rank)
    crowd: np.ndarray  # (probe,) the score of the palm that is CROWD-th by score


class Outcome(NamedTuple):
    """One tier's result: the ranking of the finished probes, and the others' candidates."""

    is_done: np.ndarray
    ranking: Ranking
    compared: Candidates


def rank_shortlists(
    plan: Plan, tier: int, probes: np.ndarray, earlier: Candidates, *parts: Shortlist
) -> Outcome:
    """Pool the ``parts`` of a tier's shortlist, and rank them with ``earlier`` tiers' finds."""
    listed = pool(parts, plan.quota(tier))
    outcomes = [
        _rank(plan, probes[b], taken(earlier, b), listed.samples[b], (tier, listed.poses[b]))
        for b in _probe_batches(listed.samples)
    ]
    return joined(outcomes)


def rank_sifted(plan: Plan, probes: np.ndarray, *parts: np.ndarray) -> Outcome:
    """Rank what an exhaustive search kept of each segment: (probe, place) samples."""
    samples, none = np.sort(np.hstack(parts)), Candidates.none(len(probes), 0)
    return joined(
        [_rank(plan, probes[b], taken(none, b), samples[b]) for b in _probe_batches(samples)]
    )


def _probe_batches(samples: np.ndarray) -> list[slice]:
    """All probes at once if they list mostly the same samples, and else a few at a time."""
    is_shared = len(np.unique(samples)) <= min(samples.size // 2, _MOST_SHARED)
    step = len(samples) if is_shared else max(1, _PLACES_AT_ONCE // samples.shape[1])
    return batches(len(samples), step)


def _rank(
    plan: Plan,
    probes: np.ndarray,
    earlier: Candidates,
    samples: np.ndarray,
    start: tuple[int, np.ndarray] | None = None,
) -> Outcome:
    """Score the (probe, place) samples, and rank the palms of each probe that is finished.

    ``start`` is the tier and the poses that listed the samples; None in an exhaustive search. A
    probe is finished when a palm leads clearly, or after the last tier.
    """
    model, everything = plan.gallery.model, np.hstack([earlier.samples, samples])
    wanted = np.unique(everything[everything >= 0])
    templates, ids = plan.gallery.fetch(wanted)
    names, palms = np.unique(ids, return_inverse=True)
    # From here on, samples are numbered among those that were read.
    local = np.where(everything >= 0, np.searchsorted(wanted, everything), -1)
    latest = model.compare(probes, templates, local[:, -samples.shape[1] :].copy(), start)
    found = joined([earlier, latest], axis=1)._replace(samples=everything)

    deciding = Candidates(local.copy(), found.scores.copy(), found.warps)
    if start:
        extra = slice(model.quotas[0].samples, plan.quota(0).samples)
        deciding.samples[:, extra], deciding.scores[:, extra] = -1, -np.inf
    leaders = best_of_palms(deciding.scores, palms[local], CROWD)
    best = np.where(leaders >= 0, np.take_along_axis(deciding.scores, leaders, axis=1), -np.inf)
    is_clear = (best[:, 0] >= plan.sure) & (best[:, 0] - best[:, 1] >= model.clear_lead)
    done = is_clear | (not start or start[0] == plan.tiers - 1)

    voters, owners = taken(deciding, done), palms[local[done]]
    decision = Decision(leaders[done, 0], np.zeros(owners.shape, int))
    if plan.voting and done.any():
        decision = model.vote(probes[done], templates, palms, voters)
    ranks, votes = _best_places(plan.top, found.scores[done], voters.scores, owners, decision)
    ranking = Ranking(names[owners[ranks]], found.scores[done][ranks], votes, best[done, -1])
    # Sifted batches differ in width, and no probe of theirs goes on.
    return Outcome(done, ranking, taken(found, np.s_[~done, : None if start else 0]))


def _best_places(
    top: int, scores: np.ndarray, deciding: np.ndarray, owners: np.ndarray, decision: Decision
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The (probe, rank) index of each listed palm's best place, and that palm's votes."""
    rows, order = np.arange(len(owners))[:, None], scores.copy()
    won = owners == owners[rows, decision.winners[:, None]]
    order[rows, np.where(won, deciding, -np.inf).argmax(axis=1, keepdims=True)] = np.inf
    ranks = rows, best_of_palms(order, owners, top)
    by_palm = np.zeros((len(owners), owners.max(initial=0) + 1), np.int64)
    np.add.at(by_palm, (rows, owners), decision.votes)
    return ranks, by_palm[rows, owners[ranks]]
