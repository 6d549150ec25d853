"""LRC and SRC: a palm scores by how well its samples rebuild the probe.

Templates are the pixels at unit length, and a score is one minus the length of what is left.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.errors import InputError
from rsmdask.methods.contract import Matcher
from rsmdask.methods.holistic import lasso
from rsmdask.methods.holistic.projection import Holistic, blocks
from rsmdask.methods.rsm.scatter import NEGLIGIBLE

_ROUNDING = 1e-12  # a smaller squared residual is only rounding


@dataclass(frozen=True)
class Regression(Holistic, Matcher):
    is_symmetric: ClassVar[bool] = True

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        vectors = prepared.reshape(len(prepared), -1).astype(np.float64)
        vectors /= np.abs(vectors).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
        return np.divide(vectors, lengths, out=vectors, where=lengths > 0)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Least squares on each sample alone."""
        return _scores(1 - np.square(probes @ gallery.T))


class LRC(Regression):
    """Linear regression classification: least squares on each palm's samples."""

    def score_palms(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> np.ndarray:
        counts = np.bincount(palms)
        if counts.max() >= gallery.shape[1]:
            raise InputError(
                f"LRC needs more pixels than a palm has samples, but {counts.max()} samples can "
                f"rebuild any image of {gallery.shape[1]} pixels. Raise size, or lower train."
            )
        order, starts = np.argsort(palms, kind="stable"), counts.cumsum() - counts
        scores = np.empty((len(probes), len(counts)), np.float32)
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for some in (alike[block] for block in blocks(len(alike), count)):
                bases = _orthonormal(gallery[order[starts[some, None] + np.arange(count)]])
                along = bases.reshape(-1, gallery.shape[1]) @ probes.T
                along = along.reshape(len(some), count, len(probes))
                scores[:, some] = _scores(1 - np.einsum("cbp,cbp->pc", along, along))
        return scores


@dataclass(frozen=True)
class SRC(Regression):
    """Wright et al. (2009): one sparse fit on the whole gallery, of which a palm keeps its part."""

    is_one_to_one: ClassVar[bool] = False
    late_options: ClassVar[tuple[str, ...]] = ("penalty",)

    penalty: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.penalty, float | np.floating) and 1e-6 <= self.penalty < 1):
            raise InputError(f"penalty must lie between 1e-6 and 1, not {self.penalty!r}.")

    def score_palms(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> np.ndarray:
        squares = np.ones((len(probes), palms.max() + 1))
        _palm_residuals(
            probes, gallery, palms, *lasso.solve(probes, gallery, self.penalty), squares
        )
        return _scores(squares)


@compiled
def _palm_residuals(
    probes: np.ndarray,
    gallery: np.ndarray,
    palms: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Write the squared residual of each palm that has a part in a probe's fit."""
    left = np.empty(probes.shape[1])
    for probe in range(len(probes)):
        used = samples[probe, : np.count_nonzero(weights[probe])]
        for first in used:
            lasso.copy(probes[probe], left)
            for place, sample in enumerate(used):
                if palms[sample] == palms[first]:
                    lasso.subtract(weights[probe, place], gallery[sample], left)
            squares[probe, palms[first]] = np.dot(left, left)


def _orthonormal(samples: np.ndarray) -> np.ndarray:
    """A basis for each palm's (sample, pixel) span, with zeros for samples that add nothing."""
    values, vectors = np.linalg.eigh(samples @ samples.mT)
    scales = np.where(values > NEGLIGIBLE, values, np.inf) ** -0.5
    return (vectors * scales[:, None, :]).mT @ samples


def _scores(squared_residuals: np.ndarray) -> np.ndarray:
    squared_residuals[squared_residuals < _ROUNDING] = 0
    return (1 - np.sqrt(squared_residuals)).astype(np.float32)
