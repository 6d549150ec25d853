"""A bank's responses at every fourth pixel of a 128x128 ROI.

The weights are whole numbers that sum to zero, small enough for float32 to add exactly. So the
code of an 8-bit ROI is the same on every processor, and flat skin responds with exactly zero.
"""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.resize import resize
from rsmdask.methods import simd

LANES = 16 if simd.HAS_AVX512 else 8
ROI = 128
CELLS = 32  # on a side of a code

_STEP = ROI // CELLS
_TOTAL_WEIGHT = 120_000  # times a pixel of at most 128, it stays below 2**24
_TOGETHER = 6  # filters that share each load of pixels
_STRIP = 2 * LANES  # cells whose sums fill the registers


class Bank(NamedTuple):
    """Filters as a list of the taps that any of them uses."""

    filters: int
    source: np.ndarray  # (padded row or col,) its place in the ROI, which is mirrored at the border
    taps: np.ndarray  # (tap,) offsets into the padded ROI, laid out (row, col % 4, col // 4)
    weights: np.ndarray  # (group, filter, tap)

    @classmethod
    def of(cls, filters: np.ndarray) -> "Bank":
        count, side, _ = filters.shape
        weights = whole_weights(filters)
        row, col = np.nonzero(weights.any(axis=0))
        before = side // 2 - _STEP // 2
        width = -(-(ROI + side) // _STEP) * _STEP
        source = np.pad(np.arange(ROI), (before, width - ROI - before), "symmetric")
        taps = row * width + col % _STEP * (width // _STEP) + col // _STEP
        grouped = np.zeros((-(-count // _TOGETHER), _TOGETHER, len(taps)), np.float32)
        grouped.reshape(-1, len(taps))[:count] = weights[:, row, col]
        return cls(count, source.astype(np.uintp), taps, grouped)

    def respond(self, images: np.ndarray) -> np.ndarray:
        """From (sample, row, col) ROIs to (sample, filter, 32, 32), each on a scale of its own."""
        responses = simd.aligned_zeros(len(images), len(self.weights) * _TOGETHER, CELLS, CELLS)
        _correlate(_levelled(resize(images, ROI, ROI)), *self[1:], responses)
        return responses[:, : self.filters]


def whole_weights(filters: np.ndarray) -> np.ndarray:
    """The filters less their means, on one scale, rounded so that each still sums to zero."""
    flat = filters.reshape(len(filters), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    flat *= _TOTAL_WEIGHT / np.abs(flat).sum(axis=1).max()
    return np.diff(flat.cumsum(axis=1).round(), prepend=0).reshape(filters.shape)


def _levelled(images: np.ndarray) -> np.ndarray:
    """float32 pixels within 128 of zero, by a shift and a power of two, which lose nothing."""
    halved = images * 0.5  # so that no range overflows
    halved -= halved.min(axis=(1, 2), keepdims=True)
    exponent = np.frexp(halved.max(axis=(1, 2), keepdims=True))[1]
    power = np.minimum(8 - exponent, np.finfo(images.dtype).maxexp - 1)
    halved *= np.ldexp(images.dtype.type(1), power)
    return np.subtract(halved, 128, out=halved).astype(np.float32, copy=False)


@compiled
def _correlate(
    images: np.ndarray, source: np.ndarray, taps: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    width = len(source)
    padded = np.empty((width, _STEP, width // _STEP), np.float32)
    pixels = padded.reshape(-1, 1)
    for sample in range(len(images)):
        for row in range(width):
            for cell in range(width // _STEP):
                for phase in range(_STEP):
                    col = source[cell * _STEP + phase]
                    padded[row, phase, cell] = images[sample, source[row], col]
        strips = out[sample].reshape(-1, CELLS * CELLS // _STRIP, _STRIP)
        for group in range(len(weights)):
            for strip in range(strips.shape[1]):
                row, cell = divmod(strip * _STRIP, CELLS)
                sums = simd.zero_block(_TOGETHER, _STRIP)
                for tap in range(len(taps)):
                    under = simd.load(pixels, (row * _STEP * width + cell + taps[tap],), _STRIP)
                    factors = simd.spread_column(weights, (group, 0, tap), sums)
                    sums = simd.multiply_add(factors, under, sums)
                simd.store_block(strips, (group * _TOGETHER, strip), sums)
