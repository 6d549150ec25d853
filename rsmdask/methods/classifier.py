"""RSM as a scikit-learn classifier."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.imaging.pixels import checked_images
from rsmdask.labels import checked_labels
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.scatter import Basis, analyse
from rsmdask.methods.rsm.search import final_tally, largest_batch, search
from rsmdask.methods.rsm.vote import Tally
from rsmdask.threads import one_blas_thread

_FEWEST_PROBES = 200  # worth a thread of their own, which projects the whole gallery again


class RSMClassifier(ClassifierMixin, BaseEstimator):
    """2DPCA, random subsets of its columns, 2DLDA, 1-NN and a majority vote (Rida et al., 2018).

    It takes images as a (sample, row, col) array, or as the (sample, pixel) table that
    scikit-learn's transformers pass on. Both give the same answers.

    Parameters
    ----------
    N : int, default 8
        The number of columns in each subspace.
    m : int, default 10
        The number of 2DLDA directions in each subspace.
    L : int, default 500
        The number of subspaces.
    random_state : int, RandomState or None, default 0
        An integer gives repeat 0 of that seed in `sweep` and `evaluate`.
    n_jobs : int or None, default -1
        The threads that share the work; -1 uses every core. It changes no answer.
    image_shape : (int, int), optional
        The (row, col) shape of the images in a table. Without it, they are square if their pixels
        make a square, and otherwise one row high. Such a table may hold any features, so N and m
        are then lowered to what it allows. For images of a known shape, too large an N or m is an
        error.

    Attributes
    ----------
    classes_ : ndarray of shape (palm,)
        The palms, sorted.
    n_features_in_ : int
        The number of pixels in an image.
    feature_names_in_ : ndarray of shape (pixel,)
        The table's column names, if it had any.
    mean_ : ndarray of shape (row, col)
        The mean image.
    basis_ : ndarray of shape (col, d)
        The 2DPCA eigenvectors, strongest first.
    subspaces_ : ndarray of shape (L, N)
        The columns of ``basis_`` in each subspace.
    directions_ : ndarray of shape (L, row, m)
        The 2DLDA directions, of unit length.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((6, 12, 12))
    >>> classifier = RSMClassifier(N=4, m=3, L=20).fit(images, list("aabbcc"))
    >>> classifier.predict(images[[2, 5]] + 0.01).tolist()
    ['b', 'c']
    """

    def __init__(
        self,
        N: int = 8,
        m: int = 10,
        L: int = 500,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        self.N = N
        self.m = m
        self.L = L
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.image_shape = image_shape

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the images, and enrol them.

        Parameters
        ----------
        X : array-like of shape (sample, row, col) or (sample, pixel)
            The images.
        y : array-like of shape (sample,)
            The palm of each image.

        Returns
        -------
        RSMClassifier
            Itself, fitted.
        """
        images = self._checked(X, reset=True).copy()
        classes, palms = np.unique(_checked_palms(y, len(images)), return_inverse=True)
        is_shape_known = images.ndim == 3 or self.image_shape is not None
        images = _in_shape(images, self._shape_of(images))

        N, m = whole_number("N", self.N, 1), whole_number("m", self.m, 1)
        if not is_shape_known:
            N, m = min(N, images.shape[2]), min(m, images.shape[1])
        model.check_sizes(images.shape[1:], N, m, self.L)
        with one_blas_thread(), ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as pool:
            basis, scatter = analyse(images, palms)
            N = N if is_shape_known else min(N, basis.rank)
            mapper = partial(_map_in_threads, pool)
            ensemble = model.train(basis, scatter, N, m, self.L, self._seed(), mapper=mapper)

        self.classes_, self._palms, self._gallery = classes, palms, images
        self.mean_, self.basis_ = basis.mean, basis.vectors
        self.subspaces_, self.directions_ = ensemble.subspaces, ensemble.directions
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Identify each probe. Of palms with equal votes, the first to reach that count wins.

        Parameters
        ----------
        X : array-like of shape (probe, row, col) or (probe, pixel)
            The probes.

        Returns
        -------
        ndarray of shape (probe,)
            Each probe's palm.
        """
        winners = self._search(X, lambda tally: tally.leaders[:, 0], winners_only=True)
        return self.classes_[winners]

    def votes(self, X: ArrayLike) -> np.ndarray:
        """Count the subspaces that vote for each palm.

        Parameters
        ----------
        X : array-like of shape (probe, row, col) or (probe, pixel)
            The probes.

        Returns
        -------
        ndarray of shape (probe, palm)
            Counts that sum to L, with the palms in the order of ``classes_``.
        """
        return self._search(X, lambda tally: tally.votes()[:, 0].astype(int), winners_only=False)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give each palm's share of the votes.

        Parameters
        ----------
        X : array-like of shape (probe, row, col) or (probe, pixel)
            The probes.

        Returns
        -------
        ndarray of shape (probe, palm)
            Shares that sum to 1, with the palms in the order of ``classes_``.
        """
        return self.votes(X) / len(self.subspaces_)

    def _checked(self, X: ArrayLike, *, reset: bool) -> np.ndarray:
        """``X`` as floats, in the shape that it came in. ``reset`` notes its features."""
        if _is_table(X):
            with _as_input_error():
                return _as_floats(validate_data(self, X, reset=reset))
        images = checked_images(X)
        if reset:
            table = images.reshape(len(images), math.prod(images.shape[1:]))
            validate_data(self, table, skip_check_array=True)
        return _as_floats(images)

    def _shape_of(self, images: np.ndarray) -> tuple[int, ...]:
        if self.image_shape is not None:
            if np.shape(self.image_shape) != (2,):
                raise InputError(f"image_shape must be (rows, cols), not {self.image_shape!r}.")
            return tuple(whole_number("image_shape", side, 1) for side in self.image_shape)
        if images.ndim == 3:
            return images.shape[1:]
        pixels = images.shape[1]
        if (side := math.isqrt(pixels)) ** 2 == pixels:
            return side, side
        if pixels > model.LONGEST_SIDE:
            raise InputError(f"{pixels} pixels make no square. Give image_shape=(rows, cols).")
        return 1, pixels

    def _seed(self) -> int:
        if not isinstance(self.random_state, int | np.integer):
            return check_random_state(self.random_state).randint(2**31, dtype=np.int64)
        if self.random_state < 0:
            raise InputError(f"random_state must not be negative, as {self.random_state} is.")
        return int(self.random_state)

    def _search(
        self, X: ArrayLike, read: Callable[[Tally], np.ndarray], *, winners_only: bool
    ) -> np.ndarray:
        check_is_fitted(self)
        probes = _in_shape(self._checked(X, reset=False), self.mean_.shape)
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
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(_map_in_threads(pool, vote, batches))


