"""Grey and reduced copies of a photo."""

import math

import numpy as np
from PIL import Image

from rsmdask.errors import InputError

_WORKING_SIZE = 700  # pixels a side; a photo twice as large is searched in a reduced copy


def require_image(image: np.ndarray) -> None:
    is_grey_or_rgb = image.ndim >= 2 and image.shape[2:] in ((), (3,))
    if not is_grey_or_rgb or image.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"an image is {image.dtype} of shape {image.shape}; "
            "give a grey or RGB one, of uint8 or uint16"
        )


def to_grey(image: np.ndarray) -> np.ndarray:
    """A grey or RGB image as grey of the same type, with Pillow's weights."""
    if image.ndim == 2:
        return image
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))
    return np.rint(image @ np.array([0.299, 0.587, 0.114], np.float32)).astype(np.uint16)


def working_copy(image: np.ndarray) -> tuple[np.ndarray, int]:
    """The photo in 8 bits and at a size that is quick to search, and the factor of reduction."""
    if image.dtype != np.uint8:  # a sensor may fill only 10 or 12 of the 16 bits
        image = np.rint(image * np.float32(255 / max(int(image.max()), 255))).astype(np.uint8)
    factor = max(1, math.isqrt(math.prod(image.shape[:2])) // _WORKING_SIZE)
    if factor > 1:
        image = np.asarray(Image.fromarray(image).reduce(factor))
    is_grey_saved_as_colour = image.ndim == 3 and np.ptp(image[::16, ::16], axis=2).max() <= 2
    return (to_grey(image) if is_grey_saved_as_colour else image), factor


def enlarged(point: complex, factor: float) -> complex:
    """Where a point of a copy that was reduced by `factor` lies in the original."""
    return factor * point + (factor - 1) / 2 * (1 + 1j)
