"""The two stages of `rsm`: principal directions of its summed embedding, then its own vote."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np

from rsmdask.gallery.stages.contract import Stages, unaligned
from rsmdask.gallery.stages.listed import nearest_listed
from rsmdask.methods.contract import Decision, Matcher
from rsmdask.methods.robust.features import EMBEDDING
from rsmdask.methods.robust.matcher import Candidates
from rsmdask.methods.robust.shortlist import Quota, best_of_palms
from rsmdask.methods.rsm.features import Layout, tiled_columns
from rsmdask.methods.rsm.method import SubspaceMatcher
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.scatter import Basis, with_fixed_signs
from rsmdask.methods.rsm.vote import majority

_LENGTH = 127  # of a whole embedding, so that no part of it overflows a byte
_POOLED = 1024  # the strongest features of single columns, from which the directions are taken
_LEVELS = 0xFFFF - 2  # leaves room to round the darkest pixel down and the brightest up
_HEADER = 16  # bytes of a template: the float64 value of level 0, and of one step
_WILDEST = 1e9  # times the mean image: squares of more would not fit float32
_BATCH = 128  # templates whose float64 copies stay in the cache


class PlainStages(Stages):
    """A template is the prepared image at 16 bits a pixel, between its own extremes."""

    quotas = (Quota(48, 4),)
    real_strangers = (0.45, 0.047)

    def __init__(self, matcher: SubspaceMatcher, principal: np.ndarray) -> None:
        self.matcher, self.principal = matcher, principal  # (d * N1, EMBEDDING)
        N, m = matcher.ensemble.subspaces.shape[1], matcher.ensemble.directions.shape[2]
        self._slots = Layout.of(N, np.array([m])).slots

    @staticmethod
    def encode(prepared: np.ndarray) -> np.ndarray:
        """Levels are a power of two apart, so the means of 4x4 pixels of 8 bits stay exact."""
        pixels = prepared.reshape(len(prepared), math.prod(prepared.shape[1:])).astype(np.float64)
        step = np.ldexp(1.0, np.frexp(np.ptp(pixels, axis=1, keepdims=True) / _LEVELS)[1])
        zero = np.floor(pixels.min(axis=1, keepdims=True) / step) * step
        levels = np.rint((pixels - zero) / step).astype("<u2")
        header = np.hstack([zero, step]).astype("<f8")
        return np.hstack([header.view(np.uint8), levels.view(np.uint8)])

    @staticmethod
    def decode(templates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        header = templates[:, :_HEADER].view("<f8")
        pixels = templates[:, _HEADER:].view("<u2") * header[:, 1:]
        pixels += header[:, :1]
        return pixels.reshape(-1, *shape)

    @classmethod
    def of(cls, matcher: Matcher, prepared: np.ndarray, palms: np.ndarray) -> Self:
        assert isinstance(matcher, SubspaceMatcher)
        return cls(matcher, _principal(matcher.embed(prepared), len(matcher.column_maps)))

    def arrays(self) -> dict[str, np.ndarray]:
        ensemble = self.matcher.ensemble
        return {
            "mean": ensemble.basis.mean,
            "basis": ensemble.basis.vectors,
            "subspaces": ensemble.subspaces,
            "directions": ensemble.directions,
            "column_maps": self.matcher.column_maps,
            "principal": self.principal,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        basis = Basis(arrays["mean"], arrays["basis"])
        ensemble = Ensemble(basis, arrays["subspaces"], arrays["directions"])
        return cls(SubspaceMatcher(ensemble, arrays["column_maps"]), arrays["principal"])

    def embed(self, templates: np.ndarray) -> np.ndarray:
        return np.rint(self._vectors(templates) @ self.principal * _LENGTH).astype(np.int8)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return (self._vectors(probes).astype(float) @ self._vectors(gallery).T).astype(np.float32)

    def sift(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, count: int
    ) -> np.ndarray:
        """The best by score, and every sample that is some subspace's nearest in this part."""
        best = best_of_palms(self._vectors(probes) @ self._vectors(gallery).T, palms, count)
        each = np.arange(len(gallery))
        votes = self.matcher.decide(self._images(probes), self._images(gallery), each).votes
        voted = [np.flatnonzero(row) for row in votes]
        places = max(map(len, voted))
        padded = [np.pad(row, (0, places - len(row)), constant_values=-1) for row in voted]
        return np.hstack([best, padded])

    def compare(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        samples: np.ndarray,
        start: tuple[int, np.ndarray] | None = None,
    ) -> Candidates:
        vectors = self._vectors(gallery)
        pairs = zip(self._vectors(probes), samples, strict=True)
        cosines = [np.einsum("sf,f->s", vectors[own], probe, dtype=float) for probe, own in pairs]
        return unaligned(samples, cosines)

    def vote(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        samples = compared.samples
        # A palm's votes go to its first place.
        pairs = np.arange(len(probes))[:, None] * len(gallery) + palms[samples]
        _, first, inverse = np.unique(
            np.where(samples >= 0, pairs, -1), return_index=True, return_inverse=True
        )
        counted = (first[inverse] % samples.shape[1]).reshape(samples.shape)
        listed = np.unique(samples[samples >= 0])
        nearest = nearest_listed(
            self._tiles(np.vstack([gallery[listed], probes])),
            len(listed),
            np.where(samples >= 0, listed.searchsorted(samples), -1),
            self.matcher.ensemble.subspaces,
            self.matcher.ensemble.directions,
            self._slots,
        )
        ballots = counted[np.arange(len(probes)), nearest]
        return majority(ballots[..., None], samples.shape[1])

    def _images(self, templates: np.ndarray) -> np.ndarray:
        return self.decode(templates, self.matcher.ensemble.basis.mean.shape)

    def _vectors(self, templates: np.ndarray) -> np.ndarray:
        parts = np.split(templates, range(_BATCH, len(templates), _BATCH))
        return np.vstack([self.matcher.embed(self._images(part)) for part in parts])

    def _tiles(self, templates: np.ndarray) -> np.ndarray:
        """The images' columns for `nearest_listed`.

        The model alone sets their scale, so that one wild image cannot disturb the others.
        """
        basis, images = self.matcher.ensemble.basis, self._images(templates)
        unit = math.ldexp(1, math.frexp(abs(basis.mean).max())[1])
        images.clip(-_WILDEST * unit, _WILDEST * unit, out=images)
        return tiled_columns(Basis(basis.mean, basis.vectors / unit), images)


def _principal(vectors: np.ndarray, columns: int) -> np.ndarray:
    """The strongest directions of (sample, d * N1) embeddings, as (d * N1, EMBEDDING).

    Each column's own variances are counted twice. They are known well from few samples, and
    supply the directions that a small training set does not span.
    """
    by_column = vectors.astype(float).reshape(len(vectors), columns, -1).swapaxes(0, 1)
    variances, axes = np.linalg.eigh(by_column.mT @ by_column)
    strongest = np.argsort(-variances.ravel(), kind="stable")[:_POOLED]
    column, axis = np.unravel_index(strongest, variances.shape)
    features = (by_column @ axes)[column, :, axis]
    moments = features @ features.T + np.diag(variances[column, axis])
    leading = np.linalg.eigh(moments)[1][:, ::-1][:, :EMBEDDING]
    principal = np.zeros((*variances.shape, EMBEDDING))
    principal[column, axis, : leading.shape[1]] = leading
    return with_fixed_signs((axes @ principal).reshape(-1, EMBEDDING))
