"""Choosing, among the gaps in an outline, the two outer valleys of a hand.

In the hand's frame, the two valleys are at -0.5 and 0.5, the fingers point to -1j, and lengths are
in spans. Angles are in radians.
"""

import cmath
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.roi.hand import hand_masks, palm_discs, trace_outlines, views
from rsmdask.imaging.roi.valleys import Gap, along, finger_gaps

_GOOD_FIT, _WORST_FIT, _WORST_FIT_CUT_OFF = 7.5, 12.0, 17.0
_FILLS_IMAGE = 0.24  # the span over the image's shorter side
_misfit = attrgetter("misfit")


class Pair(NamedTuple):
    """The two outer valleys, clockwise around the palm, and how unlike a hand's they are."""

    misfit: float
    first: complex
    second: complex
    polarity: int
    """1 for a light hand on a dark ground, -1 for a dark hand on a light one."""
    long_fingers: bool
    """False if the frame or a sensor's window cuts them off."""


def valley_pairs(image: np.ndarray, thorough: bool) -> Iterator[Pair]:
    """The outer valleys in a small float32 (row, col) image: guesses, the likeliest first.

    Each threshold votes for one pair. A good pair that is two votes ahead of all others is given
    at once; a doubtful one waits until every view has been tried.
    """
    seconded: list[list[Pair]] = []
    given: set[Pair] = set()
    for greys, polarity in islice(views(image), None if thorough else 2):
        groups: list[list[Pair]] = []
        for pair in _votes(greys, polarity):
            group = next((group for group in groups if _agree(pair, group[0])), [])
            rival = max((len(other) for other in groups if other is not group), default=0)
            if not group:
                groups.append(group)
            group.append(pair)
            best = min(group, key=_misfit)
            if len(group) >= rival + 2 and best.misfit < _GOOD_FIT:
                # If the best cannot be measured, later votes offer other places to start from.
                yield pair if best in given else best
                given.add(best)
        seconded += [group for group in groups if len(group) > 1]
    seconded.sort(key=lambda group: sum(pair.misfit - _WORST_FIT_CUT_OFF for pair in group))
    for group in seconded:
        yield from sorted(set(group) - given, key=_misfit)[:2]


def _votes(greys: np.ndarray, polarity: int) -> Iterator[Pair]:
    return filter(None, (_best_pair(greys, mask, polarity) for mask in hand_masks(greys)))


def _agree(one: Pair, other: Pair) -> bool:
    apart = max(abs(one.first - other.first), abs(one.second - other.second))
    return apart < 0.2 * abs(one.second - one.first)


def _best_pair(greys: np.ndarray, mask: np.ndarray, polarity: int) -> Pair | None:
    pairs: list[Pair] = []
    outlines = trace_outlines(mask)
    for centre, radius in palm_discs(mask):
        for misfit, first, second, long in _fitting_pairs(greys, mask, outlines, centre, radius):
            pairs.append(Pair(misfit, first, second, polarity, long))
        if any(pair.misfit < _GOOD_FIT for pair in pairs):
            break
    # The shadow beside a peg can pass for a valley, but then the true pair encloses it.
    return min(
        pairs,
        key=lambda pair: pair.misfit + 6 * any(_encloses(other, pair) for other in pairs),
        default=None,
    )


def _encloses(outer: Pair, inner: Pair) -> bool:
    shares_one = outer.first == inner.first or outer.second == inner.second
    widening = (outer.second - outer.first) / (inner.second - inner.first)
    return shares_one and abs(widening) > 1.1 and abs(cmath.phase(widening)) < 0.55


@compiled
def _fitting_pairs(
    greys: np.ndarray,
    mask: np.ndarray,
    outlines: tuple[np.ndarray, np.ndarray],
    centre: complex,
    radius: float,
) -> list[tuple[float, complex, complex, bool]]:
    """The misfit, the two tips and whether the fingers are long, for the gaps around one disc."""
    pairs = []
    gaps = finger_gaps(greys, mask, outlines, centre, radius)
    for a in gaps:
        for b in gaps:
            misfit = _judge(mask, centre, radius, gaps, a, b)
            if misfit < np.inf:
                long_fingers = _has_long_fingers(mask, (a.tip + b.tip) / 2, b.tip - a.tip)
                pairs.append((misfit, a.tip, b.tip, long_fingers))
    return pairs


