"""The paper's RSM, its sweeps and rsm-robust, against FAISS and scikit-learn."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import rsmdask
from benchmarks.inputs import Input
from benchmarks.peers import (
    Nearest,
    PeerRSM,
    faiss_nearest,
    faiss_subspace_seconds,
    sklearn_nearest,
)
from benchmarks.timing import Feature, Row, Timed, command, cores, emptying, estimate
from rsmdask.methods import RSM, Draw, RobustRSM

PAPER_GRID = {"N": range(2, 31, 2), "m": range(2, 31, 2), "L": range(20, 501, 20)}
SHORT_GRID = {"N": (4, 16), "m": range(2, 21, 2), "L": range(20, 101, 20)}
MOST_PAIRS = 10**7  # of probes and gallery samples for which scikit-learn is run

Sides = tuple[np.ndarray, np.ndarray, np.ndarray]  # the gallery, its palms and the probes


def sides_of(given: Input, prepare: Callable[[np.ndarray], np.ndarray]) -> Sides:
    split = given.split
    return prepare(given.images[split.gallery]), split.palms, prepare(given.images[split.probes])


def on_each_core(function: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> np.ndarray:
    """A share on each core, which suits both peers better than their own threads."""
    pool = ThreadPoolExecutor(cores(), initializer=threadpool_limits, initargs=(1,))
    with threadpool_limits(1), pool:
        return np.concatenate(list(pool.map(function, np.array_split(images, cores()))))


def on_peer(nearest: Nearest, sides: Sides) -> np.ndarray:
    gallery, palms, probes = sides
    return on_each_core(partial(PeerRSM(gallery, palms).predict, nearest), probes)


def one_run(given: Input, _: Path) -> Iterator[Row]:
    """RSMClassifier's fit and predict at N=8, m=10 and L=500, from prepared images."""
    gallery, palms, probes = sides = sides_of(given, RSM().prepare)
    peers = {"FAISS": partial(on_peer, faiss_nearest, sides)}
    if len(gallery) * len(probes) <= MOST_PAIRS:
        peers["scikit-learn"] = partial(on_peer, sklearn_nearest, sides)

    def ours() -> np.ndarray:
        return rsmdask.RSMClassifier().fit(gallery, palms).predict(probes)

    yield Row("`RSMClassifier`: fit, predict", ours, peers, warm_up=ours)


def robust(given: Input, _: Path) -> Iterator[Row]:
    """rsm-robust from the ROIs, against the paper's RSM, which tries one pose."""

    def ours() -> None:
        gallery, palms, probes = sides_of(given, partial(on_each_core, RobustRSM().prepare))
        matcher = RobustRSM().fit(gallery, palms, Draw())
        enrolled = matcher.encode(gallery)
        on_each_core(lambda some: matcher.decide(some, enrolled, palms)[0], matcher.encode(probes))

    def theirs() -> None:
        on_peer(faiss_nearest, sides_of(given, partial(on_each_core, RSM().prepare)))

    peer = {"the paper's RSM on FAISS": theirs}
    yield Row("`rsm-robust`: prepare, fit, decide", ours, peer, least_turns=2)


def sweep(given: Input, folder: Path) -> Iterator[Row]:
    """One repeat of N in 4 and 16, m in 2..20 and L in 20..100, from the store."""
    yield (row := sweep_row("`sweep`: 2 N x 10 m x 5 L", given, **SHORT_GRID))
    if given.split_dataset is given.dataset:
        out, band = folder / "sweep.zarr", given.dataset.band.item()
        flags = f"-N 4,16 -m 2:20:2 -L 20:100:20 --repeats 1 --train {given.train}".split()
        ours = partial(command, "sweep", given.store, out, "--band", band, *flags)
        yield Row("The same, as a command", ours, row.others, emptying(out))


def grid(given: Input, _: Path) -> Iterator[Row]:
    """One repeat of the paper's grid: N and m in 2..30 and L in 20..500, from the store."""
    yield sweep_row("`sweep`: the paper's grid", given, **PAPER_GRID)


def sweep_row(name: str, given: Input, N: Sequence[int], m: Sequence[int], L: Sequence[int]) -> Row:
    """The peer only projects and searches, and gets the L axis free."""
    ours = partial(rsmdask.sweep, given.split_dataset, m=m, train=given.train, repeats=1)

    def theirs() -> Timed:
        return estimate(max(L) * faiss_subspace_seconds(*sides_of(given, RSM().prepare), N, m))

    return Row(name, partial(ours, N=N, L=L), {"FAISS": theirs}, warm_up=partial(ours, N=N[0], L=2))


FEATURES = [
    Feature("rsm", one_run, inputs=["small", "usual", "noise"]),
    Feature("rsm-robust", robust),
    Feature("sweep", sweep, inputs=["small", "usual", "noise"]),
    Feature("grid", grid, is_long=True),
]
