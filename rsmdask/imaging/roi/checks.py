"""Checking that two valleys are the outer ones of an open hand, before a square is cut.

In the hand's frame the valleys are at -0.5 and 0.5, the fingers point to -1j, and lengths are in
spans. Each check gives an excess: how far a measure lies outside the range of real hands, in units
of a tolerance. The sum of their squares is the misfit, so no one check need be strict.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy

from rsmdask.compiled import compiled
from rsmdask.imaging.roi.channels import Channel, Photo
from rsmdask.imaging.roi.valleys import Pair, Valley, below_valley, middle_valley, next_valley

MOST_MISFIT = 8.0
_UNLIKELY = 3.5  # for a channel in which the ground may pass for skin

_STEPS = 20  # samples in a span
_ROWS, _COLS, _ROW, _COL = 49, 73, 20, 36  # of the hand's frame, and the place of its origin
_SKIN = 0.4  # the least lightness of skin, from the valleys' ground (0) to their skin (1)
_POINTED = 0.07  # the width of a valley that may be no more than a crack

Excesses = dict[str, float]


class Misfit(NamedTuple):
    """How unlike an open hand's two valleys are, by cause. It is 0 for a usual hand."""

    shape: float
    """The palm and the fingers are not where they should be."""
    faintness: float
    """The gaps are not plain, as creases and patterns are not."""
    closure: float
    """A valley may be only the place where two closed fingers part."""

    @property
    def total(self) -> float:
        return sum(self)


def misfit(photo: Photo, channel: Channel, a: Valley, b: Valley) -> Misfit:
    light = _hand_frame(channel.greys, a.point, b.point, (a.ground, b.ground), (a.skin, b.skin))
    shape = _squared(_shape(channel, light, a, b))
    faintness = _squared(_faintness(channel, a, b) | _sameness(photo, a, b))
    closure = _seams(channel, a, b) | _arch(channel, light, a, b, shape + faintness)
    return Misfit(shape, faintness + _UNLIKELY * channel.is_unlikely, _squared(closure))


def lengthwise_grain(grey: Channel, pair: Pair) -> float:
    """The log of how much stronger the lines are along the fingers than across them.

    A palm's creases run across. The tendons on a hand's back run along, and so do finger gaps.
    """
    span = pair[1] - pair[0]
    palm = grey.patch(sum(pair) / 2 + 0.55j * span, span / 48, 40, 48)
    palm = np.log(palm + 0.1 * palm.mean() + 1)
    (smooth_rows, bend_rows), (smooth_cols, bend_cols) = map(_gaussian_filters, palm.shape)
    along, across = smooth_rows @ palm @ bend_cols.T, bend_rows @ palm @ smooth_cols.T
    return math.log((abs(along).sum() + 1e-3) / (abs(across).sum() + 1e-3))


@functools.cache
def _gaussian_filters(length: int) -> list[np.ndarray]:
    """As matrices, which is quickest: a Gaussian and its second derivative, without the edges."""
    unit = np.eye(length)
    return [scipy.ndimage.gaussian_filter1d(unit, 1.1, 0, order)[3:-3] for order in (0, 2)]


def _squared(excesses: Excesses) -> float:
    return sum(excess**2 for excess in excesses.values() if excess > 0)


def _faintness(channel: Channel, a: Valley, b: Valley) -> Excesses:
    faintest, plainest = sorted((a.contrast, b.contrast))
    skin = max(a.skin - channel.black, b.skin - channel.black, 1)
    return {
        "blurred": (max(a.blur, b.blur) - 0.08) / 0.04,
        "hazy": (max(a.haze, b.haze) - 0.15) / 0.05,
        "two grounds": min((abs(a.ground - b.ground) / plainest - 0.12) / 0.15, 1.7),
        "two far grounds": (abs(a.ground - b.ground) / (channel.white - channel.black) - 0.12)
        / 0.07,
        "faint in the photo": (0.15 - faintest / (channel.white - channel.black)) / 0.05,
        "faint beside the skin": (0.35 - faintest / skin) / 0.1,
    }


