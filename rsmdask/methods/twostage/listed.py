"""1-NN in each subspace among each probe's own listed samples.

A sample is projected once, however many probes list it, so a small gallery costs a batch little.
"""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust.kernels import LANES, store_transposed

SAMPLES = LANES * (2 if simd.HAS_AVX512 else 1)  # of a tile, which has one in each lane

_DIRECTIONS = 10  # projected at once
_IN_ORDER = np.arange(_DIRECTIONS)


def in_blocks(directions: np.ndarray) -> np.ndarray:
    """From (L, N1, m) to (L, block, direction, N1), padded with zeros."""
    L, rows, m = directions.shape
    padded = np.pad(directions.mT.astype(np.float32), ((0, 0), (0, -m % _DIRECTIONS), (0, 0)))
    return np.ascontiguousarray(padded).reshape(L, -1, _DIRECTIONS, rows)


@compiled
def nearest_listed(
    tiles: np.ndarray,
    first_probe: int,
    samples: np.ndarray,
    subspaces: np.ndarray,
    directions: np.ndarray,
) -> np.ndarray:
    """The (L, probe) places of the nearest of the (probe, place) samples, or -1.

    The (d, tile, N1, SAMPLES) tiles hold the samples and then the probes. Of equal distances, the
    earlier enrolled wins.
    """
    L, N = subspaces.shape
    chunks = -(-N * directions.shape[1] * _DIRECTIONS // LANES)
    by_lane = simd.scratch((chunks * LANES, SAMPLES))
    features = simd.scratch((tiles.shape[1] * SAMPLES, chunks, LANES))
    nearest = np.zeros((L, len(samples)), np.int32)
    for index in range(L):
        for tile in range(tiles.shape[1]):
            filled = 0
            for column in subspaces[index]:
                for block in range(directions.shape[1]):
                    sums = simd.zero_block(_DIRECTIONS, SAMPLES)
                    for row in range(tiles.shape[2]):
                        values = simd.load(tiles, (column, tile, row), SAMPLES)
                        at = index, block
                        sums = simd.add_outer(sums, directions, at, _IN_ORDER, (0, row), values)
                    simd.store_block(by_lane, (filled,), sums)
                    filled += _DIRECTIONS
            for chunk in range(chunks):
                for lane in range(0, SAMPLES, LANES):
                    first = tile * SAMPLES + lane
                    store_transposed(by_lane[chunk * LANES :, lane:], features[first:, chunk])
        for probe in range(len(samples)):
            least, earliest = np.float32(np.inf), first_probe
            for place, sample in enumerate(samples[probe]):
                if sample < 0:
                    continue
                sums = simd.full(0, LANES)
                for chunk in range(chunks):
                    ours = simd.load(features, (first_probe + probe, chunk), LANES)
                    theirs = simd.load(features, (sample, chunk), LANES)
                    sums = simd.multiply_add(ours - theirs, ours - theirs, sums)
                distance = simd.total(sums)
                if distance < least or (distance == least and sample < earliest):
                    least, earliest, nearest[index, probe] = distance, sample, place
    return nearest
