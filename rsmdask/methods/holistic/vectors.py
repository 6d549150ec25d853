"""PCA and LDA, which take an image as one long vector."""

from dataclasses import dataclass

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.contract import Draw, Matcher
from rsmdask.methods.holistic.matrices import discriminants, principal_axes
from rsmdask.methods.holistic.projection import Holistic, Projection
from rsmdask.methods.rsm.scatter import Moments, principal_basis

LARGEST_PROBLEM = 4096  # the side of the covariance or Gram matrix, whichever is smaller


@dataclass(frozen=True)
class PCA(Holistic):
    """The leading principal ``components``."""

    components: int = 400

    def fit(self, prepared: np.ndarray, palms: np.ndarray, draw: Draw) -> Matcher:
        return Projection.of(prepared, _principal_components(prepared, self.components))


@dataclass(frozen=True)
class LDA(Holistic):
    """Fisher's directions among the leading principal ``components``, each at unit length."""

    components: int = 60

    def fit(self, prepared: np.ndarray, palms: np.ndarray, draw: Draw) -> Matcher:
        vectors = _principal_components(prepared, self.components)
        reduced = Projection.of(prepared, vectors).encode(prepared)
        return Projection.of(prepared, vectors @ discriminants(reduced[:, :, None], palms))


def _principal_components(images: np.ndarray, count: int) -> np.ndarray:
    """(pixel, component) unit vectors: ``count`` of them, or as many as the images vary in."""
    flat = images.reshape(len(images), -1)
    if min(flat.shape) > LARGEST_PROBLEM:
        raise InputError(
            f"PCA and LDA learn from at most {LARGEST_PROBLEM:,} samples or {LARGEST_PROBLEM:,} "
            f"pixels, not {len(flat):,} of {flat.shape[1]:,}. Use size=64 or less."
        )
    if len(flat) >= flat.shape[1]:
        return principal_axes(flat[:, None, :])[:, :count]
    # With fewer samples than pixels, each component is a mix of the samples, found from their Gram.
    mean = flat.mean(axis=0, dtype=np.float64)
    centred = flat - mean
    mixes = principal_basis(Moments(len(flat), mean, centred @ centred.T)).vectors
    vectors = centred.T @ mixes[:, :count]
    return vectors / np.linalg.norm(vectors, axis=0)
