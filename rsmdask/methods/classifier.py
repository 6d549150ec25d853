"""RSM as a scikit-learn classifier."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from rsmdask.errors import InputError
from rsmdask.imaging.pixels import checked_images
from rsmdask.labels import checked_labels
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.scatter import Basis
from rsmdask.methods.rsm.search import final_tally, largest_batch, search
from rsmdask.methods.rsm.vote import Tally
from rsmdask.threads import one_blas_thread

_FEWEST_PROBES = 200  # worth a thread of their own, which projects the whole gallery again


class RSMClassifier(ClassifierMixin, BaseEstimator):
    """2DPCA, random subsets of its columns, 2DLDA, 1-NN and a majority vote (Rida et al., 2018).

    Parameters
    ----------
    N : columns in each subspace.
    m : 2DLDA directions in each subspace.
    L : subspaces.
    random_state : an integer gives repeat 0 of that seed in `sweep` and `evaluate`.
    n_jobs : threads that share the work; -1 uses every core. It changes no answer.

    Attributes
    ----------
    classes_ : the palms, sorted.
    mean_ : (N1, N2) mean image.
    basis_ : (N2, d) 2DPCA eigenvectors, strongest first.
    subspaces_ : (L, N) columns of ``basis_``.
    directions_ : (L, N1, m) 2DLDA directions of unit length.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((6, 12, 12))
    >>> classifier = RSMClassifier(N=4, m=3, L=20).fit(images, list("aabbcc"))
    >>> classifier.predict(images[[2, 5]] + 0.01).tolist()
    ['b', 'c']
    """

    def __init__(
        self, N: int = 8, m: int = 10, L: int = 500, random_state: Any = 0, n_jobs: int | None = -1
    ) -> None:
        self.N = N
        self.m = m
        self.L = L
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from and enrol (sample, row, col) images ``X`` of the palms ``y``."""
        images, palms = _as_floats(X).copy(), np.asarray(y)
        if palms.shape != (len(images),):
            raise InputError(f"{len(images)} images need as many palms, not shape {palms.shape}.")
        if not len(images):
            raise InputError("There are no images to learn from.")
        checked_labels("palms", y, len(images))
        if palms.dtype.kind == "f":
            check_classification_targets(palms)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        elif seed < 0:
            raise InputError(f"random_state must not be negative, as {seed} is.")
        classes, numbers = np.unique(palms, return_inverse=True)
        with one_blas_thread(), ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as pool:
            ensemble = model.fit(
                images, numbers, self.N, self.m, self.L, int(seed), mapper=pool.map
            )
        self.classes_, self._palms, self._gallery = classes, numbers, images
        self.mean_, self.basis_ = ensemble.basis.mean, ensemble.basis.vectors
        self.subspaces_, self.directions_ = ensemble.subspaces, ensemble.directions
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each probe's palm. Of palms with equal votes, the first to reach that count wins."""
        winners = self._search(X, lambda tally: tally.leaders[:, 0], winners_only=True)
        return self.classes_[winners]

    def votes(self, X: ArrayLike) -> np.ndarray:
        """(probe, palm) counts that sum to L, with the palms in the order of ``classes_``."""
        return self._search(X, lambda tally: tally.votes()[:, 0].astype(int), winners_only=False)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each palm's share of the votes."""
        return self.votes(X) / len(self.subspaces_)

    def _search(
        self, X: ArrayLike, read: Callable[[Tally], np.ndarray], *, winners_only: bool
    ) -> np.ndarray:
        check_is_fitted(self)
        probes = _as_floats(X)
        if probes.shape[1:] != self.mean_.shape:
            raise InputError(
                f"The probes have shape {probes.shape[1:]}, the gallery {self.mean_.shape}. "
                "Resize them alike."
            )
        ensemble = model.Ensemble(Basis(self.mean_, self.basis_), self.subspaces_, self.directions_)
        m = self.directions_.shape[2]

        def vote(batch: np.ndarray) -> np.ndarray:
            tallies = search(
                ensemble, self._gallery, self._palms, batch, [m], winners_only=winners_only
            )
            return read(final_tally(tallies))

        threads = max(1, min(effective_n_jobs(self.n_jobs), len(probes) // _FEWEST_PROBES))
        at_once = threads * largest_batch(self.mean_.shape, len(self.classes_), 1)
        batches = np.array_split(probes, threads * max(1, -(-len(probes) // at_once)))
        with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(vote, batches)))


def _as_floats(images: ArrayLike) -> np.ndarray:
    checked = checked_images(images)
    return checked.astype(np.result_type(checked.dtype, np.float32), copy=False)
