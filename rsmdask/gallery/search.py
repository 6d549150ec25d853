"""A search as Dask graphs: each segment is scanned where it is kept, and the shortlists meet."""

from itertools import groupby

import numpy as np

from rsmdask.gallery.ranking import Outcome, Plan, Ranking, joined, rank_shortlists, rank_sifted
from rsmdask.gallery.snapshot import Segment, Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.methods.twostage.contract import Compared, Quota
from rsmdask.methods.twostage.scan import Shortlist, scan
from rsmdask.runtime.affinity import at_home
from rsmdask.runtime.execution import Job
from rsmdask.runtime.graph import Graph

_FEWEST_PROBES = 32
_MOST_PROBES = (256, 64)  # of a batch in the first tier, and in those with more poses
_TASK_SEGMENTS = 8
_WAVE_PROBES = 4096

_Run = list[tuple[Segment, int]]  # each with the number of its first sample


def search(plan: Plan, probes: np.ndarray) -> Ranking:
    """Rank the palms of a gallery that has some, for (probe, byte) templates."""
    job, order, rankings = Job("Identify"), [], []
    for first in range(0, len(probes), _WAVE_PROBES):
        unsure, earlier = np.arange(first, min(first + _WAVE_PROBES, len(probes))), None
        for tier in range(plan.tiers):
            is_done, ranking, earlier = _search_tier(job, plan, tier, probes[unsure], earlier)
            order.append(unsure[is_done])
            rankings.append(ranking)
            if not len(unsure := unsure[~is_done]):
                break
    places = np.argsort(np.concatenate(order))
    return Ranking(*(np.concatenate(parts)[places] for parts in zip(*rankings, strict=True)))


def _search_tier(
    job: Job, plan: Plan, tier: int, probes: np.ndarray, earlier: Compared | None
) -> Outcome:
    gallery, graph, outcomes = plan.gallery, Graph(), []
    homes: dict[object, int] = {}
    segments = list(zip(gallery.segments, gallery.starts.tolist(), strict=False))
    slots = job.backend.slots()
    runs = _runs(segments, slots)
    step = int(np.clip(-(-len(probes) // slots), _FEWEST_PROBES, _MOST_PROBES[tier > 0]))
    for some in (slice(first, first + step) for first in range(0, len(probes), step)):
        batch = graph.add("hold-probes", None, np.asarray, probes[some])
        if plan.exhaustive:
            parts = [graph.add("sift-segment", None, _sift, plan, batch, *s) for s in segments]
            outcomes.append(graph.add("rank-palms", None, rank_sifted, plan, batch, *parts))
            continue
        queries = graph.add("embed-probes", None, _queries, gallery, batch, tier)
        quota = plan.quota(tier)
        parts = [graph.add("scan-segments", None, _scan, queries, quota, run) for run in runs]
        homes |= {part.key: place for place, part in enumerate(parts)}
        before = earlier and Compared(*(part[some] for part in earlier))
        ranked = graph.add("rank-palms", None, rank_shortlists, plan, tier, batch, before, *parts)
        outcomes.append(ranked)
    with at_home(job.backend, homes):
        return joined(job.compute(graph, "Search more poses" if tier else "Search", outcomes))


def _runs(segments: _Run, slots: int) -> list[_Run]:
    """Neighbouring segments for each task, with about as many samples for each slot."""
    count = slots * -(-len(segments) // (slots * _TASK_SEGMENTS))
    total = sum(segment.size for segment, _ in segments)
    runs = groupby(segments, lambda placed: (placed[1] + placed[0].size // 2) * count // total)
    return [list(run) for _, run in runs]


def _queries(gallery: Snapshot, probes: np.ndarray, tier: int) -> np.ndarray:
    return gallery.model.queries(probes, tier)


def _scan(queries: np.ndarray, quota: Quota, run: _Run) -> Shortlist | None:
    listed = None
    for segment, first in run:
        listed = scan(queries, segment.tiles, segment.palms, quota, first, listed)
    return listed


def _sift(plan: Plan, probes: np.ndarray, segment: Segment, first: int) -> np.ndarray:
    palms = np.unique(segment.palms, return_inverse=True)[1]
    templates = segment.part.read("template")
    samples = plan.gallery.model.sift(probes, templates, palms, max(plan.top, 2 * CROWD))
    return np.where(samples >= 0, samples + first, -1)
