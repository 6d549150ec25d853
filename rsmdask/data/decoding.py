"""Turn an image file's bytes into pixels, and bring images to one size and depth."""

import contextlib
import functools
import io
import threading
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from rsmdask.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pnm", ".gif", ".webp", ".avif", ".heic", ".heif", ".hif"),
)
MOST_PIXELS = 256_000_000  # phones reach 200 megapixels
FAINTEST_DEEP_PEAK = 1 << 12  # below it, a 16-bit file holds a sensor's 12 bits or fewer
PHOTO_SIDE = 1400  # enough pixels across a photo to find a hand and cut a usual ROI

# Pillow has other formats, and some of them run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "GIF", "WEBP", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_EIGHT_TO_SIXTEEN_BITS = 257
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0  # a TIFF tag and its value
_SUBFILE_TYPE, _REDUCED_OR_MASK = 254, 0b101  # another, and its bits


class UnreadableImageError(InputError):
    """One image cannot be decoded. ``fault`` says why and what to do, without the image's name."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(name, fault)
        self.name, self.fault = name, fault

    def __str__(self) -> str:
        return f"{self.name} {self.fault}"


def decode_image(
    content: bytes | Image.Image,
    name: str,
    photo_side: int | None = None,
    most_pixels: int = MOST_PIXELS,
) -> np.ndarray:
    """The upright pixels of an image file.

    Parameters
    ----------
    content, name
        The file's bytes or a Pillow image, which is left as it is; and what an error calls it.
    photo_side
        Decode a photo to find a hand in: keep its colour, and shrink it by a whole factor that
        leaves each side at least this long. `PHOTO_SIDE` is the usual choice.
    most_pixels
        A larger file is refused before it is decoded.

    Returns
    -------
    Grey (row, col) uint8, or uint16 or float32 where the file is deeper. A colour photo is
    (row, col, 3) uint8.
    """
    try:
        with _PILLOW_LIMIT.raised():
            if isinstance(content, Image.Image):
                return _pixels(content.copy(), name, photo_side)
            image = Image.open(io.BytesIO(content), formats=_formats(content, name))
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                _seek_main_page(image, name)
            if image.width * image.height > most_pixels:
                raise Image.DecompressionBombError
            if photo_side:
                image.draft(None, (photo_side, photo_side))
            return _pixels(image, name, photo_side)
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        fault = f"has over {most_pixels // 10**6} megapixels, the limit. Shrink or remove it."
        raise UnreadableImageError(name, fault) from error
    except UnidentifiedImageError as error:
        fault = "is damaged, or is not an image" if content else "is empty"
        raise UnreadableImageError(name, f"{fault}. Replace or remove it.") from error
    except Exception as error:  # Pillow's readers raise many unrelated types
        fault = f"is truncated or damaged ({error}). Replace or remove it."
        raise UnreadableImageError(name, fault) from error


def to_grey(image: np.ndarray) -> np.ndarray:
    """A (row, col) image as it is, or a (row, col, 3) one weighted as Pillow weighs colours.

    >>> to_grey(np.array([[[255, 0, 0], [9, 9, 9]]], np.uint8)).tolist()
    [[76, 9]]
    """
    if image.ndim == 2:
        return image
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))
    return conform(image @ [0.299, 0.587, 0.114], image.shape[:2], image.dtype)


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


class _PillowLimit:
    """Pillow's own limit on pixels, which is below a phone's and holds for the whole process.

    It is raised to ours only while some thread is decoding, so the caller's program keeps its own.
    """

    def __init__(self) -> None:
        self._lock, self._decoders = threading.Lock(), 0
        self._before = Image.MAX_IMAGE_PIXELS

    @contextlib.contextmanager
    def raised(self) -> Iterator[None]:
        with self._lock:
            if not self._decoders:
                self._before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS
            self._decoders += 1
        try:
            yield
        finally:
            with self._lock:
                self._decoders -= 1
                if not self._decoders:
                    Image.MAX_IMAGE_PIXELS = self._before


_PILLOW_LIMIT = _PillowLimit()


def _formats(content: bytes, name: str) -> tuple[str, ...]:
    """The formats that Pillow may try. HEIC needs a plug-in, which is loaded only for it."""
    if content[4:8] != b"ftyp" or not any(brand in content[8:64] for brand in _HEIC_BRANDS):
        return _FORMATS
    try:
        _register_heic()
    except ImportError as error:
        fault = "is a HEIC photo, which needs the heic extra: pip install '.[heic]'"
        raise UnreadableImageError(name, fault) from error
    return ("HEIF",)


@functools.cache
def _register_heic() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _seek_main_page(image: TiffImagePlugin.TiffImageFile, name: str) -> None:
    """Go to a TIFF's one full image, past any thumbnails and masks."""
    if not image.is_animated:
        return
    areas = [
        0 if page.getexif().get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK else page.width * page.height
        for page in ImageSequence.Iterator(image)
    ]
    # Not every program marks its thumbnails as such.
    if (pages := sum(2 * area > max(areas) for area in areas)) > 1:
        fault = f"has {pages} pages. Save each image as a file of its own."
        raise UnreadableImageError(name, fault)
    image.seek(areas.index(max(areas)))


def _pixels(image: Image.Image, name: str, photo_side: int | None) -> np.ndarray:
    is_deep = image.format in ("PNG", "TIFF") and ";16" in str(getattr(image, "tile", ""))
    is_negative = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    ImageOps.exif_transpose(image, in_place=True)
    image.info.pop("transparency", None)
    if image.mode not in ("L", "F") and not image.mode.startswith("I"):
        mode = "RGB" if photo_side and image.mode not in ("1", "LA") else "L"
        image = image if image.mode == mode else image.convert(mode)
    if photo_side and image.mode in ("L", "RGB") and min(image.size) >= 2 * photo_side:
        image = image.reduce(min(image.size) // photo_side)
    pixels = np.asarray(image)
    if is_deep and pixels.dtype == np.uint8 and pixels.max() < FAINTEST_DEEP_PEAK >> 8:
        raise UnreadableImageError(
            name,
            "is in 16-bit colour, and the upper 8 bits, which are all that is read, are nearly "
            "black. Save it as 16-bit grey.",
        )
    if is_negative and pixels.dtype.itemsize == 2:  # Pillow turns only 8 bits the right way up
        pixels = ~pixels
    return pixels if pixels.dtype == np.uint8 else _least_depth(pixels, name)


def _least_depth(pixels: np.ndarray, name: str) -> np.ndarray:
    """Pixels of over 8 bits in the smallest type that loses nothing."""
    if not np.isfinite(pixels).all():
        raise UnreadableImageError(name, "has NaN or infinite pixels. Replace or remove it.")
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        return pixels.astype(np.float32)
    pixels = pixels.astype(np.uint16, copy=False)
    high, low = (pixels >> 8).astype(np.uint8), pixels.astype(np.uint8)
    return high if not low.any() or np.array_equal(high, low) else pixels  # 8 bits, saved as 16
