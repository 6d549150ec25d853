"""The hand as a shape: its mask, the disc that fills its palm, and its outlines.

A point is the complex number ``col + 1j * row``.
"""

from collections.abc import Iterator

import numpy as np
from skimage.filters import threshold_otsu

from rsmdask.compiled import compiled

# Where to cut between the ground's grey (0) and the skin's (1), likeliest first.
_LEVELS = (0.4, 0.6, 0.22, 0.8, 0.1, 1.0, 0.5, 0.3, 0.7, 0.0, 0.9)


def hand_masks(image: np.ndarray) -> Iterator[np.ndarray]:
    """Ways to tell a light hand from a darker ground: bool (row, col), False along the frame."""
    sample = image[::3, ::3].ravel()
    darkest, lightest = sample.min(), sample.max()
    if darkest == lightest:
        return
    bin_width = (lightest - darkest) / 63
    counts = np.bincount(((sample - darkest) / bin_width).astype(np.intp))
    split = int(threshold_otsu(hist=counts)) + 1
    greys = darkest + bin_width * (np.arange(len(counts)) + 0.5)
    ground = greys[:split] @ counts[:split] / counts[:split].sum()
    skin = greys[split:] @ counts[split:] / counts[split:].sum()
    for level in _LEVELS:
        mask = image > np.float32(ground + level * (skin - ground))
        mask[0] = mask[-1] = mask[:, 0] = mask[:, -1] = False
        yield mask


@compiled
def palm_disc(mask: np.ndarray) -> tuple[complex, float]:
    """The centre and radius of the largest disc in the mask, by a 5-7 chamfer distance."""
    rows, cols = mask.shape
    depth = np.zeros((rows, cols), np.int32)
    for r in range(1, rows - 1):
        for c in range(1, cols - 1):
            if mask[r, c]:
                corner = min(depth[r - 1, c - 1], depth[r - 1, c + 1]) + 7
                depth[r, c] = min(corner, min(depth[r - 1, c], depth[r, c - 1]) + 5)
    deepest = 0
    for r in range(rows - 2, 0, -1):
        for c in range(cols - 2, 0, -1):
            if mask[r, c]:
                corner = min(depth[r + 1, c - 1], depth[r + 1, c + 1]) + 7
                depth[r, c] = min(depth[r, c], corner, min(depth[r + 1, c], depth[r, c + 1]) + 5)
                deepest = max(deepest, depth[r, c])
    # In a long palm many discs nearly tie: take the middle of those around the best.
    at = depth.argmax()
    row, col, reach = at // cols, at % cols, deepest // 8
    total, count = 0j, 0
    for r in range(row - reach, row + reach + 1):
        for c in range(col - reach, col + reach + 1):
            if depth[r, c] >= 0.93 * deepest:
                total += complex(c, r)
                count += 1
    return total / count, deepest / 5


@compiled
def outlines(mask: np.ndarray, shortest: float) -> list[np.ndarray]:
    """Every closed outline, of holes too, with the mask on its right: complex (point,) each.

    Fingers that touch leave their valley in a hole. The mask must be False along the frame.
    """
    rows, cols = mask.shape
    traced = np.zeros((rows, cols), np.bool_)
    points = np.empty(2 * rows * cols, np.complex128)
    found = []
    for row in range(1, rows - 1):
        for col in range(1, cols - 1):
            if not mask[row, col] or mask[row, col - 1] or traced[row, col]:
                continue
            r, c, down, right, count = row, col, -1, 0, 0
            while True:  # along the pixel's left edge, as seen when heading (down, right)
                if down == -1:
                    if traced[r, c]:
                        break
                    traced[r, c] = True
                points[count] = complex(c + down / 2, r - right / 2)
                count += 1
                if not mask[r + down, c + right]:
                    down, right = right, -down
                elif mask[r + down - right, c + right + down]:
                    r, c, down, right = r + down - right, c + right + down, -right, down
                else:
                    r, c = r + down, c + right
            if count >= shortest:
                found.append(points[:count].copy())
    return found
