"""The data sets that features are timed on. Each is made when it is first needed."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image

import rsmdask

SEED = 2027  # of none of the tests or examples
MOST_PROBES = 5000


@dataclass(frozen=True)
class InputSpec:
    palms: int
    samples: int
    rows: int = 128
    cols: int = 128
    is_noise: bool = False

    def __str__(self) -> str:
        kind = "noise images" if self.is_noise else "synthetic palms"
        return f"{self.palms:,} {kind} x {self.samples} samples of {self.rows}x{self.cols}"

    def images(self) -> np.ndarray:
        if self.is_noise:
            shape = (self.palms * self.samples, self.rows, self.cols)
            return np.random.default_rng(SEED).integers(256, size=shape, dtype=np.uint8)
        size = max(self.rows, self.cols)
        whole = rsmdask.synth(palms=self.palms, samples=self.samples, size=size, seed=SEED)
        return whole.image.values[:, 0, : self.rows, : self.cols]


GENERATED = {
    "small": InputSpec(50, 6),
    "usual": InputSpec(500, 12),
    "large": InputSpec(5000, 12),
    "tiny-images": InputSpec(500, 12, 24, 24),
    "big-images": InputSpec(200, 6, 300, 300),
    "oblong": InputSpec(500, 12, 90, 150),
    "few-palms": InputSpec(20, 300),
    "noise": InputSpec(500, 12, is_noise=True),
}


class Split(NamedTuple):
    """Indices of samples, and their palms numbered from 0."""

    gallery: np.ndarray
    palms: np.ndarray
    probes: np.ndarray
    truth: np.ndarray


@dataclass
class Input:
    source: str | Path  # the name of a generated input, or a store
    keep: Path

    @property
    def name(self) -> str:
        return Path(self.source).stem

    @cached_property
    def folder(self) -> Path:
        """The images as BMP files, in a folder for each palm."""
        is_stored = isinstance(self.source, Path)
        mark = f"-{zlib.crc32(bytes(Path(self.source).resolve()))}" if is_stored else ""
        if not (folder := self.keep / f"{self.name}{mark}").exists():
            if is_stored:
                images, palms = self.images, self.palms
            else:
                spec = GENERATED[self.name]
                images, palms = spec.images(), np.arange(spec.palms).repeat(spec.samples)
            save_images(images, palms, folder.with_suffix(".draft")).rename(folder)
        return folder

    @cached_property
    def store(self) -> Path:
        if isinstance(self.source, Path):
            return self.source
        if not (store := self.keep / f"{self.name}.zarr").exists():
            rsmdask.ingest(self.folder, store, keep_whole=True)
        return store

    @cached_property
    def dataset(self) -> xr.Dataset:
        """The first band."""
        return rsmdask.open_dataset(self.store).isel(band=[0])

    @cached_property
    def images(self) -> np.ndarray:
        """(sample, row, col), in memory."""
        return self.dataset.image[:, 0].values

    @cached_property
    def palms(self) -> np.ndarray:
        return pd.factorize(self.dataset.palm.values)[0]

    @property
    def train(self) -> int:
        """The paper's 2, or a sixth of the samples where palms have many."""
        samples = np.bincount(self.palms).min()
        return int(samples // 6) if samples > 100 else 2

    @cached_property
    def split(self) -> Split:
        """The first `train` samples of each palm, and probes spread evenly over the rest.

        A large input has no more probes than the usual one, so that it is ten times the work.
        """
        enrolled = place_in_palm(self.palms) < self.train
        gallery, rest = np.flatnonzero(enrolled), np.flatnonzero(~enrolled)
        probes = rest[:: max(1, len(rest) // MOST_PROBES)]
        return Split(gallery, self.palms[gallery], probes, self.palms[probes])

    @cached_property
    def split_dataset(self) -> xr.Dataset:
        """The data set, with the samples of `split` alone."""
        samples = np.union1d(self.split.gallery, self.split.probes)
        return (
            self.dataset if len(samples) == len(self.palms) else self.dataset.isel(sample=samples)
        )


def place_in_palm(palms: np.ndarray) -> np.ndarray:
    return pd.Series(palms).groupby(palms).cumcount().to_numpy()


def save_images(images: np.ndarray, palms: np.ndarray, folder: Path, suffix: str = "bmp") -> Path:
    """As files, in a folder for each palm."""
    for image, palm, place in zip(images, palms, place_in_palm(palms), strict=True):
        file = folder / f"{palm:05}" / f"{place:03}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file, quality=95)
    return folder
