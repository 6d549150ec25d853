"""Features in one subspace (equation 4), in float32, a *tile* of samples at a time.

A tile has a vector lane for each sample, so no N or m leaves a lane idle.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.errors import InputError
from rsmdask.methods import simd
from rsmdask.methods.rsm.scatter import Basis
from rsmdask.methods.simd import LANES

TILE = 32  # samples; a word has a bit for each
GROUP_COST = 8  # of summing over a group of lanes, in vectors of features

_DIRECTIONS = 5 if simd.HAS_AVX512 else 2  # whose sums fit in the registers together
_DEEPEST = 64
_WIDEST_RANGE = 1e24  # of a column's energy over the gallery's; float32 would overflow near 1e38


def scaled_for_float32(basis: Basis, images: np.ndarray) -> Basis:
    """The basis times a power of two, which brings any range of pixels into float32's."""
    spread = max(abs(images.max() - basis.mean.min()), abs(basis.mean.max() - images.min()))
    return Basis(basis.mean, basis.vectors * math.ldexp(1, -math.frexp(spread)[1]))


def tiled_columns(basis: Basis, images: np.ndarray) -> np.ndarray:
    """The 2DPCA columns (d, tile, N1 + 1, sample). The last row holds each one's squared norm."""
    tiles = simd.aligned_zeros(basis.rank, -(-len(images) // TILE), images.shape[1] + 1, TILE)
    values, energy = tiles[:, :, :-1], tiles[:, :, -1]
    with np.errstate(over="ignore"):
        for tile, start in enumerate(range(0, len(images), TILE)):
            centred = (images[start : start + TILE] - basis.mean).transpose(1, 2, 0)
            values[:, tile, :, : centred.shape[2]] = (basis.vectors.T @ centred).swapaxes(0, 1)
        energy[:] = np.einsum("dtrs,dtrs->dts", values, values)
    if not energy.max(initial=0) < _WIDEST_RANGE:
        raise InputError("The probes' pixel values are out of all scale with the gallery's.")
    return tiles


@compiled
def move_to_front(tiles: np.ndarray, samples: np.ndarray) -> None:
    """Put these samples first, in this order, in `tiled_columns`."""
    rows = tiles.shape[2]
    moved = np.zeros((-(-len(samples) // TILE), rows, TILE), np.float32)
    for column in range(len(tiles)):
        for place, sample in enumerate(samples):
            target, source = np.uintp(place // TILE), np.uintp(sample // TILE)
            for row in range(rows):
                moved[target, row, place % TILE] = tiles[column, source, row, sample % TILE]
        for tile in range(len(moved)):
            for row in range(rows):
                simd.store(tiles, (column, tile, row), simd.load(moved, (tile, row), TILE))


class Layout(NamedTuple):
    """Where a sample keeps each feature, so that one pass gives its distance at every m.

    Features lie in *slots*, (group, depth, lane). A lane holds only features that the same m adds
    (a *stage*), and the stages come in order. So a running sum over the lanes passes through the
    distance of each stage.
    """

    m_values: np.ndarray  # (stage,)
    last_lanes: np.ndarray  # (stage,) counted through the groups
    slots: np.ndarray  # (N, direction); directions past the last m share a spare slot at the end
    stage_of: np.ndarray  # (slot,) past the last stage for a slot that is always zero
    depth: int

    @classmethod
    def of(cls, N: int, m_values: np.ndarray) -> "Layout":
        added = N * np.diff(m_values, prepend=0)
        depths = np.arange(1, _DEEPEST + 1)
        lanes = -(-added // depths[:, None])
        groups = -(-lanes.sum(axis=1) // LANES)
        best = np.argmin(groups * (depths + GROUP_COST))
        depth, ends = int(depths[best]), np.cumsum(lanes[best])

        stages = np.repeat(np.arange(len(added)), added)
        in_stage = np.arange(len(stages)) - (np.cumsum(added) - added)[stages]
        lane = (ends - lanes[best])[stages] + in_stage // depth
        used = (lane // LANES * depth + in_stage % depth) * LANES + lane % LANES
        stage_of = np.full(groups[best] * depth * LANES, len(added))
        stage_of[used] = stages
        slots = np.full((N, m_values[-1] + _DIRECTIONS), len(stage_of))
        slots[:, : m_values[-1]] = used.reshape(-1, N).T
        return cls(m_values, ends - 1, slots, stage_of, depth)


class Projection(NamedTuple):
    """One subspace, as `project` reads it."""

    columns: np.ndarray  # (N,)
    weights: np.ndarray  # (batch, N1, direction)


@compiled
def projection_of(columns: np.ndarray, directions: np.ndarray, m: int) -> Projection:
    """From the first m of (N1, direction) directions."""
    weights = np.zeros((-(-m // _DIRECTIONS), len(directions), _DIRECTIONS), np.float32)
    for direction in range(m):
        batch, place = divmod(direction, _DIRECTIONS)
        for row in range(len(directions)):
            weights[batch, row, place] = directions[row, direction]
    return Projection(columns, weights)


@compiled
def project(
    tiles: np.ndarray,
    tile: int,
    projection: Projection,
    slots: np.ndarray,
    m: int,
    by_slot: np.ndarray,
) -> Any:
    """Fill (slot, sample) with a tile's first m directions. Returns the norms of its columns."""
    columns, weights = projection
    rows, energy = tiles.shape[2] - 1, simd.full(0, TILE)
    for position, column in enumerate(columns):
        upcoming = columns[min(position + 1, len(columns) - 1)]
        for batch in range(-(-m // _DIRECTIONS)):
            sums = simd.zero_block(_DIRECTIONS, TILE)
            for row in range(rows):
                simd.prefetch(tiles, (upcoming, tile, row, batch % 2 * LANES))
                factors = simd.spread_row(weights, (batch, row), sums)
                sums = simd.multiply_add(factors, simd.load(tiles, (column, tile, row), TILE), sums)
            for i in range(_DIRECTIONS):
                simd.store(by_slot, (slots[position, np.uintp(batch * _DIRECTIONS + i)],), sums[i])
        energy += simd.load(tiles, (column, tile, rows), TILE)
    return simd.sqrt(energy)


@inlined
def fetch_share(tiles: np.ndarray, tile: int, columns: np.ndarray, share: int, shares: int) -> None:
    """Start fetching a share of what `project` will read of a tile, which is in far memory."""
    half = tiles.shape[2] * TILE // 2
    for part in range(share, 2 * len(columns), shares):
        column = columns[np.uintp(part // 2)]
        for offset in range(part % 2 * half, (part % 2 + 1) * half, LANES):
            simd.prefetch(tiles, (column, tile, 0, offset))
