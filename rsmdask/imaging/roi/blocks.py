"""Painting over what is not skin in a square: a sensor's block, or the ground in a corner.

Its edge would be the strongest line in the ROI, and the same in every palm. Moving the square clear
of it would move the square over the skin from one capture to the next, which costs more errors.
"""

import numpy as np
from PIL import Image

from rsmdask.imaging import scikit
from rsmdask.imaging.roi.channels import Channel
from rsmdask.imaging.roi.valleys import Valley

_SIDE = 48  # of the mask
_MARGIN = 2  # around the square, so that a sliver of a block inside it counts as wide


def covered_part(
    channel: Channel, grey: Channel, valleys: tuple[Valley, Valley], centre: complex, edge: complex
) -> np.ndarray | None:
    """Where the ground reaches into a square, as a small bool image; None if it does not."""
    grid = centre, edge / _SIDE, _SIDE + 2 * _MARGIN, _SIDE + 2 * _MARGIN
    is_ground = channel.patch(*grid) < min(v.ground + 0.4 * v.contrast for v in valleys)
    inside = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    if not is_ground[inside].any():
        return None
    greys = grey.patch(*grid) + 1
    is_ground &= abs(np.log(greys / np.median(greys))) > 0.3  # or else only its hue differs
    is_ground = scikit.opening(is_ground, np.ones((3, 3), bool))  # creases are thinner
    regions = scikit.label(is_ground)
    rim = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    is_ground &= np.isin(regions, rim)
    if not is_ground[inside].any():
        return None
    return scikit.dilation(is_ground, scikit.disk(2))[inside]


def painted_over(cut: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """The cut, in floats, with the tone of the nearby skin where it is covered."""
    small, skin = _resized(cut, len(covered), Image.Resampling.BOX), ~covered + 1e-9
    tone = scikit.gaussian(small * skin, 3) / scikit.gaussian(skin, 3)
    share, tone = (_resized(each, len(cut), Image.Resampling.BILINEAR) for each in (covered, tone))
    return cut + share * (tone - cut)


def _resized(image: np.ndarray, side: int, resampling: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(image.astype(np.float32)).resize((side, side), resampling))
