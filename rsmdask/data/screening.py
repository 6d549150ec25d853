"""Faults that show only when every image of a source has been seen."""

from collections import defaultdict

import numpy as np

from rsmdask.data.decoding import FAINTEST_DEEP_PEAK
from rsmdask.data.hands import NO_ROI
from rsmdask.data.loading import Seen
from rsmdask.errors import InputError
from rsmdask.storage.datasets import Labels


def check_one_scale(seen: list[list[Seen]], labels: Labels) -> None:
    """8 bits are stretched to 16, which suits only 16-bit images that use their whole range."""
    peaks = np.array([[image.peak for image in row] for row in seen])
    is_deep = np.array([[image.dtype == np.uint16 for image in row] for row in seen])
    for files, deep, shallow in zip(
        labels["file"].T, (peaks * is_deep).T, (peaks * ~is_deep).T, strict=True
    ):
        if shallow.any() and 0 < deep.max() < FAINTEST_DEEP_PEAK:
            raise InputError(
                f"{files[shallow.argmax()]} has 8 bits, and {files[deep.argmax()]} has 16 but no "
                f"pixel above {deep.max()}, so their scales differ. Save them all in one way."
            )


def find_duplicates(seen: list[list[Seen]], labels: Labels) -> np.ndarray:
    """(sample, band) failures for equal images, which would leak from gallery to probes.

    The first copy stays, unless the copies disagree about the palm.
    """
    copies = defaultdict(list)
    for sample, row in enumerate(seen):
        for band, image in enumerate(row):
            if not image.failure:
                copies[band, image.digest].append(sample)
    palms, files = labels["palm"], labels["file"]
    failures = np.full(files.shape, "", object)
    for (band, _), (first, *others) in copies.items():
        for sample in others:
            failures[sample, band] = f"duplicate of {files[first, band]}"
            if palms[sample] != palms[first]:
                failures[first, band] = f"duplicate of {files[sample, band]}, of another palm"
    return failures


def check_some_usable(labels: Labels) -> None:
    if (labels["failure"] != "").all():
        band = np.argmax(labels["file"][0] != "")
        name, failure = labels["file"][0, band], labels["failure"][0, band]
        no_roi = failure.startswith(NO_ROI)
        cure = "If these are ROIs already, leave out --roi." if no_roi else "Check the source."
        raise InputError(f"No image is usable ({name}: {failure}). {cure}")
