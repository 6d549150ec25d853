"""A template is the prepared image at 4 bits a pixel. It does not depend on the fitted model."""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd

TOP_LEVEL = 7  # prepared pixels are whole numbers from -7 to 7
SUBLEVELS = 8  # the mean image is kept in eighths of a level, so that differences fit a byte

_ZERO = 8
_BLANK = _ZERO * 0x11


def template_bytes(size: int) -> int:
    return (size * size + 1) // 2


def pack(prepared: np.ndarray) -> np.ndarray:
    """From (sample, size, size) levels to (sample, byte): an image's halves share each byte.

    >>> unpack(pack(np.array([[[-7, 0], [3, 7]]], np.int8)), size=2).tolist()
    [[[-7, 0], [3, 7]]]
    """
    size = prepared.shape[1]
    half = template_bytes(size)
    levels = np.full((len(prepared), 2 * half), _ZERO, np.uint8)
    levels[:, : size * size] = prepared.reshape(-1, size * size) + _ZERO
    return levels[:, :half] | levels[:, half:] << 4


def unpack(templates: np.ndarray, size: int) -> np.ndarray:
    """The prepared images again, exactly: enough to fit a new model."""
    levels = np.hstack([templates & 15, templates >> 4])[:, : size * size]
    return (levels.astype(np.int8) - _ZERO).reshape(-1, size, size)


class Canvas(NamedTuple):
    """Where a template lies while `warps.read` reads it."""

    size: int
    pixels: np.ndarray  # flat, with room to read past the last row
    corners: np.ndarray  # words of a pixel, the one to its right and the two below; then a zero
    points: np.ndarray  # (2, chunk, lane) scratch
    cells: np.ndarray  # (place,) scratch


@compiled
def empty_canvas(size: int, grid: np.ndarray) -> Canvas:
    """For reading at this grid, or any smaller one."""
    chunks, _, lanes = grid.shape
    pixels, corners = np.zeros(size * (size + 1) + 2, np.int8), np.zeros(size * size + 1, np.int32)
    cells = simd.scratch((chunks, lanes)).view(np.int32).ravel()
    return Canvas(size, pixels, corners, simd.scratch((2, chunks, lanes)), cells)


@compiled
def spread_out(template: np.ndarray, mean: np.ndarray, canvas: Canvas) -> None:
    """Put a template, less the mean image, on the canvas. A blank image stays blank."""
    size, pixels, corners = canvas.size, canvas.pixels, canvas.corners[:-1]
    half, centre = len(template), mean.ravel()
    marks = np.uint8(0)
    for place in range(half):
        marks |= template[place] ^ np.uint8(_BLANK)
    if not marks:
        corners[:] = 0
        return
    later, later_centre = pixels[half:], centre[half:]
    for place in range(half):
        pixels[place] = ((template[place] & 15) - _ZERO) * SUBLEVELS - centre[place]
    for place in range(len(later_centre)):
        later[place] = ((template[place] >> 4) - _ZERO) * SUBLEVELS - later_centre[place]
    above = pixels.view(np.uint8)
    below = above[size:]
    for place in range(len(corners)):
        upper = np.int32(above[place]) | np.int32(above[place + 1]) << 8
        lower = np.int32(below[place]) | np.int32(below[place + 1]) << 8
        corners[place] = upper | lower << 16
