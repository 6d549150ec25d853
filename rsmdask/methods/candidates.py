"""The few samples that each probe is compared with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rsmdask import methods
from rsmdask.records import joined, taken


class Candidates(NamedTuple):
    """Some samples for each probe. A place without one has sample -1 and score -inf.

    Attributes
    ----------
    samples, scores
        (probe, place).
    warps
        (probe, place, 2, 6): how each sample was aligned, if the method aligns.

    Examples
    --------
    >>> found = Candidates.of(np.array([[0, 1, 2]]), [[0.2, 0.9, 0.5]])
    >>> found.best(palms=np.array([0, 1, 1]), count=2).samples
    array([[1, 0]])
    """

    samples: np.ndarray
    scores: np.ndarray
    warps: np.ndarray

    @classmethod
    def of(cls, samples: np.ndarray, scores: ArrayLike) -> "Candidates":
        """Samples that were scored as they lie."""
        unwarped = np.zeros((*samples.shape, 2, 6), np.float32)
        return cls(samples, np.where(samples >= 0, scores, -np.inf), unwarped)

    @classmethod
    def none(cls, probes: int, places: int) -> "Candidates":
        """Empty places, with float32 scores."""
        return cls.of(np.full((probes, places), -1), np.float32(0))

    def best(self, palms: np.ndarray, count: int, *others: "Candidates") -> "Candidates":
        """The best sample of the ``count`` best palms, here or in ``others``, best first."""
        pooled = joined([self, *others, Candidates.none(len(self.samples), 1)], axis=1)
        places = methods.shortlist.best_of_palms(pooled.scores, palms[pooled.samples], count)
        return taken(pooled, (np.arange(len(places))[:, None], places))
