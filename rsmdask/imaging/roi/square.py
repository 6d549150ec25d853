"""A square in an image, and cutting it out."""

import cmath
import math
from dataclasses import dataclass, field, replace

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.imaging.roi.blocks import painted_over
from rsmdask.imaging.roi.pixels import enlarged, require_image
from rsmdask.imaging.roi.resampling import cubic_grid
from rsmdask.imaging.roi.valleys import Pair, Valley

# In spans, about the distance between the outer valleys: the square's side, and how far its
# centre is from the line through them.
_SIDE, _DEPTH = 1.04, 0.58


@dataclass(frozen=True)
class Roi:
    """A square in an image. Points are (row, col), with whole numbers at the centres of pixels."""

    centre: tuple[float, float]
    angle: float
    """Degrees anticlockwise, as displayed; 0 when the fingers point to the left."""
    side: float
    valleys: tuple[tuple[float, float], tuple[float, float]]
    """The two outer finger valleys: the one beside the cut's top, then its bottom."""
    covered: np.ndarray | None = field(default=None, compare=False, repr=False)
    """If a block or the ground shows in the square: where, as a small bool image of the cut."""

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
    """Cut a square out of an image.

    Parameters
    ----------
    image : (row, col) or (row, col, 3) array of uint8 or uint16
        Grey or RGB. Beyond its frame, the edge repeats.
    roi
        The square, from `find_roi`. Bands that are cut with the same one stay aligned.
    size
        The cut's side, in pixels.

    Returns
    -------
    Grey (size, size) pixels of the image's type, with the fingers to the left. Any part that is
    `roi.covered` has the tone of the skin around it.

    Examples
    --------
    >>> image = np.arange(16, dtype=np.uint8).reshape(4, 4)
    >>> cut_roi(image, Roi((1.5, 1.5), 0, 2, ((2, 0), (1, 0))), size=2).tolist()
    [[5, 6], [9, 10]]
    """
    require_image(image)
    size = whole_number("size", size)
    cut = cubic_grid(image, roi.middle, roi.top_edge / size, size)
    if roi.covered is not None:
        cut = painted_over(cut, roi.covered)
    return np.rint(cut).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def square_below(a: Valley, b: Valley) -> Roi:
    """The square below two measured valleys."""
    across = (b.point - a.point) / abs(b.point - a.point)
    between = (a.point + b.point) / 2
    # Measured a little towards the inner fingers, which stay put when the outer ones spread.
    span = abs(b.middle - a.middle) - (a.width + b.width) / 8
    # When the inner fingers lean or roll to one side of their valleys, the palm goes to the other.
    lean = (a.middle + b.middle) / 2 + across * (a.width - b.width) / 4 - between
    return _square(between - lean / 2 + _DEPTH * span * 1j * across, span, (a.point, b.point))


def square_below_guess(pair: Pair) -> Roi:
    """The square below two valleys that cannot be measured, whose gaps are of a usual width."""
    span = 0.975 * (pair[1] - pair[0])
    return _square(sum(pair) / 2 + _DEPTH * 1j * span, abs(span), pair)


def enlarged_square(roi: Roi, factor: int) -> Roi:
    """Where a square of a copy that was reduced by `factor` lies in the original."""
    second, first = (enlarged(complex(col, row), factor) for row, col in roi.valleys)
    square = _square(enlarged(roi.middle, factor), factor * roi.side / _SIDE, (first, second))
    return replace(square, covered=roi.covered)


def _square(centre: complex, span: float, pair: Pair) -> Roi:
    angle = -math.degrees(cmath.phase(1j * (pair[1] - pair[0])))
    valleys = _row_col(pair[1]), _row_col(pair[0])
    return Roi(_row_col(centre), angle, float(_SIDE * span), valleys)


def _row_col(point: complex) -> tuple[float, float]:
    return float(point.imag), float(point.real)
