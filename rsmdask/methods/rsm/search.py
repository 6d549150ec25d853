"""1-NN in each subspace in turn, and the vote."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from rsmdask.methods.rsm.features import (
    GROUP_COST,
    Layout,
    move_to_front,
    scaled_for_float32,
    tiled_columns,
)
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.nearest import cast_ballots
from rsmdask.methods.rsm.ties import settle_ties
from rsmdask.methods.rsm.vote import Tally, count_ballots
from rsmdask.methods.rsm.workspace import Enrolled, Workspace
from rsmdask.methods.simd import LANES

_REFILL_BELOW = 0.5  # of the votes that were open when the tiles were last filled
_FINISHING_COST = 3  # of a vector of features, against a row of bounds for a tile of probes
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
    subspaces = _SubspaceSearch(
        ensemble, gallery_images, palms, probe_images, np.array(m_values, np.intp)
    )
    tally = Tally.empty(len(probe_images), len(m_values), palms.max() + 1)
    is_open = len(probe_images) > 0
    for index in range(L):
        to_come = L - 1 - index if winners_only else L + 1
        if is_open and count_ballots(tally, subspaces.ballots(index, tally), to_come):
            is_open = subspaces.drop_closed(tally)
        yield tally


def final_tally(tallies: Iterator[Tally]) -> Tally:
    return deque(tallies, maxlen=1).pop()


class _SubspaceSearch:
    """Asks one subspace at a time, in buffers that serve them all."""

    def __init__(
        self,
        ensemble: Ensemble,
        gallery_images: np.ndarray,
        palms: np.ndarray,
        probe_images: np.ndarray,
        m_values: np.ndarray,
    ) -> None:
        self._basis = scaled_for_float32(ensemble.basis, gallery_images)
        self._subspaces = np.ascontiguousarray(ensemble.subspaces)
        self._directions = np.ascontiguousarray(ensemble.directions)
        self._layout = layout = Layout.of(ensemble.subspaces.shape[1], m_values)
        self._images = np.ascontiguousarray(probe_images), np.ascontiguousarray(gallery_images)
        self._gallery = Enrolled.of(self._basis, gallery_images, palms, layout)
        self._work = Workspace.of(self._gallery, layout)
        self._probes = tiled_columns(self._basis, probe_images)
        self._members = np.arange(len(probe_images))
        self._ballots = np.zeros((len(probe_images), len(m_values)), np.int32)
        self._contenders = np.zeros((len(probe_images), len(self._work.compared)), np.uint32)
        self._votes_in_tiles = self._ballots.size
        self._unexplained = 0.15  # the share of variance that the bounds leave out

    def ballots(self, index: int, tally: Tally) -> np.ndarray:
        """(probe, stage) nearest palms in one subspace, for the open votes."""
        columns, directions, layout = self._subspaces[index], self._directions[index], self._layout
        bounded, finished, tied = cast_ballots(
            self._probes, self._members, columns, directions, self._unexplained,
            layout, self._gallery, self._work, tally, self._ballots, self._contenders,
        )  # fmt: skip
        if len(tied):
            settle_ties(
                *self._images, self._gallery.palms, self._basis.vectors.take(columns, axis=1),
                directions, layout.m_values, tied, self._contenders, self._ballots,
            )  # fmt: skip
        # Tighter bounds if finishing distances cost more than bounding them, else looser ones.
        vectors = finished * (len(layout.stage_of) // LANES + GROUP_COST)
        too_loose = vectors * _FINISHING_COST > bounded
        self._unexplained = min(0.9, max(0.005, self._unexplained * (0.93 if too_loose else 1.07)))
        return self._ballots

    def drop_closed(self, tally: Tally) -> bool:
        """Fill the tiles anew once enough votes have closed. Returns whether any is open."""
        votes = tally.open_stages.sum()
        if votes < _REFILL_BELOW * self._votes_in_tiles:
            stages = tally.open_stages[self._members]
            # Probes share a tile if they need the same stages, and will close at about one time.
            order = np.lexsort((tally.lead[self._members, stages - 1], -stages))
            places = order[: np.count_nonzero(stages)]
            move_to_front(self._probes, places)
            self._members, self._votes_in_tiles = self._members[places], votes
        return votes > 0
