"""The paper's RSM as one would write it on FAISS or scikit-learn. It gets rsmdask's training."""

import os
from collections.abc import Callable, Iterable
from importlib import import_module

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

import rsmdask
from benchmarks.timing import on_one_core

# FAISS ships an old OpenBLAS that falls back to SSE on processors it does not know, which makes it
# up to four times slower. Give it the kernels that NumPy's OpenBLAS chose.
for library in threadpool_info():
    if library.get("architecture"):
        os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])
faiss = import_module("faiss")

SAMPLED_SUBSPACES = 2  # where the peer's time is estimated

Nearest = Callable[[np.ndarray, np.ndarray], np.ndarray]


def faiss_nearest(gallery: np.ndarray, probes: np.ndarray) -> np.ndarray:
    index = faiss.IndexFlatL2(gallery.shape[1])
    index.add(gallery)
    return index.search(probes, 1)[1][:, 0]


def sklearn_nearest(gallery: np.ndarray, probes: np.ndarray) -> np.ndarray:
    neighbours = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(gallery)
    return neighbours.kneighbors(probes, return_distance=False)[:, 0]


class PeerRSM:
    """Learns from prepared (sample, row, col) images, and their palms numbered from 0."""

    def __init__(
        self, gallery: np.ndarray, palms: np.ndarray, N: int = 8, m: int = 10, L: int = 500
    ) -> None:
        fitted = rsmdask.RSMClassifier(N, m, L).fit(gallery, palms)
        self.mean, self.basis = fitted.mean_.astype(np.float32), fitted.basis_.astype(np.float32)
        self.subspaces, self.directions = fitted.subspaces_, fitted.directions_.astype(np.float32)
        self.gallery, self.palms = gallery, palms

    def columns(self, images: np.ndarray) -> np.ndarray:
        """2DPCA once for all subspaces: (sample, d, row)."""
        return np.ascontiguousarray(((images.astype(np.float32) - self.mean) @ self.basis).mT)

    def features(self, columns: np.ndarray, subspace: int, m: int | None = None) -> np.ndarray:
        """One gather and one matrix product: (sample, N * m)."""
        chosen = columns.take(self.subspaces[subspace], axis=1).reshape(-1, columns.shape[2])
        directions = np.ascontiguousarray(self.directions[subspace, :, :m])
        return (chosen @ directions).reshape(len(columns), -1)

    def predict(self, nearest: Nearest, probes: np.ndarray) -> np.ndarray:
        """Each probe's winning palm."""
        sides, rows = (self.columns(self.gallery), self.columns(probes)), np.arange(len(probes))
        votes = np.zeros((len(probes), self.palms.max() + 1), np.int16)
        winners, lead = np.zeros(len(probes), int), np.zeros(len(probes), np.int16)
        for subspace in range(len(self.subspaces)):
            ballots = self.palms[nearest(*(self.features(side, subspace) for side in sides))]
            votes[rows, ballots] = count = votes[rows, ballots] + 1
            winners, lead = np.where(count > lead, ballots, winners), np.maximum(count, lead)
        return winners


def faiss_subspace_seconds(
    gallery: np.ndarray, palms: np.ndarray, probes: np.ndarray, N: Iterable[int], m: Iterable[int]
) -> float:
    """Of one core to project and search one subspace at each N and m: the faster of a few."""

    def search(directions: int, subspace: int) -> None:
        faiss_nearest(*(peer.features(side, subspace, directions) for side in sides))

    total, sampled = 0.0, range(SAMPLED_SUBSPACES)
    for size in N:
        peer = PeerRSM(gallery, palms, size, max(m), SAMPLED_SUBSPACES)
        sides = peer.columns(gallery), peer.columns(probes)
        for directions in m:
            total += min(on_one_core(search, directions, subspace)[1] for subspace in sampled)
    return total
