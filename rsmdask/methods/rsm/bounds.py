"""Lower bounds that rule out most of the gallery at a fraction of a distance's cost.

2DPCA and 2DLDA leave the features nearly uncorrelated, so those of most variance are as good as
principal directions, and need no rotation. The distance over these *terms* alone is a lower bound
for the m that holds them, and for every larger m. It is computed as ``|g|^2 - 2 x.g`` in 16-bit
integers, two to a lane, and looked at in a few *checks*, each of which serves a run of m values.

Clipping the terms can only shorten a distance, and rounding lengthens it by at most one a term.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods.rsm.features import LANES

TILE = 32  # gallery samples whose bounds share a word of marks
FARTHEST = 2**31 - 1

_NONE = -1  # fills half of a pair
_FEWEST_TERMS = 4  # worth a check of their own
_VARIANCE_SAMPLES = 96
_DEVIATIONS = 4  # of the strongest term, that fit without clipping


class Bounds(NamedTuple):
    """The plan for one subspace. Each check has rows of paired terms, then a row of norms."""

    pairs: np.ndarray  # (row, 2) places in a sample's flattened features
    norm_rows: np.ndarray  # (check,)
    check_of: np.ndarray  # (m,) the check that serves each m
    scale: float  # from features to integers
    largest: float  # integer, such that no sum overflows
    tiles: np.ndarray  # (tile, row, sample): the gallery's side of the product


def most_rows(N: int, m_values: np.ndarray) -> int:
    return N * m_values[-1] // 2 + 2 * len(m_values)


def plan(
    features: np.ndarray, samples: int, m_values: np.ndarray, unexplained: float, buffer: np.ndarray
) -> Bounds:
    """Choose terms that leave out at most this share of the gallery's variance at each m.

    ``features`` are padded to whole tiles. ``buffer`` has room for `most_rows` of each tile.
    """
    N, flat = features.shape[2], features.reshape(len(features), -1)
    variance = _variance(flat[:samples])
    strongest = np.argsort(-variance)
    pairs = np.full((most_rows(N, m_values), 2), _NONE)
    norm_rows, check_of = np.zeros((2, len(m_values)), np.intp)
    rows = _choose_terms(variance, strongest, m_values, N, unexplained, pairs, norm_rows, check_of)

    largest = float(min(16_000, math.isqrt(FARTHEST // (6 * rows))))
    scale = largest / (_DEVIATIONS * math.sqrt(variance[strongest[0]]) + 1e-12)
    tiles = buffer[: -(-samples // TILE) * rows * TILE].reshape(-1, rows, TILE)
    bounds = Bounds(pairs, norm_rows[: check_of[-1] + 1], check_of, scale, largest, tiles)
    _pack_gallery(bounds, flat, samples)
    return bounds


@compiled
def _variance(features: np.ndarray) -> np.ndarray:
    """Of each feature, from an even sample of the gallery. It steers speed, not answers."""
    total = np.zeros(features.shape[1], np.float32)
    samples = range(0, len(features), max(1, len(features) // _VARIANCE_SAMPLES))
    share = np.float32(1 / len(samples))
    for sample in samples:
        for place in range(len(total)):
            total[place] += share * features[sample, place] ** 2
    return total


@compiled
def _choose_terms(
    variance: np.ndarray,
    strongest: np.ndarray,
    m_values: np.ndarray,
    N: int,
    unexplained: float,
    pairs: np.ndarray,
    norm_rows: np.ndarray,
    check_of: np.ndarray,
) -> int:
    direction = np.empty(len(variance), np.intp)
    for place in range(len(variance)):
        direction[place] = place // (N * LANES) * LANES + place % LANES
    taken = np.zeros(len(variance), np.bool_)
    rows, check, explained = 0, -1, 0.0
    for stage, m in enumerate(m_values):
        total = 0.0
        for place in range(len(variance)):
            total += variance[place] * (direction[place] < m)
        wanted, terms = total * (1 - unexplained), 0
        if check < 0 or explained < wanted:
            for place in strongest:
                if explained >= wanted and terms >= _FEWEST_TERMS and terms % 2 == 0:
                    break
                if direction[place] < m and not taken[place]:
                    pairs[rows + terms // 2, terms % 2], taken[place] = place, True
                    explained += variance[place]
                    terms += 1
            check += 1
            norm_rows[check] = rows + (terms + 1) // 2
            rows = norm_rows[check] + 1
        check_of[stage] = check
    return rows


@inlined
def _rounded(value: Any, largest: Any) -> np.int32:
    return np.int32(np.rint(min(max(value, -largest), largest)))


@compiled
def pack(
    bounds: Bounds, features: np.ndarray, checks: int, factor: int, packed: np.ndarray
) -> None:
    """Fill (row, sample) with ``factor`` times the terms, and their squared norm in each check."""
    pairs, count = bounds.pairs, packed.shape[1]
    scale, largest = np.float32(bounds.scale), np.float32(bounds.largest)
    values = np.zeros((2, count), np.float32)
    row = 0
    for norm_row in bounds.norm_rows[:checks]:
        norms = packed[norm_row]
        norms[:] = 0
        while row < norm_row:
            for half in range(2):
                place = pairs[row, half]
                for sample in range(count):
                    values[half, sample] = (
                        features[sample, np.uintp(place)] if place != _NONE else 0
                    )
            for sample in range(count):
                low = _rounded(values[0, sample] * scale, largest)
                high = _rounded(values[1, sample] * scale, largest)
                packed[row, sample] = (factor * low & 0xFFFF) | factor * high << 16
                norms[sample] += low * low + high * high
            row += 1
        row += 1


@compiled
def _pack_gallery(bounds: Bounds, features: np.ndarray, samples: int) -> None:
    tiles = bounds.tiles
    for tile in range(len(tiles)):
        pack(bounds, features[tile * TILE :], len(bounds.norm_rows), -2, tiles[tile])
    for lane in range(samples - (len(tiles) - 1) * TILE, TILE):  # an empty lane is never in reach
        tiles[-1, :, lane] = 0
        tiles[-1, bounds.norm_rows[0], lane] = FARTHEST
