"""A search as Dask graphs: each segment is scanned where it is kept, and the shortlists meet."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from rsmdask.batches import batches
from rsmdask.gallery.ranking import Outcome, Plan, Ranking, rank_shortlists, rank_sifted
from rsmdask.gallery.snapshot import Segment, Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.methods.robust.matcher import Candidates
from rsmdask.methods.robust.shortlist import Quota, Shortlist, select
from rsmdask.records import joined, taken
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    from rsmdask.runtime.execution import Job

_FEWEST_PROBES = 32
_MOST_PROBES = (256, 64)  # of a batch in the first tier, and in those with more poses
_TASK_SEGMENTS = 8
_FEW_PROBES, _FEW_PAIRS = 8, 1 << 15  # a graph would take longer than their search
_WAVE_PROBES = 4096
_FEWEST_SIFTED = 2 * CROWD  # palms: enough for the crowd, and for any vote's finalists

_Run = list[tuple[Segment, int]]  # each with the number of its first sample


def search(plan: Plan, probes: np.ndarray) -> Ranking:
    """Rank the palms for (probe, byte) templates. The gallery must not be empty."""
    plan = plan if plan.gallery.model.shortlists else replace(plan, exhaustive=True)
    search_tier: Callable[..., Outcome] = _search_here
    if plan.exhaustive or len(probes) > _FEW_PROBES or len(probes) * plan.gallery.size > _FEW_PAIRS:
        from rsmdask.runtime.execution import Job

        search_tier = partial(_search_in_tasks, Job("Identify"))
    order, rankings = [], []
    for wave in batches(len(probes), _WAVE_PROBES):
        unsure = np.r_[wave]
        earlier = Candidates.none(len(unsure), 0)
        for tier in range(plan.tiers):
            is_done, ranking, earlier = search_tier(plan, tier, probes[unsure], earlier)
            order.append(unsure[is_done])
            rankings.append(ranking)
            if not len(unsure := unsure[~is_done]):
                break
    return taken(joined(rankings), np.argsort(np.concatenate(order)))


def _search_here(plan: Plan, tier: int, probes: np.ndarray, earlier: Candidates) -> Outcome:
    with one_blas_thread():
        listed = _scan(_queries(plan.gallery, probes, tier), plan.quota(tier), plan.gallery.placed)
        return rank_shortlists(plan, tier, probes, earlier, listed)


def _search_in_tasks(
    job: "Job", plan: Plan, tier: int, probes: np.ndarray, earlier: Candidates
) -> Outcome:
    from rsmdask.runtime.affinity import on_same_workers
    from rsmdask.runtime.graph import Graph

    graph, outcomes, segments, quota = Graph(), [], plan.gallery.placed, plan.quota(tier)
    groups: dict[object, int] = {}
    slots = job.backend.slots()
    runs = _runs(segments, slots)
    step = int(np.clip(-(-len(probes) // slots), _FEWEST_PROBES, _MOST_PROBES[tier > 0]))
    for some in batches(len(probes), step):
        batch = graph.add("hold-probes", None, np.asarray, probes[some])
        if plan.exhaustive:
            parts = [graph.add("sift-segment", None, _sift, plan, batch, *s) for s in segments]
            outcomes.append(graph.add("rank-palms", None, rank_sifted, plan, batch, *parts))
            continue
        queries = graph.add("embed-probes", None, _queries, plan.gallery, batch, tier)
        parts = [graph.add("scan-segments", None, _scan, queries, quota, run) for run in runs]
        groups |= {part.key: place for place, part in enumerate(parts)}
        ranked = (plan, tier, batch, taken(earlier, some), *parts)
        outcomes.append(graph.add("rank-palms", None, rank_shortlists, *ranked))
    with on_same_workers(job.backend, groups):
        return joined(job.compute(graph, "Search more poses" if tier else "Search", outcomes))


def _runs(segments: _Run, slots: int) -> list[_Run]:
    """Neighbouring segments for each task, with about as many samples for each slot."""
    count = slots * -(-len(segments) // (slots * _TASK_SEGMENTS))
    total = sum(segment.size for segment, _ in segments)
    runs = groupby(segments, lambda placed: (placed[1] + placed[0].size // 2) * count // total)
    return [list(run) for _, run in runs]


def _queries(gallery: Snapshot, probes: np.ndarray, tier: int) -> np.ndarray:
    return gallery.model.queries(probes, tier)


def _scan(queries: np.ndarray, quota: Quota, run: _Run) -> Shortlist:
    """The shortlist of some segments."""
    listed = None
    for segment, first in run:
        listed = select(queries, segment.tiles, segment.palms, quota, first, listed)
    assert listed
    return listed


def _sift(plan: Plan, probes: np.ndarray, segment: Segment, first: int) -> np.ndarray:
    """The (probe, place) samples of one segment that an exhaustive search must keep."""
    templates, count = segment.part.read("template"), max(plan.top, _FEWEST_SIFTED)
    samples = plan.gallery.model.sift(probes, templates, segment.palms, count)
    return np.where(samples >= 0, samples + first, -1)
