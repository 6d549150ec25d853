"""Count billions of impostor scores against every genuine score, without keeping or sorting them.

An error rate at any threshold needs only how many impostor scores reach each genuine one. An even
grid of bins finds a score's place at once, and is cut again wherever a genuine score lies.
"""

from dataclasses import dataclass

import numpy as np

from rsmdask.compiled import compiled

_BINS = 1 << 17  # their counts stay in the cache


@dataclass(frozen=True)
class ScoreBins:
    low: float
    scale: float  # even bins in a unit of score
    cuts: np.ndarray  # each genuine score and the float after it, rising, then infinity
    first_cut: np.ndarray  # (even bin,) how many cuts lie in the bins below

    @classmethod
    def of(cls, genuine: np.ndarray, low: float, high: float) -> "ScoreBins":
        """For scores from about ``low`` to ``high``. Others are counted in the outer bins."""
        margin = (high - low) / 2 or 1
        low, scale = low - margin, _BINS / (4 * margin)
        distinct = np.unique(genuine).astype(np.float64)
        cuts = np.union1d(distinct, np.nextafter(distinct, np.inf))
        bins = ((cuts - low) * scale).astype(np.int64)
        first_cut = np.searchsorted(bins, np.arange(_BINS)).astype(np.uint32)
        return cls(low, scale, np.append(cuts, np.inf), first_cut)

    def zeros(self) -> np.ndarray:
        return np.zeros(_BINS + len(self.cuts) - 1, np.uint32)

    def count(self, scores: np.ndarray, counts: np.ndarray) -> None:
        """Add finite ``scores`` to the ``counts`` of their bins."""
        _count(scores.ravel("K"), self.low, self.scale, self.cuts, self.first_cut, counts)

    def edges(self) -> np.ndarray:
        """The lower end of each bin."""
        even = self.low + np.arange(_BINS) / self.scale
        return np.maximum.accumulate(np.insert(self.cuts[:-1], self.first_cut.astype(int), even))


@compiled
def _count(
    scores: np.ndarray,
    low: float,
    scale: float,
    cuts: np.ndarray,
    first_cut: np.ndarray,
    counts: np.ndarray,
) -> None:
    for index in range(len(scores)):
        score = np.float64(scores[index])
        even = np.uint32(min(max((score - low) * scale, 0), _BINS - 1))
        cut = np.uint64(first_cut[even])
        while cuts[cut] <= score:
            cut += np.uint64(1)
        counts[even + cut] += 1