def _sameness(photo: Photo, a: Valley, b: Valley) -> Excesses:
    """A channel can stretch a crease into a gap, so compare the photo's own colours."""
    up = -1j * (b.point - a.point)
    (rows, cols), most = photo.shape, 0.0
    for valley in a, b:
        points = (valley.middle + up * height for height in (-0.12, 0.05, 0.1, 0.15))
        places = ((min(max(p.imag, 0), rows - 1), min(max(p.real, 0), cols - 1)) for p in points)
        skin, *gap = (photo.pixels[round(r), round(c), ...].ravel().tolist() for r, c in places)
        pairs = (pair for colour in gap for pair in zip(colour, skin, strict=True))
        most = max(most, *(abs(one - other) / (max(one, other) + 1) for one, other in pairs))
    return {"the gaps look like skin": (0.33 - most) / 0.06}


def _shape(channel: Channel, light: np.ndarray, a: Valley, b: Valley) -> Excesses:
    """Some excesses are capped: a sensor's window may hide a finger, and a sleeve widen a palm."""
    narrower, wider, heel, length = _palm_extents(light > _SKIN)
    inner, outer = _finger_shares(light > _SKIN)
    darkest, roughness = _palm_evenness(light)
    span = abs(b.point - a.point)
    return {
        "tiny hand": min((0.14 - span / min(channel.greys.shape)) / 0.03, 1.5),
        "as small as an ROI": 1.5 * (max(channel.greys.shape) <= 160),
        "narrow palm": (0.68 - narrower) / 0.05,
        "broad palm": (narrower - 1.05) / 0.045,
        "endless palm": min((wider - 1.15) / 0.1, 2.5),
        "narrow heel": (1.25 - heel) / 0.1,
        "short palm": (1.2 - length) / 0.08,
        "no inner finger": (0.12 - inner) / 0.035,
        "no outer finger": min((0.3 - outer) / 0.1, 1.6),
        "ground in the palm": (0.65 - darkest) / 0.15,
        "rough palm": (roughness - 0.09) / 0.045,
        "leaning gaps": (abs(a.lean + b.lean) / 2 - 0.2) / 0.08,
        "converging gaps": (a.lean - b.lean - 0.1) / 0.12,
        "wide gap": (max(a.width, b.width) / span - 0.22) / 0.05,
    }


def _seams(channel: Channel, a: Valley, b: Valley) -> Excesses:
    """A shut gap runs to a point, and goes on as a dark seam, or opens again below a ring."""
    span = b.point - a.point
    pointed = [valley for valley in (a, b) if valley.width < _POINTED * abs(span)]
    if not pointed:
        return {}
    depth, reopening = np.max([below_valley(channel, valley, span) for valley in pointed], axis=0)
    return {"seam": (depth - 0.06) / 0.015, "the gap goes on": (reopening - 0.5) / 0.1}


def _arch(channel: Channel, light: np.ndarray, a: Valley, b: Valley, doubt: float) -> Excesses:
    """The middle valley lies midway between the outer ones, and a little beyond their line."""
    between, span = (a.point + b.point) / 2, b.point - a.point
    is_blocked = (light[_ROW - 7 : _ROW - 2, _COL - 5 : _COL + 6] > 0.7).mean() < 0.4
    middle = None if is_blocked else middle_valley(channel, a, b)
    if is_blocked or (middle and middle.width > 0.25 * abs(span)):
        distance = min((0.35 - abs(span) / min(channel.greys.shape)) / 0.05, 1.5)
        return {"a block": 1.0, "and no close-up": distance, "again": math.sqrt(doubt)}
    if middle is None:  # the inner fingers touch, so all else must be right
        fingers = light[:14, _COL - 7 : _COL - 1], light[:14, _COL + 2 : _COL + 8]
        least = min((finger > _SKIN).mean() for finger in fingers)
        return {"no middle": 2.2, "fingers": (0.7 - least) / 0.1, "again": math.sqrt(doubt)}
    place = (middle.middle - between) / span
    # From the thumb's valley to the middle one is an arch too, but a fourth valley is close by.
    beyond = ((outer, next_valley(channel, outer, middle, span)) for outer in (a, b))
    room = min((abs(v.middle - outer.middle) for outer, v in beyond if v), default=np.inf)
    # Two wide, sharp valleys are true ones, even in a hand whose arch is nearly flat.
    is_plain = min(a.width, b.width) > _POINTED * abs(span) and max(a.blur, b.blur) < 0.06
    stubs = (light[_ROW - 12 : _ROW - 9, _COL - 12 : _COL + 13] > _SKIN).mean() < 0.1
    return {
        "off centre": (abs(place.real) - 0.065) / 0.025,
        "flat": (place.imag + 0.08) / 0.024 if is_plain else (place.imag + 0.1) / 0.016,
        "steep": (-0.2 - place.imag) / 0.04,
        "one more valley": min((0.56 - room / abs(span)) / 0.05, 2.2),
        "a fist, and no close-up": 2.4 * (stubs and abs(span) < min(channel.greys.shape) / 4),
    }


