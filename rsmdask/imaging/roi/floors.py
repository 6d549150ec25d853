"""Measuring the floor of a finger valley to a fraction of a pixel, from the greys around it.

Lengths are in spans: the distance between the two outer valleys. Every measure is a weighted mean
over a patch that turns and scales with the hand, so it moves smoothly with the image and owes
nothing to the threshold that found the valley.
"""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.roi.resample import read_grid

_STEPS = 72  # patch pixels in a span
_ROWS, _COLS = 33, 47  # the finger points up, and the floor is expected in the middle
_SHORTEST_GAP_ROW = 6
_EDGE, _SOFTNESS = 0.38, 0.3  # the outline's grey and its blend, from ground (0) to skin (1)
_TIP_HEIGHT, _BODY_HEIGHT = 0.012, 0.045  # above the floor, weights fall by e in this height


class Floor(NamedTuple):
    point: complex
    """Where a line that lies on both valleys' floors touches this one."""
    middle: complex
    """Midway between the walls, level with `point`. It slides less along a flat floor."""
    width: float
    """Between the walls, just above the floor, in pixels."""
    ground: float
    skin: float
    blur: float
    """How far the greys take to pass from ground to skin."""
    haze: float
    """The gap's mean grey, from ground (0) to skin (1). A crease is hazier than a gap."""

    @property
    def contrast(self) -> float:
        return abs(self.skin - self.ground)


def settled_floors(
    image: np.ndarray, first: complex, second: complex, polarity: int
) -> tuple[Floor, Floor] | None:
    """Measure two floors in the frame that they define, until they stay put; None if they do not.

    `first` and `second` are rough places, clockwise. `polarity` is -1 for a light ground.
    """
    start, leash = (first, second), 0.35 * abs(second - first)
    for _ in range(8):
        span = second - first
        a, b = (_measure(image, near, span, polarity) for near in (first, second))
        if a is None or b is None or max(abs(a.point - start[0]), abs(b.point - start[1])) > leash:
            return None
        floors, moved = (a, b), max(abs(a.point - first), abs(b.point - second)) / abs(span)
        if moved < 0.015:
            break
        first, second = a.point, b.point
    return floors if moved < 0.05 else None


def middle_valley(image: np.ndarray, a: Floor, b: Floor, polarity: int) -> complex | None:
    """Where the floor between the inner fingers is, with `a` at -0.5 and `b` at 0.5.

    None if those fingers touch, or something hides it.
    """
    between, span = (a.point + b.point) / 2, b.point - a.point
    rough = _measure(image, between - 0.08j * span, span, polarity)
    floor = rough and _measure(image, rough.point, span, polarity)
    if floor is None or floor.contrast < min(a.contrast, b.contrast) / 2:
        return None
    place = (floor.point - between) / span
    return place if abs(place.real) < 0.35 else None  # or else it slid into an outer gap


