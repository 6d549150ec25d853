"""Whether an image is a palm's ROI, and how likely it is to match.

Ingest and galleries share these checks. They need no model, and judge each image by itself, from a
thumbnail. They run on NumPy, since Numba takes longer to load than they take on a whole data set.
"""

import numpy as np

from rsmdask.batches import batches
from rsmdask.imaging.quality.measures import Measures, measure
from rsmdask.imaging.quality.objects import shows_objects
from rsmdask.imaging.quality.score import quality_score
from rsmdask.imaging.quality.thumbnails import SIDE, thumbnails

BLANK = "blank"
NOISE = "noise"
NOT_AN_ROI = "a whole hand or a scene, not the ROI of a palm"
TOO_POOR = "too little detail of a palm"
BLURRED = "blurred"

_SHORTEST_SIDE = 16  # a smaller image shows too little to tell anything but a blank
_PIXELS_AT_ONCE = 1 << 20

_ROUNDING = 1e-5  # of the brightest pixel
_NOISY = 2.2  # the fine texture over the spread: 2.5 to 3 in noise, and below 1.7 in a palm
_GRAINY = 1.55  # in sharpness
_FAINTEST = 0.005  # in coarse texture: a palm has 0.015 to 0.15

# Limits that slide with a second measure: some of its values, then the limit at each.
# Veins are soft but have grain, and a blur of 3 pixels in 128 leaves neither sharpness nor grain.
_LEAST_SHARPNESS_BY_REGULARITY = (0.9, 1.3), (0.44, 0.5)
# A palm's regularity is 0.5 to 1.1, and blur raises it.
_MOST_REGULARITY_BY_SHARPNESS = (0.45, 0.55, 0.8), (3.0, 1.9, 1.5)
# A palm's coarse texture is 0.2 to 1.5 times its spread, and noise adds to it.
_LEAST_LINES_BY_WHITENESS = (0.8, 1.1), (0.05, 0.22)


def roi_failures(images: np.ndarray) -> np.ndarray:
    """Say why each image is not a usable ROI of a palm.

    Parameters
    ----------
    images : (sample, row, col) array
        Grey images of any size and type, with finite pixels.

    Returns
    -------
    (sample,) array of objects
        "" for an ROI, and otherwise `BLANK`, `NOISE`, `NOT_AN_ROI`, `TOO_POOR` or `BLURRED`.
        Drawn patterns count as too poor. A blurred ROI often still matches, but is unfit to enrol.

    Examples
    --------
    >>> noise = np.random.default_rng(0).random((64, 64))
    >>> roi_failures(np.stack([noise, np.zeros((64, 64))])).tolist()
    ['noise', 'blank']
    """
    return failures_and_quality(images)[0]


def roi_quality(images: np.ndarray) -> np.ndarray:
    """Say how likely each ROI is to match other samples of its palm.

    The quality falls with blur, noise, faint lines, uneven light, and parts that are burnt out,
    covered or not skin. It cannot see that a square of good skin was cut in the wrong place.

    Parameters
    ----------
    images : (sample, row, col) array
        Grey images of any size and type, with finite pixels.

    Returns
    -------
    (sample,) float32 array
        From 0 to 1. It is 0 for each of `roi_failures` but `BLURRED`. Images of under 16 pixels a
        side cannot be judged, and get 0.5 unless they are blank.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> skin = gaussian_filter(np.random.default_rng(0).normal(128, 60, (128, 128)), 2)
    >>> sharp, blurred, blank = roi_quality(np.stack([skin, gaussian_filter(skin, 3), 0 * skin]))
    >>> bool(sharp > blurred > blank == 0)
    True
    """
    return failures_and_quality(images)[1]


def failures_and_quality(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`roi_failures` and `roi_quality`, for the cost of one."""
    failures, quality = np.empty(len(images), object), np.empty(len(images), np.float32)
    for batch in _batches(images):
        failures[batch], measures = _examine(images[batch])
        quality[batch] = 0.5 if measures is None else quality_score(measures)
    quality[(failures != "") & (failures != BLURRED)] = 0
    return failures, quality


def _batches(images: np.ndarray) -> list[slice]:
    pixels = max(images.shape[1] * images.shape[2], 4 * SIDE**2)
    return batches(len(images), max(1, _PIXELS_AT_ONCE // pixels))


def _examine(images: np.ndarray) -> tuple[np.ndarray, Measures | None]:
    """The failures, and the measures unless the images are too small. Later reasons prevail."""
    small, failures, measures = thumbnails(images), np.full(len(images), "", object), None
    if min(images.shape[1:]) >= _SHORTEST_SIDE:
        measures = measure(small)
        failures[_is_blurred(measures)] = BLURRED
        failures[_is_too_poor(measures)] = TOO_POOR
        failures[shows_objects(images, measures)] = NOT_AN_ROI
        failures[measures.fine > _NOISY * measures.spread] = NOISE
    failures[small.std(axis=(1, 2)) < _ROUNDING] = BLANK
    return failures, measures


def _is_blurred(measures: Measures) -> np.ndarray:
    return measures.sharpness < np.interp(measures.regularity, *_LEAST_SHARPNESS_BY_REGULARITY)


def _is_too_poor(measures: Measures) -> np.ndarray:
    """Whether lines are too faint, lost in grain, or a drawn pattern."""
    least_lines = np.interp(measures.whiteness, *_LEAST_LINES_BY_WHITENESS) * measures.spread
    faint = measures.coarse < least_lines.clip(min=_FAINTEST)
    regular = measures.regularity > np.interp(measures.sharpness, *_MOST_REGULARITY_BY_SHARPNESS)
    return faint | regular | (measures.sharpness > _GRAINY)
