"""Reading an image on a turned and scaled grid, where one column to the right is `step`.

These two are compiled, since the libraries' would double the time that a hand takes: a search reads
many small patches, and a cut that does not alias needs two of their passes.
"""

import math

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.roi.pixels import to_grey

_PHASES = 64  # positions between two pixels for which the cubic filter is tabulated


@compiled
def linear_grid(
    greys: np.ndarray, centre: complex, step: complex, rows: int, cols: int
) -> np.ndarray:
    """float32 (rows, cols) around `centre`. The image's edge repeats."""
    grid = np.empty((rows, cols), np.float32)
    last_row, last_col = greys.shape[0] - 1.001, greys.shape[1] - 1.001
    one = np.uint64(1)  # unsigned indices skip the check for negative ones
    for row in range(rows):
        point = centre + step * complex(-(cols - 1) / 2, row - (rows - 1) / 2)
        for col in range(cols):
            y, x = min(max(point.imag, 0.0), last_row), min(max(point.real, 0.0), last_col)
            r, c = np.uint64(int(y)), np.uint64(int(x))
            down, across = y - int(y), x - int(x)
            upper = greys[r, c] * (1 - across) + greys[r, c + one] * across
            lower = greys[r + one, c] * (1 - across) + greys[r + one, c + one] * across
            grid[row, col] = upper + down * (lower - upper)
            point += step
    return grid


def cubic_grid(image: np.ndarray, centre: complex, step: complex, size: int) -> np.ndarray:
    """Grey float32 (size, size) around `centre`. The image's edge repeats.

    The filter widens with the step, so shrinking does not alias.
    """
    reach = size * (abs(step.real) + abs(step.imag)) / 2 + 2 * max(1.0, abs(step)) + 3
    top, left, side = (
        math.floor(centre.imag - reach),
        math.floor(centre.real - reach),
        2 * reach + 2,
    )
    rows, cols = (np.arange(first, first + math.ceil(side)) for first in (top, left))
    window = to_grey(image.take(rows, 0, mode="clip").take(cols, 1, mode="clip"))
    grid = np.empty((size, size), np.float32)
    first = centre - complex(left, top) - step * (size - 1) / 2 * (1 + 1j)
    _filter_at(window.astype(np.float32), first, complex(step), grid)
    return grid


@compiled
def _cubic_weights(stretch: float) -> np.ndarray:
    """The Catmull-Rom filter, `stretch` times its usual width: (phase, tap)."""
    reach = int(np.ceil(2 * stretch))
    weights = np.zeros((_PHASES + 1, 2 * reach), np.float32)
    for phase in range(_PHASES + 1):
        total = 0.0
        for tap in range(2 * reach):
            x = abs(tap - reach + 1 - phase / _PHASES) / stretch
            if x < 1:
                weights[phase, tap] = (1.5 * x - 2.5) * x * x + 1
            elif x < 2:
                weights[phase, tap] = ((2.5 - 0.5 * x) * x - 4) * x + 2
            total += weights[phase, tap]
        for tap in range(2 * reach):
            weights[phase, tap] /= total
    return weights


@compiled
def _filter_at(source: np.ndarray, first: complex, step: complex, grid: np.ndarray) -> None:
    """Fill `grid` from `source`, which must hold every pixel that the filter reaches."""
    weights = _cubic_weights(max(1.0, abs(step)))
    taps = weights.shape[1]
    first -= (taps // 2 - 1) * (1 + 1j)
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            point = first + step * complex(col, row)
            left, top = int(point.real), int(point.imag)
            across = np.uint64((point.real - left) * _PHASES + 0.5)
            down = np.uint64((point.imag - top) * _PHASES + 0.5)
            even = odd = np.float32(0)
            for i in range(taps):
                line, weight = np.uint64(top + i), weights[down, i]
                evens = odds = np.float32(0)
                for j in range(0, taps, 2):  # unsigned indices skip the check for negative ones
                    evens += weights[across, np.uint64(j)] * source[line, np.uint64(left + j)]
                    odds += (
                        weights[across, np.uint64(j + 1)] * source[line, np.uint64(left + j + 1)]
                    )
                even += weight * evens
                odd += weight * odds
            grid[row, col] = even + odd
