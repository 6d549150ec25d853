"""PCA and LDA, which take an image as one long vector."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.contract import Draw, Matcher
from rsmdask.methods.holistic.matrices import discriminants, principal_axes
from rsmdask.methods.holistic.projection import Holistic, LinearMatcher
from rsmdask.methods.rsm.scatter import Moments, principal_basis

LARGEST_PROBLEM = 4096  # the side of the covariance or Gram matrix, whichever is smaller


@dataclass(frozen=True)
class PrincipalComponents:
    """Those of some training images, of which any number can be taken."""

    images: np.ndarray
    palms: np.ndarray
    eigenvectors: np.ndarray  # of the covariance or, with fewer samples than pixels, of the Gram

    @classmethod
    def of(cls, images: np.ndarray, palms: np.ndarray) -> "PrincipalComponents":
        flat = images.reshape(len(images), -1)
        if min(flat.shape) > LARGEST_PROBLEM:
            raise InputError(
                f"PCA and LDA learn from at most {LARGEST_PROBLEM:,} samples or "
                f"{LARGEST_PROBLEM:,} pixels, not {len(flat):,} of {flat.shape[1]:,}. "
                "Use size=64 or less."
            )
        if len(flat) >= flat.shape[1]:
            return cls(images, palms, principal_axes(flat[:, None, :]))
        mean = flat.mean(axis=0, dtype=np.float64)
        centred = flat - mean
        gram = Moments(len(flat), mean, centred @ centred.T)
        return cls(images, palms, principal_basis(gram).vectors)

    def leading(self, count: int) -> np.ndarray:
        """(pixel, component) unit vectors: ``count`` of them, or as many as the images vary in."""
        flat = self.images.reshape(len(self.images), -1)
        if len(flat) >= flat.shape[1]:
            return self.eigenvectors[:, :count]
        # Each component is a mix of the samples.
        vectors = (flat - flat.mean(axis=0, dtype=np.float64)).T @ self.eigenvectors[:, :count]
        return vectors / np.linalg.norm(vectors, axis=0)


@dataclass(frozen=True)
class PCA(Holistic):
    """The leading principal ``components``."""

    late_options: ClassVar[tuple[str, ...]] = ("components",)

    components: int = 400

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> PrincipalComponents:
        return PrincipalComponents.of(prepared, palms)

    def fit_analysed(self, analysis: PrincipalComponents, draw: Draw) -> Matcher:
        return LinearMatcher.of(analysis.images, analysis.leading(self.components))


@dataclass(frozen=True)
class LDA(PCA):
    """Fisher's directions among the leading principal ``components``, each at unit length."""

    components: int = 60

    def fit_analysed(self, analysis: PrincipalComponents, draw: Draw) -> Matcher:
        images, vectors = analysis.images, analysis.leading(self.components)
        reduced = LinearMatcher.of(images, vectors).encode(images)
        return LinearMatcher.of(
            images, vectors @ discriminants(reduced[:, :, None], analysis.palms)
        )
