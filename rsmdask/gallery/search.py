"""A search as Dask graphs: each segment is scanned where it is kept, and the shortlists meet.

The method says how long a shortlist is, and which probes need a further tier.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.gallery.memory import kept
from rsmdask.gallery.ranking import Fetched, Plan, Probes, Ranking, probe_batches, rank, unscored
from rsmdask.gallery.segment import Segment
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.methods.candidates import Candidates
from rsmdask.methods.contract import Matcher
from rsmdask.methods.shortlist import Quota, Shortlist, best_of_palms, pool, select, tile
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


class _TierResult(NamedTuple):
    """The ranking of the probes that are finished, and the candidates of the others."""

    is_done: np.ndarray
    ranking: Ranking
    candidates: Candidates


def search(plan: Plan, probes: Probes) -> Ranking:
    """Rank the palms for at least one probe. The gallery must not be empty."""
    count, tiers = len(probes.templates), _tiers(plan)
    search_tier: Callable[..., _TierResult] = _search_here
    if not tiers or count > _FEW_PROBES or count * plan.gallery.size > _FEW_PAIRS:
        from rsmdask.runtime.execution import Job

        search_tier = partial(_search_in_tasks, Job("Identify"))
    order, rankings = [], []
    for wave in batches(count, _WAVE_PROBES):
        unsure = np.r_[wave]
        earlier = Candidates.none(len(unsure), CROWD)
        for tier in range(tiers or 1):
            is_done, ranking, earlier = search_tier(plan, tier, taken(probes, unsure), earlier)
            order.append(unsure[is_done])
            rankings.append(ranking)
            if not len(unsure := unsure[~is_done]):
                break
    return taken(joined(rankings), np.argsort(np.concatenate(order)))


def _tiers(plan: Plan) -> int:
    """How many scans a probe may need; 0 in an exhaustive search."""
    return 0 if plan.exhaustive else len(plan.gallery.model.quotas[: plan.tiers])


def _quota(plan: Plan, tier: int) -> Quota:
    """The method's, with more places if ``top`` needs them. Those never decide."""
    samples, of_a_palm = plan.gallery.model.quotas[tier]
    return Quota(max(samples, of_a_palm * plan.top), of_a_palm)


def _search_here(plan: Plan, tier: int, probes: Probes, earlier: Candidates) -> _TierResult:
    with one_blas_thread():
        listed = _scan(
            _queries(plan.gallery, probes, tier), _quota(plan, tier), plan.gallery.placed
        )
        return _rank_shortlists(plan, tier, probes, earlier, listed)


