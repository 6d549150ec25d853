"""Count billions of impostor scores against every genuine score, without keeping or sorting them.

An error rate at any threshold needs only how many impostor scores reach each genuine one. An even
grid of bins finds a score's place at once, and is cut again wherever a genuine score lies.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rsmdask.compiled import compiled, inlined

_BINS = 1 << 18  # the counts of those in use stay in the cache
_IS_CUT = np.uint32(1 << 31)  # a flag in an even bin's count
_RUN = 1024  # scores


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

    def count(self, tiles: Iterable[np.ndarray]) -> np.ndarray:
        """How many of the tiles' finite scores, fewer than 2**31 in all, lie in each bin."""
        counts = np.zeros(_BINS + len(self.cuts) - 1, np.uint32)
        is_cut = np.diff(self.first_cut, append=len(self.cuts) - 1) > 0
        even = np.where(is_cut, _IS_CUT, np.uint32(0))
        for tile in tiles:
            # Scores in a bin that is cut are set aside. In order, they find their places quickly.
            aside = _count_even(tile.ravel("K"), self.low, self.scale, even)
            aside.sort()
            _count_cut(aside, self.low, self.scale, self.cuts, self.first_cut, counts)
        counts[(np.arange(_BINS) + self.first_cut)[~is_cut]] = even[~is_cut]
        return counts

    def edges(self) -> np.ndarray:
        """The lower end of each bin."""
        even = self.low + np.arange(_BINS) / self.scale
        return np.maximum.accumulate(np.insert(self.cuts[:-1], self.first_cut.astype(int), even))


@inlined
def _even_bin(score: float, low: float, scale: float) -> np.uint32:
    return np.uint32(np.int32(min(max((np.float64(score) - low) * scale, 0), _BINS - 1)))


@compiled
def _count_even(scores: np.ndarray, low: float, scale: float, counts: np.ndarray) -> np.ndarray:
    aside, count, bins = np.empty_like(scores), np.uintp(0), np.empty(_RUN, np.uint32)
    for start in range(0, len(scores), _RUN):
        run = scores[start : start + _RUN]
        for index in range(len(run)):  # a loop of its own, which becomes vector code
            bins[index] = _even_bin(run[index], low, scale)
        for index in range(len(run)):
            before = counts[bins[index]]
            counts[bins[index]] = before + np.uint32(1)
            aside[count] = run[index]  # and is overwritten unless it counts, which spares a branch
            count += np.uintp(before >= _IS_CUT)
    return aside[:count]


@compiled
def _count_cut(
    scores: np.ndarray,
    low: float,
    scale: float,
    cuts: np.ndarray,
    first_cut: np.ndarray,
    counts: np.ndarray,
) -> None:
    cut = np.uint32(0)
    for index in range(len(scores)):
        even = _even_bin(scores[index], low, scale)
        cut = max(cut, first_cut[even])
        while cuts[cut] <= scores[index]:
            cut = np.uint32(cut + 1)
        counts[even + cut] += 1
