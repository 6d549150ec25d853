"""Measuring a finger valley to a fraction of a pixel, from the greys around it.

Lengths are in spans: the distance between the two outer valleys. Every measure is a weighted mean
over a patch that turns and scales with the hand, so it moves smoothly with the image and owes
nothing to the finder that guessed the place. That is why both finders give one square.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.roi.channels import Channel

_STEPS = 72  # patch pixels in a span
_ROWS, _COLS = 33, 47  # the fingers point up, and the valley is expected in the middle
_SHORTEST_GAP_ROW = 6
_EDGE, _SOFTNESS = 0.38, 0.3  # the outline's grey and its blend, from ground (0) to skin (1)
_DIMMEST_FINGER = 0.3  # beside the palm; a sensor's window may leave a finger nearly dark
_TIP_HEIGHT, _BODY_HEIGHT = 0.012, 0.045  # above the floor, weights fall by e in this height

# The two outer valleys, clockwise around the palm.
Pair = tuple[complex, complex]


class Valley(NamedTuple):
    """The bottom of the gap between two fingers."""

    point: complex
    """Where a line that lies on both outer valleys' floors touches this one."""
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
    lean: float
    """Radians clockwise by which the gap leans from the hand's axis."""

    @property
    def contrast(self) -> float:
        return self.skin - self.ground


def distance(one: Pair, other: Pair) -> float:
    """How far apart two pairs of valleys are, in spans of the first."""
    return max(abs(one[0] - other[0]), abs(one[1] - other[1])) / abs(one[1] - one[0])


def outer_valleys(
    channel: Channel, first: complex, second: complex
) -> tuple[Valley, Valley] | None:
    """Measure two valleys in the frame that they define, until they stay put; None if they do not.

    `first` and `second` are rough places, clockwise around the palm.
    """
    start, farthest = (first, second), 0.35 * abs(second - first)
    for _ in range(8):
        if abs(span := second - first) < farthest:
            return None
        a = measure_valley(channel, first, span)
        b = a and measure_valley(channel, second, span)
        if not (a and b) or max(abs(a.point - start[0]), abs(b.point - start[1])) > farthest:
            return None
        valleys, moved = (a, b), max(abs(a.point - first), abs(b.point - second)) / abs(span)
        if moved < 0.015:
            break
        first, second = a.point, b.point
    return valleys if moved < 0.05 else None


def middle_valley(channel: Channel, a: Valley, b: Valley) -> Valley | None:
    """The valley between the inner fingers, or None if they touch or something hides it."""
    between, span = (a.point + b.point) / 2, b.point - a.point
    rough = measure_valley(channel, between - 0.08j * span, span)
    valley = rough and measure_valley(channel, rough.point, span)
    if valley is None or valley.contrast < min(a.contrast, b.contrast) / 2:
        return None
    slid_into_an_outer_gap = abs(((valley.point - between) / span).real) > 0.35
    return None if slid_into_an_outer_gap else valley


def next_valley(channel: Channel, outer: Valley, middle: Valley, span: complex) -> Valley | None:
    """A plain valley that continues the arch from `middle` through `outer`, if there is one."""
    finger = outer.middle - middle.middle
    turn = cmath.rect(1, math.copysign(0.43, (finger / span).real))
    rough = measure_valley(channel, outer.middle + finger * turn, span * turn)
    valley = rough and measure_valley(channel, rough.point, span * turn)
    if valley is None or valley.contrast < 0.3 * outer.contrast:
        return None
    is_plain = valley.haze < 0.25 and valley.blur < 0.12 and valley.width < 0.25 * abs(span)
    return valley if is_plain and abs(valley.middle - outer.middle) > abs(span) / 4 else None


