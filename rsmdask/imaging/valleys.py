"""Finding the gaps between fingers on a hand's outlines, and choosing the two outer ones.

A point is the complex number ``col + 1j * row``. Lengths are in radii of the palm's disc.
"""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.hand import outlines, palm_disc

_SMALLEST_PALM = 7.0  # pixels of radius, below which a gap cannot be seen
_WALL = 0.5  # how far the two sides of a gap are followed
_SHALLOWEST = 0.06


@compiled
def _wall_end(
    outline: np.ndarray,
    reach: np.ndarray,
    tip: int,
    way: int,
    length: float,
    shape: tuple[int, int],
) -> int:
    """Follow one side of a gap away from the palm; -1 if it leads nearer to the palm instead."""
    count = len(outline)
    end = tip
    for k in range(1, count):
        at = (tip + way * k) % count
        point = outline[at]
        if reach[at] < reach[tip] or (reach[at] == reach[tip] and at < tip):
            return end if reach[end] - reach[tip] > length / 2 else -1
        if reach[at] > reach[end]:
            end = at
        framed = not (1 < point.real < shape[1] - 2 and 1 < point.imag < shape[0] - 2)
        if framed or abs(point - outline[tip]) > length or reach[at] < reach[end] - length / 4:
            break
    return end


@compiled
def _skin_share(mask: np.ndarray, start: complex, stop: complex) -> float:
    """The share of a straight line that lies in the mask."""
    inside = 0
    for k in range(20):
        point = start + (stop - start) * (k + 0.5) / 20
        row, col = round(point.imag), round(point.real)
        if 0 <= row < mask.shape[0] and 0 <= col < mask.shape[1] and mask[row, col]:
            inside += 1
    return inside / 20


@compiled
def finger_gaps(
    mask: np.ndarray, centre: complex, radius: float
) -> list[tuple[complex, complex, complex]]:
    """Each gap's point nearest to the palm, and the ways from there along its two sides.

    The sides come in clockwise order around the palm.
    """
    gaps = []
    for outline in outlines(mask, 0.5 * radius):
        reach = np.abs(outline - centre)
        for tip in range(len(outline)):
            if not 0.85 * radius < reach[tip] < 2.2 * radius or reach[tip - 1] < reach[tip]:
                continue
            before = _wall_end(outline, reach, tip, -1, _WALL * radius, mask.shape)
            after = _wall_end(outline, reach, tip, 1, _WALL * radius, mask.shape)
            if before < 0 or after < 0:
                continue
            if min(reach[before], reach[after]) - reach[tip] < _SHALLOWEST * radius:
                continue
            first, second = outline[before] - outline[tip], outline[after] - outline[tip]
            if (
                abs(np.angle(second / first)) < 2.1
                and _skin_share(mask, centre, outline[tip]) >= 0.9
            ):
                gaps.append((outline[tip], first / radius, second / radius))
    return gaps


@compiled
def _off(value: float, usual: float, spread: float) -> float:
    return ((value - usual) / spread) ** 2


@compiled
def outer_valleys(mask: np.ndarray) -> tuple[float, complex, complex, complex, complex]:
    """The pair of gaps that best fits a hand's two outer valleys, in clockwise order.

    Returns the misfit (infinite without a pair), the two tips, and the way out of each gap.
    """
    best = (np.inf, 0j, 0j, 0j, 0j)
    centre, radius = palm_disc(mask)
    if radius < _SMALLEST_PALM:
        return best
    gaps = finger_gaps(mask, centre, radius)
    for a, a_outer, a_inner in gaps:
        for b, b_inner, b_outer in gaps:
            span = abs(b - a) / radius
            if not 0.8 < span < 1.7:
                continue
            # In the hand's frame the valleys are at -0.5 and 0.5, and the fingers point to -1j.
            middle, unit = (a + b) / 2, b - a
            palm = (centre - middle) / unit
            if palm.imag < 0.35 or _skin_share(mask, a + 0.1j * unit, b + 0.1j * unit) < 0.9:
                continue
            a_way = a_outer / abs(a_outer) + a_inner / abs(a_inner)
            b_way = b_outer / abs(b_outer) + b_inner / abs(b_inner)
            a_lean, b_lean = np.angle(a_way / unit * 1j), np.angle(b_way / unit * 1j)
            misfit = (
                _off(span, 1.15, 0.15)
                + _off(palm.real, 0.0, 0.15)
                + _off(palm.imag, 0.92, 0.15)
                + _off(a_lean + b_lean, 0.0, 0.5)
                + _off(b_lean - a_lean, 0.5, 0.4)
            )
            # The middle valley speaks for the pair, but a peg or closed fingers may hide it.
            support = 0.0
            for tip, _, _ in gaps:
                place = (tip - middle) / unit
                if abs(place.real) < 0.2 and -0.35 < place.imag < 0.1:
                    support = 4.0
            misfit += 4.0 - support
            if misfit < best[0]:
                best = (misfit, a, b, a_way / abs(a_way), b_way / abs(b_way))
    return best
