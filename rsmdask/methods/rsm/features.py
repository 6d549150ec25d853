"""Features in one subspace (equation 4), in float32, with a vector lane for each direction.

They are laid out (sample, group, column, lane): direction i is lane i % 16 of group i // 16.
A running sum over lanes then gives the distance for every m at once.
"""

import math
from dataclasses import dataclass

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.errors import InputError
from rsmdask.methods import simd
from rsmdask.methods.rsm.scatter import Basis

LANES = 16
BLOCK = 48  # samples handled together; every register block divides it

_ROWS = min(simd.ACCUMULATORS, 8)
_BATCH_PIXELS = 1 << 16
_WIDEST_RANGE = 1e24  # of a column's energy over the gallery's; float32 would overflow near 1e38


@dataclass(frozen=True)
class Columns:
    """Images (sample, N1, N2), their 2DPCA columns (d, sample, N1) and each column's energy.

    The columns are multiplied by ``scale``, which brings any pixel range into float32's.
    """

    images: np.ndarray
    values: np.ndarray
    energy: np.ndarray
    scale: float

    @classmethod
    def of(cls, basis: Basis, images: np.ndarray, scale: float) -> "Columns":
        values = simd.aligned_zeros(basis.rank, len(images), images.shape[1])
        scaled = Basis(basis.mean, basis.vectors * scale)
        batch = max(1, _BATCH_PIXELS // basis.mean.size)
        with np.errstate(over="ignore"):
            for start in range(0, len(images), batch):
                values[:, start : start + batch] = scaled.project(images[start : start + batch])
            energy = np.einsum("dsr,dsr->ds", values, values)
        if not energy.max(initial=0) < _WIDEST_RANGE:
            raise InputError("The probes' pixel values are out of all scale with the gallery's.")
        return cls(np.ascontiguousarray(images), values, energy, scale)


def scale_of(basis: Basis, images: np.ndarray) -> float:
    spread = max(abs(images.max() - basis.mean.min()), abs(basis.mean.max() - images.min()))
    return math.ldexp(1, -math.frexp(spread)[1])


@compiled
def spread_over_lanes(directions: np.ndarray, weights: np.ndarray) -> None:
    """Copy (N1, m) directions to (group, N1, lane) weights."""
    for row in range(directions.shape[0]):
        for direction in range(min(directions.shape[1], len(weights) * LANES)):
            weights[direction // LANES, row, direction % LANES] = directions[row, direction]


@compiled
def project(
    columns: np.ndarray,
    samples: np.ndarray,
    subspace: np.ndarray,
    weights: np.ndarray,
    groups: int,
    features: np.ndarray,
) -> None:
    """Fill the first ``groups`` of ``features``, which are whole blocks.

    ``samples`` runs a block further: those are fetched meanwhile, as they come from far memory.
    """
    for first in range(0, len(features), _ROWS):
        for position in range(len(subspace)):
            column = subspace[position]
            for row in range(0, columns.shape[2], LANES):
                for ahead in range(_ROWS):
                    simd.prefetch(columns, (column, samples[np.uintp(first + BLOCK + ahead)]), row)
            for group in range(groups):
                sums = simd.zero_block(_ROWS, LANES)
                for row in range(columns.shape[2]):
                    weight = simd.load(weights, (group, row), LANES)
                    sums = simd.add_outer(sums, columns, (column,), samples, (first, row), weight)
                simd.store_block(features, (first, group, position), sums)
