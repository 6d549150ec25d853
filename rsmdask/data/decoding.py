"""Turn an image file's bytes into grey pixels, and bring images to one size and depth."""

import functools
import io
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from rsmdask.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pnm", ".gif", ".webp"),
)
MOST_PIXELS = 64_000_000
FAINTEST_DEEP_PEAK = 1 << 12  # below it, a 16-bit file holds a sensor's 12 bits or fewer

# Pillow has other formats, and some of them run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "GIF", "WEBP")
_EIGHT_TO_SIXTEEN_BITS = 257
_GREY_JPEG_FRAME = bytes.fromhex("ffc0 000b 08")
_GREY_JPEG_SCAN = bytes.fromhex("ffda 0008 01 0100 003f00")
_MOST_HEADER_BYTES = 2048
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0  # a TIFF tag and its value


def decode_image(content: bytes, name: str) -> np.ndarray:
    """The upright grey (row, col) image: uint8, or uint16 or float32 where the file is deeper."""
    try:
        plain = _plain_grey_decoder(_header(content))
        return plain(content) if plain else _decode_any(content, name)
    except InputError:
        raise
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
        limits = np.iinfo(dtype.name)
        pixels = np.clip(np.rint(pixels), limits.min, limits.max)
    return pixels.astype(dtype)


def _decode_any(content: bytes, name: str) -> np.ndarray:
    """Decode through Pillow's usual path, which copes with palettes, colour and EXIF turns."""
    image = _open(content)
    if image.format == "TIFF" and (pages := image.n_frames) > 1:  # type: ignore[attr-defined]
        raise InputError(f"{name} has {pages} pages. Save each image as a file of its own.")
    is_deep = image.format != "BMP" and ";16" in str(image.tile)
    is_negative = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    ImageOps.exif_transpose(image, in_place=True)
    image.info.pop("transparency", None)
    is_grey = image.mode in ("L", "F") or image.mode.startswith("I")
    pixels = np.asarray(image if is_grey else image.convert("L"))
    if is_deep and pixels.dtype == np.uint8 and pixels.max() < FAINTEST_DEEP_PEAK >> 8:
        raise InputError(
            f"{name} is in 16-bit colour, and the upper 8 bits, which are all that is read, are "
            "nearly black. Save it as 16-bit grey."
        )
    if is_negative and pixels.dtype.itemsize == 2:  # Pillow turns only 8 bits the right way up
        pixels = ~pixels
    return pixels if pixels.dtype == np.uint8 else _least_depth(pixels, name)


def _open(content: bytes) -> ImageFile.ImageFile:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.width * image.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    return image


def _header(content: bytes) -> bytes:
    """The start of a BMP or grey JPEG file, as far as Pillow needs it to plan the decoding."""
    if content.startswith(b"BM"):
        return content[: min(int.from_bytes(content[10:14], "little"), _MOST_HEADER_BYTES)]
    # The Huffman tables after the frame differ from file to file, and only the decoder needs them.
    frame = content.find(_GREY_JPEG_FRAME, 0, _MOST_HEADER_BYTES)
    is_grey_jpeg = content.startswith(b"\xff\xd8") and frame > 0
    return content[: frame + 13] + _GREY_JPEG_SCAN if is_grey_jpeg else b""


@functools.lru_cache(maxsize=16)
def _plain_grey_decoder(header: bytes) -> Callable[[bytes], np.ndarray] | None:
    """A shortcut that decodes files with this header, or None unless they are plain grey.

    Parsing a header takes as long as decoding an ROI, and one sensor's files all share theirs.
    """
    try:
        image = _open(header)
    except OSError:  # not a whole header, so the file takes the long way
        return None
    if image.mode != "L" or image.getexif():
        return None
    size, (codec, _, offset, options) = image.size, image.tile[0]
    match codec, options:
        case "jpeg", _:
            return lambda content: np.asarray(Image.frombytes("L", size, content, codec, options))
        case "raw", ("L", int(stride), int(way)) if stride >= size[0]:  # a BMP's rows, as they are
            return lambda content: np.ndarray(size[::-1], "u1", content, offset, (stride, 1))[::way]
    return None


def _least_depth(pixels: np.ndarray, name: str) -> np.ndarray:
    """Pixels of over 8 bits in the smallest type that loses nothing."""
    if not np.isfinite(pixels).all():
        raise InputError(f"{name} has NaN or infinite pixels. Replace or remove it.")
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        return pixels.astype(np.float32)
    pixels = pixels.astype(np.uint16, copy=False)
    high, low = (pixels >> 8).astype(np.uint8), pixels.astype(np.uint8)
    return high if not low.any() or np.array_equal(high, low) else pixels  # 8 bits, saved as 16
