"""Pictures: ROIs as 48x48 levels of local contrast, packed into (sample, byte) rows."""

from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.imaging.borders import without_black_borders
from rsmdask.imaging.marks import without_marks
from rsmdask.methods.robust import templates
from rsmdask.methods.robust.method import RobustRSM

SIDE = 48
PICTURE_BYTES = templates.template_bytes(SIDE)

_AT_ONCE = 32  # images whose copies stay in the cache


class Skin(NamedTuple):
    """Pictures without their marks, and the (sample,) share of each that was a mark."""

    pictures: np.ndarray
    marked: np.ndarray


def pictures_of(images: np.ndarray) -> np.ndarray:
    """The pictures of (sample, row, col) images of any size."""
    return templates.pack(RobustRSM(size=SIDE).prepare(images))


def skin_of(images: np.ndarray) -> Skin:
    """As `pictures_of`, with cracks, dirt, glare and writing taken out first."""
    skin = Skin(np.empty((len(images), PICTURE_BYTES), np.uint8), np.empty(len(images)))
    for batch in batches(len(images), _AT_ONCE):
        unmarked, skin.marked[batch] = without_marks(without_black_borders(images[batch]), SIDE)
        skin.pictures[batch] = pictures_of(unmarked)
    return skin


def levels_of(pictures: np.ndarray) -> np.ndarray:
    """float32 (sample, SIDE, SIDE)."""
    return templates.unpack(pictures, SIDE).astype(np.float32)
