"""The hand as a shape: its mask, the disc that fills its palm, and its outlines."""

from collections.abc import Iterator

import numpy as np
import scipy  # loads ndimage on first use, which a plain photo never makes

from rsmdask.compiled import compiled

# Thresholds between the darkest grey (0) and the lightest (1), the likeliest first.
_THRESHOLDS = (0.28, 0.2, 0.37, 0.46, 0.13, 0.55, 0.64, 0.08, 0.73, 0.04, 0.82, 0.9)
_SMALLEST_PALM = 8  # pixels of radius, below which no gap can be seen
_STRAIGHT, _DIAGONAL = 5, 7  # chamfer steps


def grey_range(image: np.ndarray) -> tuple[float, float]:
    """The darkest and the lightest grey, glints and specks aside. They differ by 1 or more."""
    greys = np.sort(image[::3, ::3], axis=None)
    darkest, lightest = float(greys[len(greys) // 50]), float(greys[-1 - len(greys) // 50])
    return darkest, max(lightest, darkest + 1)


def views(image: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """A float32 (row, col) image as it is, evenly lit, and without thin dark bands such as rings.

    Each comes twice, with a polarity: 1 takes the ground to be dark, and -1 light. The likelier
    is first. Greys run from about 0 (ground) to 1 (skin).
    """
    scenes = _scenes(image)
    for treat in np.asarray, _evenly_lit, _without_bands:
        for polarity, scene in scenes:
            greys = _stretched(treat(scene))
            yield (greys if polarity == 1 else 1 - greys), polarity


def _scenes(image: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Both polarities, each with the image in which any flat fill is painted as its ground."""
    rim, photo = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]), image
    scenes = [(1, image), (-1, image)]
    if (fill := _flat_fill(image)) is not None and not fill.all():
        rim, photo = image[_grown(fill) & ~fill], image[~fill]
        darkest, lightest = grey_range(image)
        if image[0, 0] > photo.mean():
            scenes[0] = 1, np.where(fill, darkest, image)
        else:
            scenes[1] = -1, np.where(fill, lightest, image)
    return scenes if rim.mean() < photo.mean() else scenes[::-1]


def _flat_fill(image: np.ndarray) -> np.ndarray | None:
    """Where a turned or padded photo is filled out with one grey, which could pass for skin."""
    corners = np.s_[:: len(image) - 1, :: image.shape[1] - 1]
    tolerance = 0.01 * image.max()
    if np.ptp(image[corners]) > tolerance:
        return None
    regions, _ = scipy.ndimage.label(abs(image - image[0, 0]) <= tolerance)
    return _grown(np.isin(regions, regions[corners]))  # with its blended edge


def _grown(mask: np.ndarray) -> np.ndarray:
    return scipy.ndimage.maximum_filter(mask, 3)


def _evenly_lit(image: np.ndarray) -> np.ndarray:
    light = scipy.ndimage.uniform_filter(image, min(image.shape) * 2 // 3 | 1) + 1
    return image * (light.mean() / light)


def _without_bands(image: np.ndarray) -> np.ndarray:
    return scipy.ndimage.grey_closing(image, min(image.shape) // 24 | 1)


def _stretched(image: np.ndarray) -> np.ndarray:
    darkest, lightest = grey_range(image)
    return (image - darkest) / (lightest - darkest)


def hand_masks(greys: np.ndarray) -> Iterator[np.ndarray]:
    """Ways to tell a hand (greys near 1) from its ground (near 0): bool, False along the frame.

    No one threshold serves: fingers can be dimmer than a sensor's pegs or a lit wall.
    """
    for threshold in _THRESHOLDS:
        mask = greys > threshold
        mask[0] = mask[-1] = mask[:, 0] = mask[:, -1] = False
        yield mask


@compiled
def _chamfer_depth(mask: np.ndarray) -> np.ndarray:
    """How far each pixel is from the ground, in fifths of a pixel: int32 (row, col)."""
    rows, cols = mask.shape
    depth = mask * np.int32(_STRAIGHT * (rows + cols))
    for sweep in range(2):
        for k in range(1, rows - 1):
            row, done = (k, k - 1) if sweep == 0 else (rows - 1 - k, rows - k)
            line, last = depth[row], depth[done]
            for col in range(cols - 2):
                corner = min(last[col], last[col + 2]) + _DIAGONAL
                line[col + 1] = min(line[col + 1], corner, last[col + 1] + _STRAIGHT)
            run = 0
            for col in range(cols):
                at = np.uint64(col if sweep == 0 else cols - 1 - col)
                run = min(run + _STRAIGHT, line[at])
                line[at] = run
    return depth


def palm_discs(mask: np.ndarray) -> Iterator[tuple[complex, float]]:
    """The centres and radii of the largest discs in the mask: a palm, a sleeve, a lit wall."""
    depth = _chamfer_depth(mask)
    unclaimed = depth.copy()
    for _ in range(6):
        row, col = divmod(int(unclaimed.argmax()), depth.shape[1])
        radius = int(unclaimed[row, col]) / _STRAIGHT
        if radius < _SMALLEST_PALM:
            return
        reach = int(0.7 * radius)
        around = np.s_[row - reach : row + reach + 1, col - reach : col + reach + 1]
        if depth[around].max() < 1.15 * depth[row, col]:  # not the flank of a larger disc
            yield complex(col, row), radius
        unclaimed[around] = 0


@compiled
def trace_outlines(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every closed outline, with the mask on its right: all their points, and where each starts.

    Holes count, since fingers that touch leave their valley in one. The last start is the end.
    The mask must be False along the frame.
    """
    rows, cols = mask.shape
    traced = np.zeros((rows, cols), np.bool_)
    points = np.empty(2 * rows * cols, np.complex128)
    count, starts = 0, [0]
    for row in range(1, rows - 1):
        for col in range(1, cols - 1):
            if not mask[row, col] or mask[row, col - 1] or traced[row, col]:
                continue
            r, c, down, right = row, col, -1, 0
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
            if count - starts[-1] > _SMALLEST_PALM:
                starts.append(count)
            count = starts[-1]
    return points, np.array(starts)
