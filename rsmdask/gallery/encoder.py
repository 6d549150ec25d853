"""From ROIs to templates, in the way that was fixed when the gallery was created."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from rsmdask.data.decoding import conform
from rsmdask.data.rois import RoiForm, Rois
from rsmdask.data.samples import Samples
from rsmdask.errors import InputError
from rsmdask.gallery import stored_method
from rsmdask.imaging.quality import BLANK, failures_and_quality
from rsmdask.methods.agreement.measure import unaligned_level
from rsmdask.methods.agreement.pictures import PICTURE_BYTES, SIDE, pictures_of, skin_of
from rsmdask.methods.spec import MethodSpec

MARKED = "marks hide too much of the palm"

_FEW_MARKS = 0.1  # of an image: they cannot hide the palm
# The agreement of a picture with itself unmarked: 0.55 or more in clean ROIs. Where matches
# cannot be confirmed, only the probe's own marks can tell, so it must have fewer.
_LEAST_SKIN, _LEAST_UNCONFIRMED_SKIN = 0.35, 0.7
_LEAST_PICTURE_SIDE, _SAME_PICTURE = 32, 0.6
_FINGERPRINT_VALUES = 16

Pictures = Literal["prepared", "appended", "none"]
"""Whether a template's picture follows from its prepared image, comes after it, or is lacking."""


class Encoded(NamedTuple):
    """Some samples as a gallery compares them."""

    templates: np.ndarray  # (sample, byte)
    skin: np.ndarray  # (sample, byte) pictures without their marks, if they were asked for
    failures: np.ndarray  # (sample,) objects: why there is no template, or ""
    doubts: np.ndarray  # (sample,) objects: why it may be no usable palm, or ""
    quality: np.ndarray  # (sample,) uint8, in hundredths


