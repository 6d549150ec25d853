"""The exact minimum of ``|probe - weights @ gallery|^2 / 2 + penalty * |weights|_1``.

Palms are so alike that gradient methods take thousands of steps, while a solution uses few
samples. So each round finds, by one matrix product for all open probes, the samples that would
help most, and solves exactly on those and the ones in use. A probe is done when none would help.
"""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.imaging.pixels import digests

MOST_SAMPLES = 128  # in one fit; it stops there, unfinished, to bound the time

_NEWCOMERS = 24  # in a round
_MOST_ROUNDS = 50
_TOLERANCE = 1e-9
_RIDGE = 1e-12  # lets a sample enter that others already span
_BATCH_ENTRIES = 1 << 23


def solve(probes: np.ndarray, gallery: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The (probe, place) samples of each fit and their weights, then zeros. Vectors are unit."""
    distinct = _first_copies(gallery)  # or rounding would choose among equal samples
    if len(distinct) < len(gallery):
        gallery = gallery[distinct]
    samples = np.zeros((len(probes), MOST_SAMPLES), np.intp)
    weights = np.zeros(samples.shape)
    residuals = probes.copy()
    waiting = np.arange(len(probes))
    batch = max(1, _BATCH_ENTRIES // len(gallery))
    for _ in range(_MOST_ROUNDS):
        if not len(waiting):
            break
        moved = []
        for some in np.split(waiting, range(batch, len(waiting), batch)):
            products = residuals[some] @ gallery.T
            moved.append(_improve(some, products, gallery, penalty, samples, weights, residuals))
        waiting = np.concatenate(moved)
    return distinct[samples], weights


def _first_copies(vectors: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(digests(vectors), axis=0, return_index=True)[1])


@compiled
def _improve(
    probes: np.ndarray,
    correlations: np.ndarray,
    gallery: np.ndarray,
    penalty: float,
    samples: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    """One round for these probes, given their residuals' correlations. Returns those that moved."""
    moved = np.zeros(len(probes), np.bool_)
    members = np.empty(MOST_SAMPLES, np.intp)
    for nth, probe in enumerate(probes):
        correlation, used = correlations[nth], int(np.count_nonzero(weights[probe]))
        count = _newcomers(correlation, penalty, members[used : used + _NEWCOMERS]) + used
        if count == used:
            continue
        moved[nth] = True
        copy(samples[probe, :used], members)
        # A weight takes its correlation's sign. With that sign on the sample, none is negative.
        signed, gains = np.empty((count, gallery.shape[1])), np.empty(count)
        before = np.zeros(count)
        for place in range(count):
            sign = np.sign(correlation[members[place]])
            for pixel in range(gallery.shape[1]):
                signed[place, pixel] = sign * gallery[members[place], pixel]
            gains[place] = abs(correlation[members[place]]) - penalty
            before[place] = abs(weights[probe, place])
        after = _non_negative_minimum(signed @ signed.T, gains, before)
        weights[probe], used = 0, 0
        for place in range(count):
            subtract(after[place] - before[place], signed[place], residuals[probe])
            if after[place] > 0:
                samples[probe, used] = members[place]
                weights[probe, used] = after[place] * np.sign(correlation[members[place]])
                used += 1
    return probes[moved]


@compiled
def _newcomers(correlation: np.ndarray, penalty: float, best: np.ndarray) -> int:
    """List the samples whose correlation is most above the penalty, and count them."""
    count, bar = 0, penalty + _TOLERANCE
    for sample in range(len(correlation) if len(best) else 0):
        strength = abs(correlation[sample])
        if strength > bar:
            count = min(count + 1, len(best))
            place = count - 1
            while place and abs(correlation[best[place - 1]]) < strength:
                best[place] = best[place - 1]
                place -= 1
            best[place] = sample
            if count == len(best):
                bar = abs(correlation[best[-1]])
    return count


@compiled
def _non_negative_minimum(gram: np.ndarray, gains: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Lawson and Hanson's method, from ``start``, where minus the gradient is ``gains``."""
    weights, count = start.copy(), int(np.count_nonzero(start))
    free = np.arange(len(start))  # the first `count` may be positive
    factor, factored = np.empty_like(gram), 0
    step = np.empty(len(start))
    for _ in range(10 * len(start)):
        if factored == count:  # the minimum over the free weights, so free another
            best, most = -1, _TOLERANCE / 2
            for place in range(len(gains)):
                if gains[place] > most and weights[place] == 0:
                    best, most = place, gains[place]
            if best < 0:
                break
            free[count] = best
            count += 1
        _newton_step(gram, gains, free[:count], factor, factored, step)
        length, blocked = 1.0, count
        for place in range(count):
            if weights[free[place]] + length * step[place] < 0:
                length, blocked = -weights[free[place]] / step[place], place
        for place in range(count):
            weights[free[place]] += length * step[place]
            subtract(length * step[place], gram[free[place]], gains)
        factored = blocked
        if blocked < count:
            weights[free[blocked]] = 0
            copy(free[blocked + 1 : count], free[blocked:])
            count -= 1
            factored = min(blocked, count - 1)
    return weights


@compiled
def _newton_step(
    gram: np.ndarray,
    gains: np.ndarray,
    free: np.ndarray,
    factor: np.ndarray,
    factored: int,
    step: np.ndarray,
) -> None:
    """Solve on the free weights, by a Cholesky factor whose first ``factored`` rows still hold."""
    for row in range(max(factored, 0), len(free)):
        for col in range(row + 1):
            rest = gram[free[row], free[col]]
            for k in range(col):
                rest -= factor[row, k] * factor[col, k]
            factor[row, col] = rest / factor[col, col] if col < row else np.sqrt(max(rest, _RIDGE))
    for row in range(len(free)):
        rest = gains[free[row]]
        for k in range(row):
            rest -= factor[row, k] * step[k]
        step[row] = rest / factor[row, row]
    for row in range(len(free) - 1, -1, -1):
        step[row] /= factor[row, row]
        subtract(step[row], factor[row, :row], step)


@compiled
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def subtract(weight: float, vector: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(vector)):
        target[i] -= weight * vector[i]
