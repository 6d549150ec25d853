"""The steps of a two-stage search. They stand apart, so that a gallery can spread them."""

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
    """Of each tier's shortlist. A probe goes on to the next tier until it has a clear leader."""

    shortlists: ClassVar[bool] = True
    """If not, every search is exhaustive."""

    clear_lead: ClassVar[float] = 0

    real_strangers: ClassVar[tuple[float, float]]
    """The level and the slope of non-mated scores on real sensors; see `gallery.thresholds`."""

    @staticmethod
    @abstractmethod
    def encode(prepared: np.ndarray) -> np.ndarray: ...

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
        """int8 (sample, EMBEDDING)."""

    def queries(self, probes: np.ndarray, tier: int) -> np.ndarray:
        """int8 (probe, pose, EMBEDDING)."""
        return self.embed(probes)[:, None]

    @abstractmethod
    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """The float32 (probe, sample) cosines that `compare` gives from every pose."""

    def sift(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, count: int
    ) -> np.ndarray:
        """By no shortcut, the (probe, place) samples, or -1, that could win or rank in ``count``.

        What is sifted from the parts of a gallery holds what would be sifted from the whole.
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
        """Score (probe, place) samples, or -1, from a tier and poses in it, or from every pose."""

    @abstractmethod
    def vote(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        """A place of each probe's winning palm, and (probe, place) votes that sum to L."""


def unaligned(samples: np.ndarray, scores: ArrayLike) -> Candidates:
    """What `compare` gives where nothing is warped: (probe, place) samples, or -1, and scores."""
    scores = np.where(samples >= 0, scores, -np.inf).astype(np.float32)
    return Candidates.none(*samples.shape)._replace(samples=samples, scores=scores)
