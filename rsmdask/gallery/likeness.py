"""Whether an image may be a palm's at all, by the images that the gallery was created from.

A score alone cannot tell: a cosine takes no notice of contrast, and a blank matches a blank.
"""

from typing import TypedDict

import numpy as np

from rsmdask.imaging.resize import shrink

BLANK, NOISE, UNLIKE = "blank", "noise", "unlike a palm"

_STEPS = (1, 2, 4)
_MARGIN = np.log(2.2)  # dim, blurred and grainy palms stay within it
_RARE = 0.002  # of the training images: odd ones must not open the limits
_WHITE = 0.25  # the correlation of neighbouring pixels, at 32x32
_TINY = 1e-30


class Limits(TypedDict):
    """The range of each of `_detail`'s six measures within which an image may be a palm's."""

    least: list[float]
    most: list[float]
    smooth: bool  # whether neighbouring pixels are alike, as in any photograph


def learn_limits(prepared: np.ndarray, failures: np.ndarray) -> Limits:
    """From the training images, and the ``failures`` that `judge` gave them without limits."""
    least, most = np.quantile(_detail(prepared), [_RARE, 1 - _RARE], axis=0)
    smooth = bool(np.mean(failures == NOISE) < 0.1)
    return Limits(least=(least - _MARGIN).tolist(), most=(most + _MARGIN).tolist(), smooth=smooth)


def judge(images: np.ndarray, prepared: np.ndarray, limits: Limits | None) -> np.ndarray:
    """For each of the (sample, row, col) images, why it is no palm, or ""."""
    failures = np.full(len(images), "", object)
    if limits:
        detail = _detail(prepared)
        failures[((detail < limits["least"]) | (detail > limits["most"])).any(axis=1)] = UNLIKE
    if not limits or limits["smooth"]:
        failures[_is_white(images)] = NOISE
    for stack in (images, prepared):
        failures[stack.min(axis=(1, 2)) == stack.max(axis=(1, 2))] = BLANK
    return failures


def _detail(prepared: np.ndarray) -> np.ndarray:
    """(sample, 6) logs of the RMS second difference, which a slope of the lighting lacks."""
    pixels = prepared.astype(np.result_type(prepared, np.float32), copy=False)
    grids = (pixels[:, ::step, ::step] for step in _STEPS)
    powers = [_power(np.diff(grid, 2, axis)) for grid in grids for axis in (1, 2)]
    return np.log(np.stack(powers, axis=1) + _TINY) / 2


def _is_white(images: np.ndarray) -> np.ndarray:
    """(sample,) whether neighbouring pixels are as unrelated as in white noise."""
    small = shrink(images, 32)
    centred = small - small.mean(axis=(1, 2), keepdims=True)
    steps = _power(np.diff(centred, axis=1)) + _power(np.diff(centred, axis=2))
    return steps > 4 * (1 - _WHITE) * _power(centred)


def _power(stack: np.ndarray) -> np.ndarray:
    """(sample,) each image's mean square."""
    return np.einsum("src,src->s", stack, stack).astype(float) / max(1, stack[0].size)
