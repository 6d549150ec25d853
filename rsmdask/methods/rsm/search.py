"""1-NN in each subspace in turn, and the vote."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from rsmdask.labels import place_in_palm
from rsmdask.methods import simd
from rsmdask.methods.rsm.bounds import TILE, most_rows, plan
from rsmdask.methods.rsm.features import (
    BLOCK,
    LANES,
    Columns,
    project,
    scale_of,
    spread_over_lanes,
)
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.nearest import SEEDS, Block, Enrolled, cast_ballots
from rsmdask.methods.rsm.ties import settle_ties
from rsmdask.methods.rsm.vote import Tally, count_ballots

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
    L = len(ensemble.subspaces)
    poll = _Poll(ensemble, gallery_images, palms, probe_images, np.array(m_values, np.intp))
    tally = Tally.empty(len(probe_images), len(m_values), palms.max() + 1)
    active = tally.open_probes()
    for index in range(L):
        if len(active):
            ballots = poll.ballots(index, active, tally)
            if count_ballots(tally, active, ballots, L - 1 - index if winners_only else L + 1):
                active = tally.open_probes()
        yield tally


def final_tally(tallies: Iterator[Tally]) -> Tally:
    return deque(tallies, maxlen=1).pop()


class _Poll:
    """Asks one subspace at a time, in buffers that serve them all."""

    def __init__(
        self,
        ensemble: Ensemble,
        gallery_images: np.ndarray,
        palms: np.ndarray,
        probe_images: np.ndarray,
        m_values: np.ndarray,
    ) -> None:
        basis, N, groups = ensemble.basis, ensemble.subspaces.shape[1], -(-m_values[-1] // LANES)
        self._ensemble, self._m_values = ensemble, m_values
        scale = scale_of(basis, gallery_images)
        self._enrolled = Columns.of(basis, gallery_images, scale)
        self._probes = Columns.of(basis, probe_images, scale)

        tiles = -(-len(palms) // TILE)
        padded = -(-tiles * TILE // BLOCK) * BLOCK
        self._samples = np.minimum(np.arange(padded + BLOCK), len(palms) - 1)
        self._weights = simd.aligned_zeros(groups, len(basis.mean), LANES)
        self._features = simd.aligned_zeros(padded, groups, N, LANES)
        self._gallery = Enrolled(
            self._features[: len(palms)],
            palms.astype(np.int32),
            _seeds(palms),
            self._enrolled.energy,
        )
        self._tiles = simd.aligned_zeros(padded * most_rows(N, m_values)).view(np.int32)
        self._block = Block.empty(self._gallery, m_values)
        self._ballots = np.zeros((len(probe_images), len(m_values)), np.int32)
        self._contenders = np.zeros((len(probe_images), tiles), np.uint32)
        self._unexplained = 0.15  # the share of variance that the bounds leave out

    def ballots(self, index: int, active: np.ndarray, tally: Tally) -> np.ndarray:
        """(probe, m) nearest palms in one subspace, for the open votes of the ``active`` probes."""
        subspace, directions = self._ensemble.subspaces[index], self._ensemble.directions[index]
        probes, enrolled, gallery = self._probes, self._enrolled, self._gallery
        weights, m_values = self._weights, self._m_values
        spread_over_lanes(directions, weights)
        project(enrolled.values, self._samples, subspace, weights, len(weights), self._features)
        bounds = plan(self._features, len(gallery.palms), m_values, self._unexplained, self._tiles)
        bounded, finished, ties = cast_ballots(
            probes.values, probes.energy, active, subspace, weights, m_values,
            gallery, bounds, tally, self._block, self._ballots, self._contenders,
        )  # fmt: skip
        if ties:
            vectors = self._ensemble.basis.vectors.take(subspace, axis=1) * probes.scale
            settle_ties(
                probes.images, enrolled.images, gallery.palms, vectors, directions,
                m_values, self._contenders, self._ballots,
            )  # fmt: skip
        # Tighter bounds if finishing distances cost more than bounding them, else looser ones.
        too_loose = finished * 3 * (len(subspace) + LANES) > bounded * len(bounds.tiles)
        self._unexplained = min(0.9, max(0.005, self._unexplained * (0.93 if too_loose else 1.07)))
        return self._ballots


def _seeds(palms: np.ndarray) -> np.ndarray:
    places = place_in_palm(palms)
    seeds = np.full((palms.max() + 1, SEEDS), -1, np.int32)
    early = np.flatnonzero(places < SEEDS)
    seeds[palms[early], places[early]] = early
    return seeds