@compiled
def _judge(
    mask: np.ndarray, centre: complex, radius: float, gaps: list[Gap], a: Gap, b: Gap
) -> float:
    """The sum of squared departures from a usual hand, each in units of its spread; inf if far."""
    middle, span = (a.tip + b.tip) / 2, b.tip - a.tip
    if not 0.72 < abs(span) / radius < 1.8:
        return np.inf
    # Two fingers rise between the outer valleys; from the thumb's valley the outline runs aslant.
    a_lean, b_lean = cmath.phase(a.second_wall / span * 1j), cmath.phase(b.first_wall / span * 1j)
    if max(abs(a_lean + b_lean) / 2, -a_lean, b_lean) > 0.7 or not _has_palm(mask, middle, span):
        return np.inf

    fingers = middle - 1j * span
    cut_off = not (0 < fingers.imag < mask.shape[0] and 0 < fingers.real < mask.shape[1])
    fills_image = abs(span) > _FILLS_IMAGE * min(mask.shape)
    stubby = not (cut_off and fills_image) and not _has_long_fingers(mask, middle, span)
    # Short fingers are a fist's, or no hand's, unless a sensor's window ends inside the image.
    if stubby and (not fills_image or along(mask, fingers - span, fingers + span).any()):
        return np.inf
    if not (cut_off or stubby) and not _has_inner_fingers(mask, middle, span):
        return np.inf

    middle_seen = off_centre = False
    for gap in gaps:
        place = (gap.tip - middle) / span
        middle_seen |= abs(place.real) < 0.2 and -0.4 < place.imag < 0.1
        off_centre |= not cut_off and abs(place + 0.2j) < 0.35
    palm, width = (centre - middle) / span, abs(span) / radius - 1.1
    misfit = 0.0
    for departure in (
        width / (0.25 if cut_off and width > 0 else 0.16),  # a sensor's window clips the disc too
        palm.real / 0.17,
        (palm.imag - 0.93) / 0.2,
        (a_lean + b_lean) / 0.38,
        (a_lean - b_lean + 0.1) / 0.45,
        min(abs(a.ground - b.ground) / 0.07, 2.5),  # both gaps show the same ground
        0.0 if middle_seen else 3.0 if off_centre else 1.8,  # a peg or closed fingers may hide it
        1.2 if stubby else 0.0,
    ):
        misfit += departure**2
    return misfit if misfit < (_WORST_FIT_CUT_OFF if cut_off else _WORST_FIT) else np.inf


@compiled
def _has_palm(mask: np.ndarray, middle: complex, span: complex) -> bool:
    """Whether lines on both halves of the hand's frame cross as much skin as they should."""
    for side in (-1, 1):
        for start, stop, least, most in (
            (0.15j, 0.5 + 0.15j, 0.9, 1.0),  # the roots of the fingers
            (0.5 + 0.15j, 0.45 + 0.9j, 0.8, 1.0),  # the palm
            (0.15 - 0.3j, 0.42 - 0.02j, 0.2, 1.0),  # an inner finger
            (0.6 + 0.2j, 1.6 + 0.2j, 0.0, 0.9),  # the palm ends, unlike the ground past fingertips
        ):
            first = middle + span * complex(side * start.real, start.imag)
            last = middle + span * complex(side * stop.real, stop.imag)
            if not least <= along(mask, first, last).mean() <= most:
                return False
    return True


@compiled
def _has_inner_fingers(mask: np.ndarray, middle: complex, span: complex) -> bool:
    """Whether a finger rises from each half of the span. Beside the thumb's valley, none does."""
    left = along(mask, middle - 0.6j * span, middle + (-0.55 - 0.35j) * span)
    right = along(mask, middle - 0.6j * span, middle + (0.55 - 0.35j) * span)
    return min(left.mean(), right.mean()) > 0.2


@compiled
def _has_long_fingers(mask: np.ndarray, middle: complex, span: complex) -> bool:
    """Whether arcs about the palm cross fingers, apart or touching, with open ground beside."""
    palm = middle + 0.7j * span
    clear_arcs = 0
    for height in (1.35, 1.55, 1.75):
        was_skin, fingers, skin = False, 0, 0.0
        for turn in range(-3, 3):
            start, stop = cmath.rect(height, 0.32 * turn), cmath.rect(height, 0.32 * (turn + 1))
            pixels = along(mask, palm - 1j * span * start, palm - 1j * span * stop)
            skin += pixels.mean() * abs(stop - start)
            for pixel in pixels:
                fingers += pixel > 0 and not was_skin
                was_skin = pixel > 0
        clear_arcs += 3 <= fingers <= 6 or (fingers < 3 and 1.3 < skin < 2.3)
    left = along(mask, middle + (-1.3 + 0.2j) * span, middle + (-1.6 + 1.2j) * span)
    right = along(mask, middle + (1.3 + 0.2j) * span, middle + (1.6 + 1.2j) * span)
    return clear_arcs >= 2 and min(left.mean(), right.mean()) < 0.15
