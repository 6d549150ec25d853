"""The other methods' rank-1 search, as one would write it on scikit-learn or NumPy.

A peer learns from prepared gallery images and their palms, and gives a function from prepared
probes to palms. Where a library has no part of a method, the peer gets rsmdask's.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoLars

from benchmarks.peers import sklearn_nearest
from rsmdask.methods import Draw

Predict = Callable[[np.ndarray], np.ndarray]


class Peer(NamedTuple):
    name: str
    fit: Callable[[Any, np.ndarray, np.ndarray], Predict]  # method, gallery, palms
    pairs: int  # of probes and gallery samples that are enough to time it


def pca(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    return nearest(principal(gallery, method.components), gallery, palms)


def lda(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    reduce = principal(gallery, method.components)
    directions = LinearDiscriminantAnalysis().fit(reduce(gallery), palms).scalings_
    directions /= np.linalg.norm(directions, axis=0)
    return nearest(lambda images: reduce(images) @ directions, gallery, palms)


def templates(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    """1-NN on the method's own templates, in float32."""
    encode = method.fit(gallery, palms, Draw()).encode
    return nearest(lambda images: flat(encode(images)), gallery, palms)


def lrc(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    """One batched QR, and one matrix product for all palms. Each has as many samples."""
    by_palm = flat(gallery)[np.argsort(palms, kind="stable")]
    bases = np.linalg.qr(by_palm.reshape(palms.max() + 1, -1, by_palm.shape[1]).mT)[0].mT
    stacked = bases.reshape(by_palm.shape)

    def predict(probes: np.ndarray) -> np.ndarray:
        along = (stacked @ flat(probes).T).reshape(len(bases), -1, len(probes))
        return np.einsum("cbp,cbp->pc", along, along).argmax(axis=1)

    return predict


def src(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    samples = np.asfortranarray(method.encode(gallery).T)
    lasso = LassoLars(method.penalty / len(samples), fit_intercept=False, precompute=False)

    def best_palm(probe: np.ndarray) -> int:
        weights = lasso.fit(samples, probe).coef_
        used = np.unique(palms[weights != 0])
        parts = (samples[:, palms == palm] @ weights[palms == palm] for palm in used)
        return used[np.argmin([np.linalg.norm(probe - part) for part in parts])]

    return lambda probes: np.array([best_palm(probe) for probe in method.encode(probes)])


def hamming(method: Any, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    """On the same (sample, plane, word) bits, with hardware bit counts, at each shift."""
    theirs = np.ascontiguousarray(gallery.transpose(1, 2, 0))[:, :, None]
    margin, batch = (method.shift, method.shift), max(1, 2000 // len(gallery))

    def predict(probes: np.ndarray) -> np.ndarray:
        bits = np.unpackbits(probes.view(np.uint8), axis=2, bitorder="little")
        marked = np.concatenate([bits, np.ones_like(bits[:, :1])], axis=1)  # with the overlap
        padded = np.pad(marked.reshape(len(probes), -1, 32, 32), ((0, 0), (0, 0), margin, margin))
        least = np.full((len(probes), len(gallery)), np.inf, np.float32)
        for row, col in itertools.product(range(2 * method.shift + 1), repeat=2):
            window = padded[:, :, row : row + 32, col : col + 32].reshape(marked.shape)
            words = np.packbits(window, axis=2, bitorder="little").view("<u8")
            ours, cells = words.transpose(1, 2, 0)[..., None], np.float32(window[0, -1].sum())
            for start in range(0, len(probes), batch):
                some = slice(start, start + batch)
                differing = ours[:-1, :, some] ^ theirs
                differing &= ours[-1, :, :1]
                counts = np.bitwise_count(differing).sum(axis=(0, 1), dtype=np.uint16)
                np.minimum(least[some], counts / cells, out=least[some])
        return palms[least.argmin(axis=1)]

    return predict


def principal(gallery: np.ndarray, components: int) -> Predict:
    """By the faster exact solver. The default one is randomised here, and changes answers."""
    rows = flat(gallery)
    solver = "covariance_eigh" if 2 * len(rows) > rows.shape[1] else "full"
    fitted = PCA(min(components, len(rows) - 1, rows.shape[1]), svd_solver=solver).fit(rows)
    return lambda images: fitted.transform(flat(images))


def nearest(features: Predict, gallery: np.ndarray, palms: np.ndarray) -> Predict:
    enrolled = features(gallery)
    return lambda probes: palms[sklearn_nearest(enrolled, features(probes))]


def flat(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32, copy=False)


PEERS = {
    **dict.fromkeys(["lbp", "bsif"], Peer("scikit-learn", templates, 2 * 10**6)),
    **dict.fromkeys(["2dpca", "2dlda", "2dlpp"], Peer("scikit-learn", templates, 10**7)),
    "pca": Peer("scikit-learn", pca, 10**7),
    "lda": Peer("scikit-learn", lda, 10**7),
    "lrc": Peer("NumPy", lrc, 10**7),
    "src": Peer("scikit-learn", src, 10**4),
    **dict.fromkeys(
        ["palmcode", "fusioncode", "compcode", "ordinal", "bocv"], Peer("NumPy", hamming, 5 * 10**4)
    ),
}
