"""A few thousand order statistics of millions of scores, without sorting them all."""

import numpy as np

from rsmdask.compiled import compiled

_MOST_BINS = 1 << 17  # their counts stay in the cache
_FEWEST_VALUES = 1 << 18


def sorted_at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """``np.sort(values)[places]``, by sorting only the bins of a histogram that hold those.

    >>> sorted_at(np.array([5.0, 1.0, 3.0]), np.array([2, 0]))
    array([5., 1.])
    """
    least = float(values.min())
    span = float(values.max()) - least
    if len(values) < _FEWEST_VALUES or not 1e-300 < span < np.inf:
        return np.sort(values)[places]
    scale = (_MOST_BINS - 1) / span
    counts = _count(values, least, scale)
    bins = np.searchsorted(counts.cumsum(dtype=np.intp), places, "right")
    is_wanted = np.zeros(_MOST_BINS, np.uint8)
    is_wanted[bins] = 1
    kept = _keep(values, least, scale, is_wanted)
    kept.sort()
    return kept[places - np.where(is_wanted, 0, counts).cumsum(dtype=np.intp)[bins]]


@compiled
def _count(values: np.ndarray, least: float, scale: float) -> np.ndarray:
    counts = np.zeros(_MOST_BINS, np.uint32)
    for i in range(len(values)):
        counts[np.uint32((values[i] - least) * scale)] += 1
    return counts


@compiled
def _keep(values: np.ndarray, least: float, scale: float, is_wanted: np.ndarray) -> np.ndarray:
    kept, count = np.empty_like(values), np.uintp(0)
    for i in range(len(values)):
        kept[count] = values[i]  # and is overwritten unless it counts, which spares a branch
        count += is_wanted[np.uint32((values[i] - least) * scale)]
    return kept[:count]
