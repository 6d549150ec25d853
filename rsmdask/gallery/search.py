"""A search as Dask graphs: each segment is scanned where it is kept, and the shortlists meet.

The method says how long a shortlist is, and which probes need a further tier.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.gallery import index
from rsmdask.gallery.ranking import Fetched, Plan, Probes, Ranking, probe_batches, rank, unscored
from rsmdask.gallery.segment import Segment
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.thresholds import CROWD
from rsmdask.methods.candidates import Candidates
from rsmdask.methods.contract import Matcher
from rsmdask.methods.shortlist import Quota, Shortlist, best_of_palms, pool
from rsmdask.records import joined, taken
from rsmdask.threads import one_blas_thread

if TYPE_CHECKING:
    from rsmdask.runtime.execution import Job

_FEWEST, _MOST = 32, (256, 64)  # probes of a batch; the later tiers have more poses
_FEW_PROBES, _FEW_PAIRS = 8, 1 << 15  # a graph would take longer than their search
_WAVE_PROBES = 4096
_FEWEST_SIFTED = 2 * CROWD  # palms: enough for the crowd, and for any vote's finalists


class _Step(NamedTuple):
    """One scan of a search."""

    plan: Plan
    scan: index.Scan | None  # None in an exhaustive search
    is_last: bool

    @property
    def quota(self) -> Quota:
        """The method's, with more places if ``top`` needs them. Those never decide."""
        assert self.scan
        samples, of_a_palm = self.plan.gallery.model.quotas[self.scan.tier]
        return Quota(max(samples, of_a_palm * self.plan.top), of_a_palm)


class _Progress(NamedTuple):
    """The ranking of the probes that are finished, and the candidates of the others."""

    is_done: np.ndarray
    ranking: Ranking
    candidates: Candidates


def search(plan: Plan, probes: Probes) -> Ranking:
    """Rank the palms for at least one probe. The gallery must not be empty."""
    count = len(probes.templates)
    scans = [] if plan.exhaustive else index.scans_of(plan.gallery, plan.tiers)
    run_scan: Callable[..., _Progress] = _scan_here
    if not scans or count > _FEW_PROBES or count * plan.gallery.size > _FEW_PAIRS:
        from rsmdask.runtime.execution import Job

        run_scan = partial(_scan_in_tasks, Job("Identify"))
    order, rankings = [], []
    for wave in batches(count, _WAVE_PROBES):
        unsure = np.r_[wave]
        earlier = Candidates.none(len(unsure), CROWD)
        for scan in scans or [None]:  # type: ignore[list-item]
            step = _Step(plan, scan, is_last=not scans or scan is scans[-1])
            is_done, ranking, earlier = run_scan(step, taken(probes, unsure), earlier)
            order.append(unsure[is_done])
            rankings.append(ranking)
            if not len(unsure := unsure[~is_done]):
                break
    return taken(joined(rankings), np.argsort(np.concatenate(order)))


def _scan_here(step: _Step, probes: Probes, earlier: Candidates) -> _Progress:
    assert step.scan
    with one_blas_thread():
        queries = index.queries_of(step.plan.gallery, probes.templates, step.scan)
        runs = index.runs_of(step.plan.gallery, step.scan, slots=1)
        parts = [index.shortlist_of(queries, step.quota, run) for run in runs]
        return _rank_shortlists(step, probes, earlier, *parts)


def _scan_in_tasks(job: "Job", step: _Step, probes: Probes, earlier: Candidates) -> _Progress:
    from rsmdask.runtime.affinity import on_same_workers
    from rsmdask.runtime.graph import Graph

    (plan, scan, _), gallery, count = step, step.plan.gallery, len(probes.templates)
    graph, results, slots = Graph(), [], job.backend.slots()
    groups: dict[object, int] = {}
    is_later = bool(scan and scan.tier)
    for some in batches(count, int(np.clip(-(-count // slots), _FEWEST, _MOST[is_later]))):
        batch = graph.add("hold-probes", None, Probes, *taken(probes, some))
        if not scan:
            parts = [
                graph.add("sift-segment", None, _sift, plan, batch, *s) for s in gallery.placed
            ]
            results.append(graph.add("rank-palms", None, _rank_sifted, plan, batch, *parts))
            continue
        templates = probes.templates[some]
        queries = graph.add("embed-probes", None, index.queries_of, gallery, templates, scan)
        task = ("scan-segments", None, index.shortlist_of, queries, step.quota)
        parts = [graph.add(*task, run) for run in index.runs_of(gallery, scan, slots)]
        groups |= {part.key: place for place, part in enumerate(parts)}
        ranked = (step, batch, taken(earlier, some), *parts)
        results.append(graph.add("rank-palms", None, _rank_shortlists, *ranked))
    with on_same_workers(job.backend, groups):
        return joined(job.compute(graph, "Search more poses" if is_later else "Search", results))


def _rank_shortlists(
    step: _Step, probes: Probes, earlier: Candidates, *parts: Shortlist
) -> _Progress:
    """Pool the ``parts`` of a scan's shortlist, and rank the probes that need no further scan."""
    plan, scan, is_last = step
    assert scan
    model, whole = plan.gallery.model, pool(parts, step.quota)
    listed = taken(whole, np.s_[:, : model.quotas[scan.tier].samples])
    is_own = listed.palms == probes.own[:, None]
    listed = listed._replace(samples=np.where(is_own, -1, listed.samples))
    is_done, voters = np.ones(len(probes.own), bool), unscored(listed.samples)
    if len(model.quotas) > 1 or scan.visited:
        narrow = partial(_narrow, plan.gallery, scan.tier, probes, listed, earlier)
        voters = earlier = joined([narrow(some) for some in probe_batches(listed.samples)])
        is_done = model.shortlister.is_settled(voters) | is_last
    ranking = rank(plan, taken(probes, is_done), taken(voters, is_done), whole.samples[is_done])
    return _Progress(is_done, ranking, taken(earlier, ~is_done))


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


def _rank_sifted(plan: Plan, probes: Probes, *parts: np.ndarray) -> _Progress:
    samples = np.sort(np.hstack(parts))
    ranking = rank(plan, probes, unscored(samples), samples[:, :0])
    return _Progress(np.ones(len(samples), bool), ranking, Candidates.none(0, CROWD))