def seam_depth(image: np.ndarray, floor: Floor, span: complex) -> float:
    """How dark the darkest straight line from a floor into the palm is, as a share of contrast."""
    patch = read_grid(image, floor.point, span / _STEPS, _ROWS, _COLS) / (floor.skin - floor.ground)
    depth = np.minimum(patch[:, :-8], patch[:, 8:]) - patch[:, 4:-4]  # against both of its sides
    starts, slopes, down = np.ix_(np.arange(-3, 4), np.linspace(-0.6, 0.6, 13), np.arange(4, 12))
    cols = depth.shape[1] // 2 + starts + np.rint(slopes * down).astype(int)
    return float(np.quantile(depth[_ROWS // 2 + down, cols], 0.25, axis=-1).max())


def _measure(image: np.ndarray, near: complex, span: complex, polarity: int) -> Floor | None:
    step = span / _STEPS
    patch = polarity * read_grid(image, near, step, _ROWS, _COLS)
    row, col, ground, skin = _greys(patch)
    if skin < ground + 1:
        return None
    lightness = (patch - ground) / (skin - ground)
    gap = _flood(lightness, row, col)
    if gap[_SHORTEST_GAP_ROW].max() < 0.5:  # a spot, not a gap
        return None
    point, middle, width, blur, haze = _locate(lightness, gap)
    shape = near + step * point, near + step * middle, abs(step) * width
    return Floor(*shape, polarity * ground, polarity * skin, blur, haze)


@compiled
def _greys(patch: np.ndarray) -> tuple[int, int, float, float]:
    """The gap's darkest pixel, its grey, and the dimmest of the skin to its three sides."""
    mid_row, mid_col = _ROWS // 2, _COLS // 2
    row, col = mid_row, mid_col
    for up in range(1, 10):
        for aside in range(-2 - up, 3 + up):  # a rough place may be in a wide floor's corner
            if patch[mid_row - up, mid_col + aside] < patch[row, col]:
                row, col = mid_row - up, mid_col + aside
    left = right = -np.inf
    for aside in range(1, mid_col):
        left = max(left, patch[mid_row - 6 : mid_row - 2, mid_col - aside].mean())
        right = max(right, patch[mid_row - 6 : mid_row - 2, mid_col + aside].mean())
    below = patch[mid_row + 5 : mid_row + 11, mid_col - 5 : mid_col + 6].mean()
    return row, col, float(patch[row, col]), min(left, right, below)


@compiled
def _flood(lightness: np.ndarray, seed_row: int, seed_col: int) -> np.ndarray:
    """How much of each pixel is the gap, from 0 to 1.

    The flood never turns back, so it cannot round a dim finger into the next gap.
    """
    gap = np.zeros((_ROWS, _COLS))
    gap[seed_row, seed_col] = 1
    dark = np.empty(_COLS)
    for way in (1, -1):
        for row in range(seed_row, _ROWS if way == 1 else -1, way):
            for col in range(1, _COLS - 1):
                dark[col] = min(1.0, 0.5 + (_EDGE - lightness[row, col]) / _SOFTNESS)
                link = max(gap[row, col], gap[row, col - 1])
                if row != seed_row:
                    last = row - way
                    link = max(link, gap[last, col - 1], gap[last, col], gap[last, col + 1])
                gap[row, col] = max(0.0, min(dark[col], link))
            for col in range(_COLS - 2, 0, -1):
                gap[row, col] = max(gap[row, col], min(dark[col], gap[row, col + 1]))
    return gap


@compiled
def _locate(lightness: np.ndarray, gap: np.ndarray) -> tuple[complex, complex, float, float, float]:
    """A floor's point, middle and width, in pixels from the patch's centre, its blur and haze."""
    tip = body = 0j
    tip_mass = body_mass = rim = slope = haze = 0.0
    for row in range(1, _ROWS - 1):
        down = row - _ROWS // 2
        tip_weight = np.exp(down / (_TIP_HEIGHT * _STEPS))
        body_weight = np.exp(down / (_BODY_HEIGHT * _STEPS))
        for col in range(1, _COLS - 1):
            share, place = gap[row, col], complex(col - _COLS // 2, down)
            if share > 0:
                tip += share * tip_weight * place
                tip_mass += share * tip_weight
                body += share * body_weight * place
                body_mass += share * body_weight
                haze += share * lightness[row, col]
                across = lightness[row, col + 1] - lightness[row, col - 1]
                along = lightness[row + 1, col] - lightness[row - 1, col]
                rim += share * (1.001 - share)
                slope += share * (1.001 - share) * np.hypot(across, along) / 2
    point = tip / tip_mass + 1j * _TIP_HEIGHT * _STEPS
    middle, height = complex(body.real / body_mass, point.imag), _BODY_HEIGHT * _STEPS
    width = body_mass / height / np.exp(point.imag / height)
    return point, middle, width, rim / slope / _STEPS, haze / gap.sum()
