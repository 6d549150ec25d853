"""The region of interest (ROI) of a whole hand: a square below the two outer finger valleys.

Inside this package, a point is the complex number ``col + 1j * row``.
"""

from rsmdask.imaging.roi.search import NoRoiError, find_roi, looks_like_whole_hand
from rsmdask.imaging.roi.square import Roi, cut_roi

__all__ = ["NoRoiError", "Roi", "cut_roi", "find_roi", "looks_like_whole_hand"]
