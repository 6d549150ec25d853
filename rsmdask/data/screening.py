"""Faults of a source as a whole, which no single image shows."""

from collections import defaultdict

import numpy as np

from rsmdask.data.decoding import FAINTEST_DEEP_PEAK
from rsmdask.data.hands import NO_ROI, locate
from rsmdask.data.loading import Seen
from rsmdask.data.rois import RoiForm, is_not_an_roi, whole_hand_error
from rsmdask.errors import InputError
from rsmdask.storage.datasets import Labels


def check_kind_of_images(images: list[np.ndarray], names: list[str], form: RoiForm) -> None:
    """Notice a missing or a needless --roi from a few of the images."""
    if form.roi_size:
        if all(_is_cut_already(image, form) for image in images):
            raise InputError(f"{names[0]} looks like an ROI, not a whole hand, so leave out --roi.")
    elif not form.keep_whole:
        others = [name for name, image in zip(names, images, strict=True) if is_not_an_roi(image)]
        if 2 * len(others) >= len(images):
            raise whole_hand_error(others[0])


def _is_cut_already(image: np.ndarray, form: RoiForm) -> bool:
    is_square = min(image.shape[:2]) >= 0.95 * max(image.shape[:2])
    return is_square and not is_not_an_roi(image) and not locate({0: image}, form.hand_model)[1]


def check_mostly_rois(not_rois: np.ndarray, labels: Labels) -> None:
    """Refuse hands and scenes that the first few images did not give away; (sample, band)."""
    usable = labels["failure"] == ""
    if 2 * not_rois[usable].sum() >= usable.sum():
        raise whole_hand_error(labels["file"][not_rois & usable][0])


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
