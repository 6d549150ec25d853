"""Each subspace's choice among a probe's aligned finalists: 1-NN by cosine."""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust.features import SIDE, Frame, extract
from rsmdask.methods.robust.templates import empty_canvas, spread_out
from rsmdask.methods.robust.warps import read
from rsmdask.methods.simd import LANES

FINALISTS = 4

_IMAGES = 1 + FINALISTS  # the probe comes first


def in_lanes(directions: np.ndarray) -> np.ndarray:
    """From (L, row, m) to (L, group, row, lane), as `cast_ballots` takes them."""
    L, rows, m = directions.shape
    lanes = simd.aligned_zeros(L, -(-m // LANES), rows, LANES)
    for group, start in enumerate(range(0, m, LANES)):
        lanes[:, group, :, : m - start] = directions[:, :, start : start + LANES]
    return lanes


@compiled
def cast_ballots(
    frame: Frame,
    grid: np.ndarray,
    still: np.ndarray,
    subspaces: np.ndarray,
    directions: np.ndarray,
    m_values: np.ndarray,
    probes: np.ndarray,
    gallery: np.ndarray,
    finalists: np.ndarray,
    warps: np.ndarray,
) -> np.ndarray:
    """The (L, probe, m) places of the winners among (probe, FINALISTS) samples, -1 for none.

    Of equal finalists the earlier wins.
    """
    size, width = len(frame.mean), len(frame.cols)
    canvas = empty_canvas(size, grid)
    image, halfway = simd.scratch((size, width)), simd.scratch((SIDE, width))
    features, columns = simd.scratch((SIDE, SIDE)), simd.scratch((SIDE, _IMAGES, SIDE))
    sums = simd.scratch((2, FINALISTS, SIDE // LANES, LANES))
    totals = sums.reshape(2, FINALISTS, SIDE)
    ballots = np.zeros((len(subspaces), len(probes), len(m_values)), np.int8)
    for probe in range(len(probes)):
        present = (finalists[probe] >= 0).sum()
        if present < 2:
            continue
        for place in range(1 + present):
            template = gallery[finalists[probe, place - 1]] if place else probes[probe]
            spread_out(template, frame.mean, canvas)
            read(canvas, warps[probe, place - 1] if place else still, grid, image)
            extract(frame, image, halfway, features)
            for col in range(SIDE):
                for row in range(SIDE):
                    columns[col, place, row] = features[row, col]
        for index in range(len(subspaces)):
            _sum_over_directions(columns, subspaces[index], directions[index], sums)
            for stage, m in enumerate(m_values):
                best = np.float32(-np.inf)
                for place in range(present):
                    product, energy = totals[0, place, m - 1], totals[1, place, m - 1]
                    closeness = product * abs(product) / energy if energy > 0 else np.float32(0)
                    if closeness > best:
                        best, ballots[index, probe, stage] = closeness, place
    return ballots


@compiled
def _sum_over_directions(
    columns: np.ndarray, subspace: np.ndarray, directions: np.ndarray, sums: np.ndarray
) -> None:
    """Each finalist's product with the probe and its own energy, summed up to every m."""
    sums[:] = 0
    for group in range(len(directions)):
        for column in subspace:
            projected = simd.zero_block(_IMAGES, LANES)
            for row in range(directions.shape[1]):
                weight = simd.load(directions, (group, row), LANES)
                values = simd.spread_column(columns, (column, 0, row), projected)
                projected = simd.multiply_add(values, weight, projected)
            for place in range(FINALISTS):
                own = projected[1 + place]
                for kind, other in enumerate((projected[0], own)):
                    at = (kind, place, group)
                    simd.store(sums, at, simd.multiply_add(own, other, simd.load(sums, at, LANES)))
    for kind in range(2):
        for place in range(FINALISTS):
            before = np.float32(0)
            for group in range(len(directions)):
                running = simd.running_sum(simd.load(sums, (kind, place, group), LANES)) + before
                simd.store(sums, (kind, place, group), running)
                before = sums[kind, place, group, LANES - 1]
