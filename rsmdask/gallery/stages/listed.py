"""1-NN in each subspace among each probe's own listed samples.

A sample is projected once, however many probes list it, so a small gallery costs a batch little.
"""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import TILE, project, projection_of
from rsmdask.methods.simd import LANES


@compiled
def nearest_listed(
    tiles: np.ndarray,
    first_probe: int,
    samples: np.ndarray,
    subspaces: np.ndarray,
    directions: np.ndarray,
    slots: np.ndarray,
) -> np.ndarray:
    """The (L, probe) places of the nearest of the (probe, place) samples, or -1.

    The `tiled_columns` hold the samples and then the probes, and ``slots`` is a `Layout`'s. Of
    equal distances, the earlier enrolled wins.
    """
    m, width = directions.shape[2], slots.max()
    room = simd.scratch((width + 1, TILE)), simd.scratch((tiles.shape[1] * TILE, width))
    tiles, samples, slots, (by_slot, features) = simd.borrowed((tiles, samples, slots, room))
    nearest = np.zeros((len(subspaces), len(samples)), np.int32)
    for index in range(len(subspaces)):
        projection = projection_of(subspaces[index], directions[index], m)
        for tile in range(tiles.shape[1]):
            project(tiles, tile, projection, slots, m, by_slot)
            simd.transpose(by_slot, features[tile * TILE :], width, TILE)
        for probe in range(len(samples)):
            least, earliest = np.float32(np.inf), first_probe
            for place, sample in enumerate(samples[probe]):
                if sample < 0:
                    continue
                sums = simd.full(0, LANES)
                for chunk in range(0, width, LANES):
                    ours = simd.load(features, (first_probe + probe, chunk), LANES)
                    theirs = simd.load(features, (sample, chunk), LANES)
                    sums = simd.multiply_add(ours - theirs, ours - theirs, sums)
                distance = simd.total(sums)
                if distance < least or (distance == least and sample < earliest):
                    least, earliest, nearest[index, probe] = distance, sample, place
    simd.keep_alive(room)
    return nearest
