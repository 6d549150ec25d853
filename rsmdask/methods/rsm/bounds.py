"""Lower bounds that rule out most of the gallery at a fraction of a distance's cost.

2DPCA and 2DLDA leave the features nearly uncorrelated, so those of most variance are as good as
principal directions, and need no rotation. The distance over them alone is a lower bound for the
m that holds them, and for every larger m. Here it is a matrix product,
``|g|^2 - 2 x.g``, that stops at a few *checks*, each of which serves a run of m values.
"""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import LANES

TILE = 32  # gallery samples whose bounds share a word of marks
NORM = -1  # the term that holds |g|^2 of the features since the last check

_FEWEST_TERMS = 4  # worth a check of their own
_VARIANCE_SAMPLES = 96


class Bounds(NamedTuple):
    """The plan for one subspace, in buffers that serve them all."""

    terms: np.ndarray  # (term,) places in a sample's flattened features, or NORM
    ends: np.ndarray  # (check,) the terms up to each check
    check_of: np.ndarray  # (m,) the check that serves each m
    buffer: np.ndarray  # room for the gallery's side of the product

    @classmethod
    def empty(cls, samples: int, N: int, m_values: np.ndarray) -> "Bounds":
        most = N * m_values[-1] + len(m_values)
        per_m = np.zeros(len(m_values), np.intp)
        buffer = simd.aligned_zeros(-(-samples // TILE) * most * TILE)
        return cls(np.zeros(most, np.intp), per_m, per_m.copy(), buffer)


def plan(
    bounds: Bounds, features: np.ndarray, m_values: np.ndarray, unexplained: float
) -> np.ndarray:
    """Choose terms that leave out at most this share of the variance at each m.

    Returns the gallery's side of the product, (tile, term, sample).
    """
    variance = _variance(features)
    count = _choose_terms(
        bounds, variance, np.argsort(-variance), m_values, features.shape[2], unexplained
    )
    shape = (-(-len(features) // TILE), count, TILE)
    tiles = bounds.buffer[: shape[0] * count * TILE].reshape(shape)
    _pack(features.reshape(len(features), -1), bounds.terms, tiles)
    return tiles


@compiled
def _variance(features: np.ndarray) -> np.ndarray:
    """Of each feature, from an even sample of the gallery. It steers speed, not answers."""
    flat = features.reshape(len(features), -1)
    total = np.zeros(flat.shape[1], np.float32)
    for sample in range(0, len(flat), max(1, len(flat) // _VARIANCE_SAMPLES)):
        for place in range(len(total)):
            total[place] += flat[sample, place] ** 2
    return total


@compiled
def _choose_terms(
    bounds: Bounds,
    variance: np.ndarray,
    strongest: np.ndarray,
    m_values: np.ndarray,
    N: int,
    unexplained: float,
) -> int:
    terms, ends, check_of, _ = bounds
    direction = np.empty(len(variance), np.intp)
    for place in range(len(variance)):
        direction[place] = place // (N * LANES) * LANES + place % LANES
    taken = np.zeros(len(variance), np.bool_)
    count, check, explained = 0, -1, 0.0
    for stage, m in enumerate(m_values):
        total = 0.0
        for place in range(len(variance)):
            total += variance[place] * (direction[place] < m)
        wanted, start = total * (1 - unexplained), count
        if check < 0 or explained < wanted:
            for place in strongest:
                if explained >= wanted and count - start >= _FEWEST_TERMS:
                    break
                if direction[place] < m and not taken[place]:
                    terms[count], taken[place] = place, True
                    explained += variance[place]
                    count += 1
            terms[count] = NORM
            count, check = count + 1, check + 1
            ends[check] = count
        check_of[stage] = check
    return count


@compiled
def _pack(features: np.ndarray, terms: np.ndarray, tiles: np.ndarray) -> None:
    norm = np.zeros(TILE, np.float32)
    for tile in range(len(tiles)):
        present = min(TILE, len(features) - tile * TILE)
        for term in range(tiles.shape[1]):
            place = terms[term]
            for lane in range(TILE):
                if lane >= present:  # an empty lane is infinitely far
                    tiles[tile, term, lane] = np.inf if place == NORM else 0
                elif place == NORM:
                    tiles[tile, term, lane], norm[lane] = norm[lane], 0
                else:
                    value = features[tile * TILE + lane, place]
                    tiles[tile, term, lane] = -2 * value
                    norm[lane] += value * value
