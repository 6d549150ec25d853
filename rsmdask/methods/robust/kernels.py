"""The inner loops that need vector instructions. Nothing here checks bounds."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import LANES

TILE = 64  # embeddings that `byte_dots` compares at once
POSES_AT_ONCE = 4
BYTE_ZERO = 128  # a tile's bytes are unsigned, as the instruction for them wants

_ROWS = 8
_IN_ORDER = np.arange(_ROWS)
_WORD = ir.IntType(32)
_WORDS, _FLOATS = ir.VectorType(_WORD, LANES), ir.VectorType(ir.FloatType(), LANES)


@compiled
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """``out = left @ right`` for 8i rows and 16j columns, rounded the same way in any batch."""
    lanes = out.reshape(len(out), -1, LANES)
    columns = right.reshape(len(right), -1, LANES)
    blocks = left.reshape(-1, _ROWS, left.shape[1])
    for block in range(len(blocks)):
        for group in range(lanes.shape[1]):
            sums = simd.zero_block(_ROWS, LANES)
            for k in range(len(columns)):
                row = simd.load(columns, (k, group), LANES)
                sums = simd.add_outer(sums, blocks, (block,), _IN_ORDER, (0, k), row)
            simd.store_block(lanes, (block * _ROWS, group), sums)


@inlined
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Of two (chunk, lane) arrays."""
    sums = simd.full(0, LANES)
    for chunk in range(len(left)):
        a, b = simd.load(left, (chunk,), LANES), simd.load(right, (chunk,), LANES)
        sums = simd.multiply_add(a, b, sums)
    return simd.total(sums)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _all(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


@simd.intrinsic
def interpolate(_: Any, corners: Any, size: Any, x: Any, y: Any) -> Any:
    """Bilinear reading of a flat (size, size) image at 16 points; 0 beyond its edge.

    Each word of ``corners`` holds four signed bytes: a pixel, the one to its right, and the two
    below them.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(corners)(context, builder, args[0]).data
        side = simd.spread(builder, builder.trunc(args[1], _WORD), _WORDS)
        last = builder.fsub(builder.sitofp(side, _FLOATS), _all(_FLOATS, 1.001))
        inside, cells, fractions = _all(ir.VectorType(ir.IntType(1), LANES), 1), [], []
        for place in args[2:]:
            held = _call(builder, "llvm.maxnum.v16f32", _FLOATS, place, _all(_FLOATS, 0))
            held = _call(builder, "llvm.minnum.v16f32", _FLOATS, held, last)
            beyond = _call(builder, "llvm.fabs.v16f32", _FLOATS, builder.fsub(place, held))
            inside = builder.and_(inside, builder.fcmp_ordered("<", beyond, _all(_FLOATS, 0.5)))
            cells.append(builder.fptosi(held, _WORDS))
            fractions.append(builder.fsub(held, builder.sitofp(cells[-1], _FLOATS)))
        index = builder.add(builder.mul(cells[1], side), cells[0])
        words = _WORDS(None)
        for lane in map(_WORD, range(LANES)):
            word = builder.load(builder.gep(data, [builder.extract_element(index, lane)]))
            words = builder.insert_element(words, word, lane)

        def corner(byte: int) -> Any:
            top = builder.shl(words, _all(_WORDS, 24 - 8 * byte))
            return builder.sitofp(builder.ashr(top, _all(_WORDS, 24)), _FLOATS)

        def between(a: Any, b: Any, fraction: Any) -> Any:
            return builder.fadd(a, builder.fmul(builder.fsub(b, a), fraction))

        upper, lower = (between(corner(i), corner(i + 1), fractions[0]) for i in (0, 2))
        return builder.select(inside, between(upper, lower, fractions[1]), _FLOATS(None))

    return x(corners, types.intp, x, y), generate


def _add_byte_dots(context: Any, builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each word the dot product of its four bytes in ``unsigned`` and in ``signed``."""
    if "+avx512vnni" in context.codegen().magic_tuple()[2]:
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", _WORDS, sums, unsigned, signed)
    # Written as two multiplications of 16-bit pairs, which every x86 has an instruction for.
    halves, wide = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(_WORD, 2 * LANES)
    unsigned, signed = builder.bitcast(unsigned, halves), builder.bitcast(signed, halves)
    for shift in (8, 0):
        a = builder.lshr(builder.shl(unsigned, _all(halves, shift)), _all(halves, 8))
        b = builder.ashr(builder.shl(signed, _all(halves, shift)), _all(halves, 8))
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        even, odd = (_WORDS(list(range(first, 2 * LANES, 2))) for first in (0, 1))
        pairs = (builder.shuffle_vector(products, products, order) for order in (even, odd))
        sums = builder.add(sums, builder.add(*pairs))
    return sums


@simd.intrinsic
def byte_dots(_: Any, tile: Any, queries: Any, out: Any) -> Any:
    """Exact dot products of a (word, TILE) tile with (POSES_AT_ONCE, word) queries.

    A word is four bytes, unsigned in the tile and signed in the queries. ``out`` is
    (POSES_AT_ONCE, TILE). All three are contiguous int32 arrays.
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
                    added = _add_byte_dots(context, builder, builder.load(total), vector, query)
                    builder.store(added, total)
        for place, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(results, [_WORD(place)]), align=4)

    return types.void(tile, queries, out), generate
