"""Bringing ROIs of any shape to one size."""

import numpy as np
from scipy import ndimage

from rsmdask.imaging.resize import shrink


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


def _spline(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix that enlarges a line of pixels."""
    return ndimage.zoom(np.eye(old), (new / old, 1), mode="nearest", grid_mode=True)
