"""Finished float32 distances at every m, and how far rounding may have moved them.

A *pair* is ``sample * TILE + i``: a gallery sample, and probe i of a tile.
"""

from typing import Any

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import TILE, Layout
from rsmdask.methods.simd import LANES

# Kept of a probe, in this order: its least squared distance, the least of another palm, the palm.
FIELDS, SECOND, PALM = 3, 1, 2

_IN_ORDER = np.arange(LANES, dtype=np.int32)
_ROUNDOFF = 2.0**-24 * 1.1  # float32's, with room for second-order terms
_UNDERFLOW = 1e-17


@inlined
def _sample_of(pair: int) -> np.uintp:
    """Unsigned, which spares the care that a negative number would need."""
    return np.uintp(pair) // np.uintp(TILE)


@inlined
def _probe_of(pair: int) -> np.uintp:
    return np.uintp(pair) % np.uintp(TILE)


@compiled
def list_pairs(marks: np.ndarray, start: int, stop: int, pairs: np.ndarray) -> int:
    """From the flat (tile, probe) words of marks of these tiles, which it uses up.

    Marks are too random to branch on, so each word gives its lowest, and queues for the rest.
    """
    head = tail = 0
    for first in range(0, (stop - start) * TILE, LANES):
        bits = simd.load(marks, (first,), LANES)
        lowest = (start + first // TILE) * TILE * TILE + first % TILE
        simd.store(pairs, (tail,), simd.compress(simd.load(_IN_ORDER, (0,), LANES) + lowest, bits))
        simd.store(marks, (tail,), simd.compress(bits, bits))
        tail += simd.count_nonzero(bits)
    while head < tail:
        words, bits = simd.load(pairs, (head,), LANES), simd.load(marks, (head,), LANES)
        simd.store(pairs, (head,), words + simd.lowest_bits(bits) * TILE)
        head, rest = min(head + LANES, tail), bits & (bits - 1)
        simd.store(pairs, (tail,), simd.compress(words, rest))
        simd.store(marks, (tail,), simd.compress(rest, rest))
        tail += simd.count_nonzero(rest)
    return tail


@compiled
def finish(
    probes: np.ndarray,
    gallery: np.ndarray,
    pairs: np.ndarray,
    count: int,
    depth: int,
    lanes: int,
    distances: np.ndarray,
) -> None:
    """Fill (pair, lane) with the running sums of squares of the first ``count`` pairs.

    They are taken four at once, since one sum is a long wait. So the next three must be pairs too.
    """
    zeros = simd.zero_block(4, LANES)
    for lane in range(0, lanes, LANES):
        for first in range(0, count, 4):
            a, b = pairs[np.uintp(first)], pairs[np.uintp(first + 1)]
            c, d = pairs[np.uintp(first + 2)], pairs[np.uintp(first + 3)]
            ours = _probe_of(a), _probe_of(b), _probe_of(c), _probe_of(d)
            theirs = _sample_of(a), _sample_of(b), _sample_of(c), _sample_of(d)
            squares = zeros
            for slot in range(lane * depth, (lane + LANES) * depth, LANES):
                difference = simd.subtract(
                    simd.load_rows(probes, ours, slot, zeros),
                    simd.load_rows(gallery, theirs, slot, zeros),
                )
                squares = simd.multiply_add(difference, difference, squares)
            simd.store_block(distances, (first, lane), simd.running_sum(squares))
        for pair in range(count if lane else 0):
            sums = simd.load(distances, (pair, lane), LANES) + distances[pair, lane - 1]
            simd.store(distances, (pair, lane), sums)


@compiled
def keep_nearest(
    pairs: np.ndarray,
    count: int,
    distances: np.ndarray,
    palms: np.ndarray,
    lanes: int,
    nearest: np.ndarray,
) -> None:
    """Update (probe, field * lane) with what `finish` found."""
    for lane in range(0, lanes, LANES):
        at_second, at_palm = SECOND * distances.shape[1] + lane, PALM * distances.shape[1] + lane
        for pair in range(count):
            i, palm = _probe_of(pairs[pair]), palms[_sample_of(pairs[pair])]
            distance = simd.load(distances, (pair, lane), LANES)
            best, holder = (
                simd.load(nearest, (i, lane), LANES),
                simd.load(nearest, (i, at_palm), LANES),
            )
            rival = simd.where_equal(holder, palm, np.inf, simd.greatest(distance, best))
            second = simd.least(rival, simd.load(nearest, (i, at_second), LANES))
            simd.store(nearest, (i, at_second), second)
            simd.store(nearest, (i, at_palm), simd.where_less(distance, best, palm, holder))
            simd.store(nearest, (i, lane), simd.least(distance, best))


@inlined
def feature_error(probe_norms: Any, largest_norm: float, rows: int) -> Any:
    """How far rounding can move the difference of two samples' features in one direction."""
    return (probe_norms + largest_norm) * ((rows + 2) * _ROUNDOFF) + _UNDERFLOW


@inlined
def reach(best: np.ndarray, error: Any, layout: Layout, stage: int) -> Any:
    """For each probe, the largest distance whose true value may still be below its least one.

    ``best`` is (lane, probe), squared. Besides the features' ``error``, a sum of squares is off by
    a relative amount that grows with its length.
    """
    lane = layout.last_lanes[stage]
    relative = 1 + 2 * (layout.depth + lane // LANES + 16) * _ROUNDOFF
    least = simd.sqrt(simd.load(best, (lane,), TILE))
    return least * relative + error * (2 * np.sqrt(layout.m_values[stage]))
