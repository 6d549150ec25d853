"""Turn an image file's bytes into grey pixels, and bring images to one size and depth."""

import io

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, ImageOps, UnidentifiedImageError

from rsmdask.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pnm", ".gif", ".webp"),
)
MOST_PIXELS = 64_000_000

# Pillow has other formats, and some of them run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "GIF", "WEBP")
_EIGHT_TO_SIXTEEN_BITS = 257


def decode_image(content: bytes, name: str) -> np.ndarray:
    """The upright grey (row, col) image: uint8, or uint16 or float32 where the file is deeper."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        pages = image.n_frames if image.format == "TIFF" else 1  # type: ignore[attr-defined]
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode not in ("L", "F") and not image.mode.startswith("I"):
            image.info.pop("transparency", None)
            image = image.convert("L")  # type: ignore[assignment]
        pixels = np.asarray(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(
            f"{name} has over {MOST_PIXELS // 10**6} megapixels, the limit. Shrink or remove it."
        ) from error
    except UnidentifiedImageError as error:
        fault = "is damaged, or is not an image" if content else "is empty"
        raise InputError(f"{name} {fault}. Replace or remove it.") from error
    except Exception as error:  # Pillow's readers raise many unrelated types
        raise InputError(
            f"{name} is truncated or damaged ({error}). Replace or remove it."
        ) from error
    if pages > 1:
        raise InputError(f"{name} has {pages} pages. Save each image as a file of its own.")
    return pixels if pixels.dtype == np.uint8 else _least_depth(pixels, name)


def conform(image: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A (row, col) image at another size, with 8 and 16 bits scaled to each other's range."""
    dtype = np.dtype(dtype)
    if image.shape == shape and image.dtype == dtype:
        return image
    pixels = image.astype(np.float32)
    if (image.dtype, dtype) == (np.uint8, np.uint16):
        pixels *= _EIGHT_TO_SIXTEEN_BITS
    elif (image.dtype, dtype) == (np.uint16, np.uint8):
        pixels /= _EIGHT_TO_SIXTEEN_BITS
    if image.shape != shape:
        size = (shape[1], shape[0])
        pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    if dtype.kind in "iu":
        pixels = np.clip(np.rint(pixels), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return pixels.astype(dtype)


def _least_depth(pixels: np.ndarray, name: str) -> np.ndarray:
    """Deep pixels in the smallest type that loses nothing."""
    if not np.isfinite(pixels).all():
        raise InputError(f"{name} has NaN or infinite pixels. Replace or remove it.")
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        return pixels.astype(np.float32)
    high, low = np.divmod(pixels.astype(np.uint16), 256)
    if not low.any() or np.array_equal(high, low):  # 8 bits, saved as 16
        return high.astype(np.uint8)
    return pixels.astype(np.uint16)
