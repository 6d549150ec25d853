"""Shrinking an image, and reading it on a turned and scaled grid.

Points have whole numbers at the centres of pixels.
"""

import math

import numpy as np

from rsmdask.compiled import compiled

_PHASES = 64  # positions between two pixels for which the filter is tabulated


@compiled
def block_means(image: np.ndarray, factor: int) -> np.ndarray:
    """(row, col) -> float32 (row // factor, col // factor)."""
    rows, cols = image.shape[0] // factor, image.shape[1] // factor
    means = np.empty((rows, cols), np.float32)
    sums = np.empty(cols * factor, np.float32)
    for row in range(rows):
        sums[:] = 0
        for line in image[row * factor : (row + 1) * factor]:
            for col in range(len(sums)):
                sums[col] += line[col]
        for col in range(cols):
            total = np.float32(0)
            for k in range(factor):
                total += sums[col * factor + k]
            means[row, col] = total / np.float32(factor * factor)
    return means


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


def read_grid(
    image: np.ndarray, centre: complex, step: complex, rows: int, cols: int
) -> np.ndarray:
    """Read float32 (rows, cols) around `centre`; one column to the right is `step` in the image.

    The filter widens with the step, so shrinking does not alias. The image's edge repeats.
    """
    margin = 2 * max(1.0, abs(step)) + 3
    wide = (cols * abs(step.real) + rows * abs(step.imag)) / 2 + margin
    high = (cols * abs(step.imag) + rows * abs(step.real)) / 2 + margin
    left, top = math.floor(centre.real - wide), math.floor(centre.imag - high)
    source = _window(image, top, left, math.ceil(2 * high) + 2, math.ceil(2 * wide) + 2)
    grid = np.empty((rows, cols), np.float32)
    first = centre - complex(left, top) - step * complex(cols - 1, rows - 1) / 2
    _filter_at(source, first, complex(step), grid)
    return grid


def _window(image: np.ndarray, top: int, left: int, rows: int, cols: int) -> np.ndarray:
    lines = (
        image[top : top + rows]
        if 0 <= top <= len(image) - rows
        else image.take(np.arange(top, top + rows), 0, mode="clip")
    )
    if 0 <= left <= image.shape[1] - cols:
        return lines[:, left : left + cols].astype(np.float32, order="C")
    return lines.take(np.arange(left, left + cols), 1, mode="clip").astype(np.float32, order="C")
