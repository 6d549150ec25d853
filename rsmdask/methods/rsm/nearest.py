"""The search kernel: each probe's nearest palm in one subspace, for several m at once.

A probe starts from its distance to the palm that leads its vote. The bounds then mark the few
samples that may be nearer, and only their distances are finished. Where float32 cannot tell the
two nearest palms apart, the ballot is left for `ties` to settle.
"""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.rsm.bounds import FARTHEST, TILE, Bounds, most_rows, pack
from rsmdask.methods.rsm.features import BLOCK, LANES, project
from rsmdask.methods.rsm.vote import Tally

NEAR_TIE = -1
SEEDS = 8  # samples of the leading palm to start from

_ROWS = simd.ACCUMULATORS * LANES // TILE
_ROUNDOFF = 2.0**-24 * 1.1  # float32's, with room for second-order terms
_UNDERFLOW = 1e-17
_BEST, _SECOND, _PALM = range(3)


class Enrolled(NamedTuple):
    """The gallery in the current subspace."""

    features: np.ndarray  # (sample, group, column, lane)
    palms: np.ndarray  # (sample,)
    seeds: np.ndarray  # (palm, SEEDS) samples, then -1
    energy: np.ndarray  # (d, sample)


class Block(NamedTuple):
    """Working memory for a block of probes."""

    features: np.ndarray  # (probe, group, column, lane)
    nearest: np.ndarray  # (probe, 3, group, lane): least distance, least of another palm, palm
    terms: np.ndarray  # (row, probe): the probes' side of the bounds
    error: np.ndarray  # (probe,) of one direction's features
    slack: np.ndarray  # (check, probe): a bound is within reach up to the least distance plus this
    limits: np.ndarray  # (check, probe)
    lanes: np.ndarray  # (check,) the largest m that each check serves, less 1
    compared: np.ndarray  # (tile, probe) bits of the samples whose distances are finished

    @classmethod
    def empty(cls, gallery: Enrolled, m_values: np.ndarray) -> "Block":
        samples, groups, N, _ = gallery.features.shape
        checks = len(m_values)
        return cls(
            simd.aligned_zeros(BLOCK, groups, N, LANES),
            simd.aligned_zeros(BLOCK, 3, groups, LANES),
            np.zeros((most_rows(N, m_values), BLOCK), np.int32),
            np.zeros(BLOCK),
            np.zeros((checks, BLOCK)),
            np.zeros((checks, BLOCK), np.int32),
            np.zeros(checks, np.intp),
            np.zeros((-(-samples // TILE), BLOCK), np.uint32),
        )


@compiled
def cast_ballots(
    columns: np.ndarray,
    energy: np.ndarray,
    probes: np.ndarray,
    subspace: np.ndarray,
    weights: np.ndarray,
    m_values: np.ndarray,
    gallery: Enrolled,
    bounds: Bounds,
    tally: Tally,
    block: Block,
    ballots: np.ndarray,
    contenders: np.ndarray,
) -> tuple[int, int, int]:
    """Fill ``ballots`` (probe, m) for the open votes of ``probes``.

    A near tie gets NEAR_TIE, and bits for its samples in ``contenders`` (probe, tile). Returns the
    work done, as bound terms and as finished distances, and the number of near ties.
    """
    gamma = (columns.shape[2] + 2) * _ROUNDOFF
    largest = _largest_norm(gallery.energy, subspace)
    members = np.empty(2 * BLOCK, np.intp)
    bounded = finished = ties = 0
    for first in range(0, len(probes), BLOCK):
        count, stages = min(BLOCK, len(probes) - first), 0
        for i in range(len(members)):
            members[i] = probes[min(first + i, len(probes) - 1)]
        for i in range(BLOCK):
            stages = max(stages, tally.open_stages[members[i]])
            total = 0.0
            for column in subspace:
                total += energy[column, members[i]]
            block.error[i] = gamma * (np.sqrt(total) + largest) + _UNDERFLOW
        groups = (m_values[stages - 1] + LANES - 1) // LANES
        checks = bounds.check_of[stages - 1] + 1

        project(columns, members, subspace, weights, groups, block.features)
        _start_from_leaders(block, members, gallery, tally, groups)
        _prepare_bounds(block, members, count, bounds, tally, m_values, stages)
        finished += groups * _scan(block, gallery, bounds, checks, groups)
        bounded += count * (bounds.norm_rows[checks - 1] + 1)
        ties += _read_ballots(
            block, members, count, gallery, tally, m_values, groups, ballots, contenders
        )
    return bounded, finished, ties


@compiled
def _largest_norm(energy: np.ndarray, subspace: np.ndarray) -> float:
    total = np.zeros(energy.shape[1], np.float32)
    for column in subspace:
        for sample in range(len(total)):
            total[sample] += energy[column, sample]
    return np.sqrt(np.float64(total.max()))


@inlined
def _reach(distance: float, error: float, m: int, N: int) -> float:
    """The largest float32 distance whose true value may still be below that of ``distance``.

    Rounding moves each direction's features by at most ``error``, and their sum of squares by a
    relative amount that grows with its length.
    """
    relative = 1 + 2 * (N + 8 + m // LANES) * _ROUNDOFF
    return (np.sqrt(distance) * relative + 2 * error * np.sqrt(m)) ** 2


@inlined
def _compare(
    probes: np.ndarray,
    i: int,
    gallery: np.ndarray,
    sample: int,
    palm: int,
    groups: int,
    nearest: np.ndarray,
) -> None:
    """Finish the distance from probe i to a sample at every m, and keep the two nearest palms."""
    label = simd.full(palm, LANES)
    distance = simd.full(0, LANES)
    for group in range(groups):
        squares = simd.full(0, LANES)
        for column in range(probes.shape[2]):
            ours = simd.load(probes, (i, group, column), LANES)
            theirs = simd.load(gallery, (sample, group, column), LANES)
            squares = simd.add_squared_difference(squares, ours, theirs)
        distance = simd.running_sum(squares, distance)

        best = simd.load(nearest, (i, _BEST, group), LANES)
        second = simd.load(nearest, (i, _SECOND, group), LANES)
        holder = simd.load(nearest, (i, _PALM, group), LANES)
        loser = simd.where_less(distance, best, best, distance)
        rival = simd.where_less(loser, second, loser, second)
        simd.store(nearest, (i, _SECOND, group), simd.where_equal(holder, label, second, rival))
        simd.store(nearest, (i, _PALM, group), simd.where_less(distance, best, label, holder))
        simd.store(nearest, (i, _BEST, group), simd.where_less(distance, best, distance, best))


@inlined
def _forget(nearest: np.ndarray, i: int, groups: int) -> None:
    for group in range(groups):
        for field in (_BEST, _SECOND, _PALM):
            simd.store(nearest, (i, field, group), simd.full(np.inf, LANES))


@inlined
def _start_from_leaders(
    block: Block, members: np.ndarray, gallery: Enrolled, tally: Tally, groups: int
) -> None:
    features, nearest, compared = block.features, block.nearest, block.compared
    enrolled, seeds = gallery.features, gallery.seeds
    leaders, open_stages = tally.leaders, tally.open_stages
    compared[:] = 0
    for i in range(BLOCK):
        _forget(nearest, i, groups)
        palm = leaders[members[i], open_stages[members[i]] - 1]
        for seed in range(SEEDS):
            sample = seeds[palm, seed]
            if sample < 0:
                break
            _compare(features, i, enrolled, sample, palm, groups, nearest)
            compared[sample // TILE, i] |= 1 << sample % TILE


@inlined
def _prepare_bounds(
    block: Block,
    members: np.ndarray,
    count: int,
    bounds: Bounds,
    tally: Tally,
    m_values: np.ndarray,
    stages: int,
) -> None:
    """Pack the probes' terms, and allow each check for everything that rounding can do."""
    N = block.features.shape[2]
    best = block.nearest.reshape(BLOCK, -1)
    terms, slack, lanes, error = block.terms, block.slack, block.lanes, block.error
    norm_rows, check_of, scale, is_open = (
        bounds.norm_rows,
        bounds.check_of,
        bounds.scale,
        tally.is_open,
    )
    pack(bounds, block.features.reshape(BLOCK, -1), check_of[stages - 1] + 1, 1, terms)
    norm = np.zeros(BLOCK)
    wanted = np.zeros(BLOCK, np.bool_)
    for stage in range(stages):
        for i in range(count):
            wanted[i] |= is_open[members[i], stage]
        check, m = check_of[stage], m_values[stage]
        if stage + 1 < stages and check_of[stage + 1] == check:
            continue
        lanes[check], row = m - 1, norm_rows[check]
        rounding = 1.01 * np.sqrt(2 * (row - check))
        for i in range(BLOCK):
            norm[i] += terms[row, i]
            reach = np.sqrt(_reach(best[i, m - 1], error[i], m, N)) * scale * 1.001 + rounding
            slack[check, i] = (
                reach**2 + 1 - best[i, m - 1] * scale**2 - norm[i] if wanted[i] else -np.inf
            )
            wanted[i] = False


@inlined
def _limit(distance: float, squared_scale: float, slack: float) -> np.int32:
    return np.int32(min(max(distance * squared_scale + slack, -FARTHEST), FARTHEST - 1))


@inlined
def _scan(block: Block, gallery: Enrolled, bounds: Bounds, checks: int, groups: int) -> int:
    """Bound every sample and compare those in reach, a tile at a time, so that limits tighten."""
    features, nearest, terms, _, slack, limits, lanes, compared = block
    enrolled, palms = gallery.features, gallery.palms
    tiles, norm_rows, squared_scale = bounds.tiles, bounds.norm_rows, bounds.scale**2
    best = nearest.reshape(BLOCK, -1)
    marks = np.zeros(BLOCK, np.uint32)
    for check in range(checks):
        for i in range(BLOCK):
            limits[check, i] = _limit(best[i, lanes[check]], squared_scale, slack[check, i])
    finished = 0
    for tile in range(len(tiles)):
        for first in range(0, BLOCK, _ROWS):
            sums = simd.zero_block(_ROWS, TILE)
            start = 0
            for check in range(checks):
                for row in range(start, norm_rows[check]):
                    sums = simd.add_pair_products(sums, terms, (row, first), tiles, (tile, row))
                sums = simd.add_words(sums, tiles, (tile, norm_rows[check]))
                simd.mark_at_most(marks, sums, limits, (check, first))
                start = norm_rows[check] + 1

        marked = waiting = simd.keep_new_marks(marks, compared, (tile,), BLOCK)
        while waiting:  # one flat loop, since the marks are too random to branch on
            i = simd.lowest_bit(waiting)
            sample = np.uintp(tile * TILE + simd.lowest_bit(marks[np.uintp(i)]))
            rest = marks[np.uintp(i)] & (marks[np.uintp(i)] - np.uint32(1))
            marks[np.uintp(i)] = rest
            waiting ^= (rest == 0) << i
            _compare(features, i, enrolled, sample, palms[sample], groups, nearest)
            finished += 1
        for check in range(checks):
            lane = np.uintp(lanes[check])
            waiting = marked
            while waiting:
                j = np.uintp(simd.lowest_bit(waiting))
                waiting &= waiting - 1
                limits[check, j] = _limit(best[j, lane], squared_scale, slack[check, j])
    return finished


@inlined
def _read_ballots(
    block: Block,
    members: np.ndarray,
    count: int,
    gallery: Enrolled,
    tally: Tally,
    m_values: np.ndarray,
    groups: int,
    ballots: np.ndarray,
    contenders: np.ndarray,
) -> int:
    N = block.features.shape[2]
    found = block.nearest.reshape(BLOCK, 3, -1)
    error, is_open, open_stages = block.error, tally.is_open, tally.open_stages
    reach = np.empty(len(m_values))
    ties = 0
    for i in range(count):
        probe, tied = members[i], False
        for stage in range(open_stages[probe]):
            m = m_values[stage]
            reach[stage] = _reach(found[i, _BEST, m - 1], error[i], m, N)
            if is_open[probe, stage] and found[i, _SECOND, m - 1] <= reach[stage]:
                ballots[probe, stage], tied = NEAR_TIE, True
            else:
                ballots[probe, stage], reach[stage] = found[i, _PALM, m - 1], -1
        if tied:
            ties += 1
            _list_contenders(
                block, i, gallery, m_values[: open_stages[probe]], reach, groups, contenders[probe]
            )
    return ties


@compiled
def _list_contenders(
    block: Block,
    i: int,
    gallery: Enrolled,
    m_values: np.ndarray,
    reach: np.ndarray,
    groups: int,
    contenders: np.ndarray,
) -> None:
    """Of the samples compared with probe i, mark those within reach at some m."""
    features, nearest, compared, enrolled = (
        block.features,
        block.nearest,
        block.compared,
        gallery.features,
    )
    distance = nearest.reshape(BLOCK, -1)
    for tile in range(len(contenders)):
        contenders[tile], bits = 0, np.intp(compared[tile, i])
        while bits:
            lane = simd.lowest_bit(bits)
            bits &= bits - 1
            _forget(nearest, i, groups)
            _compare(features, i, enrolled, tile * TILE + lane, 0, groups, nearest)
            for stage, m in enumerate(m_values):
                if distance[i, m - 1] <= reach[stage]:
                    contenders[tile] |= 1 << lane
