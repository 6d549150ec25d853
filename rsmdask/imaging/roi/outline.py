"""Guessing the two outer valleys from the hand's outline, as seen from the middle of the palm.

The largest disc of skin is the palm. Rays from its centre stop where the skin ends, and a valley is
a dip in their lengths. A ray compares each grey with those just before it, so uneven light does not
matter, and neither does anything beyond a valley: a peg, a ring, or fingers that touch.

Lengths are in radii of the disc.
"""

import cmath
import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, permutations
from operator import itemgetter

import numpy as np
import scipy  # loads its parts on first use

from rsmdask.compiled import compiled
from rsmdask.imaging import scikit
from rsmdask.imaging.roi.channels import Channel
from rsmdask.imaging.roi.pixels import enlarged
from rsmdask.imaging.roi.valleys import Pair, measure_valley

_SMALLEST_DISC = 3.5  # pixels of radius, in the thumbnail
_RAYS, _STEPS, _LONGEST_RAY = 288, 40, 2.4  # a radius has _STEPS steps
_MOST_DIPS, _MOST_PAIRS = 10, 5  # in one look

# The likeliest come first, and a glance tries two of each. Skin is lighter than a threshold, from
# black (0) to white (1), and a ray stops where it loses a share of its light.
_THRESHOLDS = (0.3, 0.55, 0.14, 0.75, 0.06, 0.88)
_LOSSES = (0.62, 0.42, 0.22)
_CONTOUR_SIZE = 180  # pixels a side, of the copy in which contours are traced
_WALL = 0.3  # how far a contour is followed to each side of a dip

Dip = tuple[float, complex]  # its depth, and its place from the disc's centre


def valley_guesses(channel: Channel, thorough: bool) -> Iterator[Pair]:
    """Rough places of the outer valleys, the likeliest first."""
    contours = _contours(channel) if thorough else []
    for centre, radius in _palm_discs(channel, thorough):
        rays = partial(_ray_lengths, channel.greys, channel.black, centre, radius)
        looks = chain(
            (_ray_dips(rays(loss)) for loss in _LOSSES[: None if thorough else 2]),
            (_contour_dips(lines, centre, radius) for lines in contours),
        )
        yield from _pairs_around(channel, centre, radius, looks)


def _palm_discs(channel: Channel, thorough: bool) -> Iterator[tuple[complex, float]]:
    """The centres and radii of different discs that may be the palm, in pixels."""
    discs: list[tuple[complex, float]] = []
    for centre, radius in _inscribed_discs(channel, thorough):
        is_known = any(abs(centre - c) < 0.3 * radius and 0.8 < radius / r < 1.25 for c, r in discs)
        if radius >= _SMALLEST_DISC and not is_known:
            discs.append((centre, radius))
            yield enlarged(centre, channel.thumbnail_factor), radius * channel.thumbnail_factor


def _inscribed_discs(channel: Channel, thorough: bool) -> Iterator[tuple[complex, float]]:
    """The largest at each threshold, then lesser ones: a sleeve or a wall may hold the largest."""
    depths = []
    for threshold in _THRESHOLDS[: None if thorough else 2]:
        skin = channel.thumbnail > channel.grey_at(threshold)
        # Half the resolution serves a hand that fills the image, in a third of the time.
        stride = 2 if not thorough and np.count_nonzero(skin) > skin.size / 3 else 1
        skin = skin[::stride, ::stride]
        skin[0] = skin[-1] = skin[:, 0] = skin[:, -1] = False
        depths.append(depth := scipy.ndimage.distance_transform_edt(skin))
        row, col = divmod(int(depth.argmax()), depth.shape[1])
        yield stride * complex(col, row), stride * float(depth[row, col])
    for depth in depths if thorough else []:
        peaks = scikit.peak_local_max(
            depth, 6, threshold_rel=0.4, exclude_border=False, num_peaks=3
        )
        yield from ((complex(col, row), float(depth[row, col])) for row, col in peaks)


