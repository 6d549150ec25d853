"""How a gallery is scanned: whole while it is small, and by cells when it is large.

How many cells a pose visits depends on the gallery's size alone, and falls as that grows.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from rsmdask.gallery.memory import kept
from rsmdask.gallery.segment import Segment
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.methods import cells, shortlist
from rsmdask.methods.cells import CELLS, CellIndex, Visits
from rsmdask.methods.shortlist import EMBEDDING, Quota, Shortlist

LARGEST_SCANNED_WHOLE = 1 << 16  # samples

_MILLION = 1_000_000
_FIRST_SHARE = 0.1  # of the first tier's cells, which are enough for most enrolled palms
_TASK_SEGMENTS = 8
_INDEXED_TOGETHER, _SETTLED = 1 << 18, 1 << 14  # samples; a smaller segment is soon merged

Run = list[tuple[Segment, int]]
"""Neighbouring segments, each with the number of its first sample."""


class Scan(NamedTuple):
    """One pass over the gallery, for the probes that are still unsure."""

    tier: int
    visited: tuple[float, float] | None = None  # from and to which nearest cell; None for all


def scans_of(gallery: Snapshot, tiers: int | None) -> list[Scan]:
    """The passes of a search, through at most so many tiers."""
    model = gallery.model
    numbers = range(len(model.quotas))[:tiers]
    if not numbers or not model.shortlister.cells_visited or gallery.size <= LARGEST_SCANNED_WHOLE:
        return [Scan(tier) for tier in numbers]
    ratio = _MILLION / gallery.size
    factor = ratio ** (0.75 if ratio > 1 else 0.5)
    first, *later = (count * factor for count in model.shortlister.cells_visited[:tiers])
    # The likely poses never visit fewer cells than in a million, so that no more palms are missed.
    quick, whole = first * _FIRST_SHARE, min(CELLS, max(first, first / factor))
    scans = (
        [Scan(0, (0, quick)), Scan(0, (quick, whole))] if quick < whole else [Scan(0, (0, whole))]
    )
    return scans + [Scan(tier, (0, count)) for tier, count in enumerate(later, 1)]


def queries_of(gallery: Snapshot, templates: np.ndarray, scan: Scan) -> np.ndarray | Visits:
    """What `shortlist_of` takes of some probes."""
    model = gallery.model
    queries = model.shortlister.embed_probes(model.encode(templates), scan.tier)
    return Visits.of(queries, *scan.visited) if scan.visited else queries


def runs_of(gallery: Snapshot, scan: Scan, slots: int) -> list[Run]:
    """The segments of each task. Those of a whole scan are spread evenly over the slots."""
    if not scan.visited:
        count, total = slots * -(-len(gallery.segments) // (slots * _TASK_SEGMENTS)), gallery.size
        runs = groupby(gallery.placed, lambda one: (one[1] + one[0].size // 2) * count // total)
        return [list(run) for _, run in runs]
    joined: list[Run] = []
    for segment, first in gallery.placed:
        is_full = not joined or first + segment.size - joined[-1][0][1] > _INDEXED_TOGETHER
        if is_full or min(segment.size, joined[-1][-1][0].size) < _SETTLED:
            joined.append([])
        joined[-1].append((segment, first))
    return joined


def shortlist_of(queries: np.ndarray | Visits, quota: Quota, run: Run) -> Shortlist:
    """The best samples of some segments."""
    if isinstance(queries, Visits):
        segments, firsts = zip(*run, strict=True)
        first, *others = (segment.part for segment in segments)
        index = kept(first, "cells", lambda: _indexed(segments), *others)
        return cells.select(queries, index, quota, firsts[0])
    listed = None
    for segment, start in run:
        listed = shortlist.select(queries, _tiles(segment), segment.palms, quota, start, listed)
    assert listed
    return listed


def _tiles(segment: Segment) -> np.ndarray:
    return kept(
        segment.part, "tiles", lambda: shortlist.tile(segment.part.read("embedding")[:, :EMBEDDING])
    )


def _indexed(segments: tuple[Segment, ...]) -> CellIndex:
    stored = np.concatenate([segment.part.read("embedding") for segment in segments])
    if stored.shape[1] > EMBEDDING:
        own = stored[:, EMBEDDING:].copy().view("<u2")[:, 0] % CELLS
    else:  # format 1 stored no cells
        own = cells.cells_of(stored)
    return CellIndex.of(stored, own, np.concatenate([segment.palms for segment in segments]))
