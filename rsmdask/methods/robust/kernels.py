"""Products of small float32 arrays, rounded the same way in any batch. Nothing checks bounds."""

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.simd import LANES

_ROWS = 8


@compiled
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """``out = left @ right`` for 8i rows and 16j columns."""
    for first in range(0, len(out), _ROWS):
        for start in range(0, out.shape[1], LANES):
            sums = simd.zero_block(_ROWS, LANES)
            for k in range(len(right)):
                row = simd.load(right, (k, start), LANES)
                sums = simd.multiply_add(simd.spread_column(left, (first, k), sums), row, sums)
            simd.store_block(out, (first, start), sums)


@inlined
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The dot product of two (chunk, lane) arrays."""
    sums = simd.full(0, LANES)
    for chunk in range(len(left)):
        a, b = simd.load(left, (chunk,), LANES), simd.load(right, (chunk,), LANES)
        sums = simd.multiply_add(a, b, sums)
    return simd.total(sums)
