"""The two passes over a gallery that serve every N, m, L and repeat.

Each pass is a float64 sum over fixed blocks of palms in a fixed order, so where and when a block
is computed cannot change a bit.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from rsmdask.errors import InputError
from rsmdask.labels import renumbered

NEGLIGIBLE = 1e-10  # of the largest eigenvalue

_BLOCK_PALMS = 128
_ROUNDING = 1e-13  # of a pixel's value: less variation is only the rounding of the mean


@dataclass(frozen=True)
class Moments:
    """The count, mean (N1, N2) and summed image covariance (N2, N2) of some images."""

    count: int
    mean: np.ndarray
    covariance: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        shift = other.mean - self.mean
        cross = shift.T @ shift * (self.count * other.count / count)
        mean = self.mean + shift * (other.count / count)
        return Moments(count, mean, self.covariance + other.covariance + cross)


@dataclass(frozen=True)
class Basis:
    """2DPCA: the mean image (N1, N2) and the eigenvectors R (N2, d), strongest first."""

    mean: np.ndarray
    vectors: np.ndarray

    @property
    def rank(self) -> int:
        return self.vectors.shape[1]

    def project(self, images: np.ndarray) -> np.ndarray:
        """Equation 2, from (sample, N1, N2) to the columns of Y: (d, sample, N1)."""
        rows = (images - self.mean).reshape(-1, len(self.vectors))
        return (self.vectors.T @ rows.T).reshape(self.rank, len(images), len(self.mean))


@dataclass(frozen=True)
class Scatter:
    """Within- and between-palm scatter of each column of Y, (d, N1, N1). They add over columns."""

    within: np.ndarray
    between: np.ndarray

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(self.within + other.within, self.between + other.between)


def palm_blocks(palms: np.ndarray) -> list[np.ndarray]:
    """The samples of each block, palm by palm in the order that the palms first appear."""
    rank = renumbered(palms)
    order = np.argsort(rank, kind="stable")
    cuts = np.searchsorted(rank[order], np.arange(_BLOCK_PALMS, rank.max() + 1, _BLOCK_PALMS))
    return np.split(order, cuts)


def block_moments(images: np.ndarray) -> Moments:
    mean = images.mean(axis=0, dtype=np.float64)
    rows = (images - mean).reshape(-1, images.shape[2])
    return Moments(len(images), mean, rows.T @ rows)


def principal_basis(moments: Moments) -> Basis:
    """Equation 1: every eigenvector whose eigenvalue is not negligible."""
    values, vectors = np.linalg.eigh(moments.covariance)
    values, vectors = values[::-1], vectors[:, ::-1]
    if values[0] <= moments.count * np.square(_ROUNDING * moments.mean).sum():
        raise InputError("The enrolled images are all the same, so there is nothing to learn.")
    return Basis(moments.mean, with_fixed_signs(vectors[:, values > NEGLIGIBLE * values[0]]))


def block_scatter(basis: Basis, images: np.ndarray, palms: np.ndarray) -> Scatter:
    """Sw and Sb of equation 3 for one of `palm_blocks`."""
    starts = np.flatnonzero(np.r_[True, palms[1:] != palms[:-1]])
    counts = np.diff(starts, append=len(palms))
    columns = basis.project(images)
    means = np.add.reduceat(columns, starts, axis=1) / counts[:, None]
    within = columns - np.repeat(means, counts, axis=1)
    between = means * np.sqrt(counts)[:, None]
    return Scatter(within.mT @ within, between.mT @ between)


def analyse(images: np.ndarray, palms: np.ndarray) -> tuple[Basis, Scatter]:
    """Both passes over (sample, N1, N2) images, in one process."""
    blocks = palm_blocks(palms)
    basis = principal_basis(reduce(Moments.__add__, (block_moments(images[b]) for b in blocks)))
    parts = (block_scatter(basis, images[block], palms[block]) for block in blocks)
    return basis, reduce(Scatter.__add__, parts)


def with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Turn each column so that its entry of largest magnitude is positive."""
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=-2, keepdims=True), axis=-2)
    return np.ascontiguousarray(np.where(largest < 0, -vectors, vectors))
