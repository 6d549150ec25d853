"""The search kernel: each probe's nearest palm in one subspace, for several m at once.

A probe starts from its distance to the palm that leads its vote. The bounds then mark the few
samples that may be nearer, and only their distances are finished. Where float32 cannot tell the
two nearest palms apart, the ballot is left for `ties` to settle.
"""

from typing import Any

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.rsm import bounds, distances
from rsmdask.methods.rsm.distances import PALM, SECOND, finish, reach
from rsmdask.methods.rsm.features import (
    TILE,
    Layout,
    Projection,
    fetch_share,
    project,
    projection_of,
)
from rsmdask.methods.rsm.terms import Plan, make_plan
from rsmdask.methods.rsm.ties import NEAR_TIE
from rsmdask.methods.rsm.vote import Tally
from rsmdask.methods.rsm.workspace import LONGEST_ROUND, Enrolled, Workspace
from rsmdask.methods.simd import LANES

_ALL = -1  # a word of marks


@compiled
def cast_ballots(
    probes: np.ndarray,
    members: np.ndarray,
    columns: np.ndarray,
    directions: np.ndarray,
    unexplained: float,
    layout: Layout,
    gallery: Enrolled,
    work: Workspace,
    tally: Tally,
    ballots: np.ndarray,
    contenders: np.ndarray,
) -> tuple[int, int, np.ndarray]:
    """Fill ``ballots`` (probe, stage) for the open votes. ``members`` are the tiles' probes.

    A near tie gets NEAR_TIE, and bits for its samples in ``contenders`` (probe, tile). Returns the
    work done, as rows of bounds and as finished distances, and the probes with near ties.
    """
    own_projection = projection_of(columns, directions, layout.m_values[-1])
    own_plan = make_plan(gallery.survey, own_projection, layout, unexplained, work.by_slot)
    probes, members, projection, plan, layout, gallery, work, tally, ballots = simd.borrowed(
        (probes, members, own_projection, own_plan, layout, gallery, work, tally, ballots)
    )
    largest_norm = _enrol(gallery, projection, layout, plan, work.by_slot)
    tied, tiles = np.empty(len(members), np.intp), len(work.compared)
    bounded = finished = ties = 0
    for tile in range(-(-len(members) // TILE)):
        some, stages = members[tile * TILE : (tile + 1) * TILE], np.intp(0)
        for probe in some:
            stages = max(stages, tally.open_stages[probe])
        if not stages:
            continue
        m, checks = layout.m_values[stages - 1], plan.check_of[stages - 1] + 1
        lanes = (layout.last_lanes[stages - 1] // LANES + 1) * LANES

        norms = project(probes, tile, projection, layout.slots, m, work.by_slot)
        error = distances.feature_error(norms, largest_norm, probes.shape[2] - 1)
        simd.transpose(work.by_slot, work.features, lanes * layout.depth, TILE)
        bounds.pack(work.by_slot, plan, checks, work.packed, np.intp(0), np.bool_(False))
        _compare(work, _list_seeds(work, some, gallery, tally), gallery, layout.depth, lanes)

        start: Any = np.intp(0)  # a bare 0 is a type of its own, which Numba would compile for
        while start < tiles:  # in ever longer rounds, as nearer samples turn up ever more rarely
            stop = min(tiles, 2 * start + 2, start + LONGEST_ROUND)
            _tighten(work, gallery, layout, plan, error, stages)
            for each in range(start, stop):
                fetch_share(probes, tile + 1, projection.columns, each, tiles)
                _mark(work, gallery, each, plan.ends[:checks], each - start)
            count = distances.list_pairs(work.marks, start, stop, work.pairs)
            _compare(work, count, gallery, layout.depth, lanes)
            start, finished = stop, finished + count
        bounded += (plan.ends[checks - 1] + checks) * tiles * TILE

        doubtful = _read_ballots(work, some, tally, layout, error, stages, ballots)
        while doubtful:
            i = simd.lowest_bit(doubtful)
            doubtful &= doubtful - 1
            _list_contenders(work, i, gallery, layout, stages, lanes, contenders[some[i]])
            tied[ties] = some[i]
            ties += 1
    simd.keep_alive((own_projection, own_plan))
    return bounded, finished, tied[:ties]


@compiled
def _enrol(
    gallery: Enrolled, projection: Projection, layout: Layout, plan: Plan, by_slot: np.ndarray
) -> float:
    """Bring the gallery into the subspace. Returns its largest norm there."""
    columns, features, packed = gallery.columns, gallery.features, gallery.packed
    checks, m, largest = len(plan.ends), layout.m_values[-1], simd.full(0, TILE)
    for tile in range(columns.shape[1]):
        norms = project(columns, tile, projection, layout.slots, m, by_slot)
        largest = simd.greatest(largest, norms)
        fetch_share(columns, tile + 1, projection.columns, 0, 1)
        simd.transpose(by_slot, features[tile * TILE :], features.shape[1], TILE)
        bounds.pack(by_slot, plan, checks, packed, tile, np.bool_(True))
        bounds.to_steps(packed.norms[tile], checks)
    return simd.highest(largest)


@inlined
def _real_samples(gallery: Enrolled, tile: int) -> int:
    return ~(_ALL << min(len(gallery.palms) - tile * TILE, TILE))


@compiled
def _list_seeds(work: Workspace, members: np.ndarray, gallery: Enrolled, tally: Tally) -> int:
    """Clear the workspace, and pair each open probe with samples of its leader."""
    nearest, compared, marks, pairs = work.nearest, work.compared, work.marks, work.pairs
    seeds, leaders, open_stages = gallery.seeds, tally.leaders, tally.open_stages
    for lane in range(0, nearest.shape[1], LANES):
        for i in range(TILE):
            simd.store(nearest, (i, lane), simd.full(np.inf, LANES))

    count = 0
    marks[:TILE] = _ALL
    for i, probe in enumerate(members):
        stages = open_stages[np.uintp(probe)]
        if stages:
            marks[i], palm = 0, np.uintp(leaders[np.uintp(probe), np.uintp(stages - 1)])
            for seed in range(seeds.shape[1]):
                if seeds[palm, seed] >= 0:
                    pairs[np.uintp(count)] = seeds[palm, seed] * TILE + i
                    count += 1
    idle = simd.load(marks, (0,), TILE)
    for tile in range(len(compared)):
        simd.store(compared, (tile,), idle | ~_real_samples(gallery, tile))
    for pair in pairs[:count]:
        compared[np.uintp(pair // TILE // TILE), pair % TILE] |= 1 << pair // TILE % TILE
    return count


@inlined
def _compare(work: Workspace, count: int, gallery: Enrolled, depth: int, lanes: int) -> None:
    for first in range(0, count, len(work.distances)):
        pairs, some = work.pairs[first:], min(len(work.distances), count - first)
        finish(work.features, gallery.features, pairs, some, depth, lanes, work.distances)
        distances.keep_nearest(pairs, some, work.distances, gallery.palms, lanes, work.nearest)


@inlined
def _tighten(
    work: Workspace, gallery: Enrolled, layout: Layout, plan: Plan, error: Any, stages: int
) -> None:
    """Let each check reach as far as the last of its stages needs."""
    simd.transpose(work.nearest, work.by_lane, TILE, work.distances.shape[1])
    for stage in range(stages):
        check = plan.check_of[stage]
        if stage + 1 == stages or plan.check_of[stage + 1] != check:
            farthest = reach(work.by_lane, error, layout, stage)
            offset = bounds.offset_for(farthest, plan.scale, work.packed, gallery.packed, check)
            simd.store(work.offsets, (check,), offset)
    bounds.to_steps(work.offsets, plan.check_of[stages - 1] + 1)


@inlined
def _mark(work: Workspace, gallery: Enrolled, tile: int, ends: np.ndarray, place: int) -> None:
    words, norms = gallery.packed.words[tile], gallery.packed.norms[tile]
    before = simd.load(work.compared, (tile,), TILE)
    after = before | bounds.marks_in(words, norms, work.packed.words[0], work.offsets, ends)
    simd.store(work.compared, (tile,), after)
    simd.store(work.marks, (place * TILE,), after - before)


@inlined
def _read_ballots(
    work: Workspace,
    members: np.ndarray,
    tally: Tally,
    layout: Layout,
    error: Any,
    stages: int,
    ballots: np.ndarray,
) -> int:
    """Returns a bit for each probe with a near tie. Squared reaches replace the least distances."""
    found, all_lanes, tied = work.by_lane, work.distances.shape[1], 0
    simd.transpose(work.nearest, found, TILE, len(found))
    for stage in range(stages):
        lane = layout.last_lanes[stage]
        palms, second = found[PALM * all_lanes + lane], found[SECOND * all_lanes + lane]
        farthest = reach(found, error, layout, stage)
        simd.store(found, (lane,), farthest * farthest)
        for i, probe in enumerate(members):
            ballots[np.uintp(probe), stage] = palms[i]
        is_near = simd.where_less(farthest * farthest, simd.load(second, (0,), TILE), 0, 1)
        near = simd.nonzero_lanes(simd.as_words(is_near))
        while near:
            i = simd.lowest_bit(near)
            near &= near - 1
            if i < len(members) and tally.is_open[members[i], stage]:
                ballots[members[i], stage] = palms[i] = NEAR_TIE
                tied |= 1 << i
    return tied


@compiled
def _list_contenders(
    work: Workspace,
    i: int,
    gallery: Enrolled,
    layout: Layout,
    stages: int,
    lanes: int,
    contenders: np.ndarray,
) -> None:
    """Of the samples compared with probe i, mark those within reach at a stage that is tied."""
    found, pairs, finished = work.by_lane, work.pairs, work.distances
    for tile in range(len(contenders)):
        contenders[tile] = count = np.intp(0)
        bits = work.compared[tile, i] & _real_samples(gallery, tile)
        while bits:
            pairs[count] = (tile * TILE + simd.lowest_bit(bits)) * TILE + i
            bits &= bits - 1
            count += 1
        finish(work.features, gallery.features, pairs, count, layout.depth, lanes, finished)
        for lane in layout.last_lanes[: stages if count else 0]:
            for pair in range(
                count if found[PALM * finished.shape[1] + lane, i] == NEAR_TIE else 0
            ):
                if finished[pair, lane] <= found[lane, i]:
                    contenders[tile] |= 1 << pairs[pair] // TILE % TILE
