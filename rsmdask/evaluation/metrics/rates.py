"""Error rates as the threshold moves. A score at the threshold is a match."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.evaluation.metrics.selection import sorted_at
from rsmdask.storage.results import Checkpoint

EXACT_IMPOSTORS = 4096  # of each block, the highest
_STRATUM = 0.002  # below them, a score stands for this share of those above it


def _ten_a_decade(lowest: int) -> np.ndarray:
    """Rounded, so that ``sel(fmr=0.001)`` finds its value."""
    return np.array([float(f"{rate:.3g}") for rate in np.logspace(lowest, 0, 1 - 10 * lowest)])


FMR, FPIR = _ten_a_decade(-6), _ten_a_decade(-4)
FAR = np.array([1e-3, 1e-4, 1e-5, 1e-6])  # where papers quote the TAR


def joined(blocks: Sequence[Checkpoint], name: str) -> np.ndarray:
    return np.concatenate([block[name] for block in blocks])


def cmc(ranks: np.ndarray, longest: int) -> np.ndarray:
    """The share of probes whose palm is among the first 1, 2, ... ``longest``."""
    return np.bincount(ranks, minlength=longest + 1)[1 : longest + 1].cumsum() / len(ranks)


def condense(scores: np.ndarray, own: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """A block's genuine ``scores[own]``, and a few thousand impostor scores that stand for all.

    Each is the median of a stratum of ranks, so a count of false matches is exact up to
    `EXACT_IMPOSTORS`, and within 0.1% beyond.
    """
    genuine, impostor = scores[own], scores.copy()
    impostor[own] = scores.min()  # below every rank that is asked for
    edges = _strata(impostors := scores.size - len(genuine))
    medians = scores.size - 1 - (edges[:-1] + edges[1:] - 1) // 2
    return {
        f"{prefix}genuine": genuine,
        f"{prefix}impostor_strata": sorted_at(impostor.ravel(), medians),
        f"{prefix}impostors": np.array(impostors),
    }


def moments(scores: np.ndarray) -> np.ndarray:
    """The count, the sum and the sum of squares of (probe, sample) scores."""
    sums, squares = np.zeros((2, scores.shape[1]))
    _add_columns(np.ascontiguousarray(scores), sums, squares)
    return np.array([scores.size, sums.sum(), squares.sum()])


@compiled
def _add_columns(scores: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    for row in range(len(scores)):
        for column in range(len(sums)):
            score = np.float64(scores[row, column])
            sums[column] += score
            squares[column] += score * score


def _strata(count: int) -> np.ndarray:
    """Edges among the ranks from 0, the highest score, to ``count``."""
    edges = _all_strata()
    return np.append(edges[: np.searchsorted(edges, count)], count)


@cache
def _all_strata() -> np.ndarray:
    edges = list(range(EXACT_IMPOSTORS + 1))
    while edges[-1] < 2**32:
        edges.append(edges[-1] + int(edges[-1] * _STRATUM))
    return np.array(edges)


@dataclass(frozen=True)
class Tradeoff:
    """Misses against false alarms, as the threshold moves."""

    genuine: np.ndarray  # rising
    impostor: np.ndarray  # rising
    alarms: np.ndarray  # how many impostor scores each stands for with those after it; then 0

    @classmethod
    def of_blocks(cls, blocks: Sequence[Checkpoint], prefix: str = "") -> "Tradeoff":
        """Verification, from what `condense` kept."""
        impostor = joined(blocks, f"{prefix}impostor_strata")
        sizes = [np.diff(_strata(int(block[f"{prefix}impostors"]))) for block in blocks]
        order = np.argsort(impostor)
        alarms = np.r_[np.concatenate(sizes)[order][::-1].cumsum()[::-1], 0]
        return cls(np.sort(joined(blocks, f"{prefix}genuine")), impostor[order], alarms)

    @classmethod
    def of_counts(cls, genuine: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> "Tradeoff":
        """From the impostor scores between rising ``edges``, among which is every genuine score.

        The bin where the two rates cross is cut there, as if its scores were evenly spread.
        """
        genuine, alarms = np.sort(genuine), np.r_[counts[::-1].cumsum()[::-1], 0]
        even = np.rint(np.searchsorted(genuine, edges, "right") / len(genuine) * alarms[0])
        is_wide = np.nextafter(edges, np.inf) < np.r_[edges[1:], -np.inf]
        is_crossed = (alarms[:-1] > even) & (even > alarms[1:]) & is_wide
        for at in np.flatnonzero(is_crossed)[:1].tolist():
            cut = edges[at] + (edges[at + 1] - edges[at]) * (alarms[at] - even[at]) / counts[at]
            edges, alarms = np.insert(edges, at + 1, cut), np.insert(alarms, at + 1, even[at])
        is_used = np.diff(alarms) < 0
        return cls(genuine, edges[is_used], np.r_[alarms[:-1][is_used], 0])

    @classmethod
    def of_searches(
        cls, genuine: np.ndarray, best_impostor: np.ndarray, is_right: np.ndarray
    ) -> "Tradeoff":
        """Open-set identification: each probe is searched with its palm enrolled, and without."""
        strangers = np.sort(best_impostor[np.isfinite(best_impostor)])
        found = np.sort(np.where(is_right, genuine, -np.inf))
        return cls(found, strangers, np.arange(len(strangers), -1, -1))

    def alarm_rates(self, thresholds: np.ndarray) -> np.ndarray:
        """FMR or FPIR. A gallery of one palm has no impostors, and gives NaN."""
        return self.alarms[np.searchsorted(self.impostor, thresholds)] / (self.alarms[0] or np.nan)

    def miss_rates(self, thresholds: np.ndarray) -> np.ndarray:
        """FNMR or FNIR."""
        return np.searchsorted(self.genuine, thresholds) / len(self.genuine)

    def equal_error(self) -> tuple[float, float]:
        """The mean of the two rates at the score where they are closest, and that score."""

        def is_past(threshold: np.ndarray) -> bool:
            return bool(self.miss_rates(threshold) >= self.alarm_rates(threshold))

        near = []
        for scores in (self.genuine, self.impostor):  # one rate falls as the other rises
            crossing = bisect(scores, False, key=is_past)
            near.append(scores[max(0, crossing - 1) : crossing + 1])
        thresholds = np.sort(np.hstack([*near, np.inf]))
        alarms, misses = self.alarm_rates(thresholds), self.miss_rates(thresholds)
        closest = np.abs(alarms - misses).argmin()
        rate = float(alarms[closest] + misses[closest]) / 2
        return rate, float(thresholds[closest]) if self.alarms[0] else np.nan

    def misses_at(self, rates: np.ndarray) -> np.ndarray:
        """The least miss rate within each alarm rate; NaN where that is less than one impostor."""
        allowed = np.floor(rates * self.alarms[0] + 1e-9)
        # The threshold lies just above the highest impostor score that must be refused.
        refused = np.searchsorted(-self.alarms, -allowed)
        highest = np.r_[-np.inf, self.impostor][refused]
        misses = np.searchsorted(self.genuine, highest, "right") / len(self.genuine)
        return np.where(allowed > 0, misses, np.nan)
