"""Small copies of images, and the filters that the checks apply to whole stacks of them.

All take (sample, row, col) arrays. A 3x3 filter leaves out the pixels that lack a neighbour.
"""

import functools

import numpy as np

SIDE = 32  # about the detail that a method compares


def thumbnails(images: np.ndarray, side: int = SIDE) -> np.ndarray:
    """float32 copies with no side above ``side``, from 0 for black to 1 for the brightest pixel.

    Where an image has negative pixels, its darkest one is black.

    >>> thumbnails(np.array([[[0, 2, 4, 4]]]), 2).tolist()
    [[[0.25, 1.0]]]
    """
    small = area_means(images, side)
    black = small.min(axis=(1, 2), keepdims=True).clip(max=0)
    small -= black
    brightest = small.max(axis=(1, 2), keepdims=True).clip(min=-black)  # a blank must stay flat
    small /= np.where(brightest > 0, brightest, 1)
    return small.astype(np.float32, copy=False)


def area_means(images: np.ndarray, side: int) -> np.ndarray:
    """What `resize.shrink` gives, up to rounding, without loading Numba."""
    samples, rows, cols = images.shape
    down, across = (_area_weights(old, min(old, side)) for old in (rows, cols))
    factor, spare = divmod(rows, min(rows, side))
    if images.dtype == np.uint8 and not spare and factor <= 256:  # the usual ROI, in half the time
        sums = images.reshape(samples, rows // factor, factor, cols).sum(axis=2, dtype=np.uint16)
        return sums.astype(np.float32) @ (across / factor)
    return down.T @ np.ascontiguousarray(images, np.result_type(images, np.float32)) @ across


@functools.lru_cache
def _area_weights(old: int, new: int) -> np.ndarray:
    """(old, new)."""
    edges = np.arange(new + 1) * old / new
    return (np.diff((edges - np.arange(old)[:, None]).clip(0, 1)) * new / old).astype(np.float32)


def extended(images: np.ndarray, margin: int) -> np.ndarray:
    """With a margin by odd reflection, which continues a slope that a mirror would make a line."""
    down, across = (_reflection(side, margin) for side in images.shape[1:])
    return down.T @ images @ across  # several times quicker than padding the stack


@functools.lru_cache
def _reflection(side: int, margin: int) -> np.ndarray:
    identity = np.eye(side, dtype=np.float32)
    return np.pad(identity, ((0, 0), (margin, margin)), "reflect", reflect_type="odd")


def second_differences(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Down and across. They show lines and edges, but no slope of the lighting."""
    twice = 2 * images[:, 1:-1, 1:-1]
    down = images[:, :-2, 1:-1] + images[:, 2:, 1:-1] - twice
    across = images[:, 1:-1, :-2] + images[:, 1:-1, 2:] - twice
    return down, across


def length(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return np.sqrt(down * down + across * across)  # many times quicker than `numpy.hypot`


def dilated(mask: np.ndarray, reach: int) -> np.ndarray:
    """Whether anything within ``reach`` pixels on both axes is true. The shape is kept."""
    if not mask.any():
        return mask
    mask = np.pad(mask, ((0, 0), (reach, reach), (reach, reach)))
    for _ in range(reach):
        mask = sum_3x3(mask)
    return mask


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
