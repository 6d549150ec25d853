"""Images that are in memory, as pictures that a task can load."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from rsmdask.data.decoding import decode_image


class EncodedImage(NamedTuple):
    """An image file's bytes, or an image that Pillow has opened. ``name`` is for people."""

    name: str
    content: bytes | Image.Image

    def load(self, photo_side: int | None = None) -> np.ndarray:
        return decode_image(self.content, self.name, photo_side)


class ArrayImage(NamedTuple):
    """Grey (row, col) pixels."""

    name: str
    pixels: np.ndarray

    def load(self, photo_side: int | None = None) -> np.ndarray:
        return self.pixels
