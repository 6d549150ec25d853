"""Changes to probes, for robustness curves."""

import dataclasses
import io
import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rsmdask.errors import InputError
from rsmdask.imaging import scikit

_LEVELS = 255  # noise and JPEG work in the grey levels of an 8-bit image


class _Range(NamedTuple):
    least: float
    most: float
    meaning: str


_RANGES = {
    "rotate": _Range(-360, 360, "degrees anticlockwise"),
    "shift": _Range(0, 1000, "a distance in pixels"),
    "scale": _Range(0.25, 4, "a factor"),
    "blur": _Range(0, 50, "a Gaussian's sigma in pixels"),
    "noise": _Range(0, _LEVELS, "a standard deviation in 8-bit grey levels"),
    "occlude": _Range(0, 1, "a share of the area"),
    "jpeg": _Range(1, 100, "a whole JPEG quality"),
}

OPTIONS = tuple(f"probe_{name}" for name in _RANGES)


@dataclass(frozen=True)
class Perturbation:
    """What to do to each probe, in the order of the parameters. Zero leaves a step out.

    Parameters
    ----------
    rotate : float
        Degrees anticlockwise about the centre. Pixels from outside repeat the nearest edge.
    shift : float
        Pixels, in a random direction for each sample.
    scale : float
        The factor to enlarge by, from 0.25 to 4. The image keeps its size.
    blur : float
        The sigma of a Gaussian blur, in pixels.
    noise : float
        The standard deviation of Gaussian noise, in 255ths of white.
    occlude : float
        The share of the area that a black box covers, at a random place for each sample.
    jpeg : int
        The quality, from 1 to 100, at which to save the image as a JPEG.

    Examples
    --------
    >>> images = np.array([[[1, 2], [3, 4]]], np.uint8)
    >>> Perturbation(rotate=90).apply(images, samples=[0]).tolist()
    [[[2, 4], [1, 3]]]
    >>> bool(Perturbation(scale=1, blur=0))
    False
    """

    rotate: float = 0
    shift: float = 0
    scale: float = 0
    blur: float = 0
    noise: float = 0
    occlude: float = 0
    jpeg: int = 0

    def __post_init__(self) -> None:
        # One spelling for each change, so that equal ones share their stored results.
        for name in _RANGES:
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        if self.scale == 1:
            object.__setattr__(self, "scale", 0)

    def __bool__(self) -> bool:
        return any(dataclasses.astuple(self))

    @classmethod
    def from_options(cls, **options: Any) -> "Perturbation":
        """From the names in `OPTIONS`, such as ``probe_rotate=10``."""
        return cls(**{name.removeprefix("probe_"): value for name, value in options.items()})

    def apply(self, images: np.ndarray, samples: Any, seed: int = 0) -> np.ndarray:
        """Change (sample, row, col) images, keeping their shape and type.

        Parameters
        ----------
        images : (sample, row, col) array
            White is the largest value of an unsigned type of 8 or 16 bits. For any other type it
            is the first of 1, 255 and 65,535 that holds the image.
        samples : (sample,) integers
            Each image's number in its data set. What is random depends on this and on ``seed``
            alone, so it is the same in any chunk, in each band and at each strength.
        seed : int
            The study's seed.
        """
        if not self:
            return images
        changed = np.empty(images.shape, images.dtype)
        for place, (image, sample) in enumerate(zip(images, samples, strict=True)):
            pixels = self._change(image, np.random.default_rng([seed, sample]))
            changed[place] = pixels if images.dtype.kind == "f" else _rounded(pixels, images.dtype)
        return changed

    def _change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        direction, corner = random.uniform(0, 2 * np.pi), random.random(2)
        pixels, white = image.astype(np.float64), _white(image)
        if self.rotate or self.shift or self.scale:
            pixels = self._move(pixels, direction)
        if self.blur:
            pixels = scikit.gaussian(pixels, self.blur)
        if self.noise:
            pixels += random.normal(0, self.noise * white / _LEVELS, pixels.shape)
        if self.occlude:
            sides = np.rint(math.sqrt(self.occlude) * np.array(pixels.shape)).astype(int)
            top, left = (corner * (pixels.shape - sides + 1)).astype(int)
            pixels[top : top + sides[0], left : left + sides[1]] = 0
        if self.jpeg:
            darkest = min(0, float(image.min()))
            level = (white - darkest) / _LEVELS
            pixels = darkest + level * _through_jpeg((pixels - darkest) / level, self.jpeg)
        return pixels

    def _move(self, pixels: np.ndarray, direction: float) -> np.ndarray:
        similarity = scikit.SimilarityTransform
        centre = (np.array(pixels.shape[::-1]) - 1) / 2
        offset = self.shift * np.array([math.cos(direction), math.sin(direction)])
        move = similarity(translation=-centre) + similarity(
            scale=self.scale or 1, rotation=-math.radians(self.rotate), translation=centre + offset
        )
        return scikit.warp(pixels, move.inverse, order=1, mode="edge")


def _checked(name: str, value: Any) -> float:
    least, most, meaning = _RANGES[name]
    if getattr(value, "shape", None) == ():
        value = value.item()
    usable = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not usable or (value and not least <= value <= most) or (name == "jpeg" and value % 1):
        off = ", or 0 for no change" if least > 0 else ""
        raise InputError(
            f"probe_{name} is {meaning}, from {least:g} to {most:g}{off}, not {value!r}."
        )
    return float(value) if value % 1 else int(value)


def _white(image: np.ndarray) -> float:
    if image.dtype in (np.uint8, np.uint16):
        return np.iinfo(image.dtype).max
    brightest = float(image.max())
    return next((white for white in (1, _LEVELS, 65_535) if brightest <= white), brightest)


def _rounded(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.rint(pixels).clip(least, most).astype(dtype)


def _through_jpeg(levels: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(_rounded(levels, np.dtype(np.uint8))).save(file, "JPEG", quality=quality)
    with Image.open(file) as saved:
        return np.asarray(saved, np.float64)
