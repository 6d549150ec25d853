"""Images that are in memory, as pictures that a task can load."""

import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from rsmdask.data.decoding import MOST_PIXELS, decode_image


class EncodedImage(NamedTuple):
    """An image file's bytes, or an image that Pillow has opened. ``name`` is for people."""

    name: str
    content: bytes | Image.Image
    most_pixels: int = MOST_PIXELS

    def load(self, photo_side: int | None = None) -> np.ndarray:
        return decode_image(self.content, self.name, photo_side, self.most_pixels)

    def checksum(self) -> int:
        return zlib.crc32(
            self.content if isinstance(self.content, bytes) else self.content.tobytes()
        )


class ArrayImage(NamedTuple):
    """Grey (row, col) pixels."""

    name: str
    pixels: np.ndarray

    def load(self, photo_side: int | None = None) -> np.ndarray:
        return self.pixels

    def checksum(self) -> int:
        return zlib.crc32(self.pixels.tobytes())
