"""1-NN in each subspace in turn, and the vote."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from rsmdask.methods import simd
from rsmdask.methods.rsm.bounds import TILE, Bounds, plan
from rsmdask.methods.rsm.features import (
    LANES,
    Columns,
    padded_indices,
    project,
    scale_of,
    spread_over_lanes,
)
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.nearest import SEEDS, Block, Enrolled, cast_ballots
from rsmdask.methods.rsm.ties import settle_ties
from rsmdask.methods.rsm.vote import Tally, count_ballots
import os

_BAL = float(os.environ.get("BAL", 1))
_FIX = float(os.environ.get("FIX", 0))
STATS = np.zeros(5)

_BATCH_BYTES = 128 << 20


def largest_batch(shape: tuple[int, ...], palms: int, stages: int) -> int:
    """How many probes of this (N1, N2) shape one search can take within its share of memory."""
    return max(1, _BATCH_BYTES // (2 * stages * palms + 8 * shape[0] * shape[1]))


def search(
    ensemble: Ensemble,
    gallery_images: np.ndarray,
    palms: np.ndarray,
    probe_images: np.ndarray,
    m_values: Sequence[int],
    *,
    winners_only: bool,
) -> Iterator[Tally]:
    """Yield the same tally after each subspace's ballots, for rising ``m_values``.

    ``palms`` numbers the palm of each gallery image from 0. With ``winners_only``, a vote stops
    counting once it is settled.
    """
    basis, subspaces = ensemble.basis, ensemble.subspaces
    (L, N), stages = subspaces.shape, np.array(m_values, np.intp)
    scale = scale_of(basis, gallery_images)
    enrolled = Columns.of(basis, gallery_images, scale)
    probes = Columns.of(basis, probe_images, scale)

    groups = -(-stages[-1] // LANES)
    samples = padded_indices(len(palms))
    weights = simd.aligned_zeros(groups, len(basis.mean), LANES)
    features = simd.aligned_zeros(len(samples), groups, N, LANES)
    gallery = Enrolled(
        features[: len(palms)], palms.astype(np.int32), _seeds(palms), enrolled.energy
    )
    bounds = Bounds.empty(len(palms), N, stages)
    block = Block.empty(gallery, bounds)
    tally = Tally.empty(len(probe_images), len(stages), len(gallery.seeds))
    ballots = np.zeros(tally.leaders.shape, np.int32)
    contenders = np.zeros((len(ballots), -(-len(palms) // TILE)), np.uint32)

    active, unexplained = tally.open_probes(), 0.2
    for index, (subspace, directions) in enumerate(
        zip(subspaces, ensemble.directions, strict=True)
    ):
        if len(active):
            spread_over_lanes(directions, weights)
            project(enrolled.values, samples, subspace, weights, groups, features)
            tiles = plan(bounds, gallery.features, stages, _FIX or unexplained)
            bounded, finished, ties = cast_ballots(
                probes.values, probes.energy, active, subspace, weights, stages,
                gallery, bounds, tiles, tally, block, ballots, contenders,
            )  # fmt: skip
            if ties:
                vectors = basis.vectors.take(subspace, axis=1) * scale
                settle_ties(
                    probes.images, enrolled.images, gallery.palms, vectors, directions,
                    stages, contenders, ballots,
                )  # fmt: skip
            STATS[:] += (len(active), bounded, finished, ties, unexplained * len(active))
            unexplained = _rebalance(unexplained, bounded * len(tiles), finished * (N + 16) * _BAL)
            if count_ballots(tally, active, ballots, L - 1 - index if winners_only else L + 1):
                active = tally.open_probes()
        yield tally


def final_tally(tallies: Iterator[Tally]) -> Tally:
    return deque(tallies, maxlen=1).pop()


def _seeds(palms: np.ndarray) -> np.ndarray:
    order = np.argsort(palms, kind="stable")
    rank = np.arange(len(palms)) - np.searchsorted(palms[order], palms[order])
    seeds = np.full((palms.max() + 1, SEEDS), -1, np.int32)
    early = rank < SEEDS
    seeds[palms[order][early], rank[early]] = order[early]
    return seeds


def _rebalance(unexplained: float, bounding: float, finishing: float) -> float:
    """Tighter bounds if finishing distances cost more than bounding them, else looser ones."""
    return min(0.9, max(0.005, unexplained * (0.93 if finishing > bounding else 1.07)))
