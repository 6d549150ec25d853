"""Taking marks out of an ROI: cracks, guide lines, dirt, glare, a time stamp.

Skin has gentle slopes, and such marks have edges many times as steep. The image is put together
again from its gentle slopes alone (Poisson's equation), which leaves no halo where a mark was.
"""

import functools
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.resize import to_square

_SIDE = 96  # at which edges are looked for: a thinner line hardly shows in a template
_SKIN_QUANTILE = 0.3  # of the slopes; it is still skin's when marks cover half of the image
_STEEP = 6.0  # times skin's slope
_LEAST_SLOPE = 0.3  # grey levels: a dim or compressed image has steps of one level
_SPACING = 5  # of the pixels that the typical slopes are taken from


class Unmarked(NamedTuple):
    """Float32 (sample, size, size) images, and the (sample,) share of each that was a mark."""

    images: np.ndarray
    marked: np.ndarray


def without_marks(images: np.ndarray, size: int) -> Unmarked:
    """Shrink (sample, row, col) ROIs to ``size``, without their marks, brightness or gain.

    >>> skin = np.random.default_rng(0).normal(100, 2, (1, 96, 96))
    >>> skin[:, 40:42] = 0
    >>> unmarked = without_marks(skin, 48)
    >>> bool(abs(unmarked.images).max() < 10), round(float(unmarked.marked[0]), 2)
    (True, 0.05)
    """
    square = np.ascontiguousarray(to_square(images, _SIDE), np.float64)
    divergence, marked = np.empty(square.shape, np.float32), np.empty(len(images))
    _gentle_divergence(square, _LEAST_SLOPE * _grey_step(images), divergence, marked)
    into, back = cosine_basis(_SIDE)[:size], cosine_basis(size)
    curvature = (2 * np.cos(np.pi * np.arange(size) / _SIDE) - 2).astype(np.float32)
    laplacian = curvature[:, None] + curvature
    laplacian[0, 0] = np.inf
    spectrum = into @ divergence @ into.T / laplacian
    return Unmarked(back.T @ spectrum @ back * np.float32(size / _SIDE), marked)


@functools.cache
def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal DCT as a float32 (frequency, pixel) matrix."""
    waves = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)


def _grey_step(images: np.ndarray) -> np.ndarray:
    """(sample,) the least difference between neighbours, whatever type the pixels have now."""
    steps = abs(np.diff(images[:, :: max(1, images.shape[1] // 8)].astype(float), axis=2))
    least = steps.min(axis=(1, 2), where=steps > 0, initial=np.inf)
    return np.where(np.isfinite(least), least, 0)


@compiled
def _gentle_divergence(
    images: np.ndarray, least: np.ndarray, out: np.ndarray, marked: np.ndarray
) -> None:
    """The divergence of the slopes that are not at or beside a steep edge, over skin's slope."""
    across, down = np.zeros((_SIDE, _SIDE + 1)), np.zeros((_SIDE + 1, _SIDE))
    power, steep = np.empty((_SIDE, _SIDE)), np.zeros((_SIDE + 2, _SIDE + 2), np.bool_)
    for sample in range(len(images)):
        image = images[sample]
        # Less the lighting's overall slope, which is no edge.
        tilt_across = (image[:, -1].sum() - image[:, 0].sum()) / (_SIDE * (_SIDE - 1))
        tilt_down = (image[-1].sum() - image[0].sum()) / (_SIDE * (_SIDE - 1))
        for row in range(_SIDE):
            for col in range(1, _SIDE):
                across[row, col] = image[row, col] - image[row, col - 1] - tilt_across
            for col in range(_SIDE if row else 0):
                down[row, col] = image[row, col] - image[row - 1, col] - tilt_down
            for col in range(_SIDE):
                power[row, col] = across[row, col] ** 2 + down[row, col] ** 2
        typical = power[1::_SPACING, 1::_SPACING].flatten()
        rank = int(_SKIN_QUANTILE * len(typical))
        skin = max(np.partition(typical, rank)[rank], least[sample] ** 2)
        for row in range(_SIDE):
            for col in range(_SIDE):
                steep[row + 1, col + 1] = power[row, col] > _STEEP**2 * skin
        count = 0
        for row in range(_SIDE):
            for col in range(_SIDE):
                is_mark = False
                for near in range(3):
                    is_mark |= steep[row + near, col] | steep[row + near, col + 1]
                    is_mark |= steep[row + near, col + 2]
                across[row, col] *= not is_mark
                down[row, col] *= not is_mark
                count += is_mark
        marked[sample] = count / _SIDE**2
        gain = 1 / np.sqrt(skin) if skin else 0.0
        for row in range(_SIDE):
            for col in range(_SIDE):
                outflow = across[row, col + 1] + down[row + 1, col]
                out[sample, row, col] = gain * (outflow - across[row, col] - down[row, col])
