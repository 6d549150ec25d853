"""Vectors that Numba keeps in registers, for compiled code alone. Nothing here checks bounds.

They are LLVM's own vector types, so the same code becomes AVX-512, AVX2, SSE or NEON. A vector
lies along an array's last axis: ``load(a, (i, j), 16)`` is ``a[i, j:j + 16]``, or ``a[i, j, :16]``.
A *block* is a tuple of vectors, such as the accumulators of a small matrix product.
"""

from rsmdask.methods.simd.arithmetic import (
    add,
    add_byte_dots,
    add_dots,
    add_small_dots,
    as_floats,
    as_words,
    compress,
    count_nonzero,
    count_ones,
    greatest,
    highest,
    least,
    lowest_bit,
    lowest_bits,
    multiply,
    multiply_add,
    nonzero_lanes,
    rint,
    running_sum,
    sign_bits,
    small_sums,
    sqrt,
    subtract,
    total,
    where_equal,
    where_less,
    without,
)
from rsmdask.methods.simd.memory import (
    aligned_zeros,
    borrowed,
    full,
    keep_alive,
    load,
    load_rows,
    prefetch,
    scratch,
    spread_column,
    spread_row,
    store,
    store_block,
    transpose,
    zero_block,
)
from rsmdask.methods.simd.vectors import HAS_AVX512, LANES, TERMS_PER_WORD
