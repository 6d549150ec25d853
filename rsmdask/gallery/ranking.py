"""The last step of every search and verification: score some palms, vote, and accept or refuse.

All of a palm's samples are scored, by the method's score of a listed pair. So a palm has the same
score in `identify` and in `verify`, whatever found it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.labels import place_in_palm
from rsmdask.methods.candidates import Candidates
from rsmdask.methods.contract import Decision
from rsmdask.methods.shortlist import best_of_palms
from rsmdask.records import joined, taken

_PLACES_AT_ONCE, _MOST_SHARED = 1024, 8192
_MOST_TRIES = 3  # of the winner's samples, to confirm a match


@dataclass(frozen=True)
class Plan:
    """The gallery to search, how thoroughly, and when to accept."""

    gallery: Snapshot
    top: int
    rate: float  # of false accepts
    compared: int  # the samples that could give a false accept
    tiers: int | None = None  # at most
    exhaustive: bool = False
    voting: bool = True


class Probes(NamedTuple):
    templates: np.ndarray  # (probe, byte)
    skin: np.ndarray  # (probe, byte)
    own: np.ndarray  # (probe,) an id to leave out, or b""


class Ranking(NamedTuple):
    """The winner of the vote comes first, and then the other palms by falling score."""

    palms: np.ndarray  # (probe, rank) ids as bytes
    scores: np.ndarray  # (probe, rank)
    votes: np.ndarray  # (probe, rank)
    thresholds: np.ndarray  # (probe,)
    objections: np.ndarray  # (probe,) why a winner above the threshold is no match, or ""

    @classmethod
    def none(cls, plan: Plan, probes: int) -> "Ranking":
        """For probes without candidates."""
        shape, tail = (probes, plan.top), plan.gallery.impostors
        threshold = tail.threshold(plan.rate, plan.compared)
        lists = np.zeros(shape, "S1"), np.full(shape, np.nan, np.float32), np.zeros(shape, np.int64)
        return cls(*lists, np.full(probes, threshold), np.full(probes, "", object))


class Fetched(NamedTuple):
    """Some samples that were read, numbered among themselves in the order of enrolment."""

    samples: np.ndarray  # their numbers in the gallery
    templates: np.ndarray
    encoded: np.ndarray
    palms: np.ndarray  # (sample,) places in ``ids``
    ids: np.ndarray

    @classmethod
    def of(cls, gallery: Snapshot, samples: np.ndarray) -> "Fetched":
        wanted = np.unique(samples.clip(min=0))  # so never none, though an index may list none
        templates, owners = gallery.fetch(wanted)
        ids, palms = np.unique(owners, return_inverse=True)
        return cls(wanted, templates, gallery.model.encode(templates), palms, ids)

    def local(self, samples: np.ndarray) -> np.ndarray:
        return np.where(samples >= 0, self.samples.searchsorted(samples), -1)


def rank(plan: Plan, probes: Probes, voters: Candidates, spares: np.ndarray) -> Ranking:
    """Rank the palms of some (probe, place) samples, where -1 is an empty place.

    The ``voters`` decide. Their scores are NaN unless the method has narrowed them down itself. The
    palms of the ``spares`` only fill the ranking up to ``plan.top``, which so changes no winner.
    """
    if not len(spares):
        return Ranking.none(plan, 0)
    samples, is_spare = _samples_of_palms(plan, probes.own, voters.samples, spares)
    return joined(
        [
            _rank(plan, taken(probes, some), taken(voters, some), samples[some], is_spare[some])
            for some in probe_batches(samples)
        ]
    )


def unscored(samples: np.ndarray) -> Candidates:
    """Voters of which nothing is known yet."""
    return Candidates.of(samples, np.float32(np.nan))


def probe_batches(samples: np.ndarray) -> list[slice]:
    """All probes at once if they list mostly the same samples, and else a few at a time."""
    is_shared = len(np.unique(samples)) <= min(samples.size // 2, _MOST_SHARED)
    step = len(samples) if is_shared else max(1, _PLACES_AT_ONCE // samples.shape[1])
    return batches(len(samples), step)


def _samples_of_palms(
    plan: Plan, own: np.ndarray, voters: np.ndarray, spares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All (probe, place) samples of the palms to rank, and whether each is a spare palm's."""
    gallery, listed = plan.gallery, np.hstack([voters, spares])
    distinct = np.unique(listed.clip(min=0))
    ids, numbers = np.unique(gallery.palms(distinct), return_inverse=True)
    palms = numbers[distinct.searchsorted(listed)]
    in_order = np.where(
        (listed >= 0) & (ids[palms] != own[:, None]), -np.arange(listed.shape[1]), -np.inf
    )
    firsts = best_of_palms(in_order, palms, listed.shape[1])
    is_spare = firsts >= voters.shape[1]
    is_wanted = (firsts >= 0) & (~is_spare | (np.arange(listed.shape[1]) < plan.top))
    palms = np.where(is_wanted, np.take_along_axis(palms, firsts, axis=1), -1)

    samples = gallery.samples_of(set(ids[np.unique(palms[is_wanted])].tolist()))
    owners = ids.searchsorted(gallery.palms(samples))
    places = place_in_palm(owners)
    by_palm = np.full((len(ids) + 1, places.max(initial=0) + 1), -1)
    by_palm[owners, places] = samples

    width = is_wanted.sum(axis=1).max(initial=1)
    samples = by_palm[palms[:, :width]].reshape(len(listed), -1)
    is_spare = is_spare[:, :width].repeat(by_palm.shape[1], axis=1)
    order = np.argsort(samples < 0, axis=1, kind="stable")[
        :, : (samples >= 0).sum(axis=1).max(initial=1)
    ]
    return np.take_along_axis(samples, order, axis=1), np.take_along_axis(is_spare, order, axis=1)