def _map_in_threads(
    pool: ThreadPoolExecutor, function: Callable[[Any], np.ndarray], batches: Iterable[Any]
) -> list[np.ndarray]:
    return list(pool.map(one_blas_thread()(function), batches))


def _is_table(X: ArrayLike) -> bool:
    """Whether scikit-learn should check it. Images, even unequal or masked ones, are ours to."""
    try:
        return np.asarray(X).ndim < 3 and not isinstance(X, np.ma.MaskedArray)
    except ValueError:
        return False


def _as_floats(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)


def _in_shape(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(sample, row, col) images, from a table or from images that must have that shape."""
    if images.shape[1:] == (math.prod(shape),):
        return checked_images(images.reshape(len(images), *shape))
    if images.shape[1:] != shape:
        raise InputError(
            f"The images have shape {images.shape[1:]}, not {shape}. Resize them alike."
        )
    return images


def _checked_palms(y: ArrayLike, count: int) -> np.ndarray:
    with _as_input_error():
        palms = column_or_1d(y, warn=True)
    if len(palms) != count:
        raise InputError(f"{count} images need as many palms, not {len(palms)}.")
    if count < 2:
        raise InputError(f"Learning takes two images or more, not {count} sample(s).")
    # As given, where possible: an array of text would hide a NaN or a number among the labels.
    checked_labels("palms", y if np.asarray(y).ndim == 1 else palms, count)
    if palms.dtype.kind == "f":
        with _as_input_error():
            check_classification_targets(palms)
    return palms


@contextlib.contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
