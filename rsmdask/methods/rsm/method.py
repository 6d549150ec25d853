"""The paper's RSM behind the method contract."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rsmdask.imaging.resize import shrink
from rsmdask.methods.contract import Decision, Draw, Matcher, Method
from rsmdask.methods.rsm import embedding, model
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.scatter import Basis, Scatter, analyse
from rsmdask.methods.rsm.search import final_tally, search


@dataclass(frozen=True)
class SubspaceMethod(Method):
    """The RSM family: any `prepare` that gives (sample, N1, N2) matrices, then RSM.

    Repeats share the first steps of `fit`, and `sweep` takes `winners` in place of a matcher.
    """

    is_random: ClassVar[bool] = True

    N: int = 8
    m: int = 10
    L: int = 500

    def fit(self, prepared: np.ndarray, palms: np.ndarray, draw: Draw) -> Matcher:
        model.check_sizes(prepared.shape[1:], self.N, self.m, self.L)
        basis, scatter = analyse(prepared, palms)
        return self.matcher(self.train(basis, scatter, draw), scatter)

    def train(self, basis: Basis, scatter: Scatter, draw: Draw) -> Ensemble:
        return model.train(basis, scatter, self.N, self.m, self.L, *draw)

    def matcher(self, ensemble: Ensemble, scatter: Scatter) -> Matcher:
        return SubspaceMatcher(ensemble, embedding.column_maps(ensemble, scatter))

    def winners(
        self,
        ensemble: Ensemble,
        gallery: np.ndarray,
        palms: np.ndarray,
        probes: np.ndarray,
        m_values: Sequence[int],
    ) -> Iterator[np.ndarray]:
        """The (probe, m) winning palms at L = 1, 2, ... from prepared images."""
        for tally in search(ensemble, gallery, palms, probes, m_values, winners_only=True):
            yield tally.leaders


@dataclass(frozen=True)
class SubspaceMatcher(Matcher):
    """A template is the prepared image: its features in all subspaces are 160 times larger."""

    ensemble: Ensemble
    column_maps: np.ndarray

    def embed(self, templates: np.ndarray) -> np.ndarray:
        return embedding.embed(self.ensemble.basis, self.column_maps, templates)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self.embed(probes) @ self.embed(gallery).T

    def decide(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> Decision:
        m = self.ensemble.directions.shape[2]
        tally = final_tally(search(self.ensemble, gallery, palms, probes, [m], winners_only=False))
        return Decision(tally.leaders[:, 0], tally.votes()[:, 0])


@dataclass(frozen=True)
class RSM(SubspaceMethod):
    """Rida et al. (2018): RSM on pixels, shrunk to ``size`` by area averaging."""

    size: int = 32

    def prepare(self, images: np.ndarray) -> np.ndarray:
        return shrink(images, self.size)

    def prepared_shape(self, images: np.ndarray) -> tuple[int, ...]:
        return tuple(min(self.size, side) for side in images.shape[1:])
