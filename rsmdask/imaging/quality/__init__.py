"""Whether an image is a palm's ROI, and how likely it is to match.

Ingest and galleries share these checks. They need no model, and judge each image by itself, from a
thumbnail. They run on NumPy, since Numba takes longer to load than they take on a whole data set.
"""

import numpy as np

from rsmdask.batches import batches
from rsmdask.imaging.quality.objects import shows_objects
from rsmdask.imaging.quality.thumbnails import area_means, detail, thumbnails

BLANK = "blank"
NOISE = "noise"
NOT_AN_ROI = "a whole hand or a scene, not the ROI of a palm"
TOO_POOR = "too little detail"

_SIDE = 32  # of a thumbnail
_SHORTEST_SIDE = 16  # a smaller image shows too little to tell anything but a blank
_PIXELS_AT_ONCE = 1 << 19

_ROUNDING = 1e-5  # of the brightest pixel
_WHITE = 1.62  # a thumbnail's detail over that at half its size: 2 in white noise, 0.7 in a palm
_BLURRED = 0.31  # detail at one lag over that at two: 0.25 in the smoothest image, 0.5 in a palm
_FAINT = 0.03  # the lines' strength over the image's spread: 0.15 to 0.8 in a palm
_FAINT_WHEN_EVEN, _EVEN = 0.15, 0.005  # and over its brightness: 0.008 to 0.1


def roi_failures(images: np.ndarray) -> np.ndarray:
    """Say why each image is not a usable ROI of a palm.

    Parameters
    ----------
    images : (sample, row, col) array
        Grey images of any size and type, with finite pixels.

    Returns
    -------
    (sample,) array of objects
        "" for an ROI, and otherwise `BLANK`, `NOISE`, `NOT_AN_ROI` or `TOO_POOR`.

    Examples
    --------
    >>> noise = np.random.default_rng(0).random((64, 64))
    >>> roi_failures(np.stack([noise, np.zeros((64, 64))])).tolist()
    ['noise', 'blank']
    """
    failures = np.empty(len(images), object)
    for batch in _batches(images):
        failures[batch] = _failures(images[batch], thumbnails(images[batch], _SIDE))
    return failures


def roi_quality(images: np.ndarray) -> np.ndarray:
    """float32 (sample,) from 0 to 1: the higher, the likelier that the ROI matches its palm."""
    quality = np.empty(len(images), np.float32)
    for batch in _batches(images):
        small = thumbnails(images[batch], _SIDE)
        lines = np.median(abs(np.diff(small, 2, axis=1)), axis=(1, 2))
        quality[batch] = lines / (lines + 0.01) * (_failures(images[batch], small) == "")
    return quality


def _batches(images: np.ndarray) -> list[slice]:
    pixels = max(images.shape[1] * images.shape[2], 4 * _SIDE**2)
    return batches(len(images), max(1, _PIXELS_AT_ONCE // pixels))


def _failures(images: np.ndarray, small: np.ndarray) -> np.ndarray:
    failures = np.full(len(small), "", object)
    spread = small.std(axis=(1, 2))
    if min(small.shape[1:]) >= _SHORTEST_SIDE:
        half = area_means(small, max(small.shape[1:]) // 2)
        fine, coarse = detail(small), detail(half)
        lines = np.sqrt((coarse**2 - fine**2 / 4).clip(min=0))  # less what noise accounts for
        even = (lines < _FAINT_WHEN_EVEN * spread) & (lines < _EVEN * small.mean(axis=(1, 2)))
        blurred = coarse < _BLURRED * detail(half, lag=2)
        white = fine > _WHITE * coarse
        failures[even | blurred | white | (lines < _FAINT * spread)] = TOO_POOR
        failures[shows_objects(images, small)] = NOT_AN_ROI
        failures[white & (fine > spread)] = NOISE
    failures[spread < _ROUNDING] = BLANK
    return failures
