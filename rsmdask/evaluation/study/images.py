"""A data set's images as a study reads them: checked, and known by their content."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from rsmdask.data.bands import Band, band_names_of, bands_of, labels_of
from rsmdask.errors import InputError
from rsmdask.evaluation.study.protocols import SampleLabels
from rsmdask.hashing import digest
from rsmdask.imaging.perturbations import Perturbation
from rsmdask.imaging.pixels import checked_images, digests
from rsmdask.imaging.resize import to_square
from rsmdask.methods.contract import SampleList
from rsmdask.methods.spec import MethodSpec
from rsmdask.runtime.execution import Job
from rsmdask.runtime.graph import Graph
from rsmdask.storage.datasets import chunk_length

_THUMBNAIL_SIDE = 24


@dataclass(eq=False)
class BandImages:
    """One band of a data set, with its labels."""

    dataset: xr.Dataset
    band: Band
    labels: SampleLabels
    dataset_name: str = ""
    inputs: dict[str, "BandImages"] = field(default_factory=dict)  # of `read_by`, by method
    digests: np.ndarray = field(init=False)  # (sample, byte), set by `check_images`
    thumbnails: np.ndarray = field(init=False)  # (sample, row, col), if it was asked for them

    @cached_property
    def usable(self) -> np.ndarray:
        return self.band.usable

    def content(self, samples: np.ndarray) -> str:
        return digest(self.digests[samples], self.band.blank.dtype.str, self.band.blank.shape)

    def example(self, spec: MethodSpec) -> np.ndarray:
        """One image to ask a method about. A user's gets a real one, though that must be read."""
        return self._first_image if spec.code else self.band.blank

    @cached_property
    def _first_image(self) -> np.ndarray:
        first, images = self.usable[:1], self.dataset.image
        if "band" in images.dims:
            images = images.isel(band=band_names_of(self.dataset).index(self.band.name))
        return checked_images(images.transpose("sample", "row", "col")[first].values, first)

    def read_by(self, spec: MethodSpec) -> "BandImages":
        """These, or for a method that reads a file the same samples with its rows as images."""
        if not spec.reads_images and spec.key() not in self.inputs:
            band, labels = self.band, self.labels
            name = self.dataset_name.removesuffix(".zarr")
            samples = SampleList(
                name, band.name, band.files, labels.palms, labels.splits, self.usable
            )
            rows = np.asarray(spec.method.inputs(spec.lend(samples)))
            if rows.shape[:1] != band.files.shape or rows.dtype.kind not in "biuf":
                raise InputError(f"{spec.label} must give a row of numbers for each sample.")
            self.inputs[spec.key()] = self._replaced_by(rows)
        return self if spec.reads_images else self.inputs[spec.key()]

    def _replaced_by(self, rows: np.ndarray) -> "BandImages":
        starts = np.r_[0 : len(rows) : chunk_length(rows[0].nbytes), len(rows)]
        chunks, blank = np.split(rows, starts[1:-1]), np.zeros_like(rows[:1])
        band = replace(self.band, chunks=chunks, tasks={}, starts=starts, blank=blank)
        images = BandImages(self.dataset, band, self.labels)
        images.digests, images._first_image = digests(rows), rows[self.usable[:1]]
        return images


@dataclass(frozen=True, eq=False)
class Selection:
    """Some usable samples of a band, in rising order, and any change to make to their images."""

    images: BandImages
    samples: np.ndarray
    perturbation: Perturbation | None = None
    seed: int = 0  # of a random change
    pool: np.ndarray | None = None  # the samples that are prepared with them; by default, all

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, which: Any) -> "Selection":
        return replace(self, samples=self.samples[which])

    def read_by(self, spec: MethodSpec) -> "Selection":
        return replace(self, images=self.images.read_by(spec))

    def in_chunk(self, index: int) -> "Selection":
        """The samples of one chunk that are prepared along with these."""
        pool = self.images.usable if self.pool is None else self.pool
        first, last = np.searchsorted(pool, self.images.band.starts[index : index + 2])
        return replace(self, samples=pool[first:last])

    @property
    def palms(self) -> np.ndarray:
        return self.images.labels.palms[self.samples]

    @cached_property
    def content(self) -> str:
        pixels = self.images.content(self.samples)
        if self.perturbation is None:
            return pixels
        return digest(pixels, vars(self.perturbation), self.samples, self.seed)


def images_of(
    dataset: xr.Dataset, bands: str | Sequence[str] | None = None, name: str = ""
) -> list[BandImages]:
    """The wanted bands, or all. No image is read."""
    found, labels = bands_of(dataset, bands), SampleLabels.of(**labels_of(dataset))
    for band in found:
        if not len(band.usable):
            raise InputError(f"The band {band.name} has no usable image.")
    return [BandImages(dataset, band, labels, name) for band in found]


def check_images(
    job: Job, bands: Sequence[BandImages], with_thumbnails: Collection[BandImages] = ()
) -> None:
    """Read every image once before long work, and hash it: keys follow pixels, not paths."""
    graph, tasks = Graph(), []
    for images in bands:
        graph.include(images.band.tasks)
        for chunk, start in zip(images.band.chunks, images.band.starts, strict=False):
            given = (chunk, start, images in with_thumbnails)
            tasks.append(graph.add("check-images", None, _check_chunk, *given))
    results = iter(job.compute(graph, "Check images", tasks))
    for images in bands:
        chunks = [next(results) for _ in images.band.chunks]
        images.digests, images.thumbnails = map(np.concatenate, zip(*chunks, strict=True))
        is_blank = (images.digests[images.usable] == digests(images.band.blank)).all(axis=1)
        if "checksums" in images.dataset.attrs and is_blank.any():  # ours, read by plain xarray
            raise InputError(
                f"Sample {images.usable[is_blank][0]} is all zeros, as xarray reads a chunk that "
                "is missing or that a worker cannot see. Open the store with rsmdask.open_dataset."
            )


def data_hash(bands: Sequence[BandImages]) -> str:
    """Of the pixels and labels of one data set's checked bands."""
    labels = bands[0].labels
    pixels = [images.content(np.arange(len(labels.palms))) for images in bands]
    splits = [] if labels.splits is None else [labels.splits.tolist()]
    return digest(pixels, labels.palms, labels.names.tolist(), labels.sessions.tolist(), *splits)


def hash_dataset(dataset: xr.Dataset, bands: str | Sequence[str] | None = None) -> str:
    """The ``data_hash`` that a result on these bands has. It reads all of their images."""
    found = images_of(dataset, bands)
    check_images(Job("Check images"), found)
    return data_hash(found)


def _check_chunk(images: np.ndarray, start: int, thumbnails: bool) -> tuple[np.ndarray, np.ndarray]:
    images = checked_images(images, np.arange(len(images)) + start)
    return digests(images), to_square(images, _THUMBNAIL_SIDE) if thumbnails else np.zeros(0)
