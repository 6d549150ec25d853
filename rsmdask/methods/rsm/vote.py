"""The majority vote, kept as the ballots come, so that one pass gives the winner at every L."""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd

_AHEAD = 32  # probes whose counts are fetched early, since the table is far larger than the cache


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

    def open_probes(self) -> np.ndarray:
        """Those that need more ballots, beside others that need the same stages."""
        order = np.argsort(self.open_stages, kind="stable")
        return order[len(order) - np.count_nonzero(self.open_stages) :]


@compiled
def count_ballots(tally: Tally, probes: np.ndarray, ballots: np.ndarray, to_come: int) -> bool:
    """Add one subspace's (probe, stage) ballots. Returns whether any probe's open stages fell.

    A vote closes when the ``to_come`` ballots could at best tie it: the leader got there first.
    """
    leaders, lead, runner_up, others, is_open, open_stages = tally
    changed = False
    for position, probe in enumerate(probes):
        later = probes[min(position + _AHEAD, len(probes) - 1)]
        for stage in range(open_stages[later]):
            if ballots[later, stage] != leaders[later, stage]:
                simd.prefetch(others, (later, stage), ballots[later, stage])
        needed = 0
        for stage in range(open_stages[probe]):
            if not is_open[probe, stage]:
                continue
            at = probe, stage
            palm = ballots[at]
            if palm == leaders[at]:
                lead[at] += 1
            else:
                others[probe, stage, palm] += 1
                votes = others[probe, stage, palm]
                runner_up[at] = max(runner_up[at], min(votes, lead[at]))
                if votes > lead[at]:
                    others[probe, stage, leaders[at]] = lead[at]
                    leaders[at], lead[at] = palm, votes
            if lead[at] - runner_up[at] >= to_come:
                is_open[at] = False
            else:
                needed = stage + 1
        changed |= needed != open_stages[probe]
        open_stages[probe] = needed
    return changed
