"""Telling whole hands and scenes from ROIs.

An ROI is skin from edge to edge: its texture is even, and its lines are thin. A hand on any ground,
a room or an object has outlines, where the brightness steps from one level to another, and calm
parts beside busy ones. Neither cue depends on the sensor, and an ROI whose contrast was stretched
or equalised passes both, since its steps are no stronger than its texture.
"""

import functools
from typing import NamedTuple

import numpy as np
import skimage

from rsmdask.imaging.quality.thumbnails import (
    area_means,
    median_3x3,
    quantile,
    second_differences,
    sum_3x3,
    thumbnails,
)

# Shares of the brightness of an image's bright parts.
_BLACK, _DARK = 0.08, 0.3
_STEP = 0.25  # across two pixels of a thumbnail
_CALMEST = 0.008  # less texture is the rounding of 8 bits, or JPEG's
_MARK = 0.15

_LARGEST_BORDER = 0.27  # of the area: more that is dark is a ground
_ABOVE_TEXTURE = 4.5
_RIM = 0.12  # of the side; it counts less, since a loose crop has finger gaps there

# ROIs as sensors give them have steps of up to 0.04, and an unevenness of 0.25 to 0.6. The most
# unevenness that passes falls with the outlines, and also with the steps, which enhanced ROIs have.
_MOST_BY_OUTLINES = (0, 0.1, 0.2), (0.8, 0.5, 0.4)
_MOST_BY_STEPS = (0.05, 0.12, 0.55, 0.7), (0.8, 0.6, 0.48, 0.2)
_STEPS_UNDER_MARKS, _MOST_MARKS = 0.035, 0.27
_BUSIER_THAN_SKIN = 0.11
_CALM_PATCH, _LEAST_PATCH = 1 / 3, 0.06  # of the usual texture, and of the area
_BURNT_OUT = 0.95  # of the brightest pixel


class Structure(NamedTuple):
    """Four (sample,) measures, each of the area that is not black border."""

    steps: np.ndarray  # the share where the brightness steps
    outlines: np.ndarray  # the share where a step stands far above the texture
    unevenness: np.ndarray  # the standard deviation of the log of the texture's strength
    texture: np.ndarray  # its typical strength, as a share of the brightness

    def shows_objects(self) -> np.ndarray:
        limits = (
            np.interp(self.outlines, *_MOST_BY_OUTLINES),
            np.interp(self.steps, *_MOST_BY_STEPS),
        )
        return self.unevenness > np.minimum(*limits)


def shows_objects(images: np.ndarray, small: np.ndarray) -> np.ndarray:
    """(sample,) whether each image, whose thumbnail is in ``small``, is more than a patch of skin.

    A crack, a guide line or a time stamp does not make it so.
    """
    structure, side = measure_structure(small), max(small.shape[1:])
    found = structure.shows_objects()
    if found.any():
        found[found] = ~_is_marked_skin(thumbnails(images[found], 2 * side), side)
    busy = ~found & (structure.texture > _BUSIER_THAN_SKIN)
    if busy.any() and min(images.shape[1:]) >= 2 * side:
        found[busy] = _has_calm_patch(thumbnails(images[busy], 4 * side), side // 2)
    return found


def measure_structure(small: np.ndarray) -> Structure:
    """Of (sample, row, col) thumbnails."""
    bright = quantile(small, 0.9)
    padded = np.pad(small, ((0, 0), (2, 2), (2, 2)), "reflect", reflect_type="odd")
    weights = _rim_weights(*small.shape[1:]) * ~_near_black_border(small, bright)
    weights /= weights.sum(axis=(1, 2), keepdims=True).clip(min=1)

    def mean(values: np.ndarray) -> np.ndarray:
        return (values * weights).sum(axis=(1, 2))

    texture = sum_3x3(_length(*second_differences(padded))) / 9
    rows, cols = (side // 8 for side in small.shape[1:])
    calm = quantile(texture[:, rows:-rows, cols:-cols], 0.25)
    logs = np.log(texture / bright.clip(min=_BLACK) + _CALMEST)
    typical = mean(logs)
    unevenness = np.sqrt(mean((logs - typical[:, None, None]) ** 2))

    levels = median_3x3(padded)  # it keeps steps, and takes out lines
    down, across = levels[:, 2:] - levels[:, :-2], levels[:, :, 2:] - levels[:, :, :-2]
    rise = _length(down[:, :, 1:-1], across[:, 1:-1])
    steps = rise > _STEP * bright
    outlines = steps & (rise > _ABOVE_TEXTURE * calm)
    return Structure(mean(steps), mean(outlines), unevenness, np.exp(typical))


def _length(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return np.sqrt(down * down + across * across)  # many times quicker than `numpy.hypot`


def _near_black_border(small: np.ndarray, bright: np.ndarray) -> np.ndarray:
    """Where a crop runs off its photograph, or takes in a corner of a black ground."""
    black = small < _BLACK * bright
    if black.any():
        black &= (small < _DARK * bright).mean(axis=(1, 2), keepdims=True) < _LARGEST_BORDER
        black = sum_3x3(sum_3x3(sum_3x3(np.pad(black, ((0, 0), (3, 3), (3, 3))))))
    return black


@functools.lru_cache
def _rim_weights(rows: int, cols: int) -> np.ndarray:
    down, across = (0.5 - abs((np.arange(side) + 0.5) / side - 0.5) for side in (rows, cols))
    return (np.minimum.outer(down, across) / _RIM).clip(max=1).astype(np.float32)


def _is_marked_skin(images: np.ndarray, side: int) -> np.ndarray:
    """(sample,) whether nothing but skin is left once a few thin marks are painted over."""
    medians = skimage.filters.median(images, np.ones((1, 5, 5), bool))
    marks = abs(images - medians) > _MARK * quantile(images, 0.9)
    marks = sum_3x3(np.pad(marks, ((0, 0), (1, 1), (1, 1))))
    left = measure_structure(thumbnails(np.where(marks, medians, images), side))
    few = marks.mean(axis=(1, 2)) < _MOST_MARKS
    return few & (left.steps < _STEPS_UNDER_MARKS) & ~left.shows_objects()


def _has_calm_patch(images: np.ndarray, cells: int) -> np.ndarray:
    """(sample,) whether something smooth, such as a hand, lies on a patterned ground.

    Cells that are black or burnt out do not count, and the texture of dark ones is lifted.
    """
    bright, levels = quantile(images, 0.9), area_means(images, cells)
    texture = area_means(_length(*second_differences(images)), cells) + _CALMEST * bright
    texture /= np.sqrt(levels + 2 * _BLACK * bright)
    usual = quantile(texture, 0.6)
    exposed = (levels > 1.5 * _BLACK * bright) & (levels < _BURNT_OUT)
    return ((texture < _CALM_PATCH * usual) & exposed).mean(axis=(1, 2)) > _LEAST_PATCH