def _rank(
    plan: Plan, probes: Probes, voters: Candidates, samples: np.ndarray, is_spare: np.ndarray
) -> Ranking:
    model, fetched = plan.gallery.model, Fetched.of(plan.gallery, samples)
    encoded, rows = model.encode(probes.templates), np.arange(len(samples))[:, None]
    found = model.score_listed(encoded, fetched.encoded, fetched.local(samples))
    if np.isnan(voters.scores).any():
        offsets = rows * (plan.gallery.size + 1)
        is_voter = np.isin(samples + offsets, voters.samples + offsets) & (samples >= 0)
        scores = np.where(is_voter, found.scores, -np.inf)
        voters = Candidates(np.where(is_voter, samples, -1), scores, found.warps)
    voters = voters._replace(samples=fetched.local(voters.samples))
    decision = Decision(voters.scores.argmax(axis=1), np.zeros(voters.samples.shape, int))
    if plan.voting:
        decision = model.matcher.decide_among(encoded, fetched.encoded, fetched.palms, voters)

    samples = found.samples
    owners, voted = fetched.palms[samples], fetched.palms[voters.samples]
    winning = np.where(owners == voted[rows, decision.winners[:, None]], found.scores, -np.inf)
    order = found.scores.copy()
    best = rows, winning.argmax(axis=1, keepdims=True)
    order[best] = np.where(winning[best] > -np.inf, np.inf, order[best])
    ranks = best_of_palms(order, owners, plan.top)
    votes = np.zeros((len(samples), len(fetched.ids)), np.int64)
    np.add.at(votes, (rows, voted), decision.votes)
    ranking = Ranking.none(plan, len(samples))._replace(
        palms=np.where(ranks >= 0, fetched.ids[owners[rows, ranks]], b""),
        scores=np.where(ranks >= 0, found.scores[rows, ranks], np.nan),
        votes=np.where(ranks >= 0, votes[rows, owners[rows, ranks]], 0),
    )
    deciding = np.where(is_spare, -np.inf, found.scores)
    last = best_of_palms(deciding, owners, CROWD)[:, -1]
    crowd = np.where(last >= 0, deciding[rows[:, 0], last], -np.inf)
    above = plan.gallery.impostors.above_crowd(plan.rate, crowd)
    np.maximum(ranking.thresholds, above, out=ranking.thresholds)
    winning[winning < ranking.thresholds[:, None]] = -np.inf
    ranking.objections[:] = _objections(plan, probes, fetched.templates, samples, winning)
    return ranking


def _objections(
    plan: Plan, probes: Probes, templates: np.ndarray, samples: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Try to confirm each probe's best few (probe, place) matches; -inf is no match."""
    gallery, objections = plan.gallery, np.full(len(samples), "", object)
    unconfirmed = np.arange(len(samples))
    for places in np.argsort(-scores, axis=1, kind="stable")[:, :_MOST_TRIES].T:
        some = unconfirmed[scores[unconfirmed, places[unconfirmed]] > -np.inf]
        others = templates[samples[some, places[some]]]
        objections[some] = gallery.confirmation.objections(
            gallery.encoder, probes.templates[some], probes.skin[some], others
        )
        unconfirmed = some[objections[some] != ""]
    return objections