def below_valley(channel: Channel, valley: Valley, span: complex) -> tuple[float, float]:
    """How dark the darkest straight line into the palm is, and the darkest spot just below.

    Both are shares of the valley's contrast.
    """
    patch = channel.patch(valley.point, span / _STEPS, _ROWS, _COLS) / valley.contrast
    depth = np.minimum(patch[:, :-8], patch[:, 8:]) - patch[:, 4:-4]  # against both of its sides
    starts, slopes, down = np.ix_(np.arange(-3, 4), np.linspace(-0.6, 0.6, 13), np.arange(4, 12))
    cols = depth.shape[1] // 2 + starts + np.rint(slopes * down).astype(int)
    line = np.sort(depth[_ROWS // 2 + down, cols])[..., 2].max()
    spot = valley.skin / valley.contrast - patch[_ROWS // 2 + 5 :, 14:-14].min()
    return float(line), float(spot)


def measure_valley(channel: Channel, near: complex, span: complex) -> Valley | None:
    """The valley near a point, or None if no gap ends there."""
    step = span / _STEPS
    patch = channel.patch(near, step, _ROWS, _COLS)
    is_gap, ground, skin, lightness, gap = _find_gap(patch)
    if not is_gap:
        return None
    point, middle, width, blur, haze, lean = _locate(lightness, gap)
    shape = near + step * point, near + step * middle, abs(step) * width
    return Valley(*shape, ground, skin, blur, haze, lean)


@compiled
def _find_gap(patch: np.ndarray) -> tuple[bool, float, float, np.ndarray, np.ndarray]:
    """Whether a gap rises from the middle; its ground and skin, the lightness, and its pixels."""
    dimmest, below = _skin_greys(patch)
    # Look straight up first, since the ground beyond a thin finger may be darker than the gap.
    # Then look wider, since a rough place may be in the corner of a wide floor.
    for flare in (0.3, 1.0):
        row, col, darkest, lightest = _darkest_above(patch, flare)
        for ground in (darkest, lightest):  # the darkest may be only a shadow on the floor
            skin = max(dimmest, ground + _DIMMEST_FINGER * (below - ground))
            if min(dimmest, below) >= ground + 1:
                lightness = (patch - ground) / (skin - ground)
                gap = _flood(lightness, row, col, _COLS)
                if gap[-8, 1:4].max() + gap[-8, -4:].max() > 0.5:  # it ran round a stub of a finger
                    gap = _flood(lightness, row, col, 5)
                if gap[_SHORTEST_GAP_ROW].max() >= 0.5:  # or else it is a spot
                    return True, ground, skin, lightness, gap
    return False, 0.0, 0.0, patch.astype(np.float64), patch.astype(np.float64)


@compiled
def _skin_greys(patch: np.ndarray) -> tuple[float, float]:
    """The dimmest of the skin to the left, to the right and below the middle; and that below."""
    row, col = _ROWS // 2, _COLS // 2
    left = right = -np.inf
    for aside in range(1, col):
        left = max(left, patch[row - 6 : row - 2, col - aside].mean())
        right = max(right, patch[row - 6 : row - 2, col + aside].mean())
    below = patch[row + 5 : row + 11, col - 5 : col + 6].mean()
    return min(left, right, below), below


@compiled
def _darkest_above(patch: np.ndarray, flare: float) -> tuple[int, int, float, float]:
    """In a wedge above the middle: the darkest pixel, its grey, and that of the top row's."""
    row, col = _ROWS // 2, _COLS // 2
    for up in range(1, 10):
        reach = 2 + int(flare * up)
        line = patch[_ROWS // 2 - up, _COLS // 2 - reach : _COLS // 2 + reach + 1]
        if line.min() < patch[row, col]:
            row, col = _ROWS // 2 - up, _COLS // 2 - reach + int(line.argmin())
    return row, col, np.float64(patch[row, col]), np.float64(line.min())


@compiled
def _flood(lightness: np.ndarray, seed_row: int, seed_col: int, reach: int) -> np.ndarray:
    """How much of each pixel is the gap, from 0 to 1.

    The flood never turns back, so it cannot round a dim finger into the next gap. It keeps within
    `reach` columns of the middle and the seed.
    """
    gap = np.zeros((_ROWS, _COLS))
    gap[seed_row, seed_col] = 1
    dark = np.empty(_COLS)
    first = max(1, min(_COLS // 2 - reach, seed_col))
    last = min(_COLS - 2, max(_COLS // 2 + reach, seed_col))
    for way in (1, -1):
        for row in range(seed_row, _ROWS if way == 1 else -1, way):
            for col in range(first, last + 1):
                dark[col] = min(1.0, 0.5 + (_EDGE - lightness[row, col]) / _SOFTNESS)
                link = max(gap[row, col], gap[row, col - 1])
                if row != seed_row:
                    done = row - way
                    link = max(link, gap[done, col - 1], gap[done, col], gap[done, col + 1])
                gap[row, col] = max(0.0, min(dark[col], link))
            for col in range(last, first - 1, -1):
                gap[row, col] = max(gap[row, col], min(dark[col], gap[row, col + 1]))
    return gap


@compiled
def _locate(
    lightness: np.ndarray, gap: np.ndarray
) -> tuple[complex, complex, float, float, float, float]:
    """The fields of `Valley`, but for its greys. Places are in pixels from the patch's centre."""
    tip = body = whole = 0j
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
                whole += share * place
                haze += share * lightness[row, col]
                across = lightness[row, col + 1] - lightness[row, col - 1]
                along = lightness[row + 1, col] - lightness[row - 1, col]
                rim += share * (1.001 - share)
                slope += share * (1.001 - share) * np.sqrt(across**2 + along**2) / 2
    point = tip / tip_mass + 1j * _TIP_HEIGHT * _STEPS
    middle, height = complex(body.real / body_mass, point.imag), _BODY_HEIGHT * _STEPS
    width = body_mass / height / np.exp(point.imag / height)
    lean = np.angle(1j * (whole / gap.sum() - middle))
    return point, middle, width, rim / slope / _STEPS, haze / gap.sum(), lean
