"""The tasks of `ingest`: decode a run of samples, cut their ROIs and write their chunks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.data.catalog import Picture, Sample
from rsmdask.data.decoding import conform
from rsmdask.data.hands import cut_sample, is_far_larger, is_whole_hand, refuse_whole_hand
from rsmdask.imaging.pixels import digests
from rsmdask.storage.datasets import Checksums, ImageChunks


class Seen(NamedTuple):
    """What became of one image. ``shape`` and ``dtype`` are its own, not the data set's."""

    failure: str
    shape: tuple[int, ...] = ()
    dtype: np.dtype = np.dtype(np.uint8)
    digest: bytes = b""
    peak: int = 0  # its brightest pixel, in a data set of 16 bits


_MISSING = Seen("missing")


@dataclass(frozen=True)
class Loader:
    """The task that turns some samples' pictures into chunks of a draft data set."""

    chunks: ImageChunks
    roi: bool
    keep_whole: bool

    def __call__(self, run: range, samples: list[Sample]) -> tuple[Checksums, list[list[Seen]]]:
        """Write a run's chunk in every band. Gives checksums, and a `Seen` for each image."""
        _, bands, rows, cols = self.chunks.shape
        block = np.zeros((bands, len(run), rows, cols), self.chunks.dtype)
        pairs = zip(samples, block.swapaxes(0, 1), strict=True)
        if self.roi:
            seen = [_cut(sample, out) for sample, out in pairs]
        else:
            seen = [list(map(self._decode, sample, out)) for sample, out in pairs]
        return self.chunks.write_bands(run, block), seen

    def _decode(self, picture: Picture | None, out: np.ndarray) -> Seen:
        if picture is None:
            return _MISSING
        image = picture.load()
        # A whole hand among ROIs would otherwise be shrunk to pass for one.
        if is_far_larger(image, out.shape) and not self.keep_whole and is_whole_hand(image):
            refuse_whole_hand(picture.name)
        out[:] = conform(image, out.shape, out.dtype)
        return Seen("", image.shape, image.dtype, _digest(out), _peak(out))


def _cut(sample: Sample, out: np.ndarray) -> list[Seen]:
    """Fill (band, row, col) ``out`` with the ROIs of one capture."""
    hands = {band: picture.load() for band, picture in enumerate(sample) if picture}
    rois, failure = cut_sample(hands, out.shape[-1])
    seen = [Seen(failure) if picture else _MISSING for picture in sample]
    for band, roi in rois.items():
        out[band] = conform(roi, roi.shape, out.dtype)
        seen[band] = Seen("", roi.shape, roi.dtype, _digest(hands[band]), _peak(out[band]))
    return seen


def _peak(image: np.ndarray) -> int:
    return int(image.max()) if image.dtype == np.uint16 else 0


def _digest(image: np.ndarray) -> bytes:
    return digests(image[None]).tobytes()
