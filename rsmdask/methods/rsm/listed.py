"""The search's projections and distances, run on a shortlist of each probe's own.

A shortlist needs no bounds. A sample is projected once, however many probes list it.
"""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.rsm.distances import finish
from rsmdask.methods.rsm.features import TILE, Layout, project, projection_of, tiled_columns
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.scatter import Basis

_SPARE_PAIRS = 3  # that `finish` reads past the last


def listed_ballots(
    ensemble: Ensemble, basis: Basis, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    """The (L, probe) places of the nearest of the (probe, place) samples, where -1 is none.

    ``basis`` is the ensemble's, scaled for float32. Of equal distances, the earlier sample wins.
    """
    _, N = ensemble.subspaces.shape
    layout = Layout.of(N, np.array([ensemble.directions.shape[2]]))
    counts = (samples >= 0).sum(axis=1)
    places = np.argsort(np.where(samples >= 0, samples, len(gallery)), axis=1)[:, : counts.max()]
    ordered = np.take_along_axis(samples, places, axis=1).clip(min=0)
    pairs = np.pad(ordered, ((0, 0), (0, _SPARE_PAIRS))) * TILE
    pairs += np.arange(len(probes))[:, None] % TILE
    nearest = _nearest(
        tiled_columns(basis, probes), tiled_columns(basis, gallery), pairs.astype(np.int32),
        counts, ensemble.subspaces, ensemble.directions, layout,
    )  # fmt: skip
    return places[np.arange(len(probes)), nearest]


@compiled
def _nearest(
    probes: np.ndarray,
    gallery: np.ndarray,
    pairs: np.ndarray,
    counts: np.ndarray,
    subspaces: np.ndarray,
    directions: np.ndarray,
    layout: Layout,
) -> np.ndarray:
    """For each subspace and probe, which of the probe's first ``counts`` pairs is the nearest."""
    m, width, last = layout.m_values[0], len(layout.stage_of), layout.last_lanes[0]
    lanes = width // layout.depth
    memory = (
        simd.scratch((width + 1, TILE)),
        simd.scratch((gallery.shape[1] * TILE, width)),
        simd.scratch((TILE, width)),
        simd.scratch((pairs.shape[1], lanes)),
    )
    probes, gallery, pairs, slots, (by_slot, enrolled, asked, distances) = simd.borrowed(
        (probes, gallery, pairs, layout.slots, memory)
    )
    nearest = np.zeros((len(subspaces), len(pairs)), np.int32)
    for index in range(len(subspaces)):
        projection = projection_of(subspaces[index], directions[index], m)
        for tile in range(gallery.shape[1]):
            project(gallery, tile, projection, slots, m, by_slot)
            simd.transpose(by_slot, enrolled[tile * TILE :], width, TILE)
        for probe in range(len(pairs)):
            if probe % TILE == 0:
                project(probes, probe // TILE, projection, slots, m, by_slot)
                simd.transpose(by_slot, asked, width, TILE)
            finish(asked, enrolled, pairs[probe], counts[probe], layout.depth, lanes, distances)
            least = np.float32(np.inf)
            for pair in range(counts[probe]):
                if distances[pair, last] < least:
                    least, nearest[index, probe] = distances[pair, last], pair
    simd.keep_alive(memory)
    return nearest
