"""Nearly incoherent random subspaces.

For orthonormal columns the paper's coherence is the size of two sets' overlap. Even use of the
columns makes the mean overlap least, and even use of their pairs does the same for its square.
"""

import itertools
import math

import numpy as np

from rsmdask.compiled import compiled


def draw_subspaces(d: int, N: int, L: int, seed: int, repeat: int = 0) -> np.ndarray:
    """L sorted sets of N of the d columns, (L, N). A longer draw starts with the shorter one.

    No set comes twice until all have come once.

    >>> np.bincount(draw_subspaces(d=6, N=2, L=15, seed=0).ravel())
    array([5, 5, 5, 5, 5, 5])
    """
    random = np.random.default_rng([seed, repeat, d, N])
    # Choosing the few columns to leave out balances better than choosing the many to keep.
    size = min(N, d - N)
    possible = math.comb(d, N)
    together = np.zeros((d, d))
    chosen = np.zeros((L, d), bool)
    seen: set[bytes] = set()
    for columns in chosen:
        if len(seen) == possible:
            seen.clear()
        for attempt in itertools.count():
            _choose_least_used(together, random.random(d), 0.05 * attempt, size, columns)
            if columns.tobytes() not in seen:
                break
        seen.add(columns.tobytes())
        _count_use(together, columns)
    return np.nonzero(chosen if size == N else ~chosen)[1].reshape(L, N).copy()


@compiled
def _choose_least_used(
    together: np.ndarray, luck: np.ndarray, disorder: float, size: int, chosen: np.ndarray
) -> None:
    """Pick by use, then by use beside the columns already picked, then by luck.

    ``disorder`` lets luck outweigh use, to get away from a set that has been drawn.
    """
    d = len(chosen)
    chosen[:] = False
    company = np.zeros(d)
    for picked in range(size):
        best, least = 0, np.inf
        for column in range(d):
            use = together[column, column]
            share = (company[column] + luck[column]) / (picked * use + 1)  # below 1
            cost = use + share + disorder * luck[column]
            if cost < least and not chosen[column]:
                best, least = column, cost
        chosen[best] = True
        for column in range(d):
            company[column] += together[best, column]


@compiled
def _count_use(together: np.ndarray, chosen: np.ndarray) -> None:
    for first in range(len(chosen)):
        if chosen[first]:
            for second in range(len(chosen)):
                together[first, second] += chosen[second]
