"""Telling whole hands and scenes from ROIs.

An ROI is skin from edge to edge: its texture is even, and its lines are thin. A hand on any ground,
a room or an object has outlines, where the brightness steps from one level to another, and calm
parts beside busy ones. Neither cue depends on the sensor, and an ROI whose contrast was stretched
or equalised passes both, since its steps are no stronger than its texture.
"""

import numpy as np

from rsmdask.imaging import scikit
from rsmdask.imaging.quality.measures import BLACK, CALMEST, Measures, measure
from rsmdask.imaging.quality.thumbnails import (
    SIDE,
    area_means,
    dilated,
    length,
    quantile,
    second_differences,
    thumbnails,
)

# ROIs as sensors give them have steps of up to 0.04, and an unevenness of 0.25 to 0.6. The most
# unevenness that passes falls with the outlines, and also with the steps, which enhanced ROIs have.
_MOST_BY_OUTLINES = (0, 0.1, 0.2), (0.8, 0.5, 0.4)
_MOST_BY_STEPS = (0.05, 0.12, 0.55, 0.7), (0.8, 0.6, 0.48, 0.2)

_MARK = 0.15  # of the brightness, by which a mark differs from what is around it
_MOST_MARKS, _STEPS_UNDER_MARKS = 0.27, 0.035  # of the area
_WHITEST_SKIN = 1.2

_BUSIER_THAN_SKIN = 0.1  # in fine texture
_CALM_PATCH, _LEAST_PATCH = 1 / 3, 0.06  # of the usual texture, and of the area
_OVEREXPOSED = 0.95  # of the brightest pixel


def shows_objects(images: np.ndarray, measures: Measures) -> np.ndarray:
    """(sample,) whether each image is more than a patch of skin.

    A crack, a guide line or a time stamp does not make it so.
    """
    found = _is_too_uneven(measures)
    for sample in np.flatnonzero(found):
        found[sample] = not _is_marked_skin(thumbnails(images[sample, np.newaxis], 2 * SIDE))
    if min(images.shape[1:]) >= 2 * SIDE:
        for sample in np.flatnonzero(~found & (measures.fine > _BUSIER_THAN_SKIN)):
            found[sample] = _has_calm_patch(thumbnails(images[sample, np.newaxis], 4 * SIDE))
    return found


def _is_too_uneven(measures: Measures) -> np.ndarray:
    by_outlines = np.interp(measures.outlines, *_MOST_BY_OUTLINES)
    by_steps = np.interp(measures.steps, *_MOST_BY_STEPS)
    return measures.unevenness > np.minimum(by_outlines, by_steps)


def _is_marked_skin(image: np.ndarray) -> bool:
    """Whether only skin is left of a (1, row, col) image once a few thin marks are painted over."""
    medians = scikit.median(image, np.ones((1, 5, 5), bool))
    marks = dilated(abs(image - medians) > _MARK * quantile(image, 0.9), 1)
    left = measure(thumbnails(np.where(marks, medians, image)))
    is_skin = left.steps < _STEPS_UNDER_MARKS and left.whiteness < _WHITEST_SKIN
    return bool(marks.mean() < _MOST_MARKS and is_skin and not _is_too_uneven(left))


def _has_calm_patch(image: np.ndarray) -> bool:
    """Whether something smooth, such as a hand, lies on a (1, row, col) image's patterned ground.

    Cells that are black or burnt out do not count, and the texture of dark ones is lifted.
    """
    bright, levels = quantile(image, 0.9), area_means(image, SIDE // 2)
    texture = area_means(length(*second_differences(image)), SIDE // 2) + CALMEST * bright
    texture /= np.sqrt(levels + 2 * BLACK * bright)
    exposed = (levels > 1.5 * BLACK * bright) & (levels < _OVEREXPOSED)
    calm = exposed & (texture < _CALM_PATCH * quantile(texture, 0.6))
    return bool(calm.mean() > _LEAST_PATCH)
