"""Finding the gaps between fingers on a hand's outlines, and choosing the two outer ones.

A point is the complex number ``col + 1j * row``. Lengths are in radii of the palm's disc, and
angles in radians.
"""

import cmath
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.hand import hand_masks, outlines, palm_discs

_WALL = 0.5  # how far the two walls of a gap are followed
_SHALLOWEST, _SHALLOWEST_CUT_OFF = 0.15, 0.04
_WIDEST_OPENING = 2.1
_FILLS_IMAGE = 0.24  # the span of the valleys, over the image's shorter side
_GOOD_FIT, _WORST_FIT = 7.5, 18.0


class Gap(NamedTuple):
    """Its point nearest to the palm, and unit vectors from there along its walls, clockwise."""

    tip: complex
    first_wall: complex
    second_wall: complex
    ground: float
    """The grey between the walls."""


class Pair(NamedTuple):
    """The two outer valleys, clockwise around the palm, and how unlike a hand's they are."""

    misfit: float
    first: Gap
    second: Gap
    polarity: int
    """1 for a light hand on a dark ground, -1 for a dark hand on a light one."""


def valley_pairs(image: np.ndarray) -> Iterator[Pair]:
    """The outer valleys in a small image: several guesses, the likeliest first.

    `image` is float32 (row, col), with greys from about 0 to 1. Each threshold votes for one pair.
    A good pair that is two votes ahead of all others is given at once.
    """
    frame = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    undecided: list[list[Pair]] = []
    for polarity in (1, -1) if frame.mean() < image.mean() else (-1, 1):
        groups: list[list[Pair]] = []
        greys = image if polarity == 1 else 1 - image
        for mask in hand_masks(greys):
            if (pair := _best_pair(greys, mask, polarity)) is None:
                continue
            group = next((group for group in groups if _agree(pair, group[0])), [])
            rival_votes = max((len(other) for other in groups if other is not group), default=0)
            if not group:
                groups.append(group)
            group.append(pair)
            if len(group) >= rival_votes + 2 and min(map(_misfit, group)) < _GOOD_FIT:
                yield min(group, key=_misfit)
        undecided += [group for group in groups if len(group) > 1]
    undecided.sort(key=lambda group: sum(pair.misfit - _WORST_FIT for pair in group))
    for group in undecided:
        yield min(group, key=_misfit)


def _misfit(pair: Pair) -> float:
    return pair.misfit


def _agree(one: Pair, other: Pair) -> bool:
    apart = max(abs(one.first.tip - other.first.tip), abs(one.second.tip - other.second.tip))
    return apart < 0.2 * abs(one.second.tip - one.first.tip)


def _best_pair(greys: np.ndarray, mask: np.ndarray, polarity: int) -> Pair | None:
    pairs: list[Pair] = []
    for centre, radius in palm_discs(mask):
        gaps = [
            Gap(*found)
            for outline in outlines(mask, _WALL * radius)
            for found in _gaps(greys, mask, outline, centre, radius)
        ]
        pairs += [
            Pair(_judge(mask, centre, radius, gaps, a, b), a, b, polarity)
            for a, b in permutations(gaps, 2)
        ]
        if any(pair.misfit < _GOOD_FIT for pair in pairs):
            break
    return min((pair for pair in pairs if pair.misfit < _WORST_FIT), key=_misfit, default=None)


def _judge(
    mask: np.ndarray, centre: complex, radius: float, gaps: list[Gap], a: Gap, b: Gap
) -> float:
    """The sum of squared departures from a usual hand, each in units of its spread."""
    # In the hand's frame the valleys are at -0.5 and 0.5, and the fingers point to -1j.
    middle, unit = (a.tip + b.tip) / 2, b.tip - a.tip
    span = abs(unit) / radius
    if not 0.72 < span < 1.7:
        return np.inf
    palm = (centre - middle) / unit
    a_lean, b_lean = (cmath.phase(wall / unit * 1j) for wall in (a.second_wall, b.first_wall))
    # Two fingers rise between the outer valleys; from the thumb's valley the outline runs aslant.
    if max(abs(a_lean + b_lean) / 2, -a_lean, b_lean) > 0.7:
        return np.inf
    if not _has_palm_and_fingers(mask, middle, unit):
        return np.inf
    # Only a hand that fills the image can have lost its fingers to the frame.
    if abs(unit) < _FILLS_IMAGE * min(mask.shape) and not _has_long_fingers(mask, middle, unit):
        return np.inf
    places = [(gap.tip - middle) / unit for gap in gaps]
    # A peg or two closed fingers may hide the middle valley.
    middle_seen = any(abs(place.real) < 0.2 and -0.4 < place.imag < 0.1 for place in places)
    valley_beyond = any(
        0.65 < abs(place.real) < 1.2 and -0.3 < place.imag < 0.4 for place in places
    )
    departures = (
        (span - 1.1) / 0.17,
        palm.real / 0.17,
        (palm.imag - 0.95) / 0.2,
        (a_lean + b_lean) / 0.38,
        (a_lean - b_lean - 0.2) / 0.45,
        0 if middle_seen else 2,
        2.5 if valley_beyond else 0,
        min(abs(a.ground - b.ground) / 0.07, 2.5),  # a shadow beside a peg is not the ground
    )
    return sum(departure**2 for departure in departures)


