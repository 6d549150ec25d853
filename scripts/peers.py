"""The paper's RSM as one would write it on FAISS or scikit-learn, for the benchmarks to race."""

import os
from collections.abc import Callable
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_info

from rsmdask.methods.rsm.model import Ensemble

# FAISS ships an old OpenBLAS that falls back to SSE on processors it does not know, which makes it
# up to four times slower. Give it the kernels that NumPy's OpenBLAS chose.
for library in threadpool_info():
    if library.get("architecture"):
        os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])
faiss = import_module("faiss")

Nearest = Callable[[np.ndarray, np.ndarray], np.ndarray]


def faiss_nearest(gallery: np.ndarray, probes: np.ndarray) -> np.ndarray:
    index = faiss.IndexFlatL2(gallery.shape[1])
    index.add(gallery)
    return index.search(probes, 1)[1][:, 0]


def sklearn_nearest(gallery: np.ndarray, probes: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    neighbours = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(gallery)
    return neighbours.kneighbors(probes, return_distance=False)[:, 0]


def peer_columns(ensemble: Ensemble, images: np.ndarray) -> np.ndarray:
    """2DPCA once for all subspaces, in float32: (sample, d, N1)."""
    centred = images.astype(np.float32) - ensemble.basis.mean.astype(np.float32)
    return np.ascontiguousarray((centred @ ensemble.basis.vectors.astype(np.float32)).mT)


def peer_features(columns: np.ndarray, subspace: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """One gather and one matrix product: (sample, N * m)."""
    chosen = columns.take(subspace, axis=1).reshape(-1, columns.shape[2])
    return (chosen @ directions.astype(np.float32)).reshape(len(columns), -1)


def peer_vote(
    nearest: Nearest, ensemble: Ensemble, gallery: np.ndarray, palms: np.ndarray, probes: np.ndarray
) -> np.ndarray:
    """Each probe's winning palm. ``palms`` are numbers from 0."""
    sides = [peer_columns(ensemble, images) for images in (gallery, probes)]
    rows = np.arange(len(probes))
    votes = np.zeros((len(probes), palms.max() + 1), np.int16)
    winners, lead = np.zeros(len(probes), int), np.zeros(len(probes), np.int16)
    for subspace in zip(ensemble.subspaces, ensemble.directions, strict=True):
        ballots = palms[nearest(*(peer_features(columns, *subspace) for columns in sides))]
        votes[rows, ballots] = count = votes[rows, ballots] + 1
        winners, lead = np.where(count > lead, ballots, winners), np.maximum(count, lead)
    return winners
