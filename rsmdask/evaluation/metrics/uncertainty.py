"""Intervals and paired tests. Their unit is the palm, since a palm's probes are correlated."""

import math
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

RESAMPLES = 2000
TAIL = 0.025  # on each side of an interval

_MOST_EXACT_PALMS = 60
_MOST_WEIGHTS = 1 << 21
_EER_LEVELS = 128


def accuracy_interval(errors: np.ndarray, probes: np.ndarray, repeats: int) -> np.ndarray:
    """The 95% bootstrap interval, from each palm's counts over all repeats."""
    return 1 - _interval(_resampled_rates(errors[:, None], probes)[:, 0], probes, repeats)[::-1]


def eer_interval(eer: float, fmrs: np.ndarray, palms: np.ndarray, repeats: int) -> np.ndarray:
    """The same, from each probe's palm and the FMR at its genuine score.

    Only the genuine scores are resampled: the impostor scores are far more, and held fixed.
    """
    if np.isnan(eer):
        return np.full(2, np.nan)
    probes = np.bincount(palms)
    # The worst probes decide the EER: it is the highest FMR that as large a share of them reach.
    worst = min(len(fmrs), int(2 * eer * len(fmrs)) + 8 * probes.max())
    places = np.linspace(0, np.sqrt(worst - 1), _EER_LEVELS) ** 2
    levels = np.unique(np.sort(fmrs)[-1 - places.astype(int)])
    reached = np.searchsorted(levels, fmrs, "right")
    counts = np.bincount(palms * (len(levels) + 1) + reached, None, len(probes) * (len(levels) + 1))
    at_least = counts.reshape(len(probes), -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]
    eers = np.minimum(_resampled_rates(at_least, probes), levels).max(axis=1)
    low, high = _interval(eers, probes, repeats)
    return np.array([min(low, eer), max(high, eer)])


def paired_p_value(differences: np.ndarray) -> float:
    """The two-sided chance of so large a total, were each palm's difference as likely reversed."""
    sizes = np.abs(differences[differences != 0])
    total = abs(int(differences.sum()))
    if not total:
        return 1.0
    step = int(np.gcd.reduce(sizes))  # repeats that agree multiply every count
    sizes, total = sizes // step, total // step
    if len(sizes) > _MOST_EXACT_PALMS:
        return math.erfc((total - 1) / math.sqrt(2 * np.square(sizes, dtype=float).sum()))
    chances = np.zeros(sizes.sum() + 1)  # of each sum of the differences that are reversed
    chances[0] = 1
    for size in sizes.tolist():
        chances[size:] += chances[:-size]
    return float(chances[: (sizes.sum() - total) // 2 + 1].sum() / 2.0 ** (len(sizes) - 1))


def paired_p_values(errors: np.ndarray) -> np.ndarray:
    """(method, rival) p-values from (method, palm) errors. A method of NaN gets NaN."""
    p_values = np.full((len(errors), len(errors)), np.nan)
    for one, other in combinations_with_replacement(np.flatnonzero(~np.isnan(errors[:, 0])), 2):
        differences = (errors[one] - errors[other]).astype(int)
        p_values[one, other] = p_values[other, one] = paired_p_value(differences)
    return p_values


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for their number, by Holm's step-down rule. NaN is not counted."""
    order = np.argsort(p_values)
    left = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    corrected = np.empty(len(order))
    corrected[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * left))
    return corrected


def _interval(error_rates: np.ndarray, probes: np.ndarray, repeats: int) -> np.ndarray:
    """Resampling no errors leaves no doubt, so the upper end is at least the binomial one."""
    low, high = np.quantile(error_rates, [TAIL, 1 - TAIL])
    return np.array([low, max(high, 1 - TAIL ** (repeats / probes.sum()))])


def _resampled_rates(counts: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """(resample, column) shares of the probes, from (palm, column) counts."""
    columns = np.c_[counts, probes][probes > 0].astype(float)  # whole numbers: BLAS adds exactly
    totals = np.concatenate(
        [weights.astype(float) @ columns for weights in _resamples(len(columns))]
    )
    return totals[:, :-1] / totals[:, -1:]


@lru_cache(maxsize=2)
def _resamples(palms: int) -> list[np.ndarray]:
    """Batches of how often each (resample, palm) is drawn. They are the same for every method."""
    step, batches = max(1, _MOST_WEIGHTS // palms), []
    for first in range(0, RESAMPLES, step):
        count = min(step, RESAMPLES - first)
        drawn = np.random.default_rng(first).integers(palms, size=(count, palms))
        drawn += palms * np.arange(count)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=count * palms).reshape(count, palms)
        batches.append(weights.astype(np.uint8))  # about 1 each, and at most `palms`
    return batches
