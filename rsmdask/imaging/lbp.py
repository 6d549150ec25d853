"""Uniform local binary patterns (Ojala et al., 2002) on a circle of 16 points."""

import functools

import numpy as np

from rsmdask.compiled import compiled

POINTS = 16
BINS = POINTS * (POINTS - 1) + 3


def lbp_codes(images: np.ndarray, radius: float) -> np.ndarray:
    """Each pixel's code, from 0 to 242, for (sample, row, col) images that are 0 outside.

    They are those of scikit-image's ``local_binary_pattern(image, 16, radius, "nri_uniform")``,
    which takes about thirty times as long.
    """
    angles = 2 * np.pi * np.arange(POINTS) / POINTS
    down, across = np.round([-radius * np.sin(angles), radius * np.cos(angles)], 5)
    margin = int(radius) + 1
    _, rows, cols = images.shape
    padded = np.zeros((rows + 2 * margin, cols + 2 * margin))
    neighbours = _neighbours(down, rows, margin), _neighbours(across, cols, margin)
    codes = np.empty(images.shape, np.uint8)
    for image, out in zip(images, codes, strict=True):
        padded[margin:-margin, margin:-margin] = image
        _encode(padded, margin, *neighbours, _uniform_codes(), out)
    return codes


def _neighbours(offsets: np.ndarray, side: int, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: (point,) where pixel 0's neighbour starts, and (point, pixel) weights.

    The weights differ from pixel to pixel by rounding alone. That decides the bits of flat areas,
    so they are rounded as in scikit-image.
    """
    places = np.arange(side) + offsets[:, None]
    return np.floor(offsets).astype(np.intp) + margin, places - np.floor(places)


@functools.cache
def _uniform_codes() -> np.ndarray:
    """By pattern: no ones, each run of ones by length and rotation, all ones, then the rest."""
    full = (1 << POINTS) - 1
    runs = [(1 << length) - 1 for length in range(1, POINTS)]
    turned = [(run >> by | run << POINTS - by) & full for run in runs for by in range(POINTS)]
    codes = np.full(full + 1, BINS - 1, np.uint8)
    codes[[0, *turned, full]] = np.arange(BINS - 1)
    return codes


@compiled
def _encode(
    padded: np.ndarray,
    margin: int,
    down: tuple[np.ndarray, np.ndarray],
    across: tuple[np.ndarray, np.ndarray],
    uniform_codes: np.ndarray,
    codes: np.ndarray,
) -> None:
    rows, cols = codes.shape
    patterns = np.empty(cols, np.uint64)
    for row in range(rows):
        patterns[:] = 0
        centres = padded[row + margin, margin:]
        for point in range(POINTS):
            top, left, bit = row + down[0][point], across[0][point], np.uint64(1 << point)
            above, below = padded[top, left:], padded[top + 1, left:]
            low, rights = down[1][point, row], across[1][point]
            for col in range(cols):
                right = rights[col]
                upper = (1 - right) * above[col] + right * above[col + 1]
                lower = (1 - right) * below[col] + right * below[col + 1]
                if (1 - low) * upper + low * lower >= centres[col]:
                    patterns[col] |= bit
        for col in range(cols):
            codes[row, col] = uniform_codes[patterns[col]]
