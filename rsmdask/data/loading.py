"""The tasks of `ingest`: decode a run of samples, cut their ROIs and write their chunks."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.data.catalog import Picture, Sample
from rsmdask.data.decoding import conform
from rsmdask.data.hands import cut_sample, is_whole_hand, refuse_whole_hand
from rsmdask.storage.datasets import ImageChunks

MISSING = "missing"


class Seen(NamedTuple):
    """What became of one image. ``shape`` is from before any resizing to the data set's."""

    failure: str
    digest: bytes = b""
    shape: tuple[int, ...] = ()
    dtype: str = ""


class Run(NamedTuple):
    """The samples of one chunk."""

    indices: range
    samples: list[Sample]


@dataclass(frozen=True)
class Loader:
    chunks: ImageChunks
    roi_size: int | None
    keep_whole: bool

    def __call__(self, run: Run) -> tuple[dict[str, int], list[list[Seen]]]:
        """Write the run's chunk in every band. Gives the checksums, and (sample, band) reports."""
        _, bands, rows, cols = self.chunks.shape
        block = np.zeros((bands, len(run.samples), rows, cols), self.chunks.dtype)
        seen = [self._load(sample, block[:, index]) for index, sample in enumerate(run.samples)]
        checksums: dict[str, int] = {}
        for band, images in enumerate(block):
            checksums |= self.chunks.write(run.indices, band, images)
        return checksums, seen

    def _load(self, sample: Sample, out: np.ndarray) -> list[Seen]:
        images = {band: picture.load() for band, picture in enumerate(sample) if picture}
        digests = {band: _digest(image) for band, image in images.items()}
        failure = ""
        if self.roi_size and images:
            images, failure = cut_sample(images, self.roi_size)
        seen = [Seen(MISSING)] * len(sample)
        for band, digest in digests.items():
            if failure:
                seen[band] = Seen(failure, digest)
                continue
            image = images[band]
            if image.size > 1.5 * out[band].size:
                self._check_outsize(image, sample[band])
            out[band] = conform(image, out.shape[1:], out.dtype)
            seen[band] = Seen("", digest, image.shape, image.dtype.str)
        return seen

    def _check_outsize(self, image: np.ndarray, picture: Picture | None) -> None:
        """A whole hand among ROIs would otherwise be shrunk to pass for one."""
        if picture and not self.keep_whole and is_whole_hand(image):
            refuse_whole_hand(picture.name)


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(image).data).digest()[:16]
