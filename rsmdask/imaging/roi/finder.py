"""Choosing the finder for an image, and checking its square before it is kept."""

import dataclasses
import os

import numpy as np

from rsmdask.imaging.roi import refusals
from rsmdask.imaging.roi.blocks import covered_part
from rsmdask.imaging.roi.channels import Channel, Photo
from rsmdask.imaging.roi.checks import MOST_MISFIT, lengthwise_grain
from rsmdask.imaging.roi.landmarks import Hand, find_hands
from rsmdask.imaging.roi.pixels import require_image, working_copy
from rsmdask.imaging.roi.refusals import NoRoiError
from rsmdask.imaging.roi.search import Candidate, search_near, search_outline
from rsmdask.imaging.roi.square import Roi, enlarged_square, square_below, square_below_guess
from rsmdask.imaging.roi.valleys import distance

_SMALLEST_IMAGE, _SMALLEST_SIDE = 48, 24  # pixels
_BEYOND_FRAME = 0.08  # the share of the side by which a corner may lie outside the image
_MOST_COVERED = 0.2  # of the square's area
_NEARLY_BLACK, _WASHED_OUT = 40, 190  # a photo's lightest grey, and its darkest
# Palms reach 0.3 in colour, and 0.55 in infrared, where veins run lengthwise. Backs start at 0.7.
_MOST_GRAIN_IN_COLOUR, _MOST_GRAIN_IN_GREY, _MOST_GRAIN_IN_DOUBT = 0.58, 0.7, 0.2
_LEAST_PALMNESS = 0.15


def find_roi(image: np.ndarray, hand_model: str | os.PathLike[str] | None = None) -> Roi:
    """Find the square ROI of the palm in a photo of a hand.

    Parameters
    ----------
    image : (row, col) or (row, col, 3) array of uint8 or uint16
        Grey or RGB. Colour helps, so keep it.
    hand_model
        A folder, zip or wheel with MediaPipe's hand models, for photos without a plain ground.

    Returns
    -------
    The square, for `cut_roi`.

    Raises
    ------
    NoRoiError
        With the reason, and what to change.

    Examples
    --------
    >>> try:
    ...     find_roi(np.zeros((480, 640), np.uint8))
    ... except NoRoiError as error:
    ...     print(error)
    no open hand was found, and the photo is nearly black; give it more light
    """
    require_image(image)
    if min(image.shape[:2]) < _SMALLEST_IMAGE:
        raise NoRoiError(refusals.NO_HAND)
    pixels, factor = working_copy(image)
    photo = Photo(pixels)
    roi = _by_landmarks(photo, os.fspath(hand_model)) if hand_model else None
    no_hand = refusals.NO_HAND_BY_MODEL if hand_model else refusals.NO_HAND
    roi = enlarged_square(roi or _by_outline(photo, no_hand), factor)
    if roi.side < _SMALLEST_SIDE:
        raise NoRoiError(refusals.TOO_SMALL)
    slack, corners = _BEYOND_FRAME * roi.side, roi.corners
    if (corners < -slack).any() or (corners > np.add(image.shape[:2], slack)).any():
        raise NoRoiError(refusals.OUT_OF_FRAME)
    return roi


def looks_like_whole_hand(image: np.ndarray) -> bool:
    """Whether an image plainly shows an open hand, rather than a ready ROI.

    Parameters
    ----------
    image : (row, col) or (row, col, 3) array of uint8 or uint16

    Examples
    --------
    >>> looks_like_whole_hand(np.zeros((128, 128), np.uint8))
    False
    """
    require_image(image)
    if min(image.shape[:2]) < _SMALLEST_IMAGE:
        return False
    found = search_outline(Photo(working_copy(image)[0]), thorough=False)
    return found is not None and found.misfit.total < 0.75 * MOST_MISFIT


def _by_landmarks(photo: Photo, hand_model: str) -> Roi | None:
    """The square of the largest open palm. None leaves the photo to the outline."""
    reason = ""
    for hand in find_hands(photo.pixels, hand_model):
        # Where a sensor's window cuts the fingers off, the model may be far out.
        is_whole, fault = hand.has_fingertips_in(photo.shape), _fault_of(hand)
        near = None if fault else search_near(photo, hand.valleys)
        found = near if near and is_whole else _plain_palm(photo, hand, not (near or is_whole))
        found = found or near
        if found:
            return _square_of(found, photo.grey)
        if not fault:
            return square_below_guess(hand.valleys)
        if is_whole:
            reason = reason or fault
    if reason:
        raise NoRoiError(reason)
    return None


def _plain_palm(photo: Photo, hand: Hand, is_last_resort: bool) -> Candidate | None:
    """What the outline shows, if that is plain enough to overrule the landmarks."""
    is_whole = hand.has_fingertips_in(photo.shape)
    # A thorough search is slow in a busy colour photo, and seldom beats the landmarks there.
    found = search_outline(photo, thorough=is_last_resort and photo.pixels.ndim == 2)
    if found is None or found.misfit.total >= MOST_MISFIT / (1 if is_last_resort else 2):
        return None
    if is_whole and not _fault_of(hand) and distance(hand.valleys, found.pair) > 0.3:
        return None
    is_doubted = is_whole and hand.palmness < _LEAST_PALMNESS
    most_grain = _MOST_GRAIN_IN_DOUBT if is_doubted else _MOST_GRAIN_IN_GREY
    return found if lengthwise_grain(photo.grey, found.pair) <= most_grain else None


def _fault_of(hand: Hand) -> str:
    if hand.is_edge_on:
        return refusals.EDGE_ON
    if hand.palmness < _LEAST_PALMNESS:
        return refusals.BACK
    return refusals.CURLED if hand.is_curled else ""


def _by_outline(photo: Photo, no_hand: str) -> Roi:
    found = search_outline(photo)
    if found is None or not (found.is_credible or found.has_shut_gap):
        raise NoRoiError(_fault_of_light(photo.grey) or no_hand)
    most_grain = _MOST_GRAIN_IN_GREY if photo.pixels.ndim == 2 else _MOST_GRAIN_IN_COLOUR
    if lengthwise_grain(photo.grey, found.pair) > most_grain:
        # With no fingers beyond it, the square lies on the fingers themselves.
        first, second = found.pair
        fingers = (first + second) / 2 - 0.5j * (second - first)
        has_fingers = 0 < fingers.imag < photo.shape[0] and 0 < fingers.real < photo.shape[1]
        raise NoRoiError(refusals.BACK if has_fingers else no_hand)
    if found.has_shut_gap:
        raise NoRoiError(refusals.SHUT_GAP)
    return _square_of(found, photo.grey)


def _square_of(found: Candidate, grey: Channel) -> Roi:
    roi = square_below(found.a, found.b)
    covered = covered_part(found.channel, grey, (found.a, found.b), roi.middle, roi.top_edge)
    if covered is not None and covered.mean() > _MOST_COVERED:
        raise NoRoiError(refusals.COVERED)
    return dataclasses.replace(roi, covered=covered)


def _fault_of_light(grey: Channel) -> str:
    if grey.white < _NEARLY_BLACK:
        return refusals.TOO_DARK
    return refusals.TOO_LIGHT if grey.black > _WASHED_OUT else ""
