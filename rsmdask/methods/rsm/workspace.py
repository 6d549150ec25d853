"""The memory that a search works in. It serves every subspace in turn."""

from typing import NamedTuple

import numpy as np

from rsmdask.labels import place_in_palm
from rsmdask.methods import simd
from rsmdask.methods.rsm.bounds import Packed
from rsmdask.methods.rsm.distances import FIELDS
from rsmdask.methods.rsm.features import TILE, Layout, tiled_columns
from rsmdask.methods.rsm.scatter import Basis

LONGEST_ROUND = 32  # gallery tiles whose marks are listed together

_SEEDS = 8
_SURVEYED = 3 * TILE
_PAIRS_AT_ONCE = 256


class Enrolled(NamedTuple):
    """The gallery, with room for its features and terms in the current subspace."""

    columns: np.ndarray  # `tiled_columns`
    survey: np.ndarray  # those of a few samples, spread evenly
    palms: np.ndarray  # (sample,) as floats, to share a vector with distances
    seeds: np.ndarray  # (palm, seed) the first samples of each palm, then -1
    features: np.ndarray  # (sample, slot)
    packed: Packed

    @classmethod
    def of(cls, basis: Basis, images: np.ndarray, palms: np.ndarray, layout: Layout) -> "Enrolled":
        places = place_in_palm(palms)
        seeds = np.full((palms.max() + 1, min(_SEEDS, places.max() + 1)), -1, np.int32)
        early = np.flatnonzero(places < _SEEDS)
        seeds[palms[early], places[early]] = early
        tiles = -(-len(palms) // TILE)
        surveyed = np.linspace(0, len(palms) - 1, min(_SURVEYED, tiles * TILE)).astype(int)
        return cls(
            tiled_columns(basis, images),
            tiled_columns(basis, images[surveyed]),
            palms.astype(np.float32),
            seeds,
            simd.aligned_zeros(tiles * TILE, len(layout.stage_of)),
            Packed.empty(tiles, layout),
        )


class Workspace(NamedTuple):
    """For a tile of probes."""

    by_slot: np.ndarray  # (slot, probe) features
    features: np.ndarray  # (probe, slot)
    packed: Packed
    offsets: np.ndarray  # (check, probe) of the bounds
    compared: np.ndarray  # (tile, probe) bits of the samples that need no more comparing
    marks: np.ndarray  # for `list_pairs`
    pairs: np.ndarray
    distances: np.ndarray  # (pair, lane)
    nearest: np.ndarray  # (probe, field * lane)
    by_lane: np.ndarray  # (field * lane, probe): the same

    @classmethod
    def of(cls, gallery: Enrolled, layout: Layout) -> "Workspace":
        slots, tiles = len(layout.stage_of), gallery.columns.shape[1]
        lanes, queue = slots // layout.depth, min(tiles, LONGEST_ROUND) * TILE + 1
        offsets, compared, marks, pairs = (
            simd.aligned_zeros(rows, TILE).view(np.int32)
            for rows in (len(layout.m_values), tiles, queue, queue)
        )
        return cls(
            simd.aligned_zeros(slots + 1, TILE),
            simd.aligned_zeros(TILE, slots),
            Packed.empty(1, layout),
            offsets,
            compared,
            marks.ravel(),
            pairs.ravel(),
            simd.aligned_zeros(_PAIRS_AT_ONCE, lanes),
            simd.aligned_zeros(TILE, FIELDS * lanes),
            simd.aligned_zeros(FIELDS * lanes, TILE),
        )
