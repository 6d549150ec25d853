"""Vectors of float32 that Numba keeps in registers.

They are LLVM's own vector types, so the same code becomes AVX-512, AVX2, SSE or NEON. A vector
is loaded from the start of an array's last axis: ``load(a, (i, j), 16)`` is ``a[i, j, :16]``.
Nothing here checks bounds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _numba_intrinsic
from numba.extending import models, overload, register_model

from rsmdask.compiled import compiled

# How many vectors of 16 lanes can accumulate at once without leaving the registers.
ACCUMULATORS = 12 if binding.get_host_cpu_features().get("avx512f") else 6

intrinsic: Any = _numba_intrinsic  # its own hints count the typing context as an argument

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_CACHE_LINE = 64


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    padded = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -padded.ctypes.data % _CACHE_LINE // 4
    return padded[start : start + size].reshape(shape)


@compiled
def scratch(shape: tuple[int, ...]) -> np.ndarray:
    """`aligned_zeros` for compiled code."""
    size = 1
    for length in shape:
        size *= length
    padded = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -np.intp(padded.ctypes.data) % _CACHE_LINE // 4
    return padded[start : start + size].reshape(shape)


def _instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of ``emit(builder, *values)``; ``result`` maps its types to its type."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, operands: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
                return emit(builder, *cgutils.unpack_tuple(builder, args[0]))

            return result(*operands)(operands), generate

        packed = intrinsic(typer)

        def call(*operands: Any) -> Any:
            raise NotImplementedError("only for compiled code")

        call.__doc__ = emit.__doc__
        overload(call)(lambda *operands: lambda *operands: packed(operands))
        return call

    return define


def _first(first: Any, *_: Any) -> Any:
    return first


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    )


def spread(builder: Any, scalar: Any, like: Any) -> Any:
    """Emit a vector of the type ``like`` with the scalar in every lane."""
    single = builder.insert_element(like(ir.Undefined), scalar, _INDEX(0))
    return _shuffle(builder, single, single, [0] * like.count)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: list[Any]) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, [*index, index[0].type(0)])


def _element(context: Any, builder: Any, array_type: Any, array: Any, first: Any, i: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [builder.add(first, first.type(i))])


def _indices(context: Any, builder: Any, index_type: Any, index: Any) -> list[Any]:
    values = cgutils.unpack_tuple(builder, index)
    return [
        context.cast(builder, v, t, types.intp) for v, t in zip(values, index_type, strict=True)
    ]


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    vector = Vector(lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _pointer(
            context, builder, array, args[0], _indices(context, builder, index, args[1])
        )
        return builder.load(
            builder.bitcast(start, context.get_value_type(vector).as_pointer()), align=4
        )

    return vector(array, index, lanes), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _pointer(
            context, builder, array, args[0], _indices(context, builder, index, args[1])
        )
        builder.store(args[2], builder.bitcast(start, args[2].type.as_pointer()), align=4)

    return types.void(array, index, vector), generate


@intrinsic(prefer_literal=True)
def full(_: Any, value: Any, lanes: Any) -> Any:
    vector = Vector(lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.cast(builder, args[0], value, types.float32)
        return spread(builder, scalar, context.get_value_type(vector))

    return vector(value, lanes), generate


@intrinsic(prefer_literal=True)
def zero_block(_: Any, rows: Any, lanes: Any) -> Any:
    """A tuple of vectors: the accumulators of a small matrix product."""
    block = types.UniTuple(Vector(lanes.literal_value), rows.literal_value)
    return block(rows, lanes), lambda context, *_: context.get_value_type(block)(None)


@intrinsic
def add_outer(_: Any, block: Any, array: Any, index: Any, rows: Any, at: Any, right: Any) -> Any:
    """``block[i] + array[*index, rows[first + i], k] * right`` for each i; ``at = first, k``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        leading = _indices(context, builder, index, args[2])
        first, k = _indices(context, builder, at, args[4])
        sums = []
        for i, total in enumerate(cgutils.unpack_tuple(builder, args[0])):
            row = builder.load(_element(context, builder, rows, args[3], first, i))
            start = _pointer(context, builder, array, args[1], [*leading, row])
            left = spread(builder, builder.load(builder.gep(start, [k])), total.type)
            sums.append(_multiply_add(builder, left, args[5], total))
        return cgutils.pack_array(builder, sums)

    return block(block, array, index, rows, at, right), generate


@intrinsic
def store_block(_: Any, array: Any, index: Any, block: Any) -> Any:
    """Store the block's vectors at ``index`` and the places after it on the first axis."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first, *rest = _indices(context, builder, index, args[1])
        for i, vector in enumerate(cgutils.unpack_tuple(builder, args[2])):
            place = [builder.add(first, first.type(i)), *rest]
            start = _pointer(context, builder, array, args[0], place)
            builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=4)

    return types.void(array, index, block), generate


@intrinsic
def add_pair_products(_: Any, block: Any, left: Any, at: Any, right: Any, index: Any) -> Any:
    """Add ``left[row, first + i] . right[*index]`` to ``block[i]``, with ``at = row, first``.

    The block's lanes hold int32, and each word of the two arrays a pair of int16.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row, first = _indices(context, builder, at, args[2])
        start = builder.gep(_pointer(context, builder, left, args[1], [row]), [first])
        theirs = _load_words(context, builder, right, args[3], index, args[4], block.dtype.lanes)
        halves = 2 * theirs.type.count

        def widened(words: Any) -> Any:
            pairs = builder.bitcast(words, ir.VectorType(ir.IntType(16), halves))
            return builder.sext(pairs, ir.VectorType(_INDEX, halves))

        sums = []
        for i, total in enumerate(cgutils.unpack_tuple(builder, args[0])):
            ours = spread(builder, builder.load(builder.gep(start, [first.type(i)])), theirs.type)
            products = builder.mul(widened(ours), widened(theirs))
            low, high = (
                _shuffle(builder, products, products, [*range(k, halves, 2)]) for k in (0, 1)
            )
            sums.append(_add_words(builder, total, builder.add(low, high)))
        return cgutils.pack_array(builder, sums)

    return block(block, left, at, right, index), generate


