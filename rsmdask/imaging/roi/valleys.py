"""The gaps between fingers on a hand's outlines. Lengths are in radii of the palm's disc."""

import cmath
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled

_WALL = 0.5  # how far the two walls of a gap are followed
_SHALLOWEST, _SHALLOWEST_CUT_OFF = 0.15, 0.04
_WIDEST_OPENING = 2.1  # radians


class Gap(NamedTuple):
    """Its point nearest to the palm, and unit vectors from there along its walls, clockwise."""

    tip: complex
    first_wall: complex
    second_wall: complex
    ground: float
    """The grey between the walls."""


@compiled
def finger_gaps(
    greys: np.ndarray,
    mask: np.ndarray,
    outlines: tuple[np.ndarray, np.ndarray],
    centre: complex,
    radius: float,
) -> list[Gap]:
    """Every place where an outline of the (row, col) mask dips towards the palm's centre."""
    gaps = []
    points, starts = outlines
    for number in range(len(starts) - 1):
        outline = points[starts[number] : starts[number + 1]]
        if len(outline) <= _WALL * radius:
            continue
        across, down = outline.real, outline.imag
        reach = np.sqrt((across - centre.real) ** 2 + (down - centre.imag) ** 2) / radius
        for tip in range(len(outline)):
            if not 0.85 < reach[tip] < 2.2 or reach[tip - 1] < reach[tip]:
                continue
            second = _wall(mask, outline, reach, radius, tip, True)
            first = _wall(mask, outline, reach, radius, tip, False) if second else 0j
            if (
                first
                and abs(cmath.phase(second / first)) < _WIDEST_OPENING
                and along(mask, centre, outline[tip]).mean() >= 0.9
            ):
                inside = outline[tip] + (first + second) * 0.15 * radius
                ground = along(greys, (outline[tip] + inside) / 2, inside).mean()
                gaps.append(Gap(outline[tip], first, second, float(ground)))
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
def along(image: np.ndarray, start: complex, stop: complex) -> np.ndarray:
    """The pixels at 20 places on a straight line. Beyond the frame, its edge repeats."""
    pixels = np.empty(20)
    for k in range(len(pixels)):
        point = start + (stop - start) * (k + 0.5) / len(pixels)
        row = min(max(round(point.imag), 0), image.shape[0] - 1)
        pixels[k] = image[row, min(max(round(point.real), 0), image.shape[1] - 1)]
    return pixels
