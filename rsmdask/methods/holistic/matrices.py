"""2DPCA, 2DLDA and 2DLPP, which map each row or each column of an image by itself."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import sparse

from rsmdask.errors import InputError
from rsmdask.methods.contract import Draw, Matcher
from rsmdask.methods.holistic.projection import Holistic, LinearMatcher, blocks, distances
from rsmdask.methods.rsm.directions import discriminant_directions
from rsmdask.methods.rsm.scatter import (
    NEGLIGIBLE,
    Moments,
    Scatter,
    analyse,
    block_moments,
    principal_basis,
)

Analysis = tuple[np.ndarray, ...]  # the training images, then directions, strongest first


@dataclass(frozen=True)
class PCA2D(Holistic):
    """The leading ``components`` of the image covariance, applied to each row."""

    late_options: ClassVar[tuple[str, ...]] = ("components",)

    components: int = 24

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> Analysis:
        return prepared, principal_axes(prepared)

    def fit_analysed(self, analysis: Analysis, draw: Draw) -> Matcher:
        images, axes = analysis
        return LinearMatcher.of(images, axes[:, : self.components])


@dataclass(frozen=True)
class LDA2D(Holistic):
    """RSM's 2DLDA on the whole image: the leading ``components``, applied to each column."""

    late_options: ClassVar[tuple[str, ...]] = ("components",)

    components: int = 10

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> Analysis:
        return prepared, discriminants(prepared, palms)

    def fit_analysed(self, analysis: Analysis, draw: Draw) -> Matcher:
        images, directions = analysis
        return LinearMatcher.of(images, directions[:, : self.components], by_column=True)


@dataclass(frozen=True)
class LPP2D(Holistic):
    """Hu et al. (2007): the ``components`` that keep each image nearest its ``neighbours``."""

    late_options: ClassVar[tuple[str, ...]] = ("components",)

    components: int = 12
    neighbours: int = 1

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> Analysis:
        axes = principal_axes(prepared)
        features = LinearMatcher.of(prepared, axes).encode(prepared)
        affinity = _heat_kernel_graph(features, min(self.neighbours, len(features) - 1))
        shape = (-1, axes.shape[1])
        weighted = affinity.sum(axis=1)[:, None] * features
        degree = features.reshape(shape).T @ weighted.reshape(shape)
        laplacian = features.reshape(shape).T @ (weighted - affinity @ features).reshape(shape)
        # The least ratio of Laplacian to degree is the greatest of degree to Laplacian.
        return prepared, axes, _greatest_ratios(degree, laplacian)

    def fit_analysed(self, analysis: Analysis, draw: Draw) -> Matcher:
        images, axes, directions = analysis
        return LinearMatcher.of(images, axes @ directions[:, : self.components])


def principal_axes(images: np.ndarray) -> np.ndarray:
    """(col, d) eigenvectors of the image covariance of (sample, row, col) images."""
    parts = (block_moments(images[block]) for block in blocks(len(images)))
    return principal_basis(reduce(Moments.__add__, parts)).vectors


def discriminants(images: np.ndarray, palms: np.ndarray) -> np.ndarray:
    """(row, row) Fisher directions for the columns of the images; a useless one is zero."""
    scatter = analyse(images, palms)[1]
    between, within = scatter.between.sum(axis=0), scatter.within.sum(axis=0)
    if within.trace() <= NEGLIGIBLE * between.trace():  # it would be plain PCA under LDA's name
        raise InputError(
            "LDA learns how a palm's samples differ, and no palm has two different training "
            "samples. Raise train, learn from another data set with fit_on, or use pca."
        )
    return _greatest_ratios(between, within)


def _greatest_ratios(wide: np.ndarray, narrow: np.ndarray) -> np.ndarray:
    whole = np.zeros((1, 1), np.intp)
    return discriminant_directions(Scatter(narrow[None], wide[None]), whole, len(wide))[0]


def _heat_kernel_graph(features: np.ndarray, neighbours: int) -> sparse.csr_array:
    """Link two samples if either is among the other's nearest; the mean link sets the width."""
    count = len(features)
    nearest, squares = np.empty((count, neighbours), np.intp), np.empty((count, neighbours))
    for block in blocks(count):
        apart = distances(features[block], features)
        np.fill_diagonal(apart[:, block], np.inf)
        for nth in range(neighbours):  # ties go to the earlier sample
            nearest[block, nth] = apart.argmin(axis=1)
            found = np.arange(len(apart)), nearest[block, nth]
            squares[block, nth], apart[found] = apart[found] ** 2, np.inf
    weights = np.exp(-squares / (squares.mean() or 1))
    links = np.arange(count).repeat(neighbours), nearest.ravel()
    graph = sparse.csr_array((weights.ravel(), links), shape=(count, count))
    return graph.maximum(graph.T)
