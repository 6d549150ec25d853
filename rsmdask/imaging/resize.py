"""Resizing: down by area averaging, and up by splines."""

import functools

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging import scikit


def shrink(images: np.ndarray, size: int) -> np.ndarray:
    """(sample, row, col) images with no side above ``size``; shorter sides stay as they are."""
    return resize(images, min(size, images.shape[1]), min(size, images.shape[2]))


def to_square(images: np.ndarray, size: int) -> np.ndarray:
    """(sample, size, size) floats: longer sides by area averaging, shorter ones by cubic splines.

    Area averaging would enlarge into blocks, whose edges look like lines that every palm shares.

    >>> to_square(np.ones((1, 3, 20)), 6).shape
    (1, 6, 6)
    """
    small = shrink(images, size)
    if small.shape[1:] == (size, size):
        return small
    down, across = (_spline(side, size) for side in small.shape[1:])
    return down @ small @ across.T


def resize(images: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """Make each new pixel the mean of the area that it covers, as floats.

    This is scikit-image's `resize_local_mean`, about ten times as fast.

    >>> resize(np.array([[[0, 3, 9]]]), 1, 2)
    array([[[1., 7.]]])
    """
    dtype = np.result_type(images.dtype, np.float32)
    if images.shape[1:] == (rows, cols):
        return images.astype(dtype, copy=False)
    resized = np.empty((len(images), rows, cols), dtype)
    source = np.ascontiguousarray(images, np.uint8 if images.dtype == np.uint8 else dtype)
    _average(source, _overlaps(images.shape[1], rows), _overlaps(images.shape[2], cols), resized)
    return resized


@functools.lru_cache
def _spline(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix that enlarges a line of pixels."""
    return scikit.resize(np.eye(old), (new, old), order=3, mode="edge", clip=False)


@functools.lru_cache
def _overlaps(old: int, new: int) -> np.ndarray:
    """Rows of (old pixel, new pixel, shared length). Whole lengths keep integer images exact."""
    edges = np.union1d(np.arange(old + 1) * new, np.arange(new + 1) * old)
    return np.stack([edges[:-1] // new, edges[:-1] // old, np.diff(edges)], axis=1).astype(np.uintp)


@compiled
def _average(images: np.ndarray, down: np.ndarray, across: np.ndarray, out: np.ndarray) -> None:
    _, rows, cols = images.shape
    bands = np.empty((out.shape[1], cols))
    sums = np.empty((out.shape[2], out.shape[1]))
    for sample in range(len(images)):
        bands[:] = 0
        for overlap in range(len(down)):
            old, new, length = down[overlap, 0], down[overlap, 1], float(down[overlap, 2])
            for col in range(cols):
                bands[new, col] += length * images[sample, old, col]
        sums[:] = 0
        for overlap in range(len(across)):
            old, new, length = across[overlap, 0], across[overlap, 1], float(across[overlap, 2])
            for row in range(len(bands)):
                sums[new, row] += length * bands[row, old]
        for row in range(out.shape[1]):
            for col in range(out.shape[2]):
                out[sample, row, col] = sums[col, row] / (rows * cols)
