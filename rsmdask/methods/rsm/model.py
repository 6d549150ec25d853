"""A trained ensemble, and the limits on its N, m and L."""

from dataclasses import dataclass

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.methods.rsm.directions import Mapper, discriminant_directions
from rsmdask.methods.rsm.draw import draw_subspaces
from rsmdask.methods.rsm.scatter import Basis, Scatter, analyse

MOST_SUBSPACES = 20_000
LONGEST_SIDE = 512  # the scatter of each column takes 16 N1 * N1 * N2 bytes


@dataclass(frozen=True)
class Ensemble:
    """Algorithm 1's output: (L, N) columns of the basis, and (L, N1, m) directions."""

    basis: Basis
    subspaces: np.ndarray
    directions: np.ndarray


def check_sizes(shape: tuple[int, ...], N: int, m: int, L: int) -> None:
    """Refuse an N, m or L that images of this (N1, N2) shape cannot have."""
    rows, cols = shape
    whole_number("N", N, 1, cols, f"the prepared images are {rows}x{cols}, so N is at most {cols}")
    whole_number("m", m, 1, rows, f"the prepared images are {rows}x{cols}, so m is at most {rows}")
    whole_number("L", L, 1, MOST_SUBSPACES)
    if max(shape) > LONGEST_SIDE:
        raise InputError(
            f"RSM takes images of up to {LONGEST_SIDE} pixels a side, not {rows}x{cols}. "
            "Shrink them; the paper uses 32x32."
        )


def check_rank(basis: Basis, N: int) -> None:
    if basis.rank < N:
        raise InputError(
            f"N={N} is too large: the enrolled images vary in only d={basis.rank} directions "
            "across their columns. Lower N, or enrol more varied images."
        )


def train(
    basis: Basis,
    scatter: Scatter,
    N: int,
    m: int,
    L: int,
    seed: int,
    repeat: int = 0,
    mapper: Mapper = map,
) -> Ensemble:
    """Draw L subspaces and learn their directions."""
    check_rank(basis, N)
    subspaces = draw_subspaces(basis.rank, N, L, seed, repeat)
    return Ensemble(basis, subspaces, discriminant_directions(scatter, subspaces, m, mapper))


def fit(
    images: np.ndarray,
    palms: np.ndarray,
    N: int,
    m: int,
    L: int,
    seed: int,
    repeat: int = 0,
    mapper: Mapper = map,
) -> Ensemble:
    """Algorithm 1 on (sample, N1, N2) images."""
    check_sizes(images.shape[1:], N, m, L)
    return train(*analyse(images, palms), N, m, L, seed, repeat, mapper)
