"""The samples that a gallery's model is fitted on.

The gallery keeps them, so that it can fit the model again without a palm that is removed.
"""

import dataclasses
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rsmdask.data.rois import RoiForm
from rsmdask.data.samples import Samples, find_samples
from rsmdask.errors import InputError
from rsmdask.gallery import admission, ids
from rsmdask.gallery.confirmation import Confirmation
from rsmdask.gallery.encoder import MARKED, Encoder
from rsmdask.imaging.quality import BLURRED, NOISE, NOT_AN_ROI, TOO_POOR
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.spec import MethodSpec
from rsmdask.records import joined, taken
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray as xr

_MOST_SAMPLES, _MOST_OF_A_PALM = 8192, 20
_SYNTHETIC_PALMS, _SYNTHETIC_SAMPLES = 40, 3


class Training(NamedTuple):
    """Samples in their data set's order. A part of the store holds these arrays."""

    palm: np.ndarray  # (sample,) ids as bytes
    person: np.ndarray  # (sample,) numbered from 0
    template: np.ndarray  # (sample, byte)
    skin: np.ndarray  # (sample, byte)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(**arrays | {"palm": ids.from_rows(arrays["palm"])})

    def arrays(self) -> dict[str, np.ndarray]:
        return self._replace(palm=ids.to_rows(self.palm), person=renumbered(self.person))._asdict()

    def without(self, palms: Collection[bytes]) -> "Training":
        return taken(self, ~np.isin(self.palm, np.array(list(palms), "S")))


class Chosen(NamedTuple):
    """The training samples of a data set, and what became of those that were looked at."""

    encoder: Encoder  # which waives the doubts that most of them raise
    training: Training
    numbers: np.ndarray  # of the samples that were looked at
    refusals: np.ndarray  # for each of those, why it does not match its palm, or ""


def new_encoder(spec: MethodSpec, dataset: "xr.Dataset", band: str | None, seed: int) -> Encoder:
    """For a gallery of this data set's form.

    A method that adapts its preparation does so on synthetic palms. Templates cannot be prepared
    again, so what it learnt from real ones could never be removed.
    """
    form = RoiForm.of(dataset, band)
    if count := spec.method.adapts_to:
        chunks = _synthetic_samples(form, count, 1).map(lambda rois: rois.images)
        with one_blas_thread():
            spec = spec.adapt(np.concatenate(chunks), seed)
    with one_blas_thread():
        return Encoder.of(spec, form)


def choose(encoder: Encoder, dataset: "xr.Dataset", *, is_new: bool, force: bool) -> Chosen:
    """The data set's first palms, less the samples that enrolling would refuse unless forced."""
    samples = find_samples(dataset, encoder.form)
    palms = ids.to_bytes(samples.palms)
    persons = np.broadcast_to(np.asarray(dataset.get("person", palms)), len(palms))
    numbers = first_samples(palms, np.flatnonzero(samples.failures == ""))
    if not len(numbers):
        raise no_usable_image(samples, 0, samples.failures[0])
    encoded = joined(encoder.map(samples, encoder.encode, numbers))
    if is_new:
        waived = _usual_doubts(encoded.doubts, takes_hands=force or encoder.form.keep_whole)
        encoder = dataclasses.replace(encoder, waived=waived)
    is_doubtful = ~np.isin(encoded.doubts, ["", *encoder.waived]) & (not force)
    reasons = np.where(is_doubtful, encoded.doubts, encoded.failures)
    usable = np.flatnonzero(reasons == "")
    training = Training(palms[numbers], persons[numbers], encoded.templates, encoded.skin)
    refusals = np.full(len(numbers), "", object)
    if len(usable) and not force:
        reasons[usable] = refusals[usable] = _mismatches(encoder, taken(training, usable))
    if (reasons != "").all():
        raise no_usable_image(samples, numbers[0], reasons[0])
    return Chosen(encoder, taken(training, reasons == ""), numbers, refusals)


def synthetic(encoder: Encoder) -> Training:
    """Drawn palms, for a gallery that has too few real ones left to learn from."""
    samples = _synthetic_samples(encoder.form, _SYNTHETIC_PALMS, _SYNTHETIC_SAMPLES)
    encoded, palms = joined(samples.map(encoder.encode)), renumbered(np.asarray(samples.palms))
    names = np.array([ids.NO_ID + b"%d" % palm for palm in palms])
    return Training(names, palms, encoded.templates, encoded.skin)


def _synthetic_samples(form: RoiForm, palms: int, samples: int) -> Samples:
    from rsmdask.data.synthetic import synth

    form = dataclasses.replace(form, roi_size=None, hand_model=None, keep_whole=True)
    size = int(np.clip(max(form.shape), 32, 128))
    return find_samples(synth(palms=palms, samples=samples, size=size), form)


def first_samples(palms: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Some of the ``usable`` samples of each palm, for as many palms as training takes."""
    numbers = renumbered(palms[usable])
    chosen = evenly_of_each_palm(numbers, _MOST_OF_A_PALM)
    fitting = np.cumsum(np.bincount(numbers[chosen])) <= _MOST_SAMPLES
    return usable[chosen & fitting[numbers]]


def evenly_of_each_palm(palms: np.ndarray, most: int) -> np.ndarray:
    """Mark at most this many samples of each palm, evenly over its capture order."""
    return place_in_palm(palms) * most % np.bincount(palms)[palms] < most


def no_usable_image(samples: Samples, sample: int, reason: str) -> InputError:
    forced = reason in (NOISE, NOT_AN_ROI, TOO_POOR, BLURRED, MARKED) or "match" in reason
    cure = "Check them, or give --force to enrol them all the same." if forced else "Check them."
    return InputError(f"No image is usable ({samples.name(sample)}: {reason}). {cure}")


def _usual_doubts(doubts: np.ndarray, *, takes_hands: bool) -> tuple[str, ...]:
    """What most images of a sensor look like cannot be held against one of them."""
    counts = Counter(doubts[doubts != ""].tolist())
    if not takes_hands:
        counts.pop(NOT_AN_ROI, None)
    return tuple(sorted(counts)) if 2 * counts.total() > len(doubts) else ()


def _mismatches(encoder: Encoder, training: Training) -> np.ndarray:
    palms, _, templates, skin = training
    confirmation = Confirmation.fit(encoder, templates, skin, palms)

    def matches(new: np.ndarray, others: np.ndarray) -> np.ndarray:
        return confirmation.admits(encoder, templates[new], skin[new], templates[others])

    return admission.mismatches(palms, 0, matches)
