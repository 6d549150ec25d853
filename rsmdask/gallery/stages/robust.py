"""The two stages of `rsm-robust`, which are its matcher's own."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from rsmdask.gallery.stages.contract import Stages
from rsmdask.methods.contract import Decision, Matcher
from rsmdask.methods.robust import templates
from rsmdask.methods.robust.ballots import FINALISTS
from rsmdask.methods.robust.matcher import CLEAR_LEAD, Candidates, RobustMatcher
from rsmdask.methods.robust.shortlist import Quota, best_of_palms

_QUOTAS = (Quota(20, 2), Quota(24, 2), Quota(32, 2))


class RobustStages(Stages):
    clear_lead = CLEAR_LEAD
    real_strangers = (0.21, 0.016)

    def __init__(self, matcher: RobustMatcher) -> None:
        self.matcher = matcher
        self.quotas = _QUOTAS[: len(matcher.poses)]

    @staticmethod
    def encode(prepared: np.ndarray) -> np.ndarray:
        return templates.pack(prepared)

    @staticmethod
    def decode(packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return templates.unpack(packed, shape[0])

    @classmethod
    def of(cls, matcher: Matcher, prepared: np.ndarray, palms: np.ndarray) -> Self:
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

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self.matcher.score(probes, gallery)

    def compare(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        samples: np.ndarray,
        start: tuple[int, np.ndarray] | None = None,
    ) -> Candidates:
        if start is None:
            return self.matcher.compare(probes, gallery, samples)
        tier, poses = start
        return self.matcher.align(probes, gallery, samples, self.matcher.poses[tier], poses)

    def vote(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        rows = np.arange(len(probes))
        places = best_of_palms(compared.scores, palms[compared.samples], FINALISTS)
        finalists = compared.best(palms, FINALISTS)
        winners, counts = self.matcher.vote(probes, gallery, finalists)
        votes = np.zeros(compared.samples.shape, counts.dtype)
        np.add.at(votes, (rows[:, None], places), counts)
        return Decision(places[rows, winners], votes)
