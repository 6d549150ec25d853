"""The paper's RSM against FAISS and scikit-learn, on equal cores.

    python scripts/benchmark_rsm.py run NIR.zarr TONGJI.zarr --cores 1
    python scripts/benchmark_rsm.py grid NIR.zarr TONGJI.zarr --cores 1

`run` is fit + predict at N=8, m=10, L=500 and train=2, from prepared images. `grid` is one repeat
of the paper's grid through `rsmdask.sweep`, from the store; the peer gets the L axis free.
"""

import argparse
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import dask
import numpy as np
import xarray as xr
from peers import Nearest, faiss_nearest, peer_columns, peer_features, peer_vote, sklearn_nearest
from threadpoolctl import threadpool_info, threadpool_limits

import rsmdask
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.method import RSM
from rsmdask.methods.rsm.scatter import analyse

ROUNDS = 3
SIZES = range(2, 31, 2)
SAMPLED_SUBSPACES = 2  # of the peer's 500, in each of the 225 cells


@dataclass
class Work:
    gallery: np.ndarray
    palms: np.ndarray
    probes: np.ndarray

    @classmethod
    def of(cls, dataset: xr.Dataset) -> "Work":
        images, palms = RSM().prepare(dataset.image.values[:, 0]), renumbered(dataset.palm.values)
        enrolled = place_in_palm(palms) < 2
        return cls(images[enrolled], palms[enrolled], images[~enrolled])


def timed(function: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def run_peer(nearest: Nearest, work: Work, cores: int) -> np.ndarray:
    """A share of the probes on each core, which suits both peers better than their own threads."""
    with ThreadPoolExecutor(cores, initializer=threadpool_limits, initargs=(1,)) as pool:
        ensemble = model.fit(work.gallery, work.palms, N=8, m=10, L=500, seed=0, mapper=pool.map)
        vote = partial(peer_vote, nearest, ensemble, work.gallery, work.palms)
        return np.concatenate(list(pool.map(vote, np.array_split(work.probes, cores))))


def race_one_run(dataset: xr.Dataset, cores: int) -> str:
    """The sides take turns, and each one's best time counts."""
    work = Work.of(dataset)
    classifier = rsmdask.RSMClassifier(n_jobs=cores)
    sides = {
        "rsmdask": lambda: classifier.fit(work.gallery, work.palms).predict(work.probes),
        "FAISS": partial(run_peer, faiss_nearest, work, cores),
        "scikit-learn": partial(run_peer, sklearn_nearest, work, cores),
    }
    seconds, answers = dict.fromkeys(sides, np.inf), {}
    for side, run in [*sides.items()] * ROUNDS:
        taken, answers[side] = timed(run)
        seconds[side] = min(seconds[side], taken)
    ours = seconds.pop("rsmdask")
    return f"rsmdask {ours:.2f} s; " + "; ".join(
        f"{peer} {taken:.2f} s, {taken / ours:.1f}x, "
        f"{np.sum(answers[peer] == answers['rsmdask'])} of {len(work.probes)} answers equal"
        for peer, taken in seconds.items()
    )


def race_grid(dataset: xr.Dataset, cores: int) -> str:
    sweep = partial(rsmdask.sweep, dataset, m=SIZES, repeats=1)
    with dask.config.set(num_workers=cores):
        sweep(N=8, L=2)  # loads the compiled code
        ours, _ = timed(partial(sweep, N=SIZES, L=range(20, 501, 20)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    theirs = estimate_faiss_grid(Work.of(dataset)) / cores
    return (
        f"rsmdask {ours:.1f} s, {peak:.2f} GB at most; FAISS {theirs:.0f} s, {theirs / ours:.1f}x "
        f"(estimated from {SAMPLED_SUBSPACES} subspaces of each cell)"
    )


def estimate_faiss_grid(work: Work) -> float:
    """Projection and search alone: the peer is not charged for reading, training or voting."""
    basis, scatter = analyse(work.gallery, work.palms)
    ensembles = {N: model.train(basis, scatter, N, 30, SAMPLED_SUBSPACES, seed=0) for N in SIZES}
    sides = [peer_columns(ensembles[2], images) for images in (work.gallery, work.probes)]

    def search(subspace: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return faiss_nearest(*(peer_features(columns, subspace, directions) for columns in sides))

    total = 0.0
    for ensemble, m in product(ensembles.values(), SIZES):
        sample = zip(ensemble.subspaces, ensemble.directions[:, :, :m], strict=True)
        total += 500 * min(timed(partial(search, *subspace))[0] for subspace in sample)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("race", choices=["run", "grid"])
    parser.add_argument("stores", nargs="+", type=Path, metavar="DATA.zarr")
    parser.add_argument("--cores", type=int, default=1)
    arguments = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    race = race_one_run if arguments.race == "run" else race_grid
    import sklearn.neighbors  # noqa: F401 (so that the thread limit covers its libraries)

    with threadpool_limits(1):
        print(
            "BLAS:",
            *(each.get("architecture") for each in threadpool_info() if each["user_api"] == "blas"),
        )
        for store in arguments.stores:
            print(f"{store.name}: {race(rsmdask.open_dataset(store), arguments.cores)}", flush=True)


if __name__ == "__main__":
    main()
