"""Reading a template through a warp.

A warp is a (2, 6) array: the x and the y at which to read, each a quadratic in the place (u, v)
being filled, where u and v run from -1 to 1 across the image.
"""

import functools
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust.kernels import interpolate
from rsmdask.methods.rsm.features import LANES

DEGREES = np.array([0, 1, 1, 2, 2, 2])
TERMS = len(DEGREES)


class Grids(NamedTuple):
    """The quadratic's terms at two sets of places, as (chunk, term, lane)."""

    whole: np.ndarray  # every pixel, with each row padded to whole vectors
    sparse: np.ndarray  # a third of them, which is enough to find a warp
    sparse_pixels: np.ndarray  # (place, 2) the row and column of each of those


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


@functools.cache
def grids(size: int) -> Grids:
    inner = np.indices((size - 2, size - 2)).reshape(2, -1).T + 1
    sparse = inner[(inner[:, 0] + 2 * inner[:, 1]) % 3 == 0]
    sparse = sparse[: len(sparse) // LANES * LANES].copy()
    whole = np.indices((size, padded(size))).reshape(2, -1).T
    return Grids(_terms(whole, size), _terms(sparse, size), sparse)


def _terms(pixels: np.ndarray, size: int) -> np.ndarray:
    v, u = (pixels.T - (size - 1) / 2) / (size / 2)
    legendre = np.stack([u**0, u, v, 1.5 * u * u - 0.5, u * v, 1.5 * v * v - 0.5])
    terms = simd.aligned_zeros(len(pixels) // LANES, TERMS, LANES)
    terms[:] = legendre.reshape(TERMS, -1, LANES).swapaxes(0, 1)
    return terms


def rigid(turn: np.ndarray | complex, shift: np.ndarray | complex, size: int) -> np.ndarray:
    """The (..., 2, 6) warps that read ``turn * point + shift``.

    A point is ``col + 1j * row`` in pixels from the centre, so ``turn`` rotates and scales.
    """
    turn, shift = np.broadcast_arrays(turn, shift)
    warps = np.zeros((*turn.shape, TERMS), complex)
    warps[..., 0] = shift + (1 + 1j) * (size - 1) / 2
    warps[..., 1], warps[..., 2] = turn * size / 2, 1j * turn * size / 2
    return np.stack([warps.real, warps.imag], axis=-2).astype(np.float32)


@compiled
def read(
    corners: np.ndarray, size: int, warp: np.ndarray, grid: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out``, which has a value for each place of the grid."""
    chunks = out.reshape(-1, LANES)
    for chunk in range(len(grid)):
        x, y = simd.full(warp[0, 0], LANES), simd.full(warp[1, 0], LANES)
        for term in range(1, TERMS):
            value = simd.load(grid, (chunk, term), LANES)
            x = simd.multiply_add(simd.full(warp[0, term], LANES), value, x)
            y = simd.multiply_add(simd.full(warp[1, term], LANES), value, y)
        simd.store(chunks, (chunk,), interpolate(corners, size, x, y))
