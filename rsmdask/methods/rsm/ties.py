"""Near ties, settled in float64 by direct differences, so that no rounding can change a ballot."""

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.rsm.bounds import TILE
from rsmdask.methods.rsm.nearest import NEAR_TIE


@compiled
def settle_ties(
    probe_images: np.ndarray,
    gallery_images: np.ndarray,
    palms: np.ndarray,
    vectors: np.ndarray,
    directions: np.ndarray,
    m_values: np.ndarray,
    contenders: np.ndarray,
    ballots: np.ndarray,
) -> None:
    """Give each NEAR_TIE in ``ballots`` to the nearest contender; of equals, the first enrolled.

    ``vectors`` (N2, N) and ``directions`` (N1, m) are the subspace's.
    """
    least = np.empty(len(m_values))
    for probe in range(len(ballots)):
        stages = 0
        for stage in range(len(m_values)):
            least[stage] = -1
            if ballots[probe, stage] == NEAR_TIE:
                least[stage], stages = np.inf, stage + 1
        for tile in range(contenders.shape[1] if stages else 0):
            bits = np.intp(contenders[probe, tile])
            while bits:
                sample = tile * TILE + simd.lowest_bit(bits)
                bits &= bits - 1
                distances = _distances(
                    probe_images[probe],
                    gallery_images[sample],
                    vectors,
                    directions,
                    m_values[stages - 1],
                )
                for stage in range(stages):
                    if distances[m_values[stage] - 1] < least[stage]:
                        least[stage] = distances[m_values[stage] - 1]
                        ballots[probe, stage] = palms[sample]


@compiled
def _distances(
    probe: np.ndarray, sample: np.ndarray, vectors: np.ndarray, directions: np.ndarray, m: int
) -> np.ndarray:
    """Squared distances at 1 .. m. Plain loops round alike on every processor, as BLAS does not."""
    rows, cols = probe.shape
    difference = np.empty(cols)
    reduced = np.zeros((m, cols))
    for row in range(rows):
        for col in range(cols):
            difference[col] = np.float64(probe[row, col]) - np.float64(sample[row, col])
        for direction in range(m):
            weight = directions[row, direction]
            for col in range(cols):
                reduced[direction, col] += weight * difference[col]
    distances = np.empty(m)
    features = np.empty(vectors.shape[1])
    total = 0.0
    for direction in range(m):
        features[:] = 0
        for col in range(cols):
            weight = reduced[direction, col]
            for column in range(len(features)):
                features[column] += weight * vectors[col, column]
        for feature in features:
            total += feature * feature
        distances[direction] = total
    return distances