@dataclass(frozen=True)
class Encoder:
    """A gallery's method, and the form of the ROIs that it was created from."""

    spec: MethodSpec
    form: RoiForm
    prepared_shape: tuple[int, ...]
    pictures: Pictures
    waived: tuple[str, ...] = ()  # doubts that most of the gallery's first images raised

    @classmethod
    def of(cls, spec: MethodSpec, form: RoiForm) -> Self:
        """For a new gallery."""
        image = texture_image(tuple(form.shape), form.dtype)
        spec.method.check(image)
        prepared = spec.prepare(image)
        is_picture = prepared.ndim == 3 and min(prepared.shape[1:]) >= _LEAST_PICTURE_SIDE
        if is_picture := is_picture and prepared.dtype.kind in "iuf":
            pair = pictures_of(image), pictures_of(prepared)
            is_picture = unaligned_level(*pair, _detail(prepared.shape[1:]))[0] > _SAME_PICTURE
        return cls(spec, form, prepared.shape[1:], "prepared" if is_picture else "appended")

    @classmethod
    def from_json(cls, stored: dict[str, Any], spec: MethodSpec) -> Self:
        form = RoiForm(**{field.name: stored[field.name] for field in dataclasses.fields(RoiForm)})
        shape, waived = tuple(stored["prepared_shape"]), tuple(stored["waived"])
        encoder = cls(spec, form, shape, stored["pictures"], waived)
        then, now = stored["fingerprint"], encoder._fingerprint()
        if stored["version"] != spec.method.version or not (
            len(then) == len(now) and np.allclose(then, now, 1e-3, 1e-3 * max(map(abs, [0, *then])))
        ):
            raise InputError(
                f"The gallery holds templates of another version of {stored['method']}. "
                "Use that version, or create the gallery again."
            )
        return encoder

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self.form) | {
            "method": stored_method.name_of(self.spec),
            "version": self.spec.method.version,
            "options": stored_method.options_of(self.spec),
            "fingerprint": self._fingerprint(),
            "prepared_shape": list(self.prepared_shape),
            "pictures": self.pictures,
            "waived": list(self.waived),
        }

    @property
    def detail(self) -> float:
        """The share of a picture's side that the templates' pictures really have."""
        return _detail(self.prepared_shape) if self.pictures == "prepared" else 1

    def map(self, samples: Samples, function: Any, which: np.ndarray | None = None) -> list[Any]:
        """`Samples.map`. Arrays keep their size where the method resizes them itself."""
        return samples.map(function, which, resize_arrays=self.pictures != "prepared")

    def encode(self, rois: Rois, *, skin: bool = True) -> Encoded:
        """A failure gets a template too, which means nothing."""
        images, method = rois.images, self.spec.method
        is_other_size = images.shape[1:] != tuple(self.form.shape)
        if is_other_size and tuple(method.prepared_shape(images)) != self.prepared_shape:
            images = np.stack([conform(one, tuple(self.form.shape), one.dtype) for one in images])
        doubts, quality = failures_and_quality(images)
        failures = np.where((rois.failures == "") & (doubts == BLANK), BLANK, rois.failures)
        if (failures != "").any():  # a user's method is not asked to prepare a blank
            images = images.copy()
            images[failures != ""] = texture_image(images.shape[1:], images.dtype.name)
        doubts[np.isin(doubts, self.waived) | (failures != "")] = ""
        templates = method.pack(self.spec.prepare(images))
        if self.pictures == "appended":
            templates = np.hstack([templates, pictures_of(images)])
        pictures = np.empty((len(images), 0), np.uint8)
        if skin:
            pictures, marked = skin_of(images)
            some = np.flatnonzero((marked > _FEW_MARKS) & (doubts == ""))
            if len(some) and MARKED not in self.waived:
                least = _LEAST_UNCONFIRMED_SKIN if self.pictures == "none" else _LEAST_SKIN
                is_hidden = unaligned_level(pictures[some], pictures_of(images[some])) < least
                doubts[some[is_hidden]] = MARKED
        return Encoded(
            templates, pictures, failures, doubts, np.rint(100 * quality).astype(np.uint8)
        )

    def prepared(self, templates: np.ndarray) -> np.ndarray:
        """The prepared images that these templates hold."""
        packed = templates[:, :-PICTURE_BYTES] if self.pictures == "appended" else templates
        return self.spec.method.unpack(packed, self.prepared_shape)

    def pictures_in(self, templates: np.ndarray) -> np.ndarray:
        """Their (sample, byte) pictures, or a byte of nothing for each if they have none."""
        if self.pictures == "prepared":
            return pictures_of(self.prepared(templates))
        return (
            templates[:, -PICTURE_BYTES:] if self.pictures == "appended" else templates[:, :1] * 0
        )

    def _fingerprint(self) -> list[float]:
        """Some of what a user's method makes of a fixed image. An edit to `prepare` changes it."""
        if not self.spec.code:
            return []
        values = self.spec.prepare(texture_image(tuple(self.form.shape), self.form.dtype)).ravel()
        parts = np.array_split(values.real.astype(float), min(len(values), _FINGERPRINT_VALUES))
        return [float(part @ np.linspace(1, 2, len(part))) for part in parts]


def _detail(shape: tuple[int, ...]) -> float:
    return min(1, *(side / SIDE for side in shape))


@functools.lru_cache(maxsize=8)
def texture_image(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """A (1, row, col) texture like a palm's, by a formula that no library's version changes."""
    index = np.arange(1, 200)
    frequency, angle, phase = 0.5 + 15 * np.sqrt(index / 200), 2.4 * index, index**2.0
    rows, cols = (
        np.exp(2j * np.pi * np.outer(np.arange(side) / side, frequency * along(angle)))
        for side, along in zip(shape, (np.sin, np.cos), strict=True)
    )
    waves = ((rows * np.exp(1j * phase) / np.sqrt(frequency)) @ cols.T).real
    image = 0.5 + 0.3 * waves / abs(waves).max()
    white = min(np.iinfo(dtype).max, 0xFFFF) if np.dtype(dtype).kind in "iu" else 255
    return (image * white).astype(dtype)[None]
