"""Reading a template through a warp.

A warp is a (2, 6) array: the x and the y at which to read, each a quadratic in the place (u, v)
being filled, where u and v run from -1 to 1 across the image.
"""

import functools
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.robust.templates import SUBLEVELS, Canvas, empty_canvas, spread_out
from rsmdask.methods.simd import LANES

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
def read(canvas: Canvas, warp: np.ndarray, grid: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with a bilinear value for each place of the grid; 0 beyond the image's edge.

    Each step has a loop of its own, so that all but the look-up become vector instructions.
    """
    size, _, corners, points, cells = canvas
    for chunk in range(len(grid)):
        x, y = simd.full(warp[0, 0], LANES), simd.full(warp[1, 0], LANES)
        for term in range(1, TERMS):
            value = simd.load(grid, (chunk, term), LANES)
            x = simd.multiply_add(simd.full(warp[0, term], LANES), value, x)
            y = simd.multiply_add(simd.full(warp[1, term], LANES), value, y)
        simd.store_block(points, (0, chunk), (x, y))
    across, down, values = points[0].ravel(), points[1].ravel(), out.ravel()
    zero, last = np.float32(0), np.float32(size) - np.float32(1.001)
    for place in range(len(values)):
        held_x, held_y = min(max(across[place], zero), last), min(max(down[place], zero), last)
        beyond = max(abs(across[place] - held_x), abs(down[place] - held_y))
        col, row = np.int32(held_x), np.int32(held_y)
        cells[place] = np.int32(row * size + col if beyond < np.float32(0.5) else size * size)
        across[place], down[place] = held_x - np.float32(col), held_y - np.float32(row)
    for place in range(len(values)):
        cells[place] = corners[np.uint32(cells[place])]
    for place in range(len(values)):
        upper = _between(cells[place], 0, across[place])
        lower = _between(cells[place], 2, across[place])
        values[place] = upper + (lower - upper) * down[place]


@inlined
def _between(word: int, byte: int, fraction: float) -> np.float32:
    """From one signed byte of a word toward the next."""
    left = np.float32(np.int32(np.int32(word << 24 - 8 * byte) >> 24))
    right = np.float32(np.int32(np.int32(word << 16 - 8 * byte) >> 24))
    return left + (right - left) * fraction


def warped(templates: np.ndarray, warps: np.ndarray, size: int) -> np.ndarray:
    """Each template read through its own (2, 6) warp, as float32 (sample, size, size) levels."""
    images = simd.aligned_zeros(len(templates), size, padded(size))
    _read_each(templates, np.zeros((size, size), np.int8), warps, grids(size).whole, images)
    return images[:, :, :size] / SUBLEVELS


@compiled
def _read_each(
    templates: np.ndarray, mean: np.ndarray, warps: np.ndarray, grid: np.ndarray, out: np.ndarray
) -> None:
    canvas = empty_canvas(len(mean), grid)
    for sample in range(len(templates)):
        spread_out(templates[sample], mean, canvas)
        read(canvas, warps[sample], grid, out[sample])
