"""The task of `ingest`: read a run of samples as ROIs, and write their chunks."""

from typing import NamedTuple

import numpy as np

from rsmdask.data.catalog import Sample
from rsmdask.data.decoding import conform, to_grey
from rsmdask.data.rois import MISSING, RoiForm, find_rois, whole_hand_error
from rsmdask.imaging.pixels import digests
from rsmdask.imaging.quality import NOT_AN_ROI, roi_failures, roi_quality
from rsmdask.storage.datasets import Checksums, ImageChunks


class Seen(NamedTuple):
    """What became of one image. ``shape`` and ``dtype`` are its own, not the data set's."""

    failure: str
    shape: tuple[int, ...] = ()
    dtype: np.dtype = np.dtype(np.uint8)
    digest: bytes = b""
    peak: int = 0  # its brightest pixel, in a data set of 16 bits


class WrittenRun(NamedTuple):
    checksums: Checksums
    seen: list[list[Seen]]  # (sample, band)
    quality: np.ndarray  # (sample, band)
    not_rois: np.ndarray  # (sample, band) whether a ready ROI looks like a hand or a scene


def write_run(chunks: ImageChunks, form: RoiForm, run: range, samples: list[Sample]) -> WrittenRun:
    """Write a run's chunk in every band."""
    block = np.zeros((chunks.shape[1], len(run), *chunks.shape[2:]), chunks.dtype)
    seen = [_fill(block[:, index], sample, form) for index, sample in enumerate(samples)]
    quality = np.stack([roi_quality(images) for images in block])
    not_rois = np.zeros(quality.shape, bool)
    if not (form.roi_size or form.keep_whole) and not quality.all():
        not_rois[quality == 0] = roi_failures(block[quality == 0]) == NOT_AN_ROI
    return WrittenRun(chunks.write_bands(run, block), seen, quality.T, not_rois.T)


def _fill(out: np.ndarray, sample: Sample, form: RoiForm) -> list[Seen]:
    """Fill (band, row, col) ``out`` with the ROIs of one capture."""
    pictures = {band: picture for band, picture in enumerate(sample) if picture}
    images = {band: picture.load(form.photo_side) for band, picture in pictures.items()}
    rois, failure = find_rois(images, form, cut=bool(form.roi_size))
    if failure == NOT_AN_ROI:
        raise whole_hand_error(pictures[max(images, key=lambda band: images[band].size)].name)
    seen = [Seen(failure if picture else MISSING) for picture in sample]
    for band, roi in rois.items():
        out[band] = conform(roi, out.shape[1:], out.dtype)
        whole = to_grey(images[band]) if form.roi_size else out[band]
        peak = int(out[band].max()) if out.dtype == np.uint16 else 0
        seen[band] = Seen("", roi.shape, roi.dtype, digests(whole[np.newaxis]).tobytes(), peak)
    return seen
