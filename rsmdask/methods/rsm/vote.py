"""The majority vote, kept as the ballots come, so that one pass gives the winner at every L."""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.contract import Decision

_AHEAD = 32  # counts that are fetched early, since the table is far larger than the cache
_FLAGS = 64  # that are looked at together


class Tally(NamedTuple):
    """The votes of each probe at each m (a *stage*). Palms are numbered from 0."""

    leaders: np.ndarray  # (probe, stage); of tied palms, the first to reach that count
    lead: np.ndarray  # (probe, stage) the leader's votes
    runner_up: np.ndarray  # (probe, stage) the most votes of any other palm
    others: np.ndarray  # (probe, stage, palm); the leader's entry is stale, which spares the cache
    is_open: np.ndarray  # (probe, stage) whether the vote still takes ballots
    open_stages: np.ndarray  # (probe,) the stages up to the last open one

    @classmethod
    def empty(cls, probes: int, stages: int, palms: int) -> "Tally":
        return cls(
            np.zeros((probes, stages), np.int32),
            np.zeros((probes, stages), np.int32),
            np.zeros((probes, stages), np.int32),
            np.zeros((probes, stages, palms), np.uint16),
            np.ones((probes, stages), bool),
            np.full(probes, stages, np.int16),
        )

    def votes(self) -> np.ndarray:
        """(probe, stage, palm) counts."""
        np.put_along_axis(self.others, self.leaders[..., None], self.lead[..., None], axis=2)
        return self.others


def majority(ballots: np.ndarray, places: int) -> Decision:
    """The winning places and the (probe, place) votes of (L, probe, 1) ballots."""
    tally = Tally.empty(ballots.shape[1], 1, places)
    _count_all(tally, ballots.astype(np.int32))
    return Decision(tally.leaders[:, 0], tally.votes()[:, 0])


@compiled
def _count_all(tally: Tally, ballots: np.ndarray) -> None:
    for index in range(len(ballots)):
        count_ballots(tally, ballots[index], len(ballots) + 1)


@compiled
def count_ballots(tally: Tally, ballots: np.ndarray, to_come: int) -> bool:
    """Add one subspace's (probe, stage) ballots. Returns whether any probe's open stages fell.

    A vote closes when the ``to_come`` ballots could at best tie it: the leader got there first.
    """
    cast, leader, is_open = ballots.ravel(), tally.leaders.ravel(), tally.is_open.ravel()
    lead, runner_up, open_stages = tally.lead.ravel(), tally.runner_up.ravel(), tally.open_stages
    _, stages, palms = tally.others.shape
    counts = tally.others.reshape(len(cast), palms)

    flags = np.zeros(len(cast) + _FLAGS, np.uint8)
    for vote in range(len(cast)):
        agrees = cast[vote] == leader[vote]
        lead[vote] += is_open[vote] & agrees
        flags[vote] = is_open[vote] & ~agrees
    dissent = _flagged(flags)
    for position, vote in enumerate(dissent):
        later = dissent[min(position + _AHEAD, len(dissent) - 1)]
        simd.prefetch(counts, (later, cast[later]))
        palm = np.uintp(cast[vote])
        counts[vote, palm] = votes = counts[vote, palm] + 1
        runner_up[vote] = max(runner_up[vote], min(votes, lead[vote]))
        if votes > lead[vote]:
            counts[vote, leader[vote]] = lead[vote]
            leader[vote], lead[vote] = palm, votes

    for vote in range(len(cast)):
        flags[vote] = is_open[vote] & (lead[vote] - runner_up[vote] >= to_come)
    changed = False
    for vote in _flagged(flags):
        is_open[vote], probe = False, np.intp(vote) // stages
        while open_stages[probe] and not is_open[probe * stages + open_stages[probe] - 1]:
            open_stages[probe] -= 1
            changed = True
    return changed


@compiled
def _flagged(flags: np.ndarray) -> np.ndarray:
    """`np.flatnonzero` without a branch for each flag. The last _FLAGS are zero."""
    places, count = np.empty(len(flags), np.uintp), 0
    for first in range(0, len(flags) - _FLAGS, _FLAGS):
        bits = simd.nonzero_lanes(simd.load(flags, (first,), _FLAGS))
        while bits:
            places[np.uintp(count)] = first + simd.lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return places[:count]
