"""Finding the ROI: try the likeliest pairs of valleys until one leaves little doubt."""

import cmath
import math
from collections.abc import Iterable, Iterator

import numpy as np

from rsmdask.errors import InputError
from rsmdask.imaging.roi.floors import Floor, middle_valley, seam_depth, settled_floors
from rsmdask.imaging.roi.hand import grey_range
from rsmdask.imaging.roi.pairs import Pair, valley_pairs
from rsmdask.imaging.roi.resample import block_means, read_grid
from rsmdask.imaging.roi.square import Roi, to_grey

# In spans, about the distance between the outer valleys: the square's side, and how far its
# centre is from the line through them.
_SIDE, _DEPTH = 1.04, 0.58
_CORE = 0.84  # the share of the side that must be plain skin
_SEARCH_SIZES = (140, 340)  # pixels a side; the second look finds small hands and narrow gaps
_SMALLEST_IMAGE, _SMALLEST_SIDE = 48, 24  # pixels
_MOST_DOUBT, _MOST_DOUBT_AT_A_GLANCE = 28.0, 20.0


class NoRoiError(InputError):
    """The image shows no open hand from which an ROI can be cut."""


def find_roi(image: np.ndarray, hand_model: str | None = None) -> Roi:
    """Find the ROI in a grey (row, col) image of a hand, or raise NoRoiError."""
    image = to_grey(image)
    reason = "no open hand with gaps between its fingers was found"
    for roi in _search(image, thorough=True):
        if _is_in_frame(roi, image.shape):
            return roi
        reason = "the palm runs out of the image"
    raise NoRoiError(reason)


def looks_like_whole_hand(image: np.ndarray) -> bool:
    """Whether a grey (row, col) image plainly shows an open hand rather than a ready ROI."""
    image = to_grey(image)
    return any(_search(image, thorough=False))


def _search(image: np.ndarray, thorough: bool) -> Iterator[Roi]:
    """Credible ROIs, the likeliest first. Unless thorough, only those seen at the first look."""
    most_doubt = _MOST_DOUBT if thorough else _MOST_DOUBT_AT_A_GLANCE
    for roi, doubt, floors, pair in _candidates(image, thorough):
        if doubt >= most_doubt:
            continue
        if not thorough or doubt + _shut_gap_doubt(image, *floors, pair) < most_doubt:
            yield roi
        else:  # among many more tries at a hand with a shut gap, some would scrape through
            most_doubt = _MOST_DOUBT / 2


def _candidates(
    image: np.ndarray, thorough: bool
) -> Iterator[tuple[Roi, float, tuple[Floor, Floor], Pair]]:
    """Look for valleys in a shrunk image, then measure them at full size."""
    if min(image.shape) < _SMALLEST_IMAGE:
        return
    sizes = _SEARCH_SIZES if thorough else _SEARCH_SIZES[:1]
    factors = (min(max(1, round(math.sqrt(image.size) / size)), *image.shape) for size in sizes)
    for factor in dict.fromkeys(factors):
        small, origin = block_means(image, factor), (factor - 1) / 2 * (1 + 1j)
        darkest, lightest = grey_range(small)
        for pair in valley_pairs(small, thorough):
            first, second = origin + factor * pair.first, origin + factor * pair.second
            floors = settled_floors(image, first, second, pair.polarity)
            if floors is None or (roi := _square_below(*floors)).side < _SMALLEST_SIDE:
                continue
            core = _CORE * roi.top_edge / factor
            palm = read_grid(small, (roi.middle - origin) / factor, core / 20, 20, 20)
            yield roi, pair.misfit + _doubt(floors, palm, lightest - darkest), floors, pair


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
    return _squared(excesses)


def _shut_gap_doubt(image: np.ndarray, a: Floor, b: Floor, pair: Pair) -> float:
    """Whether a floor is only where two closed fingers part, or is the thumb's valley.

    A closed gap runs to a point, and a dark seam may go on from there. Either mistake also moves
    the middle valley, which should lie midway between the outer ones and beyond their line.
    """
    span = b.point - a.point
    pointed = [floor for floor in (a, b) if floor.width < 0.07 * abs(span)]
    excesses = [(seam_depth(image, floor, span) - 0.06) / 0.012 for floor in pointed]
    # Two wide, sharp floors are true ones, even in a hand whose valleys are nearly in line.
    is_plain = not pointed and max(a.blur, b.blur) < (0.055 if pair.long_fingers else 0.1)
    if is_plain and not pair.long_fingers:  # a sensor's peg often hides the middle valley
        return 0
    if (middle := middle_valley(image, a, b, pair.polarity)) is None:
        excesses.append(2.83 if is_plain else 3.9)  # alone, not enough to refuse a hand
    elif pair.long_fingers:  # or else that floor may be a peg's
        arch = (middle.imag + 0.08) / 0.018 if is_plain else (middle.imag + 0.11) / 0.0115
        excesses += arch, (abs(middle.real) - 0.07) / 0.04
    return _squared(excesses)


def _squared(excesses: Iterable[float]) -> float:
    return sum(max(float(excess), 0) ** 2 for excess in excesses)


def _is_in_frame(roi: Roi, shape: tuple[int, ...]) -> bool:
    slack, corners = (1 - _CORE) / 2 * roi.side, roi.corners
    return bool((corners > -slack).all() and (corners < np.add(shape, slack)).all())
