"""The inner loops that need vector instructions. Nothing here checks bounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd

LANES = 16  # of a vector
TILE = 64  # embeddings that `byte_dots` compares at once
POSES_AT_ONCE = 4
BYTE_ZERO = 128  # a tile's bytes are unsigned, as the instruction for them wants

_ROWS = 8
_IN_ORDER = np.arange(_ROWS)
_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, LANES)


@compiled
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """``out = left @ right`` for 8i rows and 16j columns, rounded the same way in any batch."""
    for first in range(0, len(out), _ROWS):
        for start in range(0, out.shape[1], LANES):
            rows, columns, sums = left[first:], right[:, start:], simd.zero_block(_ROWS, LANES)
            for k in range(len(right)):
                row = simd.load(columns, (k,), LANES)
                sums = simd.add_outer(sums, rows, (), _IN_ORDER, (0, k), row)
            simd.store_block(out[:, start:], (first,), sums)


@inlined
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Of two (chunk, lane) arrays."""
    sums = simd.full(0, LANES)
    for chunk in range(len(left)):
        a, b = simd.load(left, (chunk,), LANES), simd.load(right, (chunk,), LANES)
        sums = simd.multiply_add(a, b, sums)
    return simd.total(sums)


@simd.intrinsic
def store_transposed(_: Any, source: Any, out: Any) -> Any:
    """``out[:LANES, :LANES] = source[:LANES, :LANES].T``, for rows of 32-bit neighbours."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def rows(side: int) -> Iterator[Any]:
            kind, number = signature.args[side], cgutils.intp_t
            view = context.make_array(kind)(context, builder, args[side])
            for row in range(LANES):
                at = cgutils.get_item_pointer(
                    context, builder, kind, view, [number(row), number(0)]
                )
                yield builder.bitcast(at, _WORDS.as_pointer())

        vectors, half = [builder.load(row, align=4) for row in rows(0)], LANES // 2
        zips = [_WORDS([n // 2 + n % 2 * LANES + low for n in range(LANES)]) for low in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(*pair, order) for pair in pairs for order in zips]
        for vector, row in zip(vectors, rows(1), strict=True):
            builder.store(vector, row, align=4)

    return types.void(source, out), generate


@simd.intrinsic
def byte_dots(_: Any, tile: Any, queries: Any, out: Any) -> Any:
    """Exact dot products of a (word, TILE) tile with (POSES_AT_ONCE, word) queries.

    A word is four bytes, unsigned in the tile and signed in the queries. They fill the
    first rows of ``out``. All three are contiguous int32 arrays.
    """
    groups = TILE // LANES

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        views = [
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, args, strict=True)
        ]
        words = builder.extract_value(views[0].shape, 0)
        columns, results = (builder.bitcast(views[i].data, _WORDS.as_pointer()) for i in (0, 2))
        sums = [
            cgutils.alloca_once_value(builder, _WORDS(None)) for _ in range(POSES_AT_ONCE * groups)
        ]

        def at(start: Any, row: Any, width: Any, col: Any) -> Any:
            return builder.gep(start, [builder.add(builder.mul(row, width), col)])

        with cgutils.for_range(builder, words) as loop:
            number = words.type
            enrolled = [
                builder.load(at(columns, loop.index, number(groups), number(group)), align=4)
                for group in range(groups)
            ]
            for pose in range(POSES_AT_ONCE):
                word = builder.load(at(views[1].data, number(pose), words, loop.index))
                query = simd.spread(builder, word, _WORDS)
                for total, vector in zip(sums[pose * groups :], enrolled, strict=False):
                    added = simd.emit_byte_dots(builder, builder.load(total), vector, query)
                    builder.store(added, total)
        for place, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(results, [_WORD(place)]), align=4)

    return types.void(tile, queries, out), generate
