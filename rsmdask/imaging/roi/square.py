"""A square in an image, and cutting it out."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.imaging.roi.resample import read_grid


@dataclass(frozen=True)
class Roi:
    """A square in an image. Points are (row, col), with whole numbers at the centres of pixels."""

    centre: tuple[float, float]
    angle: float
    """Degrees anticlockwise, as displayed; 0 when the fingers point to the left."""
    side: float
    valleys: tuple[tuple[float, float], tuple[float, float]]
    """The two outer finger valleys: the one beside the cut's top, then its bottom."""

    @property
    def corners(self) -> np.ndarray:
        """(4, 2): the cut's top left, top right, bottom right and bottom left corner."""
        square = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
        points = self.middle + self.top_edge * square
        return np.column_stack([points.imag, points.real])

    @property
    def middle(self) -> complex:
        """The centre as a complex point."""
        return complex(self.centre[1], self.centre[0])

    @property
    def top_edge(self) -> complex:
        """From the cut's top left corner to its top right one."""
        return cmath.rect(self.side, -math.radians(self.angle))


def cut_roi(image: np.ndarray, roi: Roi, size: int = 128) -> np.ndarray:
    """(row, col) -> (size, size) of the same type, with the fingers to the left."""
    image = to_grey(image)
    size = whole_number("size", size)
    cut = read_grid(image, roi.middle, roi.top_edge / size, size, size)
    return np.rint(cut).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def to_grey(image: np.ndarray) -> np.ndarray:
    """A grey (row, col) or RGB (row, col, 3) image as grey of the same type, as Pillow makes it."""
    is_image = image.ndim == 2 or image.shape[2:] == (3,)
    if not is_image or image.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"an image is {image.dtype} of shape {image.shape}; "
            "give a grey or RGB one, uint8 or uint16"
        )
    if image.ndim == 2:
        return image
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))
    return np.rint(image @ [0.299, 0.587, 0.114]).astype(np.uint16)