def _contours(channel: Channel) -> list[list[np.ndarray]]:
    """At the lower thresholds, the longest contours, as complex points."""
    factor = max(1, math.isqrt(channel.greys.size) // _CONTOUR_SIZE)
    greys, contours = channel.reduced(factor), []
    if abs(np.diff(greys.astype(np.int16))).mean() > (channel.white - channel.black) / 12:
        return []  # in noise or gravel they are countless, and none is a hand's
    for threshold in _THRESHOLDS[:3]:
        lines = sorted(scikit.find_contours(greys, channel.grey_at(threshold)), key=len)
        contours.append([factor * line @ [1j, 1] + enlarged(0, factor) for line in lines[-4:]])
    return contours


def _contour_dips(lines: list[np.ndarray], centre: complex, radius: float) -> list[Dip]:
    """Where contours come nearest to the centre. Unlike rays, they see behind a block."""
    dips: list[Dip] = []
    for line in lines:
        places = (line - centre) / radius
        if (length := abs(np.diff(places)).sum()) < 2 * _WALL:
            continue
        wall, reach = math.ceil(_WALL / length * len(places)), abs(places)
        is_nearest = reach == scipy.ndimage.minimum_filter1d(reach, wall | 1)
        walls = np.pad(reach, wall, "edge")
        rise = np.minimum(walls[: -2 * wall], walls[2 * wall :]) - reach
        found = is_nearest & (rise > 0.06) & (reach > 0.55) & (reach < 2.2)
        dips += zip(rise[found].tolist(), places[found].tolist(), strict=True)
    return dips


def _pairs_around(
    channel: Channel, centre: complex, radius: float, looks: Iterable[list[Dip]]
) -> Iterator[Pair]:
    # The looks pool their valleys, since one may be dim and the other crossed by a crease.
    dips: list[complex] = []
    valleys: list[complex] = []
    given: set[Pair] = set()
    for look in looks:
        for _, dip in sorted(look, key=itemgetter(0))[-_MOST_DIPS:]:
            if not _is_near(dip, dips):
                dips.append(dip)
                point = _valley_at(channel, centre + radius * dip, radius * dip / abs(dip))
                if point and not _is_near(valley := (point - centre) / radius, valleys):
                    valleys.append(valley)
        new = {pair: _misfit(pair) for pair in permutations(valleys, 2) if pair not in given}
        fitting = sorted((pair for pair in new if new[pair] < 12), key=new.__getitem__)
        for first, second in fitting[:_MOST_PAIRS]:
            given.add((first, second))
            yield centre + radius * first, centre + radius * second


def _is_near(point: complex, others: list[complex]) -> bool:
    return any(abs(point - other) < 0.07 for other in others)


def _valley_at(channel: Channel, dip: complex, outwards: complex) -> complex | None:
    """Most dips are creases or shadows, and it is quickest to rule them out one by one."""
    valley = measure_valley(channel, dip, 1.15j * outwards)
    if valley is None or valley.haze > 0.3 or valley.blur > 0.2:
        return None
    least = max(0.04 * (channel.white - channel.black), 0.18 * (valley.skin - channel.black))
    return valley.middle if valley.contrast > least else None


def _misfit(pair: Pair) -> float:
    """How far two valleys are from their usual places around a disc at 0."""
    span = pair[1] - pair[0]
    centre = -sum(pair) / 2 / span
    return ((abs(span) - 1.15) / 0.25) ** 2 + (abs(centre - 0.9j) / 0.23) ** 2


@compiled
def _ray_lengths(
    greys: np.ndarray, black: float, centre: complex, radius: float, loss: float
) -> np.ndarray:
    """(ray,), clockwise. A ray that leaves the image, perhaps along a finger, counts as long."""
    rows, cols = greys.shape
    lengths = np.full(_RAYS, _LONGEST_RAY)
    light = np.empty(int(_LONGEST_RAY * _STEPS))
    for ray in range(_RAYS):
        stride = cmath.rect(radius / _STEPS, 2 * np.pi * ray / _RAYS)
        for step in range(16, len(light)):
            point = centre + step * stride
            if not (0 <= point.real < cols - 1 and 0 <= point.imag < rows - 1):
                break
            light[step] = greys[int(point.imag + 0.5), int(point.real + 0.5)] - black
            if step >= 24:
                before = (light[step - 8] + light[step - 7] + light[step - 6] + light[step - 5]) / 4
                if max(light[step - 1], light[step]) < (1 - loss) * before:  # two, unlike noise
                    lengths[ray] = (step - 1) / _STEPS
                    break
    return lengths


@compiled
def _ray_dips(lengths: np.ndarray) -> list[Dip]:
    """The ends of the rays that have clearly longer ones to both sides."""
    dips = []
    for ray, length in enumerate(lengths):
        if not 0.55 < length < 2.2:
            continue
        (before, back), (after, on) = _rise(lengths, ray, -1), _rise(lengths, ray, 1)
        # A product, since the little finger may hardly rise if the frame cuts it off.
        if max(before, after) > 0.17 and before * after > 0.012:
            angle = 2 * np.pi * (ray + (on - back) / 2) / _RAYS
            dips.append((before * after, cmath.rect(length + 0.03, angle)))
    return dips


@compiled
def _rise(lengths: np.ndarray, ray: int, way: int) -> tuple[float, int]:
    """By how much the rays on one side get longer before any gets shorter; how many stay level."""
    rise, level = 0.0, 0
    for aside in range(1, _RAYS // 14):
        gain = lengths[(ray + way * aside) % _RAYS] - lengths[ray]
        if gain < 0 or (gain == 0 and way < 0):  # of equal rays, the first is the dip
            break
        rise = max(rise, gain)
        level += rise < 0.14
    return rise, level
