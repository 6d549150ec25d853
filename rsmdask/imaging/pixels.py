"""What counts as a usable stack of images, and how equal ones are known."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from rsmdask.errors import InputError

_LARGEST = 1e100  # sums of squares must fit in float64


def as_pixels(images: ArrayLike) -> np.ndarray:
    """``images`` as one array of real numbers."""
    if np.ma.is_masked(images):
        raise InputError("The images have masked pixels. Fill them, or leave those samples out.")
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise InputError("The images differ in size. Resize them alike.") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"Pixels must be real numbers, not {array.dtype}.")
    return array


def checked_images(images: ArrayLike, numbers: np.ndarray | None = None) -> np.ndarray:
    """``images`` as a (sample, row, col) array of finite numbers; ``numbers`` name its samples."""
    array = as_pixels(images)
    if array.ndim != 3 or 0 in array.shape[1:]:
        raise InputError(f"Images must have shape (sample, row, col), not {array.shape}.")
    if array.dtype.kind == "f":
        extremes = np.maximum(array.max(axis=(1, 2)), -array.min(axis=(1, 2)))
        usable = extremes.astype(np.float64) < _LARGEST
        if not usable.all():
            sample = usable.argmin() if numbers is None else numbers[usable.argmin()]
            raise InputError(f"Sample {sample} has NaN or infinite pixels. Fill them, or drop it.")
    return array


def digests(samples: np.ndarray, length: int = 16) -> np.ndarray:
    """(sample, byte): the start of each sample's SHA-256. Stores and their keys depend on it."""
    samples = np.ascontiguousarray(samples)
    starts = (hashlib.sha256(sample.data).digest()[:length] for sample in samples)
    return np.frombuffer(b"".join(starts), np.uint8).reshape(-1, length)
