"""From images to templates, in the way that was fixed when the gallery was created."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsmdask.data import hands
from rsmdask.data.decoding import conform
from rsmdask.errors import InputError
from rsmdask.gallery import likeness
from rsmdask.gallery.stages import stages_of
from rsmdask.imaging.pixels import checked_images
from rsmdask.methods.contract import Method
from rsmdask.methods.registry import make_methods
from rsmdask.methods.rsm.method import RSM

if TYPE_CHECKING:
    from rsmdask.data.catalog import Sample

_DEPTHS = {"uint8", "uint16"}
_PICTURED = {"rsm", "rsm-robust"}  # their prepared images are small pictures of the palm


class Encoded(NamedTuple):
    """Templates, and for each a failure: "" for an image that may be a palm's."""

    templates: np.ndarray  # (sample, byte)
    failures: np.ndarray  # (sample,) objects


@dataclass(frozen=True)
class Intake:
    """How a gallery turns images into templates. Its manifest stores these fields.

    They are the method, its options, and the form of the ROIs that the gallery was created from.
    """

    method: str
    version: int
    options: dict[str, Any]
    band: str
    shape: Sequence[int]
    dtype: str
    roi_size: int | None  # if they were cut from whole hands
    prepared_shape: Sequence[int]
    limits: likeness.Limits | None = None

    @classmethod
    def of(
        cls, name: str, method: Any, band: str, blank: np.ndarray, roi_size: int | None
    ) -> "Intake":
        """For a new gallery. ``blank`` is (1, row, col), in the data set's size and type."""
        settled = {k: np.array(v).tolist() for k, v in dataclasses.asdict(method).items()}
        shape, prepared = blank.shape[1:], method.prepared_shape(blank)
        return cls(name, method.version, settled, band, shape, blank.dtype.name, roi_size, prepared)

    def make_method(self) -> Method:
        return make_methods([self.method], self.options)[self.method]

    def for_likeness(self) -> "Intake":
        """This intake, or rsm's if its prepared images are not pictures that `likeness` judges."""
        if self.method in _PICTURED:
            return self
        return self.of("rsm", RSM(), self.band, np.zeros((1, *self.shape), self.dtype), None)

    def decode(self, templates: np.ndarray) -> np.ndarray:
        return stages_of(self.method).decode(templates, tuple(self.prepared_shape))

    def encode_arrays(self, images: np.ndarray, numbers: np.ndarray) -> Encoded:
        """Encode (sample, row, col) images. ROIs keep their size if the method can take it."""
        images = checked_images(images, numbers)
        if hands.is_far_larger(images[0], self.shape):
            pairs = zip(images, numbers, strict=True)
            return self._encode_each([self._roi({0: one}, 0, f"Image {n}") for one, n in pairs])
        shape, dtype = tuple(self.shape), self._depth(images)
        if images.shape[1:] != shape and self._can_prepare(images):
            shape = images.shape[1:]
        if (shape, dtype) != (images.shape[1:], images.dtype):
            images = np.stack([conform(image, shape, dtype) for image in images])
        return self._encode(images, np.full(len(images), "", object))

    def encode_files(self, samples: list["Sample"], band: int) -> Encoded:
        """Encode one band of each sample, as `ingest` would have stored it."""
        cut = []
        for sample in samples:
            if (picture := sample[band]) is None:
                cut.append(self._failed("missing"))
                continue
            wanted = dict(enumerate(sample)) if self.roi_size else {band: picture}
            images = {index: other.load() for index, other in wanted.items() if other}
            cut.append(self._roi(images, band, picture.name))
        return self._encode_each(cut)

    def _can_prepare(self, images: np.ndarray) -> bool:
        """Whether the method prepares these images to the gallery's shape without a resize."""
        shape = self.make_method().prepared_shape(images)
        return self.method in _PICTURED and shape == tuple(self.prepared_shape)

    def _depth(self, images: np.ndarray) -> np.dtype:
        """The type to encode in: the gallery's among 8 and 16 bits, and else the images' own."""
        return np.dtype(self.dtype) if {images.dtype.name, self.dtype} <= _DEPTHS else images.dtype

    def _roi(self, capture: hands.Capture, band: int, name: str) -> tuple[np.ndarray, str]:
        """One band's ROI in the gallery's form, cut from a hand if need be, and its failure."""
        image = capture[band]
        if self.roi_size and image.shape != tuple(self.shape):
            rois, failure = hands.cut_sample(capture, self.roi_size)
            if failure:
                return self._failed(failure)
            image = rois[band]
        elif hands.is_far_larger(image, self.shape) and hands.is_whole_hand(image):
            raise InputError(
                f"{name} shows a whole hand, and this gallery was created from ready ROIs. Give "
                "its ROI, or create the gallery from a data set that was ingested with --roi."
            )
        return conform(image, tuple(self.shape), self._depth(image)), ""

    def _failed(self, failure: str) -> tuple[np.ndarray, str]:
        return np.zeros(self.shape, self.dtype), failure

    def _encode_each(self, cut: list[tuple[np.ndarray, str]]) -> Encoded:
        images, failures = zip(*cut, strict=True)
        return self._encode(np.stack(images), np.array(failures, object))

    def _encode(self, images: np.ndarray, failures: np.ndarray) -> Encoded:
        prepared = self.make_method().prepare(images)
        pictures = prepared if self.method in _PICTURED else RSM().prepare(images)
        judged = likeness.judge(images, pictures, self.limits)
        templates = stages_of(self.method).encode(prepared)
        return Encoded(templates, np.where(failures == "", judged, failures))
