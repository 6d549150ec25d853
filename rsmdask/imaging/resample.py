"""Shrinking an image, and reading it on a turned and scaled grid.

A point is the complex number ``col + 1j * row``, with whole numbers at the centres of pixels.
"""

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
def read_grid(
    image: np.ndarray, centre: complex, step: complex, rows: int, cols: int
) -> np.ndarray:
    """Read float32 (rows, cols) around `centre`; one column to the right is `step` in the image.

    The filter widens with the step, so shrinking does not alias. The image's edge repeats.
    """
    weights = _cubic_weights(max(1.0, abs(step)))
    taps = weights.shape[1]
    height, width = image.shape
    grid = np.empty((rows, cols), np.float32)
    for row in range(rows):
        for col in range(cols):
            point = centre + step * complex(col - (cols - 1) / 2, row - (rows - 1) / 2)
            x, y = np.floor(point.real), np.floor(point.imag)
            across = int((point.real - x) * _PHASES + 0.5)
            down = int((point.imag - y) * _PHASES + 0.5)
            left, top = int(x) - taps // 2 + 1, int(y) - taps // 2 + 1
            total = np.float32(0)
            for i in range(taps):
                line = np.uint64(min(max(top + i, 0), height - 1))
                partial = np.float32(0)
                for j in range(taps):
                    pixel = image[line, np.uint64(min(max(left + j, 0), width - 1))]
                    partial += weights[across, j] * np.float32(pixel)
                total += weights[down, i] * partial
            grid[row, col] = total
    return grid