@compiled
def _has_palm_and_fingers(mask: np.ndarray, middle: complex, unit: complex) -> bool:
    """Whether there is skin, and ground, where a hand with these outer valleys has them."""
    for side in (-1, 1):
        for start, stop, least, most in (
            (0.15j, 0.5 + 0.15j, 0.9, 1.0),  # the roots of the fingers
            (0.5 + 0.15j, 0.45 + 0.9j, 0.8, 1.0),  # the palm
            (-0.15j, 0.5 - 0.15j, 0.15, 1.0),  # an inner finger
            (0.6 + 0.2j, 1.6 + 0.2j, 0.0, 0.9),  # the palm ends, unlike ground seen past fingertips
        ):
            first = middle + unit * complex(side * start.real, start.imag)
            last = middle + unit * complex(side * stop.real, stop.imag)
            if not least <= _skin_share(mask, first, last) <= most:
                return False
    return True


@compiled
def _has_long_fingers(mask: np.ndarray, middle: complex, unit: complex) -> bool:
    """Whether arcs about the palm, along the fingers' first joints, cross three of them or more."""
    palm = middle + 0.7j * unit
    turns = np.exp(1j * np.linspace(-0.95, 0.95, 7))
    crossings = 0
    for height in (1.35, 1.55, 1.75):
        arc = palm - 1j * height * unit * turns
        was_skin, fingers = False, 0
        for k in range(len(arc) - 1):
            for pixel in _along(mask, arc[k], arc[k + 1]):
                fingers += pixel > 0 and not was_skin
                was_skin = pixel > 0
        crossings += 3 <= fingers <= 6
    return crossings >= 2


@compiled
def _gaps(
    greys: np.ndarray, mask: np.ndarray, outline: np.ndarray, centre: complex, radius: float
) -> list[tuple[complex, complex, complex, float]]:
    """The fields of a `Gap` for each place where the outline dips towards the palm."""
    gaps = []
    reach = np.sqrt((outline.real - centre.real) ** 2 + (outline.imag - centre.imag) ** 2) / radius
    for tip in range(len(outline)):
        if not 0.85 < reach[tip] < 2.2 or reach[tip - 1] < reach[tip]:
            continue
        second = _wall(mask, outline, reach, radius, tip, True)
        first = _wall(mask, outline, reach, radius, tip, False) if second else 0j
        if (
            first
            and abs(cmath.phase(second / first)) < _WIDEST_OPENING
            and _skin_share(mask, centre, outline[tip]) >= 0.9
        ):
            inside = outline[tip] + (first + second) * 0.15 * radius
            ground = np.median(_along(greys, outline[tip], inside))
            gaps.append((outline[tip], first, second, float(ground)))
    return gaps


@compiled
def _wall(
    mask: np.ndarray, outline: np.ndarray, reach: np.ndarray, radius: float, tip: int, onwards: bool
) -> complex:
    """The direction in which the outline climbs away from the palm, or 0 if it does not."""
    rows, cols = mask.shape
    top, needed = tip, _SHALLOWEST
    for k in range(1, len(outline)):
        at = (tip + k if onwards else tip - k) % len(outline)
        if (reach[at], at) < (reach[tip], tip) or reach[at] < reach[top] - _WALL / 4:
            break
        if reach[at] > reach[top]:
            top = at
        if not (1 < outline[at].real < cols - 2 and 1 < outline[at].imag < rows - 2):
            needed = _SHALLOWEST_CUT_OFF
            break
        if abs(outline[at] - outline[tip]) > _WALL * radius:
            needed = _SHALLOWEST / 2
            break
    if reach[top] - reach[tip] < needed:
        return 0j
    return (outline[top] - outline[tip]) / abs(outline[top] - outline[tip])


@compiled
def _skin_share(mask: np.ndarray, start: complex, stop: complex) -> float:
    return _along(mask, start, stop).mean()


@compiled
def _along(image: np.ndarray, start: complex, stop: complex) -> np.ndarray:
    """The pixels at 20 places on a straight line. Beyond the frame, its edge repeats."""
    pixels = np.empty(20)
    for k in range(len(pixels)):
        point = start + (stop - start) * (k + 0.5) / len(pixels)
        row = min(max(round(point.imag), 0), image.shape[0] - 1)
        pixels[k] = image[row, min(max(round(point.real), 0), image.shape[1] - 1)]
    return pixels
