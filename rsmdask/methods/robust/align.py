"""Bending a template onto a probe by Gauss-Newton steps (Lucas and Kanade's method).

The steps use the probe's gradients, so their set-up serves all of a probe's candidates and a
template needs nothing stored beside it.
"""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust.features import SIDE, Frame, extract
from rsmdask.methods.robust.kernels import dot
from rsmdask.methods.robust.templates import empty_canvas, spread_out
from rsmdask.methods.robust.warps import DEGREES, TERMS, Grids, read
from rsmdask.methods.simd import LANES

_UNKNOWNS = 2 * TERMS
_STRIDE = 1.6  # what two images do not share shortens a plain step
_STIFFNESS = 0.001 + 0.02 * np.tile(DEGREES, 2) ** 2  # keeps strangers from bending into a match


@compiled
def align(
    frame: Frame,
    grids: Grids,
    still: np.ndarray,
    steps: int,
    probes: np.ndarray,
    gallery: np.ndarray,
    pairs: np.ndarray,
    warps: np.ndarray,
) -> np.ndarray:
    """Refine the (pair, 2, 6) warps in place, and return each pair's cosine after its warp.

    ``pairs`` is (pair, 2) indices of a probe and a sample; a probe's pairs are best kept together.
    ``still`` is the warp that moves nothing.
    """
    size, width, chunks = len(frame.mean), len(frame.cols), len(grids.sparse)
    canvas = empty_canvas(size, grids.whole)
    image, halfway = simd.scratch((size, width)), simd.scratch((SIDE, width))
    wanted, found = simd.scratch((SIDE, SIDE)), simd.scratch((SIDE, SIDE))
    slopes, seen = simd.scratch((_UNKNOWNS, chunks, LANES)), simd.scratch((chunks, LANES))
    inverse, springs = np.empty((_UNKNOWNS, _UNKNOWNS)), np.empty(_UNKNOWNS)
    at_rest, pull, moved = np.empty(_UNKNOWNS), np.empty(_UNKNOWNS), np.empty(_UNKNOWNS)
    cosines = np.empty(len(pairs), np.float32)
    for pair in range(len(pairs)):
        probe, sample = pairs[pair, 0], pairs[pair, 1]
        if pair == 0 or probe != pairs[pair - 1, 0]:
            spread_out(probes[probe], frame.mean, canvas)
            read(canvas, still, grids.whole, image)
            extract(frame, image, halfway, wanted)
            _linearise(image, grids, seen, slopes, springs, inverse)
            for i in range(_UNKNOWNS):
                at_rest[i] = dot(slopes[i], seen)
        spread_out(gallery[sample], frame.mean, canvas)
        warp = warps[pair]
        moved[:] = 0
        for _ in range(steps):
            read(canvas, warp, grids.sparse, seen)
            for i in range(_UNKNOWNS):
                pull[i] = _STRIDE * (at_rest[i] - dot(slopes[i], seen)) - springs[i] * moved[i]
            for i in range(_UNKNOWNS):
                step = 0.0
                for j in range(_UNKNOWNS):
                    step += inverse[i, j] * pull[j]
                moved[i] += step
                warp[i // TERMS, i % TERMS] += step
        read(canvas, warp, grids.whole, image)
        extract(frame, image, halfway, found)
        cosines[pair] = dot(wanted.reshape(-1, LANES), found.reshape(-1, LANES))
    return cosines


@compiled
def _linearise(
    image: np.ndarray,
    grids: Grids,
    values: np.ndarray,
    slopes: np.ndarray,
    springs: np.ndarray,
    inverse: np.ndarray,
) -> None:
    """The image's sparse values, their slopes in each unknown, and the inverse normal matrix."""
    terms, pixels = grids.sparse, grids.sparse_pixels
    for chunk in range(len(terms)):
        for lane in range(LANES):
            row, col = pixels[chunk * LANES + lane, 0], pixels[chunk * LANES + lane, 1]
            values[chunk, lane] = image[row, col]
            slopes[0, chunk, lane] = (image[row, col + 1] - image[row, col - 1]) / 2
            slopes[TERMS, chunk, lane] = (image[row + 1, col] - image[row - 1, col]) / 2
        for first in (0, TERMS):
            gradient = simd.load(slopes, (first, chunk), LANES)
            for term in range(1, TERMS):
                value = simd.load(terms, (chunk, term), LANES)
                slope = simd.multiply_add(gradient, value, simd.full(0, LANES))
                simd.store(slopes, (first + term, chunk), slope)
    for i in range(_UNKNOWNS):
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = dot(slopes[i], slopes[j])
    texture = 1 + (inverse[0, 0] + inverse[TERMS, TERMS]) / 2  # a blank probe has none
    for i in range(_UNKNOWNS):
        springs[i] = _STIFFNESS[i] * texture
        inverse[i, i] += springs[i]
    _invert(inverse)


@compiled
def _invert(matrix: np.ndarray) -> None:
    """Gauss-Jordan in place on a positive definite matrix; a call to LAPACK would cost more."""
    for pivot in range(_UNKNOWNS):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for col in range(_UNKNOWNS):
            matrix[pivot, col] *= scale
        for row in range(_UNKNOWNS):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for col in range(_UNKNOWNS):
                    matrix[row, col] -= factor * matrix[pivot, col]
