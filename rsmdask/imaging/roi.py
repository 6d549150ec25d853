"""The region of interest (ROI) of a whole hand: a square below the two outer finger valleys."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from rsmdask.errors import InputError
from rsmdask.imaging.hand import hand_masks
from rsmdask.imaging.resample import block_means, read_grid
from rsmdask.imaging.valleys import outer_valleys

_SIDE, _DEPTH = 0.96, 0.73


class NoRoiError(InputError):
    """The image shows no open hand from which an ROI can be cut."""


@dataclass(frozen=True)
class Roi:
    """A square in an image. Points are (row, col), with whole numbers at the centres of pixels."""

    centre: tuple[float, float]
    angle: float
    """Degrees anticlockwise, as displayed; 0 when the fingers point to the left."""
    side: float
    valleys: tuple[tuple[float, float], tuple[float, float]]

    @property
    def corners(self) -> np.ndarray:
        """(4, 2): the cut's top left, top right, bottom right and bottom left corner."""
        square = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
        points = complex(*self.centre[::-1]) + _top_edge(self) * square
        return np.column_stack([points.imag, points.real])


def _top_edge(roi: Roi) -> complex:
    return cmath.rect(roi.side, -math.radians(roi.angle))


def find_roi(image: np.ndarray) -> Roi:
    """Find the ROI in a grey (row, col) image of a hand, or raise NoRoiError."""
    factor = max(1, round(math.sqrt(image.size) / 170))
    for mask in hand_masks(block_means(image, factor)):
        misfit, a, b, _, _ = outer_valleys(mask)
        if misfit < 12:
            a, b = (p * factor + (factor - 1) / 2 * (1 + 1j) for p in (a, b))
            inwards = (b - a) * 1j
            centre = (a + b) / 2 + _DEPTH * inwards
            angle = -math.degrees(cmath.phase(inwards))
            valleys = (b.imag, b.real), (a.imag, a.real)
            return Roi((centre.imag, centre.real), angle, _SIDE * abs(inwards), valleys)
    raise NoRoiError("no open hand with gaps between its fingers was found")


def cut_roi(image: np.ndarray, roi: Roi, size: int = 128) -> np.ndarray:
    """(row, col) -> (size, size) of the same type, with the fingers to the left."""
    cut = read_grid(image, complex(*roi.centre[::-1]), _top_edge(roi) / size, size, size)
    return np.rint(cut).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def looks_like_whole_hand(image: np.ndarray) -> bool:
    """Whether a grey (row, col) image shows an open hand rather than a ready ROI."""
    try:
        find_roi(image)
    except NoRoiError:
        return False
    return True
