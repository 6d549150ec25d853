"""Each method's rank-1 search as one would write it on scikit-learn, FAISS or NumPy.

A peer learns from prepared (sample, ...) gallery images and their palms, and gives a function
from prepared probes to palms. Where a library has no part of a method, the peer gets rsmdask's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy_codes
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoLars
from sklearn.neighbors import NearestNeighbors

from rsmdask.methods.codes.definitions import Code
from rsmdask.methods.contract import Draw, best_per_palm
from rsmdask.methods.holistic import regression, vectors

Predict = Callable[[np.ndarray], np.ndarray]


class Peer(NamedTuple):
    name: str
    fit: Callable[[Any, np.ndarray, np.ndarray], Predict]  # method, gallery, palms
    pairs: int  # of probes and gallery samples that are enough to time it


def peer_of(method: object) -> Peer:
    for kind, peer in (
        (vectors.PCA, Peer("scikit-learn", pca, 10**7)),
        (vectors.LDA, Peer("scikit-learn", lda, 10**7)),
        (regression.LRC, Peer("NumPy", lrc, 10**7)),
        (regression.SRC, Peer("scikit-learn", src, 10**4)),
        (Code, Peer("NumPy", code, 5 * 10**4)),
    ):
        if isinstance(method, kind):
            return peer
    return Peer("scikit-learn", templates, 2 * 10**6)


def pca(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    reduce = _principal(gallery, method.components)
    return _nearest(reduce, gallery, palms)


def lda(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    reduce = _principal(gallery, method.components)
    directions = LinearDiscriminantAnalysis().fit(reduce(gallery), palms).scalings_
    directions /= np.linalg.norm(directions, axis=0)
    return _nearest(lambda images: reduce(images) @ directions, gallery, palms)


def templates(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    """1-NN on the method's own templates, in float32."""
    encode = method.fit(gallery, palms, Draw()).encode
    return _nearest(lambda images: _flat(encode(images)), gallery, palms)


def lrc(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    """One batched QR, and one matrix product for all palms. Each has as many samples."""
    by_palm = _flat(gallery)[np.argsort(palms, kind="stable")]
    bases = np.linalg.qr(by_palm.reshape(palms.max() + 1, -1, by_palm.shape[1]).mT)[0].mT
    stacked = bases.reshape(by_palm.shape)

    def predict(probes: np.ndarray) -> np.ndarray:
        along = (stacked @ _flat(probes).T).reshape(len(bases), -1, len(probes))
        return np.einsum("cbp,cbp->pc", along, along).argmax(axis=1)

    return predict


def src(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    samples = np.asfortranarray(method.encode(gallery).T)
    lasso = LassoLars(method.penalty / len(samples), fit_intercept=False, precompute=False)

    def nearest(probe: np.ndarray) -> int:
        weights = lasso.fit(samples, probe).coef_
        used = np.unique(palms[weights != 0])
        parts = (samples[:, palms == palm] @ weights[palms == palm] for palm in used)
        return used[np.argmin([np.linalg.norm(probe - part) for part in parts])]

    return lambda probes: np.array([nearest(probe) for probe in method.encode(probes)])


def code(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    def predict(probes: np.ndarray) -> np.ndarray:
        scores = numpy_codes.score(method, probes, gallery, batch=max(1, 2000 // len(gallery)))
        return best_per_palm(scores, palms).argmax(axis=1)

    return predict


def _principal(gallery: np.ndarray, components: int) -> Predict:
    """By the faster exact solver. The default one is randomised here, and changes answers."""
    flat = _flat(gallery)
    solver = "covariance_eigh" if 2 * len(flat) > flat.shape[1] else "full"
    fitted = PCA(min(components, len(flat) - 1, flat.shape[1]), svd_solver=solver).fit(flat)
    return lambda images: fitted.transform(_flat(images))


def _nearest(features: Predict, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    fitted = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(features(gallery))
    return lambda probes: palms[fitted.kneighbors(features(probes), return_distance=False)[:, 0]]


def _flat(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32, copy=False)