@intrinsic
def add_words(_: Any, block: Any, array: Any, index: Any) -> Any:
    """Add the int32 ``array[*index]`` to each vector of a block whose lanes hold int32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = _load_words(context, builder, array, args[1], index, args[2], block.dtype.lanes)
        totals = cgutils.unpack_tuple(builder, args[0])
        return cgutils.pack_array(builder, [_add_words(builder, total, words) for total in totals])

    return block(block, array, index), generate


@intrinsic
def mark_at_most(_: Any, marks: Any, block: Any, limits: Any, at: Any) -> Any:
    """Set bit j of ``marks[first + i]`` if lane j of ``block[i] <= limits[row, first + i]``.

    ``at = row, first``, and both sides hold int32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row, first = _indices(context, builder, at, args[3])
        start = builder.gep(_pointer(context, builder, limits, args[2], [row]), [first])
        for i, vector in enumerate(cgutils.unpack_tuple(builder, args[1])):
            words = builder.bitcast(vector, ir.VectorType(_INDEX, vector.type.count))
            limit = spread(builder, builder.load(builder.gep(start, [first.type(i)])), words.type)
            bits = builder.bitcast(
                builder.icmp_signed("<=", words, limit), ir.IntType(words.type.count)
            )
            mark = _element(context, builder, marks, args[0], first, i)
            builder.store(builder.or_(builder.load(mark), bits), mark)

    return types.void(marks, block, limits, at), generate


def _load_words(
    context: Any, builder: Any, kind: Any, array: Any, index_type: Any, index: Any, lanes: int
) -> Any:
    start = _pointer(context, builder, kind, array, _indices(context, builder, index_type, index))
    return builder.load(builder.bitcast(start, ir.VectorType(_INDEX, lanes).as_pointer()), align=4)


def _add_words(builder: Any, total: Any, words: Any) -> Any:
    return builder.bitcast(builder.add(builder.bitcast(total, words.type), words), total.type)


@intrinsic(prefer_literal=True)
def keep_new_marks(_: Any, marks: Any, seen: Any, index: Any, count: Any) -> Any:
    """Clear from ``count`` words of marks the bits in ``seen[index]``, and add the rest to it.

    Returns a bit for each word that is left with a mark.
    """
    words = ir.VectorType(_INDEX, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ours = context.make_array(marks)(context, builder, args[0]).data
        theirs = _pointer(
            context, builder, seen, args[1], _indices(context, builder, index, args[2])
        )
        ours, theirs = (builder.bitcast(start, words.as_pointer()) for start in (ours, theirs))
        before = builder.load(theirs, align=4)
        after = builder.or_(before, builder.load(ours, align=4))
        builder.store(after, theirs, align=4)
        builder.store(builder.xor(before, after), ours, align=4)
        changed = builder.bitcast(
            builder.icmp_unsigned("!=", before, after), ir.IntType(words.count)
        )
        return builder.zext(changed, ir.IntType(64))

    return types.int64(marks, seen, index, count), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any, offset: Any) -> Any:
    """Start fetching the cache line of ``array[*index, offset]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _pointer(
            context, builder, array, args[0], _indices(context, builder, index, args[1])
        )
        line = builder.bitcast(builder.gep(start, [args[2]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, second_level, data = map(_INDEX, (0, 2, 1))
        builder.call(function, [line, read, second_level, data])

    return types.void(array, index, types.intp), generate


@_instruction(_first)
def add_squared_difference(builder: Any, total: Any, a: Any, b: Any) -> Any:
    difference = builder.fsub(a, b)
    return _multiply_add(builder, difference, difference, total)


@_instruction(_first)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _multiply_add(builder, a, b, c)


@_instruction(lambda vector: types.float32)
def total(builder: Any, vector: Any) -> Any:
    """The sum over lanes."""
    while (half := vector.type.count // 2) >= 1:
        ends = (list(range(first, first + half)) for first in (0, half))
        vector = builder.fadd(*(_shuffle(builder, vector, vector, order) for order in ends))
    return builder.extract_element(vector, _INDEX(0))


@_instruction(_first)
def running_sum(builder: Any, vector: Any, before: Any) -> Any:
    """The cumulative sum over lanes, going on from the last lane of ``before``."""
    lanes = vector.type.count
    for step in (1 << power for power in range(lanes.bit_length() - 1)):
        order = [lanes + lane - step for lane in range(lanes)]
        vector = builder.fadd(vector, _shuffle(builder, vector.type(None), vector, order))
    return builder.fadd(vector, _shuffle(builder, before, before, [lanes - 1] * lanes))


@_instruction(_first)
def where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_instruction(_first)
def where_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


@_instruction(lambda word: types.intp)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""
    return builder.cttz(builder.zext(word, ir.IntType(64)), ir.IntType(1)(1))
