"""Small copies of images, and the filters that the checks apply to whole stacks of them.

All take (sample, row, col) arrays. A filter's answer leaves out the pixels that lack a neighbour.
"""

import functools

import numpy as np


def thumbnails(images: np.ndarray, side: int) -> np.ndarray:
    """float32 copies with no side above ``side``, from 0 for black to 1 for the brightest pixel.

    Where an image has negative pixels, its darkest one is black.

    >>> thumbnails(np.array([[[0, 2, 4, 4]]]), 2).tolist()
    [[[0.25, 1.0]]]
    """
    small = area_means(images, side)
    small -= small.min(axis=(1, 2), keepdims=True).clip(max=0)
    brightest = small.max(axis=(1, 2), keepdims=True)
    small /= np.where(brightest > 0, brightest, 1)
    return small.astype(np.float32, copy=False)


def area_means(images: np.ndarray, side: int) -> np.ndarray:
    """What `resize.shrink` gives, up to rounding, without loading Numba."""
    down, across = (_area_weights(old, min(old, side)) for old in images.shape[1:])
    return down @ np.ascontiguousarray(images, np.result_type(images, np.float32)) @ across.T


@functools.lru_cache
def _area_weights(old: int, new: int) -> np.ndarray:
    edges = np.arange(new + 1)[:, None] * old / new
    return (np.diff((edges - np.arange(old)).clip(0, 1), axis=0) * new / old).astype(np.float32)


def second_differences(images: np.ndarray, lag: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Down and across. They show lines and edges, but no slope of the lighting."""
    middle, before, after = np.s_[lag:-lag], np.s_[: -2 * lag], np.s_[2 * lag :]
    twice = 2 * images[:, middle, middle]
    down = images[:, before, middle] + images[:, after, middle] - twice
    across = images[:, middle, before] + images[:, middle, after] - twice
    return down, across


def detail(images: np.ndarray, lag: int = 1) -> np.ndarray:
    """(sample,) the mean deviation of the second differences.

    A vignette adds nothing to it, and a border's edge much less than it would to their variance.
    """
    both = np.stack(second_differences(images, lag), axis=1)
    both -= both.mean(axis=(2, 3), keepdims=True)
    return abs(both).mean(axis=(1, 2, 3))


def sum_3x3(images: np.ndarray) -> np.ndarray:
    """Of booleans, whether any is true."""
    rows = images[:, :-2] + images[:, 1:-1] + images[:, 2:]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]


def median_3x3(images: np.ndarray) -> np.ndarray:
    """The median of three columns' medians."""
    rows = _middle(images[:, :-2], images[:, 1:-1], images[:, 2:])
    return _middle(rows[:, :, :-2], rows[:, :, 1:-1], rows[:, :, 2:])


def _middle(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def quantile(images: np.ndarray, share: float) -> np.ndarray:
    """(sample, 1, 1): the nearest pixel's value, in a fraction of `numpy.quantile`'s time."""
    pixels = images.reshape(len(images), -1)
    place = round(share * (pixels.shape[1] - 1))
    return np.partition(pixels, place, axis=1)[:, place, None, None]
