"""The paper's RSM behind the method contract."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.imaging.resize import shrink
from rsmdask.methods import packing
from rsmdask.methods.contract import Draw, Matcher, Method, NestedSearch, SearchCost
from rsmdask.methods.rsm import embedding, model, scatter
from rsmdask.methods.rsm.matcher import SubspaceMatcher, SubspaceShortlistMatcher
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.search import search

Analysis = tuple[scatter.Basis, scatter.Scatter]

TUNED_SIZES = range(2, 31, 2)  # the paper's choices of N and m


@dataclass(frozen=True)
class SubspaceMethod(Method):
    """The RSM family: any `prepare` that gives (sample, N1, N2) matrices, then RSM.

    Parameters
    ----------
    N
        The columns in each subspace.
    m
        The 2DLDA directions in each subspace.
    L
        The number of subspaces.

    Examples
    --------
    >>> import rsmdask
    >>> class Gradients(SubspaceMethod):
    ...     def prepare(self, images):
    ...         return np.gradient(images.astype(np.float32), axis=1)
    >>> palms = rsmdask.synth(palms=6, samples=3, size=16)
    >>> rsmdask.sweep(palms, method=Gradients(), L=[5, 20], repeats=1).accuracy.size
    2
    """

    is_random: ClassVar[bool] = True
    late_options: ClassVar[tuple[str, ...]] = ("N", "m", "L")
    nested_option: ClassVar[str | None] = "m"
    ensemble_option: ClassVar[str | None] = "L"
    decides_in_bulk: ClassVar[bool] = True  # each batch projects the gallery again

    N: int = 8
    m: int = 10
    L: int = 500

    def check(self, images: np.ndarray) -> None:
        self._check_sizes(self.prepared_shape(images))

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> Analysis:
        model.check_sizes(prepared.shape[1:], N=1, m=1, L=1)
        return scatter.analyse(prepared, palms)

    def check_analysis(self, analysis: Analysis) -> None:
        basis, _ = analysis
        self._check_sizes(basis.mean.shape)
        model.check_rank(basis, self.N)

    def fit_analysed(self, analysis: Analysis, draw: Draw) -> Matcher:
        ensemble = self._train(analysis, draw)
        return SubspaceMatcher(ensemble, embedding.column_maps(ensemble, analysis[1]))

    def fit_search(self, analysis: Analysis, draw: Draw) -> NestedSearch:
        return SubspaceSearch(self._train(analysis, draw))

    def search_cost(self, images: np.ndarray, samples: int, palms: int, values: int) -> SearchCost:
        (rows, cols), N, m, L = self.prepared_shape(images), self.N, self.m, self.L
        ballot_seconds = (200 + 1.5 * N * m + 25 * values) * 1e-9 * (0.4 + 0.6 * samples / 1000)
        gallery_bytes = 4 * samples * (3 * rows * cols + N * (m + 16 * math.ceil(m / 16)))
        model_bytes = 8 * rows * (4 * rows * cols + L * m)
        probe_bytes = 8 * rows * cols + 2 * values * palms
        return SearchCost(L * ballot_seconds, probe_bytes, gallery_bytes + model_bytes)

    def tuning_grid(self, images: np.ndarray) -> dict[str, list[Any]]:
        rows, cols = self.prepared_shape(images)
        return {
            "N": [N for N in TUNED_SIZES if cols >= N],
            "m": [m for m in TUNED_SIZES if m <= rows],
        }

    def pack(self, prepared: np.ndarray) -> np.ndarray:
        return packing.pack_levels(prepared)

    def unpack(self, packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return packing.unpack_levels(packed, shape)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Matcher:
        return SubspaceShortlistMatcher.from_arrays(arrays)

    def _train(self, analysis: Analysis, draw: Draw) -> Ensemble:
        self.check_analysis(analysis)
        return model.train(*analysis, self.N, self.m, self.L, *draw)

    def _check_sizes(self, shape: tuple[int, ...]) -> None:
        model.check_sizes(shape, self.N, self.m, self.L)


@dataclass(frozen=True)
class SubspaceSearch(NestedSearch):
    """Distances grow by steps in m and votes add up in L, and a settled vote stops counting."""

    ensemble: Ensemble

    def winners(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        palms: np.ndarray,
        values: Sequence[int],
        *groundwork: Any,
    ) -> Iterator[np.ndarray]:
        for tally in search(self.ensemble, gallery, palms, probes, values, winners_only=True):
            yield tally.leaders


@dataclass(frozen=True)
class RSM(SubspaceMethod):
    """Rida et al. (2018): RSM on pixels, shrunk to ``size`` by area averaging."""

    size: int = 32

    def __post_init__(self) -> None:
        whole_number("size", self.size)

    def prepare(self, images: np.ndarray) -> np.ndarray:
        return shrink(images, self.size)

    def prepared_shape(self, images: np.ndarray) -> tuple[int, ...]:
        return tuple(min(self.size, side) for side in images.shape[1:])
