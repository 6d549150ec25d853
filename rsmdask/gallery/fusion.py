"""One decision from several images: frames of one hand, or both hands of a person.

Each of k images is held to a k-th of the rate, and any one may give the match. A stranger then
passes at most at the whole rate, however alike the images are.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.labels import checked_labels, renumbered

SEVERAL_PERSONS = "the images match different palms, whose metadata does not name one person"


def groups_of(together: Any, images: int) -> np.ndarray:
    """(image,) the number of each image's decision, from True for all, or a label for each."""
    if np.ndim(together) > 0:
        return renumbered(checked_labels("together", together, images))
    if not isinstance(together, bool | np.bool_):
        raise InputError(f"together is True, or a label for each image, not {together!r:.60}.")
    return np.zeros(images, int) if together else np.arange(images)


def deciding_images(groups: np.ndarray, accepted: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Of each group, the image that is furthest above its threshold, an accepted one if any is."""
    order = np.lexsort((-np.nan_to_num(margins, nan=-np.inf), ~accepted, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def disagreeing(groups: np.ndarray, palms: np.ndarray, persons: Mapping[bytes, str]) -> list[int]:
    """The groups whose accepted images, of which these are the ``palms``, are not one person's."""
    owners: dict[int, set[bytes | str]] = {}
    for group, palm in zip(groups.tolist(), palms.tolist(), strict=True):
        owners.setdefault(group, set()).add(persons.get(palm, palm))
    return [group for group, found in owners.items() if len(found) > 1]
