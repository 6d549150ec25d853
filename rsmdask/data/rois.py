"""From images to grey ROIs of one form, or to the reason why there is none."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.data import hands
from rsmdask.data.bands import band_names_of
from rsmdask.data.catalog import Sample
from rsmdask.data.decoding import PHOTO_SIDE, UnreadableImageError, conform, to_grey
from rsmdask.errors import InputError
from rsmdask.imaging.quality import NOT_AN_ROI, roi_failures, roi_quality
from rsmdask.labels import GRAY
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr

MISSING, UNREADABLE = "missing", "unreadable"

_DEPTHS = {"uint8", "uint16"}
_MOST_PALMS_ACROSS_A_PHOTO = 6


@dataclass(frozen=True)
class RoiForm:
    """The form in which ROIs are wanted. Its fields are JSON values, so a store can keep them.

    Parameters
    ----------
    shape, dtype
        (row, col), and NumPy's name for the type. 8 and 16 bits are scaled to each other, and
        other types stay as they come.
    band
        The band to take of a source that has several.
    roi_size
        The side at which ROIs are cut from whole hands, or None for ready ROIs.
    hand_model
        The path of the landmark model that helps to find hands, if there is one.
    keep_whole
        Take whole hands as they are.
    """

    shape: Sequence[int]
    dtype: str
    band: str = GRAY
    roi_size: int | None = None
    hand_model: str | None = None
    keep_whole: bool = False

    @classmethod
    def of(cls, dataset: "xr.Dataset", band: str | None = None) -> "RoiForm":
        """The form of one band of a data set, in which new photos are cut as its own were."""
        bands, attrs = band_names_of(dataset), dataset.attrs
        if band not in bands and (band is not None or len(bands) > 1):
            raise InputError(f"Choose one band from {', '.join(bands)} with --band.")
        return cls(
            (dataset.sizes["row"], dataset.sizes["col"]),
            dataset.image.dtype.name,
            band or bands[0],
            int(attrs["roi_size"]) if "roi_size" in attrs else None,
            attrs.get("hand_model"),
            bool(attrs.get("keep_whole")),
        )

    @property
    def attrs(self) -> dict[str, Any]:
        """What a data set records of how it was cut, for `of` to read."""
        cut = {name: getattr(self, name) for name in ("roi_size", "hand_model", "keep_whole")}
        return {"roi": bool(self.roi_size)} | {name: value for name, value in cut.items() if value}

    @property
    def photo_side(self) -> int | None:
        """What a picture's `load` takes: photos are shrunk, but not below the ROI's detail."""
        return self.roi_size and max(PHOTO_SIDE, _MOST_PALMS_ACROSS_A_PHOTO * self.roi_size)

    def with_hand_model(self, given: PathLike | None = None) -> "RoiForm":
        """With the ``given`` model, or else RSMDASK_HAND_MODEL's, or else its own if it is here."""
        if not self.roi_size:
            if given is not None:
                raise InputError("--hand-model is for whole hands, and ready ROIs are wanted here.")
            return self
        model = hands.hand_model_path(given)
        if model is None and self.hand_model and Path(self.hand_model).exists():
            model = hands.hand_model_path(self.hand_model)
        return dataclasses.replace(self, hand_model=model)

    def depth_for(self, image: np.ndarray) -> np.dtype:
        return np.dtype(self.dtype) if {image.dtype.name, self.dtype} <= _DEPTHS else image.dtype


@dataclass(frozen=True, eq=False)
class Rois:
    """Some samples as grey ROIs. The image of a failure is all zeros."""

    images: np.ndarray  # (sample, row, col)
    failures: np.ndarray  # (sample,) objects; "" where there is an ROI

    @cached_property
    def quality(self) -> np.ndarray:
        """float32 (sample,) from 0 to 1, and NaN for a failure. It is computed on first use."""
        return np.where(self.failures == "", roi_quality(self.images), np.nan)


def find_rois(images: hands.Capture, form: RoiForm, *, cut: bool) -> tuple[hands.Capture, str]:
    """One capture's grey ROIs by band, at their own size, and "". Or none, and the reason."""
    if cut:
        assert form.roi_size
        return hands.cut_sample(images, form.roi_size, form.hand_model)
    rois = {band: to_grey(image) for band, image in images.items()}
    # A whole hand among ROIs would otherwise be shrunk to pass for one.
    large = (roi for roi in rois.values() if is_far_larger(roi, form.shape))
    if not form.keep_whole and any(map(is_not_an_roi, large)):
        return {}, NOT_AN_ROI
    return rois, ""


def is_not_an_roi(image: np.ndarray) -> bool:
    """Whether this shows a whole hand or a scene."""
    return roi_failures(to_grey(image)[np.newaxis])[0] == NOT_AN_ROI


def whole_hand_error(name: str) -> InputError:
    return InputError(
        f"{name} shows {NOT_AN_ROI}. "
        "Add --roi to cut the ROIs, or --keep-whole to store the images as they are."
    )


def is_far_larger(image: np.ndarray, shape: Sequence[int]) -> bool:
    return image.shape[0] * image.shape[1] > 1.5 * shape[0] * shape[1]


def rois_of_pictures(samples: list[Sample], band: int, form: RoiForm) -> Rois:
    """One band of each sample. A picture that cannot be read is that sample's failure."""
    return _stacked([_roi_of_pictures(sample, band, form) for sample in samples], form)


def rois_of_array(images: np.ndarray, form: RoiForm, *, is_cut: bool, resize: bool) -> Rois:
    """From grey (sample, row, col) or colour (sample, row, col, 3) images.

    Those far larger than the form may be whole hands, unless they are known to be cut.
    """
    if is_far_larger(images[0], form.shape) and not is_cut:
        found = [find_rois({0: image}, form, cut=bool(form.roi_size)) for image in images]
        return _stacked([(rois.get(0), failure) for rois, failure in found], form)
    shape = tuple(form.shape) if resize else images.shape[1:3]
    if (shape, form.depth_for(images)) != (images.shape[1:], images.dtype):
        images = np.stack([conform(to_grey(one), shape, form.depth_for(one)) for one in images])
    return Rois(images, np.full(len(images), "", object))


def _roi_of_pictures(sample: Sample, band: int, form: RoiForm) -> tuple[np.ndarray | None, str]:
    if sample[band] is None:
        return None, MISSING
    images = {}
    for index, picture in enumerate(sample):
        if picture and (index == band or form.roi_size):  # the hand may show in another band
            try:
                images[index] = picture.load(form.photo_side)
            except UnreadableImageError as error:
                if index == band:
                    return None, f"{UNREADABLE}: it {error.fault}"
    cut = bool(form.roi_size) and images[band].shape[:2] != tuple(form.shape)
    rois, failure = find_rois(images, form, cut=cut)
    return rois.get(band), failure


def _stacked(found: list[tuple[np.ndarray | None, str]], form: RoiForm) -> Rois:
    shape = tuple(form.shape)
    images = [
        np.zeros(shape, form.dtype) if roi is None else conform(roi, shape, form.depth_for(roi))
        for roi, _ in found
    ]
    return Rois(np.stack(images), np.array([failure for _, failure in found], object))
