"""Whole hands in `ingest`: notice them and cut their ROIs.

The imaging code loads on first use, which keeps it off the path of ready ROIs.
"""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from rsmdask.data.decoding import conform
from rsmdask.errors import InputError

if TYPE_CHECKING:
    from rsmdask.imaging.roi import Roi

NO_ROI = "no ROI"

# A square up to this size is taken for an ROI: a whole hand in it would show too little palm.
_LARGEST_USUAL_ROI = 160

# The images of one capture, by band: grey (row, col) or RGB (row, col, 3), of 8 or 16 bits.
Capture = dict[int, np.ndarray]


def hand_model_path(given: str | os.PathLike[str] | None = None) -> str | None:
    """The checked, absolute path of the hand model: the one given, or RSMDASK_HAND_MODEL's."""
    if not (named := given or os.environ.get("RSMDASK_HAND_MODEL")):
        return None
    return str(Path(named).expanduser().absolute())


def _has_roi_shape(image: np.ndarray) -> bool:
    return 0.95 * max(image.shape[:2]) <= min(image.shape[:2]) <= _LARGEST_USUAL_ROI


def is_cut_already(image: np.ndarray) -> bool:
    """Whether this is a ready ROI: small, square, and with no hand to be found in it."""
    return _has_roi_shape(image) and locate({0: image})[1] is None


def is_whole_hand(image: np.ndarray) -> bool:
    if _has_roi_shape(image):
        return False
    from rsmdask.imaging.roi import looks_like_whole_hand

    if image.dtype not in (np.uint8, np.uint16):
        image = np.interp(image, (image.min(), image.max()), (0, 255)).astype(np.uint8)
    return looks_like_whole_hand(image)


def is_far_larger(image: np.ndarray, roi_shape: Sequence[int]) -> bool:
    """Among ROIs of this shape, only such an image is worth testing for a whole hand."""
    return math.prod(image.shape[:2]) > 1.5 * math.prod(roi_shape)


def refuse_whole_hand(name: str) -> NoReturn:
    raise InputError(
        f"{name} shows a whole hand, not the ROI of a palm. "
        "Add --roi to cut the ROIs, or --keep-whole to store the images as they are."
    )


def cut_sample(images: Capture, size: int, hand_model: str | None = None) -> tuple[Capture, str]:
    """The grey ROI in each band and "", or no ROIs and the reason.

    Every band is cut at one place, so that they stay aligned.
    """
    from rsmdask.imaging.roi import cut_roi
    from rsmdask.imaging.roi.square import to_grey

    band, roi, failure = locate(images, hand_model)
    if roi is None:
        return {}, failure
    shape = images[band].shape[:2]
    return {
        band: cut_roi(conform(to_grey(image), shape, image.dtype), roi, size)
        for band, image in images.items()
    }, ""


def locate(images: Capture, hand_model: str | None = None) -> tuple[int, "Roi | None", str]:
    """The first band in which an ROI is found, the ROI and "". Or a band, None and the reason."""
    from rsmdask.imaging.roi import NoRoiError, find_roi

    for band, image in images.items():
        try:
            return band, find_roi(image, hand_model), ""
        except NoRoiError as error:
            failure = f"{NO_ROI}: {error}"
    return band, None, failure
