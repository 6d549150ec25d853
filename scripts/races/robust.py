"""rsm-robust against the paper's RSM on FAISS, which tries one pose and aligns nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from peers import faiss_nearest
from threadpoolctl import threadpool_limits

from races.harness import Feature, Race, cores
from races.inputs import Input
from races.rsm import MOST_PAIRS, Work, estimate_faiss_grid, run_peer
from rsmdask.methods.contract import Draw
from rsmdask.methods.robust.method import RobustRSM
from rsmdask.methods.rsm.method import RSM


def one_run(given: Input, _: Path) -> Iterator[Race]:
    """rsm-robust's prepare, fit and decide at its defaults, from the ROIs."""
    split = given.split
    gallery, probes = given.images[split.gallery], given.images[split.probes]

    def on_faiss() -> None:
        run_peer(faiss_nearest, Work(prepare(RSM(), gallery), split.palms, prepare(RSM(), probes)))

    is_long = len(gallery) * len(probes) > MOST_PAIRS
    theirs = partial(estimate_faiss_grid, given, [8], [10], 500) if is_long else on_faiss
    ours = partial(run, gallery, split.palms)
    yield Race(
        "Python: prepare, fit, decide",
        partial(ours, probes),
        {"the paper's RSM on FAISS": theirs},
        warm_up=partial(ours, probes[:8]),
    )


def prepare(method: RSM | RobustRSM, images: np.ndarray) -> np.ndarray:
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(method.prepare, np.array_split(images, cores()))))


def run(gallery: np.ndarray, palms: np.ndarray, probes: np.ndarray) -> None:
    """A share of the probes on each core."""
    method = RobustRSM()
    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        prepared = prepare(method, gallery)
        matcher = method.fit(prepared, palms, Draw())
        decide = partial(matcher.decide, gallery=matcher.encode(prepared), palms=palms)
        list(pool.map(decide, np.array_split(matcher.encode(prepare(method, probes)), cores())))


FEATURES = [Feature("rsm-robust", one_run)]
