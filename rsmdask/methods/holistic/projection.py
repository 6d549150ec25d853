"""What the holistic methods share: shrunk pixels, and the nearest sample after a linear map."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rsmdask.batches import batches
from rsmdask.checks import whole_number
from rsmdask.compiled import compiled
from rsmdask.errors import InputError
from rsmdask.imaging.resize import shrink
from rsmdask.methods.contract import Matcher, Method

LARGEST_SIZE = 128

_BLOCK = 1024  # samples
_ROUNDING = 1e-13  # of a squared length: a smaller squared distance is only rounding
_FARTHEST = 1e30  # in gallery spreads; float32 scores would overflow near 1e38


@dataclass(frozen=True)
class Holistic(Method):
    """A method on pixels, shrunk to ``size`` by area averaging."""

    size: int = 32

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.type is int:
                whole_number(field.name, getattr(self, field.name))

    def prepare(self, images: np.ndarray) -> np.ndarray:
        if min(self.size, max(images.shape[1:])) > LARGEST_SIZE:
            raise InputError(
                f"size={self.size} is too large: the holistic methods take up to {LARGEST_SIZE} "
                "pixels a side. The paper uses 32."
            )
        return shrink(images, self.size)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Matcher:
        _, fields, *_ = json.loads(arrays["matcher"].tobytes())
        return LinearMatcher(arrays["matcher-mean"], arrays["matcher-vectors"], **fields)


@dataclass(frozen=True)
class LinearMatcher(Matcher):
    """Features ``(image - mean) @ vectors``; the score is minus their Euclidean distance.

    ``vectors`` maps a whole image, each of its rows or, ``by_column``, each of its columns. Its
    scale makes distances multiples of the training images' RMS distance from their mean.
    """

    is_symmetric: ClassVar[bool] = True

    mean: np.ndarray
    vectors: np.ndarray
    by_column: bool = False

    @classmethod
    def of(
        cls, images: np.ndarray, vectors: np.ndarray, by_column: bool = False
    ) -> "LinearMatcher":
        """Centre and scale the map on the training ``images``, less any vector that is zero."""
        vectors = vectors[:, vectors.any(axis=0)]
        if not vectors.size:
            raise InputError(
                "Nothing in the enrolled images tells their palms apart. Enrol others."
            )
        span = float(images.max()) - float(images.min())
        raw = cls(images.mean(axis=0, dtype=np.float64), vectors / span, by_column)
        energy = sum(np.square(raw.encode(images[block])).sum() for block in blocks(len(images)))
        return cls(raw.mean, raw.vectors / np.sqrt(energy / len(images)), by_column)

    def arrays(self) -> dict[str, np.ndarray]:
        text = json.dumps([type(self).__name__, {"by_column": self.by_column}])
        return {
            "matcher": np.frombuffer(text.encode(), np.uint8),
            "matcher-mean": self.mean,
            "matcher-vectors": self.vectors,
        }

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        if prepared.shape[1:] != self.mean.shape:
            raise InputError(
                f"The method learnt from images of shape {self.mean.shape}, so it cannot take "
                f"{prepared.shape[1:]}. Resize them alike."
            )
        length, count = self.vectors.shape
        features = np.empty((len(prepared), self.mean.size // length * count))
        for block in blocks(len(prepared)):
            centred = prepared[block] - self.mean
            lines = (centred.mT if self.by_column else centred).reshape(-1, length)
            features[block] = (lines @ self.vectors).reshape(len(centred), -1)
        if not np.abs(features).max(initial=0) < _FARTHEST:
            raise InputError("Some images' pixel values are out of all scale with the gallery's.")
        return features

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        scores = distances(probes, gallery)
        return np.negative(scores, out=scores)


def distances(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """(probe, sample) Euclidean distances of float64 vectors.

    They are rounded to float32, which hides how BLAS rounded: equal samples stay tied.
    """
    result = np.empty((len(probes), len(gallery)), np.float32)
    ours, theirs = np.vecdot(probes, probes), np.vecdot(gallery, gallery)
    for block in blocks(len(gallery)):
        _finish(probes @ gallery[block].T, ours, theirs[block], result, block.start)
    return result


@compiled
def _finish(
    products: np.ndarray, ours: np.ndarray, theirs: np.ndarray, out: np.ndarray, first: int
) -> None:
    for probe in range(len(ours)):
        row = out[probe, first:]
        for sample in range(len(theirs)):
            lengths = ours[probe] + theirs[sample]
            squared = lengths - 2 * products[probe, sample]
            row[sample] = np.sqrt(squared) if squared > _ROUNDING * lengths else 0


def blocks(count: int, samples_each: int = 1) -> list[slice]:
    """Fixed slices of ``count`` samples, or palms, that are small enough to take to float64."""
    return batches(count, max(1, _BLOCK // samples_each))
