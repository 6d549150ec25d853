"""The two stages of `rsm-robust`, which are its matcher's own."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from rsmdask.methods.contract import Decision, Matcher
from rsmdask.methods.robust import templates
from rsmdask.methods.robust.ballots import FINALISTS
from rsmdask.methods.robust.matcher import CLEAR_LEAD, Candidates, RobustMatcher
from rsmdask.methods.robust.shortlist import best_of_palms
from rsmdask.methods.twostage.contract import Compared, Quota, Stages

_QUOTAS = (Quota(20, 2), Quota(24, 2), Quota(32, 2))


class RobustStages(Stages):
    clear_lead = CLEAR_LEAD
    real_strangers = (0.21, 0.016)

    def __init__(self, matcher: RobustMatcher) -> None:
        self.matcher = matcher
        self.quotas = tuple(_QUOTAS[min(tier, 2)] for tier in range(len(matcher.poses)))

    @staticmethod
    def encode(prepared: np.ndarray) -> np.ndarray:
        return templates.pack(prepared)

    @staticmethod
    def decode(packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return templates.unpack(packed, shape[0])

    @classmethod
    def of(cls, matcher: Matcher, prepared: np.ndarray) -> Self:
        assert isinstance(matcher, RobustMatcher)
        return cls(matcher)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.matcher.arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(RobustMatcher.from_arrays(arrays))

    def embed(self, templates: np.ndarray) -> np.ndarray:
        return self.matcher.embed(templates)

    def queries(self, probes: np.ndarray, tier: int) -> np.ndarray:
        return self.matcher.queries(probes, self.matcher.poses[tier])

    def sift(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, count: int
    ) -> np.ndarray:
        scores = self.matcher.score(probes, gallery)
        return best_of_palms(scores, np.broadcast_to(palms, scores.shape), max(count, FINALISTS))

    def compare(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        samples: np.ndarray,
        start: tuple[int, np.ndarray] | None = None,
    ) -> Compared:
        if start is None:
            return Compared(*self.matcher.compare(probes, gallery, samples))
        tier, poses = self.matcher.poses[start[0]], start[1]
        return Compared(*self.matcher.align(probes, gallery, samples, tier, poses))

    def vote(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Compared
    ) -> Decision:
        rows = np.arange(len(probes))
        places = best_of_palms(compared.scores, palms[compared.samples], FINALISTS)
        finalists = Candidates(*compared).best(palms, FINALISTS)
        winners, counts = self.matcher.vote(probes, gallery, finalists)
        votes = np.zeros(compared.samples.shape, counts.dtype)
        np.add.at(votes, (rows[:, None], places), counts)
        return Decision(places[rows, winners], votes)
