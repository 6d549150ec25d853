"""Grey versions of a photo in which the skin may be lighter than the ground.

Which one serves depends on the ground, so the finders try them in turn.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import tee

import numpy as np
from PIL import Image

from rsmdask.imaging import scikit
from rsmdask.imaging.roi.pixels import enlarged, to_grey
from rsmdask.imaging.roi.resampling import linear_grid

_THUMBNAIL_SIZE = 72


class Channel:
    """A uint8 (row, col) image in which the skin may be lighter than the ground.

    It `is_unlikely` if the photo's rim suggests the opposite.
    """

    def __init__(self, greys: np.ndarray, *, is_unlikely: bool = False) -> None:
        self.is_unlikely = is_unlikely
        self.greys = np.array(greys, order="C")  # one type of array, so that Numba compiles once
        self._reductions = {1: self.greys}
        self.thumbnail_factor = max(1, 2 * round(math.sqrt(greys.size) / _THUMBNAIL_SIZE / 2))

    @property
    def thumbnail(self) -> np.ndarray:
        return self.reduced(self.thumbnail_factor)

    @cached_property
    def black(self) -> float:
        """The darkest grey, specks aside."""
        return float(self._ordered[len(self._ordered) // 50])

    @cached_property
    def white(self) -> float:
        """The lightest grey, glints aside. It is above `black`."""
        return max(float(self._ordered[-1 - len(self._ordered) // 50]), self.black + 1)

    @cached_property
    def _ordered(self) -> np.ndarray:
        return np.sort(self.thumbnail, axis=None, kind="stable")

    def patch(self, centre: complex, step: complex, rows: int, cols: int) -> np.ndarray:
        """Read float32 (rows, cols) around `centre`, where one column to the right is `step`."""
        # Averaging first keeps noise out, and patches share the few powers of two.
        factor = 2 ** int(math.log2(max(1, min(1.2 * abs(step), min(self.greys.shape) / 2))))
        centre = enlarged(centre, 1 / factor)
        return linear_grid(self.reduced(factor), centre, step / factor, rows, cols)

    def grey_at(self, share: float) -> float:
        """The grey that lies between black (0) and white (1)."""
        return self.black + share * (self.white - self.black)

    def reduced(self, factor: int) -> np.ndarray:
        if factor not in self._reductions:
            start = 2 if factor % 2 == 0 and factor > 2 else 1  # only one pass reads every pixel
            reduced = Image.fromarray(self.reduced(start)).reduce(factor // start)
            self._reductions[factor] = np.array(reduced)
        return self._reductions[factor]


class Photo:
    """A uint8 photo, grey or RGB, whose channels are made once, on first use."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels, self.shape = pixels, pixels.shape[:2]
        self.grey = Channel(to_grey(pixels))
        self._channels = _channels(pixels, self.grey)

    def channels(self) -> Iterator[Channel]:
        """The likeliest first."""
        self._channels, fresh = tee(self._channels)
        return fresh


def _channels(photo: np.ndarray, grey: Channel) -> Iterator[Channel]:
    sparse = photo[::8, ::8]
    rim = np.concatenate([sparse[0], sparse[-1], sparse[:, 0], sparse[:, -1]])
    is_ground_dark = bool(rim.mean() < sparse.mean())
    lightness = grey if is_ground_dark else Channel(~grey.greys)
    yield (first := Channel(_lightness(photo, is_ground_dark)) if photo.ndim == 3 else lightness)
    if photo.ndim == 3:
        # Redness ignores shadows, and grey things of any lightness.
        yield Channel(_difference(photo[..., 0], photo[..., 1]))
        yield lightness
        yield Channel(_unlikeness(photo, np.median(rim, axis=0)))
    if is_ground_dark and first.black < first.white / 4:
        yield Channel(_shadows_lifted(first))
    opposite = _lightness(photo, not is_ground_dark)
    if (fill := _flat_fill(first.greys)) is not None:
        yield Channel(np.where(fill, opposite.min(), opposite))
    yield Channel(opposite, is_unlikely=True)


def _lightness(photo: np.ndarray, is_ground_dark: bool) -> np.ndarray:
    if photo.ndim == 3:  # skin of any tone reflects red best and blue worst
        photo = photo[..., 0 if is_ground_dark else 2]
    return photo if is_ground_dark else ~photo


def _shadows_lifted(channel: Channel) -> np.ndarray:
    """Dim fingers and deep creases then count as skin."""
    shares = np.interp(np.arange(256), (channel.black, channel.white), (0, 1))
    lifted = np.interp(np.log(shares + 0.06), np.log((0.06, 1.06)), (0, 255)).astype(np.uint8)
    return lifted[channel.greys]


def _flat_fill(greys: np.ndarray) -> np.ndarray | None:
    """Where a turned or padded photo is filled out with one grey, which hides its true ground."""
    corners = np.s_[:: len(greys) - 1, :: greys.shape[1] - 1]
    if np.ptp(greys[corners]) > 2:
        return None
    regions = scikit.label(abs(greys - np.int16(greys[0, 0])) <= 2)
    fill = np.isin(regions, regions[corners])
    photo = ~fill[::4, ::4]
    if not photo.any() or photo.sum() < 0.9 * scikit.convex_hull_image(photo).sum():
        return None  # it is the ground itself
    return scikit.dilation(fill, np.ones((5, 5), bool))  # with its blended edge


def _difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one.astype(np.int16) - other + 128).clip(0, 255).astype(np.uint8)


def _unlikeness(photo: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """How far each colour is from any shade of the ground's, which may be as red as the skin."""
    hue = (ground + 1) / np.linalg.norm(ground + 1)
    rest = photo @ (np.eye(3) - np.outer(hue, hue)).astype(np.float32)
    return (2 * np.sqrt(np.einsum("ijk,ijk->ij", rest, rest))).clip(0, 255).astype(np.uint8)
