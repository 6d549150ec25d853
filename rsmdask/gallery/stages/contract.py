"""The steps of a two-stage search. They are separate, so that each can be a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rsmdask.methods.contract import Decision, Matcher
from rsmdask.methods.robust.matcher import Candidates
from rsmdask.methods.robust.shortlist import Quota, best_of_palms


class Stages(ABC):
    """A fitted model. Templates are (sample, byte) arrays that do not depend on it.

    Every step gives a probe the same answer whatever other probes and samples are beside it.
    """

    quotas: tuple[Quota, ...]
    """The size of each tier's shortlist. A probe goes on to the next until a palm leads clearly."""

    shortlists: ClassVar[bool] = True
    """If not, every search is exhaustive."""

    clear_lead: ClassVar[float] = 0
    """How far the best palm must score above the second to end a search before the last tier."""

    real_strangers: ClassVar[tuple[float, float]]
    """The level and the slope of non-mated scores on real sensors; see `gallery.thresholds`."""

    @staticmethod
    @abstractmethod
    def encode(prepared: np.ndarray) -> np.ndarray:
        """The (sample, byte) templates of prepared images."""

    @staticmethod
    @abstractmethod
    def decode(templates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The prepared images again, each of this (N1, N2) shape."""

    @classmethod
    @abstractmethod
    def of(cls, matcher: Matcher, prepared: np.ndarray, palms: np.ndarray) -> Self:
        """From a matcher and the samples that it was fitted on."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...

    @abstractmethod
    def embed(self, templates: np.ndarray) -> np.ndarray:
        """int8 (sample, EMBEDDING) short vectors, which the scan compares."""

    def queries(self, probes: np.ndarray, tier: int) -> np.ndarray:
        """The probes' int8 (probe, pose, EMBEDDING) embeddings at each pose of a tier."""
        return self.embed(probes)[:, None]

    @abstractmethod
    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """float32 (probe, sample) scores of all pairs, as `compare` gives with no ``start``."""

    def sift(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, count: int
    ) -> np.ndarray:
        """For an exhaustive search: the samples that could win, or rank among ``count`` palms.

        They are (probe, place), with -1 for an empty place. Sifting a gallery part by part keeps
        all that sifting it whole would.
        """
        return best_of_palms(self.score(probes, gallery), palms, count)

    @abstractmethod
    def compare(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        samples: np.ndarray,
        start: tuple[int, np.ndarray] | None = None,
    ) -> Candidates:
        """Score each probe against its (probe, place) samples, where -1 is an empty place.

        ``start`` is a tier, and each sample's pose in it. Without it, every pose is tried.
        """

    @abstractmethod
    def vote(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        """A place of each probe's winning palm, and (probe, place) votes that sum to L."""


def unaligned(samples: np.ndarray, scores: ArrayLike) -> Candidates:
    """What `compare` gives where nothing is warped: (probe, place) samples, or -1, and scores."""
    scores = np.where(samples >= 0, scores, -np.inf).astype(np.float32)
    return Candidates.none(*samples.shape)._replace(samples=samples, scores=scores)
