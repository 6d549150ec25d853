"""What the checks and the quality are worked out from: a few numbers for each thumbnail."""

import functools
from typing import NamedTuple

import numpy as np

from rsmdask.imaging.quality.thumbnails import (
    area_means,
    dilated,
    extended,
    length,
    median_3x3,
    quantile,
    second_differences,
    sum_3x3,
)

# Shares of the brightness of an image's bright parts.
BLACK = 0.08
CALMEST = 0.008  # less texture is the rounding of 8 bits, or JPEG's
_DARK = 0.3
_STEP = 0.25  # across two pixels of a thumbnail
_NO_TEXTURE = 3e-4
_BURNT_OUT = 0.999  # of the brightest pixel

_LARGEST_BORDER = 0.27  # of the area: more that is dark is a ground
_MOST_LEFT_OUT = 0.7  # of the area: more is near black specks, not a border
_ABOVE_TEXTURE = 4.5  # a step that is this many times the calm parts' texture is an outline
_FAR_ABOVE_TEXTURE = 7  # and so is any rise of this many times the median, as in a faded photo
_MOST_OVER_OWN_TEXTURE = 4  # a rise that is smoother is the slope of a glare
_RIM = 0.12  # of the side; it counts less, since a loose crop has finger gaps there


class Measures(NamedTuple):
    """Each is (sample,). The means leave out black borders, and count the rim less.

    Texture is the strength of the second differences, as a share of the brightness. Its typical
    value is a geometric mean, which a few strong edges do not rule.
    """

    fine: np.ndarray  # the typical texture
    coarse: np.ndarray  # the same at half the size, where a palm's main lines and veins are
    whiteness: np.ndarray  # as `sharpness`, but of medians, which a few lines do not move
    unevenness: np.ndarray  # the standard deviation of the texture's logarithm
    spread: np.ndarray  # the standard deviation of the brightness
    steps: np.ndarray  # the share of the area where the brightness steps
    outlines: np.ndarray  # the share where a step stands far above the texture
    black: np.ndarray  # the share of the whole image that is black
    burnt_out: np.ndarray  # and that is level with its brightest pixel
    regularity: np.ndarray  # minus the log of the texture's spectral flatness

    @property
    def sharpness(self) -> np.ndarray:
        """About 1.8 in white noise, 0.5 to 1 in a palm, and 0.25 in the smoothest image."""
        return self.fine / self.coarse


def measure(small: np.ndarray) -> Measures:
    """Measure (sample, row, col) `thumbnails` of at least 16 pixels a side."""
    bright = quantile(small, 0.9)
    black, burnt_out = small < BLACK * bright, small > _BURNT_OUT
    border = _near_black_border(black, small < _DARK * bright)
    weights = _weights(border)
    # The outermost pixels may hold a frame that is too thin to look black.
    padded = extended(small[:, 1:-1, 1:-1] / bright.clip(min=BLACK), 3)
    small = padded[:, 2:-2, 2:-2]

    down, across = second_differences(padded)
    texture = _texture(down, across)
    coarse, coarse_weights = _coarse_texture(small, border)
    median = quantile(texture, 0.5)
    steps, outlines = _steps_and_outlines(padded, texture, median)
    return Measures(
        fine=_typical(texture, weights),
        coarse=_typical(coarse, coarse_weights),
        whiteness=(median / (quantile(coarse, 0.5) + _NO_TEXTURE)).ravel(),
        unevenness=_deviation(np.log(texture + CALMEST), weights),
        spread=_deviation(small, weights),
        steps=_mean(steps, weights),
        outlines=_mean(outlines, weights),
        black=black.mean(axis=(1, 2)),
        burnt_out=burnt_out.mean(axis=(1, 2)),
        regularity=_regularity((down + across)[:, 1:-1, 1:-1] / (texture + _NO_TEXTURE) * ~border),
    )


def _near_black_border(black: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """Where a crop runs off its photograph, or takes in a corner of a black ground."""
    if not black.any():
        return black
    is_border = dark.mean(axis=(1, 2), keepdims=True) < _LARGEST_BORDER
    near = dilated(black & is_border, 3)
    return near & (near.mean(axis=(1, 2), keepdims=True) < _MOST_LEFT_OUT)


def _texture(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return sum_3x3(length(down, across)) / 9


def _coarse_texture(small: np.ndarray, border: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The texture at half the size, and its `_weights`."""
    side = max(small.shape[1:]) // 2
    texture = _texture(*second_differences(extended(area_means(small, side), 2)))
    return texture, _weights(dilated(area_means(border, side) > 0, 1))


def _steps_and_outlines(
    padded: np.ndarray, texture: np.ndarray, median: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each lies, from the padded thumbnails, their texture and its median."""
    levels = median_3x3(padded)  # it keeps steps, and takes out lines
    down, across = levels[:, 2:] - levels[:, :-2], levels[:, :, 2:] - levels[:, :, :-2]
    rise = length(down[:, :, 1:-1], across[:, 1:-1])
    rows, cols = (side // 8 for side in texture.shape[1:])
    calm = quantile(texture[:, rows:-rows, cols:-cols], 0.25)
    steps = rise > _STEP
    abrupt = rise < _MOST_OVER_OWN_TEXTURE * texture
    faint_outlines = abrupt & (rise > _FAR_ABOVE_TEXTURE * median.clip(min=CALMEST))
    return steps, faint_outlines | (steps & (rise > _ABOVE_TEXTURE * calm))


def _regularity(lines: np.ndarray) -> np.ndarray:
    """A palm has every direction and spacing of line; stripes, rings and grids have a few."""
    _, rows, cols = lines.shape
    across = _windowed_waves(cols, cols // 2 + 1).view(np.float32)  # a real product is quicker
    spectrum = _windowed_waves(rows, rows).T @ (lines @ across).view(np.complex64)
    power = spectrum.real**2 + spectrum.imag**2 + 1e-9
    return np.log(power.mean(axis=(1, 2))) - np.log(power).mean(axis=(1, 2))


@functools.lru_cache
def _windowed_waves(side: int, waves: int) -> np.ndarray:
    """(side, waves): at this size, a product with them is quicker than an FFT."""
    window = np.diag(np.hanning(side + 2)[1:-1])
    return np.fft.fft(window)[:, :waves].astype(np.complex64)


def _weights(border: np.ndarray) -> np.ndarray:
    """(sample, pixel), which sum to 1 unless all is border."""
    weights = (_rim_weights(*border.shape[1:]) * ~border).reshape(len(border), -1)
    return weights / weights.sum(axis=1, keepdims=True).clip(min=1e-6)


@functools.lru_cache
def _rim_weights(rows: int, cols: int) -> np.ndarray:
    down, across = (0.5 - abs((np.arange(side) + 0.5) / side - 0.5) for side in (rows, cols))
    return (np.minimum.outer(down, across) / _RIM).clip(max=1).astype(np.float32)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.vecdot(values.reshape(weights.shape), weights)


def _deviation(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean((values - _mean(values, weights)[:, None, None]) ** 2, weights))


def _typical(texture: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With nothing to weigh, there is no texture."""
    return _NO_TEXTURE * np.exp(_mean(np.log(texture / _NO_TEXTURE + 1), weights))
