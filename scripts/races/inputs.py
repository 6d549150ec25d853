"""The data sets that every feature is timed on. Each is made when it is first needed."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from PIL import Image

import rsmdask
from rsmdask.labels import place_in_palm, renumbered

_SEED = 2027  # of none of the tests or examples
_MOST_PROBES = 5000


@dataclass(frozen=True)
class Recipe:
    palms: int
    samples: int
    rows: int = 128
    cols: int = 128
    is_noise: bool = False

    def __str__(self) -> str:
        kind = "noise images" if self.is_noise else "synthetic palms"
        return f"{self.palms:,} {kind} x {self.samples} samples of {self.rows}x{self.cols}"

    def dataset(self) -> xr.Dataset:
        if self.is_noise:
            shape = (self.palms * self.samples, self.rows, self.cols)
            images = np.random.default_rng(_SEED).integers(256, size=shape, dtype=np.uint8)
            return rsmdask.from_arrays(images, np.arange(self.palms).repeat(self.samples))
        size = max(self.rows, self.cols)
        whole = rsmdask.synth(palms=self.palms, samples=self.samples, size=size, seed=_SEED)
        return whole.isel(row=slice(self.rows), col=slice(self.cols))


GENERATED = {
    "small": Recipe(50, 6),
    "usual": Recipe(500, 12),
    "large": Recipe(5000, 12),
    "tiny-images": Recipe(500, 12, 24, 24),
    "big-images": Recipe(200, 6, 300, 300),
    "oblong": Recipe(500, 12, 90, 150),
    "few-palms": Recipe(20, 300),
    "noise": Recipe(500, 12, is_noise=True),
}


class Split(NamedTuple):
    """Indices of samples, and their palms numbered from 0."""

    gallery: np.ndarray
    palms: np.ndarray
    probes: np.ndarray
    truth: np.ndarray


@dataclass
class Input:
    name: str
    _home: Path
    _source: Recipe | Path
    _train: int | None = None

    @classmethod
    def generated(cls, name: str, keep: Path) -> "Input":
        return cls(name, keep / name, GENERATED[name])

    @classmethod
    def stored(cls, store: Path, keep: Path) -> "Input":
        return cls(store.stem, keep / f"{store.stem}-{zlib.crc32(bytes(store.resolve()))}", store)

    @property
    def is_generated(self) -> bool:
        return isinstance(self._source, Recipe)

    @cached_property
    def folder(self) -> Path:
        """The images as BMP files, in a folder for each palm."""
        if not (folder := self._home / "images").exists():
            dataset = self._source.dataset() if isinstance(self._source, Recipe) else self.dataset
            palms = renumbered(dataset.palm.values)
            images = dataset.image[:, 0].values
            for image, palm, place in zip(images, palms, place_in_palm(palms), strict=True):
                file = self._home / "draft" / f"{palm:05}" / f"{place:03}.bmp"
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(file)
            (self._home / "draft").rename(folder)
        return folder

    @cached_property
    def store(self) -> Path:
        if isinstance(self._source, Path):
            return self._source
        if not (store := self._home / "data.zarr").exists():
            rsmdask.ingest(self.folder, store)
        return store

    @cached_property
    def dataset(self) -> xr.Dataset:
        return rsmdask.open_dataset(self.store)

    @cached_property
    def images(self) -> np.ndarray:
        """(sample, row, col) of the first band, in memory."""
        return self.dataset.image[:, 0].values

    @cached_property
    def palms(self) -> np.ndarray:
        return renumbered(self.dataset.palm.values)

    @property
    def train(self) -> int:
        """The paper's 2, or a sixth of the samples where palms have many."""
        samples = np.bincount(self.palms).min()
        return self._train or int(samples // 6 if samples > 100 else 2)

    def with_train(self, train: int) -> "Input":
        return replace(self, _train=train)

    @cached_property
    def split(self) -> Split:
        """The first `train` samples of each palm, and probes spread evenly over the rest.

        A large input has no more probes than the usual one, so that it is ten times the work.
        """
        enrolled = place_in_palm(self.palms) < self.train
        gallery, rest = np.flatnonzero(enrolled), np.flatnonzero(~enrolled)
        probes = rest[:: max(1, len(rest) // _MOST_PROBES)]
        return Split(gallery, self.palms[gallery], probes, self.palms[probes])
