"""Near ties, settled in float64 by direct differences, so that no rounding can change a ballot."""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import TILE

NEAR_TIE = -1

_SIDE = 8  # of a block of a matrix product


@compiled
def settle_ties(
    probe_images: np.ndarray,
    gallery_images: np.ndarray,
    palms: np.ndarray,
    vectors: np.ndarray,
    directions: np.ndarray,
    m_values: np.ndarray,
    tied: np.ndarray,
    contenders: np.ndarray,
    ballots: np.ndarray,
) -> None:
    """Give each NEAR_TIE of the ``tied`` probes to the nearest contender; of equals, the first.

    ``vectors`` (N2, N) and ``directions`` (N1, m) are the subspace's.
    """
    rows, cols = probe_images.shape[1:]
    weights, basis = _padded(directions), _padded(vectors)
    difference = np.zeros((rows, cols + -cols % _SIDE))
    reduced = np.zeros((difference.shape[1], weights.shape[1]))
    features = np.zeros((weights.shape[1], basis.shape[1]))
    least, distances = np.empty(len(m_values)), np.empty(m_values[-1])
    for probe in tied:
        m = np.intp(0)
        for stage in range(len(m_values)):
            least[stage] = -np.inf
            if ballots[probe, stage] == NEAR_TIE:
                least[stage], m = np.inf, m_values[stage]
        for tile in range(contenders.shape[1]):
            bits = np.intp(contenders[probe, tile])
            while bits:
                sample = tile * TILE + simd.lowest_bit(bits)
                bits &= bits - 1
                ours, theirs = probe_images[probe], gallery_images[sample]
                for row in range(rows):
                    for col in range(cols):
                        difference[row, col] = np.float64(ours[row, col]) - theirs[row, col]
                _multiply(difference, weights, cols, m, reduced)
                _multiply(reduced, basis, m, vectors.shape[1], features)
                total = 0.0
                for direction in range(m):
                    for column in range(vectors.shape[1]):
                        total += features[direction, column] ** 2
                    distances[direction] = total
                for stage, size in enumerate(m_values):
                    if size <= m and distances[size - 1] < least[stage]:
                        least[stage], ballots[probe, stage] = distances[size - 1], palms[sample]


@compiled
def _padded(matrix: np.ndarray) -> np.ndarray:
    rows, cols = matrix.shape
    padded = np.zeros((rows, cols + -cols % _SIDE))
    for row in range(rows):
        for col in range(cols):
            padded[row, col] = matrix[row, col]
    return padded


@compiled
def _multiply(left: np.ndarray, right: np.ndarray, rows: int, cols: int, out: np.ndarray) -> None:
    """The first rows and cols of ``left.T @ right``. Unlike BLAS, it rounds alike at any size."""
    ours, theirs = left.reshape(len(left), -1, _SIDE), right.reshape(len(right), -1, _SIDE)
    blocks = out.reshape(len(out), -1, _SIDE)
    for down in range(-(-rows // _SIDE)):
        for across in range(-(-cols // _SIDE)):
            sums = simd.zero_block(_SIDE, _SIDE, np.float64)
            for k in range(len(right)):
                factors = simd.spread_row(ours, (k, down), sums)
                sums = simd.add(sums, simd.multiply(factors, simd.load(theirs, (k, across), _SIDE)))
            simd.store_block(blocks, (down * _SIDE, across), sums)
