from .finder import find_roi as find_roi
from .finder import looks_like_whole_hand as looks_like_whole_hand
from .refusals import NoRoiError as NoRoiError
from .square import Roi as Roi
from .square import cut_roi as cut_roi
