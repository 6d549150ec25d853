"""The paper's RSM against FAISS and scikit-learn."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers import Nearest, faiss_nearest, peer_columns, peer_features, peer_vote, sklearn_nearest
from threadpoolctl import threadpool_limits

import rsmdask
from races.harness import Feature, Race, Timed, command, cores, emptying, seconds_of
from races.inputs import Input
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.method import RSM
from rsmdask.methods.rsm.scatter import analyse

SAMPLED_SUBSPACES = 2  # of the peer's L, in each cell of a grid
MOST_PAIRS = 10**7  # of probes and gallery samples that scikit-learn is raced on


class Work(NamedTuple):
    """Prepared images."""

    gallery: np.ndarray
    palms: np.ndarray
    probes: np.ndarray

    @classmethod
    def of(cls, given: Input) -> "Work":
        images, split = RSM().prepare(given.images), given.split
        return cls(images[split.gallery], split.palms, images[split.probes])


def one_run(given: Input, _: Path) -> Iterator[Race]:
    """RSMClassifier's fit and predict at N=8, m=10 and L=500, from prepared images."""
    work = Work.of(given)
    peers = {"FAISS": partial(run_peer, faiss_nearest, work)}
    if len(work.gallery) * len(work.probes) <= MOST_PAIRS:
        peers["scikit-learn"] = partial(run_peer, sklearn_nearest, work)

    def ours() -> np.ndarray:
        return rsmdask.RSMClassifier(L=500).fit(work.gallery, work.palms).predict(work.probes)

    yield Race("Python: fit, predict", ours, peers, warm_up=ours)


def run_peer(nearest: Nearest, work: Work) -> np.ndarray:
    """A share of the probes on each core, which suits both peers better than their own threads."""
    nearest(*np.zeros((2, 1, 1), np.float32))  # loads its libraries, for the limit to cover
    pool = ThreadPoolExecutor(cores(), initializer=threadpool_limits, initargs=(1,))
    with threadpool_limits(1), pool:
        ensemble = model.fit(work.gallery, work.palms, N=8, m=10, L=500, seed=0, mapper=pool.map)
        vote = partial(peer_vote, nearest, ensemble, work.gallery, work.palms)
        return np.concatenate(list(pool.map(vote, np.array_split(work.probes, cores()))))


def sweep(given: Input, folder: Path) -> Iterator[Race]:
    """One repeat of N in 4 and 16, m in 2..20 and L in 20..100, from the store."""
    N, m, L = (4, 16), range(2, 21, 2), 100
    yield sweep_race(given, N, m, L)
    if len(given.split.gallery) + len(given.split.probes) == len(given.palms):
        out = folder / "sweep.zarr"
        grid = f"-N 4,16 -m 2:20:2 -L 20:{L}:20 --repeats 1 --train {given.train}".split()
        yield Race(
            "command: sweep",
            partial(command, "sweep", given.store, out, *grid),
            {"FAISS": partial(estimate_faiss_grid, given, N, m, L)},
            before=emptying(out),
        )


def grid(given: Input, _: Path) -> Iterator[Race]:
    """One repeat of the paper's grid: N and m in 2..30 and L in 20..500, from the store."""
    yield sweep_race(given, range(2, 31, 2), range(2, 31, 2), 500)


def sweep_race(given: Input, N: Sequence[int], m: Sequence[int], L: int) -> Race:
    dataset = given.dataset.isel(sample=np.union1d(given.split.gallery, given.split.probes))
    ours = partial(rsmdask.sweep, dataset, m=m, train=given.train, repeats=1)
    return Race(
        "Python: sweep",
        partial(ours, N=N, L=range(20, L + 1, 20)),
        {"FAISS": partial(estimate_faiss_grid, given, N, m, L)},
        warm_up=partial(ours, N=N[0], L=2),
    )


def estimate_faiss_grid(given: Input, N: Sequence[int], m_values: Sequence[int], L: int) -> Timed:
    """Projection and search alone: the peer is not charged for reading, training or voting.

    It gets the L axis free, and is taken to scale perfectly over the cores.
    """
    work = Work.of(given)
    basis, scatter = analyse(work.gallery, work.palms)
    ensembles = [model.train(basis, scatter, n, max(m_values), SAMPLED_SUBSPACES, 0) for n in N]
    sides = [peer_columns(ensembles[0], images) for images in (work.gallery, work.probes)]

    def search(subspace: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return faiss_nearest(*(peer_features(columns, subspace, directions) for columns in sides))

    total = 0.0
    with threadpool_limits(1):
        for ensemble, m in product(ensembles, m_values):
            sample = zip(ensemble.subspaces, ensemble.directions[:, :, :m], strict=True)
            total += L * min(seconds_of(partial(search, *subspace)) for subspace in sample)
    return Timed(total / cores(), is_estimate=True)


FEATURES = [
    Feature("rsm", one_run),
    Feature("sweep", sweep),
    Feature("grid", grid, inputs=["usual"], is_long=True),
]