@compiled
def _hand_frame(
    greys: np.ndarray,
    first: complex,
    second: complex,
    grounds: tuple[float, float],
    skins: tuple[float, float],
) -> np.ndarray:
    """The lightness from -1.8 - 1j to 1.8 + 1.4j. Beyond the image is ground."""
    light = np.zeros((_ROWS, _COLS))
    for col in range(_COLS):
        across = (col - _COL) / _STEPS
        share = min(max(across + 0.5, 0), 1)
        ground = grounds[0] + share * (grounds[1] - grounds[0])
        skin = skins[0] + share * (skins[1] - skins[0])
        for row in range(_ROWS):
            point = (first + second) / 2 + (second - first) * complex(across, (row - _ROW) / _STEPS)
            r, c = round(point.imag), round(point.real)
            if 0 <= r < greys.shape[0] and 0 <= c < greys.shape[1]:
                light[row, col] = (greys[r, c] - ground) / (skin - ground)
    return light


@compiled
def _palm_extents(skin: np.ndarray) -> tuple[float, float, float, float]:
    """How far the palm runs to its narrower and its wider side, its heel's width, its length."""
    upper, lower = skin[_ROW + 4 : _ROW + 11], skin[_ROW + 17 : _ROW + 22]
    left, right = _run(upper[:, _COL::-1]), _run(upper[:, _COL:])
    heel = _run(lower[:, _COL::-1]) + _run(lower[:, _COL:])
    length = 6 / _STEPS + _run(skin[_ROW + 6 :, _COL - 5 : _COL + 6].T)
    return min(left, right), max(left, right), heel, length


@compiled
def _run(lines: np.ndarray) -> float:
    """How far the skin runs unbroken along the longest third of the lines, which miss creases."""
    runs = np.zeros(len(lines))
    for number, line in enumerate(lines):
        for is_skin in line:
            if not is_skin:
                break
            runs[number] += 1 / _STEPS
    return np.sort(runs)[len(runs) * 2 // 3]


@compiled
def _finger_shares(skin: np.ndarray) -> tuple[float, float]:
    """The share of skin at the root of the less visible inner finger, and of the outer one."""
    high, low = skin[_ROW - 7 : _ROW - 3], skin[_ROW - 3 : _ROW + 1]
    inner = min(high[:, _COL - 12 : _COL].mean(), high[:, _COL + 1 : _COL + 13].mean())
    return inner, min(low[:, _COL - 20 : _COL - 11].mean(), low[:, _COL + 12 : _COL + 21].mean())


@compiled
def _palm_evenness(light: np.ndarray) -> tuple[float, float]:
    """The lightness of the palm's darkest few samples, and its roughness beside its median."""
    palm = light[_ROW + 5 : _ROW + 21, _COL - 8 : _COL + 9]
    ordered = np.sort(palm.ravel())
    steps = np.abs(palm[1:] - palm[:-1]).mean() + np.abs(palm[:, 1:] - palm[:, :-1]).mean()
    return ordered[palm.size // 32], steps / 2 / max(ordered[palm.size // 2], 0.1)
