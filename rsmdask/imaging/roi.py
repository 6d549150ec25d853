"""The region of interest (ROI) of a whole hand: a square below the two outer finger valleys."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rsmdask.errors import InputError
from rsmdask.imaging.floors import Floor, middle_valley, settled_floors
from rsmdask.imaging.hand import grey_range
from rsmdask.imaging.pairs import valley_pairs
from rsmdask.imaging.resample import block_means, read_grid

# In spans, about the distance between the outer valleys: the square's side, and how far its
# centre is from the line through them.
_SIDE, _DEPTH = 1.04, 0.58
_CORE = 0.84  # the share of the side that must be plain skin
_SEARCH_SIZES = (140, 340)  # pixels a side; the second look finds small hands and narrow gaps
_SMALLEST_IMAGE, _SMALLEST_SIDE = 48, 24  # pixels
_MOST_DOUBT, _MOST_DOUBT_AT_A_GLANCE = 28.0, 20.0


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
    """The two outer finger valleys: the one beside the cut's top, then its bottom."""

    @property
    def corners(self) -> np.ndarray:
        """(4, 2): the cut's top left, top right, bottom right and bottom left corner."""
        square = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
        points = _centre(self) + _top_edge(self) * square
        return np.column_stack([points.imag, points.real])


def _centre(roi: Roi) -> complex:
    return complex(roi.centre[1], roi.centre[0])


def _top_edge(roi: Roi) -> complex:
    return cmath.rect(roi.side, -math.radians(roi.angle))


def find_roi(image: np.ndarray) -> Roi:
    """Find the ROI in a grey (row, col) image of a hand, or raise NoRoiError."""
    _require_grey(image)
    reason = "no open hand with gaps between its fingers was found"
    for roi in _search(image, thorough=True):
        if _is_in_frame(roi, image.shape):
            return roi
        reason = "the palm runs out of the image"
    raise NoRoiError(reason)


def cut_roi(image: np.ndarray, roi: Roi, size: int = 128) -> np.ndarray:
    """(row, col) -> (size, size) of the same type, with the fingers to the left."""
    _require_grey(image)
    if size < 1:
        raise InputError(f"the ROI size is {size}; give a number of pixels, such as 128")
    cut = read_grid(image, _centre(roi), _top_edge(roi) / size, size, size)
    return np.rint(cut).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def looks_like_whole_hand(image: np.ndarray) -> bool:
    """Whether a grey (row, col) image plainly shows an open hand rather than a ready ROI."""
    _require_grey(image)
    return any(_search(image, thorough=False))


def _require_grey(image: np.ndarray) -> None:
    if image.ndim != 2 or image.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"an image is {image.dtype} of shape {image.shape}; give a grey uint8 or uint16 one"
        )


def _search(image: np.ndarray, thorough: bool) -> Iterator[Roi]:
    """Credible ROIs, the likeliest first. Unless thorough, only those seen at the first look."""
    if min(image.shape) < _SMALLEST_IMAGE:
        return
    sizes = _SEARCH_SIZES if thorough else _SEARCH_SIZES[:1]
    for factor in dict.fromkeys(max(1, round(math.sqrt(image.size) / size)) for size in sizes):
        yield from _search_shrunk(image, min(factor, min(image.shape)), thorough)


def _search_shrunk(image: np.ndarray, factor: int, thorough: bool) -> Iterator[Roi]:
    """Look for valleys in the image shrunk by `factor`, then measure them at full size."""
    small = block_means(image, factor)
    origin = (factor - 1) / 2 * (1 + 1j)
    darkest, lightest = grey_range(small)
    most_doubt = _MOST_DOUBT if thorough else _MOST_DOUBT_AT_A_GLANCE
    for pair in valley_pairs(small, thorough):
        first, second = origin + factor * pair.first, origin + factor * pair.second
        floors = settled_floors(image, first, second, pair.polarity)
        if floors is None or (roi := _square_below(*floors)).side < _SMALLEST_SIDE:
            continue
        core = _CORE * _top_edge(roi) / factor
        palm = read_grid(small, (_centre(roi) - origin) / factor, core / 20, 20, 20)
        doubt = pair.misfit + _doubt(floors, palm, lightest - darkest)
        if thorough and pair.long_fingers:  # with fingers cut off, a peg may hide that valley
            doubt += _arch_doubt(middle_valley(image, *floors, pair.polarity))
        if doubt < most_doubt:
            yield roi


def _square_below(a: Floor, b: Floor) -> Roi:
    across = (b.point - a.point) / abs(b.point - a.point)
    inwards, between = 1j * across, (a.point + b.point) / 2
    # Measured a little towards the inner fingers, which stay put when the outer ones spread.
    span = abs(b.middle - a.middle) - (a.width + b.width) / 8
    # When the inner fingers lean or roll to one side of their valleys, the palm goes to the other.
    lean = (a.middle + b.middle) / 2 + across * (a.width - b.width) / 4 - between
    centre = between - lean / 2 + _DEPTH * span * inwards
    angle = -math.degrees(cmath.phase(inwards))
    valleys = (b.point.imag, b.point.real), (a.point.imag, a.point.real)
    return Roi((centre.imag, centre.real), angle, _SIDE * span, valleys)


def _doubt(floors: tuple[Floor, Floor], palm: np.ndarray, image_contrast: float) -> float:
    """How unlike a hand's the greys are: a sum of squared excesses, each in units of its spread.

    Creases and textures give outlines of any shape, but not clean gaps beside an even palm.
    """
    a, b = floors
    contrast = min(a.contrast, b.contrast)
    lightness = (2 * palm - a.ground - b.ground) / (a.skin - a.ground + b.skin - b.ground)
    roughness = (abs(palm[1:] - palm[:-1]).mean() + abs(palm[:, 1:] - palm[:, :-1]).mean()) / 2
    excesses = (
        (max(a.blur, b.blur) - 0.05) / 0.03,
        (max(a.haze, b.haze) - 0.08) / 0.04,
        (roughness / contrast - 0.035) / 0.03,
        (0.9 - np.sort(lightness, axis=None)[palm.size // 30]) / 0.15,  # ground in the square
        abs(a.ground - b.ground) / contrast / 0.2,
        (0.5 - contrast / image_contrast) / 0.12,
        0.9 * max(a.skin, b.skin, a.ground, b.ground) / contrast - 1.5,  # faint gaps
    )
    return sum(max(float(excess), 0) ** 2 for excess in excesses)


def _arch_doubt(middle: complex | None) -> float:
    """The middle valley lies midway between the outer ones, and beyond the line through them.

    It does not if one of those is the thumb's, or is only where two closed fingers part.
    """
    if middle is None:
        return 8.0  # alone, not enough to refuse a hand
    excesses = (middle.imag + 0.08) / 0.018, (abs(middle.real) - 0.07) / 0.04
    return sum(max(excess, 0) ** 2 for excess in excesses)


def _is_in_frame(roi: Roi, shape: tuple[int, ...]) -> bool:
    slack, corners = (1 - _CORE) / 2 * roi.side, roi.corners
    return bool((corners > -slack).all() and (corners < np.add(shape, slack)).all())
