"""The second stage of a search: read the shortlisted templates, score them, and vote."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.methods.robust.shortlist import best_of_palms
from rsmdask.methods.twostage.contract import Compared, Quota
from rsmdask.methods.twostage.scan import Shortlist, pool

_PLACES_AT_ONCE = 4096


@dataclass(frozen=True)
class Plan:
    """What a search is to do."""

    gallery: Snapshot
    top: int  # at most the gallery's palms
    sure: float  # a clear leader with this score ends a probe's search
    tiers: int
    exhaustive: bool = False
    voting: bool = True

    def quota(self, tier: int) -> Quota:
        """The first shortlist grows with ``top``. What it gains is listed, but decides nothing."""
        samples, of_a_palm = self.gallery.model.quotas[tier]
        return Quota(samples if tier else max(samples, of_a_palm * self.top), of_a_palm)


class Ranking(NamedTuple):
    """The winner of the vote comes first, and then the other palms by falling score."""

    palms: np.ndarray  # (probe, rank) ids as bytes
    scores: np.ndarray  # (probe, rank)
    votes: np.ndarray  # (probe, rank)
    crowd: np.ndarray  # (probe,) the score of the palm that is CROWD-th by score


class Outcome(NamedTuple):
    """A ranking of the probes that are done, and all that was compared for the others."""

    is_done: np.ndarray
    ranking: Ranking
    compared: Compared


def rank_shortlists(
    plan: Plan, tier: int, probes: np.ndarray, earlier: Compared | None, *parts: Shortlist
) -> Outcome:
    listed = pool(parts, plan.quota(tier))
    return _in_batches(plan, tier, probes, earlier, listed.samples, listed.poses)


def rank_sifted(plan: Plan, probes: np.ndarray, *parts: np.ndarray) -> Outcome:
    return _in_batches(plan, plan.tiers - 1, probes, None, np.sort(np.hstack(parts)), None)


def _in_batches(
    plan: Plan,
    tier: int,
    probes: np.ndarray,
    earlier: Compared | None,
    samples: np.ndarray,
    poses: np.ndarray | None,
) -> Outcome:
    step = max(1, _PLACES_AT_ONCE // samples.shape[1])
    outcomes = []
    for some in (slice(first, first + step) for first in range(0, len(probes), step)):
        before = earlier and Compared(*(part[some] for part in earlier))
        start = None if poses is None else (tier, poses[some])
        outcomes.append(_rank(plan, tier, probes[some], before, samples[some], start))
    return joined(outcomes)


def joined(outcomes: list[Outcome]) -> Outcome:
    done, rankings, compared = zip(*outcomes, strict=True)
    return Outcome(
        np.concatenate(done),
        Ranking(*map(np.concatenate, zip(*rankings, strict=True))),
        Compared(*map(np.concatenate, zip(*compared, strict=True))),
    )


def _rank(
    plan: Plan,
    tier: int,
    probes: np.ndarray,
    earlier: Compared | None,
    samples: np.ndarray,
    start: tuple[int, np.ndarray] | None,
) -> Outcome:
    model, places = plan.gallery.model, samples.shape[1]
    everything = np.hstack([earlier.samples, samples]) if earlier else samples
    wanted = np.unique(everything[everything >= 0])
    templates, ids = plan.gallery.fetch(wanted)
    names, palms = np.unique(ids, return_inverse=True)
    # From here on, samples are numbered among those that were read.
    local = np.where(everything >= 0, np.searchsorted(wanted, everything), -1)
    found = model.compare(probes, templates, np.ascontiguousarray(local[:, -places:]), start)
    if earlier:
        found = Compared(local, *map(np.hstack, zip(earlier[1:], found[1:], strict=True)))

    deciding = Compared(local.copy(), found.scores.copy(), found.warps)
    if not plan.exhaustive:
        extra = slice(model.quotas[0].samples, plan.quota(0).samples)
        deciding.samples[:, extra], deciding.scores[:, extra] = -1, -np.inf
    owners = palms[local]
    leaders = best_of_palms(deciding.scores, owners, CROWD)
    best = np.where(leaders >= 0, np.take_along_axis(deciding.scores, leaders, axis=1), -np.inf)
    is_clear = (best[:, 0] >= plan.sure) & (best[:, 0] - best[:, 1] >= model.clear_lead)
    is_last = tier == plan.tiers - 1
    done = is_clear | is_last

    winners, votes = leaders[:, 0].copy(), np.zeros(local.shape, np.int64)
    if plan.voting and done.any():
        voters = Compared(*(part[done] for part in deciding))
        winners[done], votes[done] = model.vote(probes[done], templates, palms, voters)
    won = owners == np.take_along_axis(owners, winners[:, None], axis=1)
    order = np.where(won, deciding.scores.astype(float) + 4, found.scores)  # above any cosine
    ranks = best_of_palms(order, owners, plan.top)[done]
    listed = np.take_along_axis(owners[done], ranks, axis=1)
    counts = np.einsum("prs,ps->pr", listed[..., None] == owners[done, None], votes[done])
    scores = np.take_along_axis(found.scores[done], ranks, axis=1)
    ranking = Ranking(names[listed], scores, counts, best[done, -1])
    going_on = np.s_[~done, : 0 if is_last else None]
    return Outcome(done, ranking, Compared(*(a[going_on] for a in (everything, *found[1:]))))