def _search_in_tasks(
    job: "Job", plan: Plan, tier: int, probes: Probes, earlier: Candidates
) -> _TierResult:
    from rsmdask.runtime.affinity import on_same_workers
    from rsmdask.runtime.graph import Graph

    graph, results, segments, count = Graph(), [], plan.gallery.placed, len(probes.templates)
    groups: dict[object, int] = {}
    slots = job.backend.slots()
    runs = _runs(segments, slots)
    step = int(np.clip(-(-count // slots), _FEWEST_PROBES, _MOST_PROBES[tier > 0]))
    for some in batches(count, step):
        batch = graph.add("hold-probes", None, Probes, *taken(probes, some))
        if not _tiers(plan):
            parts = [graph.add("sift-segment", None, _sift, plan, batch, *s) for s in segments]
            results.append(graph.add("rank-palms", None, _rank_sifted, plan, batch, *parts))
            continue
        queries = graph.add("embed-probes", None, _queries, plan.gallery, batch, tier)
        scan = ("scan-segments", None, _scan, queries, _quota(plan, tier))
        parts = [graph.add(*scan, run) for run in runs]
        groups |= {part.key: place for place, part in enumerate(parts)}
        ranked = (plan, tier, batch, taken(earlier, some), *parts)
        results.append(graph.add("rank-palms", None, _rank_shortlists, *ranked))
    with on_same_workers(job.backend, groups):
        return joined(job.compute(graph, "Search more poses" if tier else "Search", results))


def _runs(segments: _Run, slots: int) -> list[_Run]:
    """Neighbouring segments for each task, with about as many samples for each slot."""
    count = slots * -(-len(segments) // (slots * _TASK_SEGMENTS))
    total = sum(segment.size for segment, _ in segments)
    runs = groupby(segments, lambda placed: (placed[1] + placed[0].size // 2) * count // total)
    return [list(run) for _, run in runs]


def _queries(gallery: Snapshot, probes: Probes, tier: int) -> np.ndarray:
    model = gallery.model
    return model.shortlister.embed_probes(model.encode(probes.templates), tier)


def _tiles(segment: Segment) -> np.ndarray:
    return kept(segment.part, "embedding", lambda: tile(segment.part.read("embedding")))


def _scan(queries: np.ndarray, quota: Quota, run: _Run) -> Shortlist:
    """The shortlist of some segments."""
    listed = None
    for segment, first in run:
        listed = select(queries, _tiles(segment), segment.palms, quota, first, listed)
    assert listed
    return listed


def _rank_shortlists(
    plan: Plan, tier: int, probes: Probes, earlier: Candidates, *parts: Shortlist
) -> _TierResult:
    """Pool the ``parts`` of a tier's shortlist, and rank the probes that need no further tier."""
    model, whole = plan.gallery.model, pool(parts, _quota(plan, tier))
    listed = taken(whole, np.s_[:, : model.quotas[tier].samples])
    listed = listed._replace(
        samples=np.where(listed.palms == probes.own[:, None], -1, listed.samples)
    )
    is_done, voters = np.ones(len(probes.own), bool), unscored(listed.samples)
    if len(model.quotas) > 1:
        step = partial(_narrow, plan.gallery, tier, probes, listed, earlier)
        voters = earlier = joined([step(some) for some in probe_batches(listed.samples)])
        is_done = model.shortlister.is_settled(voters) | (tier == _tiers(plan) - 1)
    ranking = rank(plan, taken(probes, is_done), taken(voters, is_done), whole.samples[is_done])
    return _TierResult(is_done, ranking, taken(earlier, ~is_done))


def _narrow(
    gallery: Snapshot,
    tier: int,
    probes: Probes,
    listed: Shortlist,
    earlier: Candidates,
    some: slice,
) -> Candidates:
    """The method's choice among ``some`` probes' shortlists and earlier candidates."""
    listed, earlier, model = taken(listed, some), taken(earlier, some), gallery.model
    fetched = Fetched.of(gallery, np.hstack([listed.samples, earlier.samples]))
    found = model.shortlister.narrow(
        model.encode(probes.templates[some]),
        fetched.encoded,
        fetched.palms,
        listed._replace(samples=fetched.local(listed.samples)),
        tier,
        earlier._replace(samples=fetched.local(earlier.samples)),
    )
    return found._replace(samples=np.where(found.samples >= 0, fetched.samples[found.samples], -1))


def _sift(plan: Plan, probes: Probes, segment: Segment, first: int) -> np.ndarray:
    """The (probe, place) samples of one segment that could win or rank in an exhaustive search.

    They are the best by score, and every sample that gets a vote within the segment.
    """
    model, templates = plan.gallery.model, segment.part.read("template")
    scores = model.score(probes.templates, templates)
    samples = best_of_palms(scores, segment.palms, max(plan.top, _FEWEST_SIFTED))
    if type(model.matcher).decide is not Matcher.decide:
        encoded = model.encode(probes.templates), model.encode(templates)
        if decision := model.matcher.decide(*encoded, np.arange(len(templates))):
            is_voted = decision.votes > 0
            voted = np.argsort(~is_voted, axis=1, kind="stable")[:, : is_voted.sum(axis=1).max()]
            voted[~np.take_along_axis(is_voted, voted, axis=1)] = -1
            samples = np.hstack([samples, voted])
    return np.where(samples >= 0, samples + first, -1)


def _rank_sifted(plan: Plan, probes: Probes, *parts: np.ndarray) -> _TierResult:
    samples = np.sort(np.hstack(parts))
    ranking = rank(plan, probes, unscored(samples), samples[:, :0])
    return _TierResult(np.ones(len(samples), bool), ranking, Candidates.none(0, CROWD))
