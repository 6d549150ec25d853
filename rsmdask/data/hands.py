"""Cutting the ROIs of whole hands, for ingest and galleries."""

import os
from pathlib import Path

import numpy as np

import rsmdask.imaging.roi  # its code loads on first use, off the path of ready ROIs
from rsmdask.data.decoding import conform, to_grey
from rsmdask.imaging.quality import BLURRED, NOT_AN_ROI, roi_failures
from rsmdask.imaging.roi.models import load_models
from rsmdask.imaging.roi.refusals import NO_DETAIL, NOT_SKIN, NoRoiError

NO_ROI = "no ROI"

_CHECKED_SIZE = 128  # a square is judged at one size, whichever is asked for

# The images of one capture, by band: grey (row, col) or RGB (row, col, 3), of 8 or 16 bits.
Capture = dict[int, np.ndarray]


def hand_model_path(given: str | os.PathLike[str] | None = None) -> str | None:
    """The checked, absolute path of the hand model: the one given, or RSMDASK_HAND_MODEL's."""
    if not (named := given or os.environ.get("RSMDASK_HAND_MODEL")):
        return None
    path = str(Path(named).expanduser().absolute())
    load_models(path)
    return path


def cut_sample(images: Capture, size: int, hand_model: str | None = None) -> tuple[Capture, str]:
    """The grey ROI in each band and "", or no ROIs and the reason.

    Every band is cut at one place, so that they stay aligned.
    """
    try:
        found, roi, checked = _first_palm(images, hand_model)
    except NoRoiError as error:
        return {}, f"{NO_ROI}: {error}"

    def cut(band: int) -> np.ndarray:
        if (band, size) == (found, _CHECKED_SIZE):
            return checked
        image, shape = images[band], images[found].shape[:2]
        if image.shape[:2] != shape:
            image = conform(to_grey(image), shape, image.dtype)
        return rsmdask.imaging.roi.cut_roi(image, roi, size)

    return {band: cut(band) for band in images}, ""


def locate(
    images: Capture, hand_model: str | None = None
) -> tuple[int, "rsmdask.imaging.roi.Roi | None", str]:
    """The first band in which an ROI is found, the ROI and "". Or a band, None and the reason."""
    try:
        return *_first_palm(images, hand_model)[:2], ""
    except NoRoiError as error:
        return next(iter(images)), None, f"{NO_ROI}: {error}"


def _first_palm(
    images: Capture, hand_model: str | None
) -> tuple[int, "rsmdask.imaging.roi.Roi", np.ndarray]:
    """The first band whose square shows a palm, the square, and its cut."""
    errors = []
    for band, image in images.items():
        try:
            roi = rsmdask.imaging.roi.find_roi(image, hand_model)
            return band, roi, _checked(rsmdask.imaging.roi.cut_roi(image, roi, _CHECKED_SIZE))
        except NoRoiError as error:
            errors.append(error)
    raise errors[0]


def _checked(cut: np.ndarray) -> np.ndarray:
    failure = roi_failures(cut[np.newaxis])[0]
    if failure not in ("", BLURRED):  # most blurred palms still match, and their quality is low
        raise NoRoiError(NOT_SKIN if failure == NOT_AN_ROI else NO_DETAIL)
    return cut
