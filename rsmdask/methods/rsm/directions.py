"""2DLDA in each subspace: one small generalised eigenproblem."""

from collections.abc import Callable, Iterable

import numpy as np

from rsmdask.batches import batches
from rsmdask.compiled import compiled
from rsmdask.methods.rsm.scatter import NEGLIGIBLE, Scatter, with_fixed_signs

Mapper = Callable[..., Iterable[np.ndarray]]

_RIDGE = 1e-6
_NO_SEPARATION = 1e-20  # a ratio of scatters that only rounding gives
_BATCH_ENTRIES = 1 << 16


def discriminant_directions(
    scatter: Scatter, subspaces: np.ndarray, m: int, mapper: Mapper = map
) -> np.ndarray:
    """Equation 3: each subspace's m leading directions at unit length, (L, N1, m).

    Those for a smaller m are the first of them. A direction that separates nothing is zero.
    ``mapper`` may spread the batches over threads.
    """
    rows = scatter.within.shape[1]
    least = np.linalg.eigvalsh(scatter.within)[:, 0]

    def solve(batch: slice) -> np.ndarray:
        some = subspaces[batch]
        within, between = np.zeros((2, len(some), rows, rows))
        for columns in some.T:
            within += scatter.within[columns]
            between += scatter.between[columns]
        _add_ridge_if_singular(within, between, least[some].sum(axis=1))
        return _leading_directions(within, between, m)

    work = batches(len(subspaces), max(1, _BATCH_ENTRIES // rows**2))
    return np.concatenate(list(mapper(solve, work)))


def _add_ridge_if_singular(within: np.ndarray, between: np.ndarray, at_least: np.ndarray) -> None:
    """``at_least`` bounds each least eigenvalue from below, which spares computing most."""
    rows = within.shape[1]
    scale = (np.einsum("lii->l", within) + np.einsum("lii->l", between)) / rows
    doubtful = np.flatnonzero(at_least < 2 * NEGLIGIBLE * scale)
    singular = doubtful[np.linalg.eigvalsh(within[doubtful])[:, 0] < NEGLIGIBLE * scale[doubtful]]
    within[singular] += _RIDGE * scale[singular, None, None] * np.eye(rows)


def _leading_directions(within: np.ndarray, between: np.ndarray, m: int) -> np.ndarray:
    whiten = _lower_inverses(np.linalg.cholesky(within))
    values, vectors = np.linalg.eigh(whiten @ between @ whiten.mT)
    # All are computed before m are kept, so that m cannot change a bit of them.
    directions = whiten.mT @ vectors
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    useful = values > np.maximum(NEGLIGIBLE * values[:, -1:], _NO_SEPARATION)
    return with_fixed_signs((directions * useful[:, None, :])[:, :, : -m - 1 : -1])


@compiled
def _lower_inverses(lower: np.ndarray) -> np.ndarray:
    """Of a stack of lower triangles. NumPy's general inverse would be a quarter of training."""
    inverses = np.zeros_like(lower)
    for index in range(len(lower)):
        triangle, inverse = lower[index], inverses[index]
        for row in range(len(triangle)):
            inverse[row, row] = 1
            for earlier in range(row):
                factor = triangle[row, earlier]
                for col in range(earlier + 1):
                    inverse[row, col] -= factor * inverse[earlier, col]
            for col in range(row + 1):
                inverse[row, col] /= triangle[row, row]
    return inverses
