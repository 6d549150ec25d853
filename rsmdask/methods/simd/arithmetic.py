"""Instructions on vectors, and their operators: + - * / and, on integers, << >> & | ^.

Where a vector is wanted, a number stands for all lanes, and a block gives a block.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from rsmdask.methods.simd.vectors import (
    HAS_BYTE_DOTS,
    HAS_PAIRED_BYTES,
    LANES,
    WORD,
    Vector,
    call,
    intrinsic,
    shuffle,
    spread,
)


def _vector_among(operands: Any) -> Vector | None:
    members = (each.dtype if isinstance(each, types.UniTuple) else each for each in operands)
    return next((each for each in members if isinstance(each, Vector)), None)


def _instruction(
    *operators: Any, result: Callable[[Vector], Any] = lambda vector: vector
) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled code call ``emit(builder, *vectors)``, by its name or by these operators."""

    def define(emit: Callable[..., Any]) -> Any:
        def type_of(*operands: Any) -> Any:
            if (vector := _vector_among(operands)) is None:
                return None
            rows = [len(each) for each in operands if isinstance(each, types.UniTuple)]
            return types.UniTuple(result(vector), rows[0]) if rows else result(vector)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector: Any = _vector_among(signature.args)

            def operand(value: Any, kind: Any, row: int) -> Any:
                if isinstance(kind, types.Number):
                    scalar = context.cast(builder, value, kind, vector.dtype)
                    return spread(builder, scalar, context.get_value_type(vector))
                return value if isinstance(kind, Vector) else builder.extract_value(value, row)

            def at(row: int) -> Any:
                pairs = zip(args, signature.args, strict=True)
                return emit(builder, *(operand(value, kind, row) for value, kind in pairs))

            if isinstance(signature.return_type, types.UniTuple):
                return cgutils.pack_array(builder, [*map(at, range(len(signature.return_type)))])
            return at(0)

        _, *parameters = inspect.signature(emit).parameters.values()
        type_of.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        for name in (emit, *operators):
            type_callable(name)(lambda _: type_of)
        lower_builtin(emit, types.VarArg(types.Any))(generate)
        for name in operators:
            for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
                lower_builtin(name, *operands)(generate)
        return emit

    return define


def _call_on_floats(builder: Any, name: str, *vectors: Any) -> Any:
    """None of them may be NaN, which makes it one instruction."""
    kind = vectors[0].type
    result = call(builder, f"llvm.{name}.v{kind.count}f32", kind, *vectors)
    result.fastmath.update(["nnan", "nsz"])
    return result


def _is_whole(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


@_instruction(operator.add, operator.iadd)
def add(builder: Any, a: Any, b: Any) -> Any:
    return (builder.add if _is_whole(a) else builder.fadd)(a, b)


@_instruction(operator.sub, operator.isub)
def subtract(builder: Any, a: Any, b: Any) -> Any:
    return (builder.sub if _is_whole(a) else builder.fsub)(a, b)


@_instruction(operator.mul)
def multiply(builder: Any, a: Any, b: Any) -> Any:
    return (builder.mul if _is_whole(a) else builder.fmul)(a, b)


_instruction(operator.truediv)(lambda builder, a, b: builder.fdiv(a, b))
_instruction(operator.xor)(lambda builder, a, b: builder.xor(a, b))
_instruction(operator.lshift)(lambda builder, a, b: builder.shl(a, b))
_instruction(operator.rshift)(lambda builder, a, b: builder.ashr(a, b))
_instruction(operator.and_)(lambda builder, a, b: builder.and_(a, b))
_instruction(operator.or_, operator.ior)(lambda builder, a, b: builder.or_(a, b))


@_instruction()
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once where the processor can."""
    name = f"llvm.fmuladd.v{c.type.count}{c.type.element.intrinsic_name}"
    return call(builder, name, c.type, a, b, c)


@_instruction()
def where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_instruction()
def where_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


@_instruction()
def least(builder: Any, a: Any, b: Any) -> Any:
    return _call_on_floats(builder, "minnum", a, b)


@_instruction()
def greatest(builder: Any, a: Any, b: Any) -> Any:
    return _call_on_floats(builder, "maxnum", a, b)


@_instruction()
def sqrt(builder: Any, vector: Any) -> Any:
    return _call_on_floats(builder, "sqrt", vector)


@_instruction()
def rint(builder: Any, vector: Any) -> Any:
    return _call_on_floats(builder, "rint", vector)


@_instruction(result=lambda vector: Vector(types.int32, vector.lanes))
def as_words(builder: Any, vector: Any) -> Any:
    """From float32 to int32, toward zero."""
    return builder.fptosi(vector, ir.VectorType(WORD, vector.type.count))


@_instruction(result=lambda vector: Vector(types.float32, vector.lanes))
def as_floats(builder: Any, words: Any) -> Any:
    """Of integers that fit in int32."""
    narrow = builder.trunc(words, ir.VectorType(WORD, words.type.count))
    return builder.sitofp(narrow, ir.VectorType(ir.FloatType(), words.type.count))


@_instruction()
def without(builder: Any, a: Any, b: Any) -> Any:
    """``a & ~b``."""
    return builder.and_(a, builder.not_(b))


@_instruction()
def count_ones(builder: Any, words: Any) -> Any:
    kind = words.type
    return call(builder, f"llvm.ctpop.v{kind.count}{kind.element}", kind, words)


@_instruction(result=lambda _: types.float32)
def total(builder: Any, vector: Any) -> Any:
    """The sum over lanes."""
    return _reduce(builder, add, vector)


@_instruction(result=lambda _: types.float32)
def highest(builder: Any, vector: Any) -> Any:
    return _reduce(builder, greatest, vector)


def _reduce(builder: Any, combine: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) >= 1:
        ends = (range(first, first + half) for first in (0, half))
        vector = combine(builder, *(shuffle(builder, vector, vector, order) for order in ends))
    return builder.extract_element(vector, WORD(0))


@_instruction(result=lambda _: types.int64)
def nonzero_lanes(builder: Any, words: Any) -> Any:
    """A bit for each integer lane that is not zero."""
    flags = builder.icmp_unsigned("!=", words, words.type(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(words.type.count)), ir.IntType(64))


@_instruction()
def compress(builder: Any, words: Any, keys: Any) -> Any:
    """The int32 whose keys are not zero, then zeros."""
    name, zeros = f"llvm.experimental.vector.compress.v{words.type.count}i32", words.type(None)
    return call(builder, name, words.type, words, builder.icmp_unsigned("!=", keys, zeros), zeros)


@_instruction(result=lambda _: types.int64)
def count_nonzero(builder: Any, words: Any) -> Any:
    return builder.ctpop(nonzero_lanes(builder, words))


@_instruction()
def lowest_bits(builder: Any, words: Any) -> Any:
    """`lowest_bit` of each int32, or 32 for zero."""
    return call(builder, f"llvm.cttz.v{words.type.count}i32", words.type, words, ir.IntType(1)(0))


@_instruction()
def add_dots(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add to each int32 the dot product of the TERMS_PER_WORD terms in a word of each side.

    Four terms are bytes, unsigned on the left. Two are int16.
    """
    return (add_byte_dots if HAS_BYTE_DOTS else _emit_pair_dots)(builder, sums, left, right)


@_instruction()
def add_byte_dots(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each int32 the dot product of its four bytes in the two others, on any processor."""
    if not HAS_BYTE_DOTS:
        halves = ir.VectorType(ir.IntType(16), 2 * sums.type.count)
        for shift in (8, 0):
            up, down = (halves([bits] * halves.count) for bits in (shift, 8))
            left, right = (builder.shl(builder.bitcast(v, halves), up) for v in (unsigned, signed))
            left, right = builder.lshr(left, down), builder.ashr(right, down)
            sums = _emit_pair_dots(builder, sums, left, right)
        return sums
    if (lanes := sums.type.count) == LANES:
        return call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, unsigned, signed)
    low, high = (
        add_byte_dots(builder, *(shuffle(builder, v, v, half) for v in (sums, unsigned, signed)))
        for half in (range(lanes // 2), range(lanes // 2, lanes))
    )
    return shuffle(builder, low, high, range(lanes))


@_instruction()
def add_small_dots(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """As `add_byte_dots`, from zero, where no sum of every other pair of terms passes int16.

    AVX2 then needs a third of the work. Only `small_sums` can read the result.
    """
    if not HAS_PAIRED_BYTES:
        return add_byte_dots(builder, sums, unsigned, signed)
    if (lanes := sums.type.count) > 8:
        low, high = (
            add_small_dots(
                builder, *(shuffle(builder, v, v, half) for v in (sums, unsigned, signed))
            )
            for half in (range(lanes // 2), range(lanes // 2, lanes))
        )
        return shuffle(builder, low, high, range(lanes))
    octets, halves = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
    terms = (builder.bitcast(vector, octets) for vector in (unsigned, signed))
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, *terms)
    return builder.bitcast(builder.add(builder.bitcast(sums, halves), pairs), sums.type)


@_instruction()
def small_sums(builder: Any, sums: Any) -> Any:
    """What `add_small_dots` has added up, as int32."""
    if not HAS_PAIRED_BYTES:
        return sums
    width = sums.type([16] * sums.type.count)
    return builder.add(builder.ashr(builder.shl(sums, width), width), builder.ashr(sums, width))


def _emit_pair_dots(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Spelt out as LLVM must see it to pick the one instruction that every x86 has for it."""
    count = 2 * sums.type.count
    pairs, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(WORD, count)
    products = builder.mul(*(builder.sext(builder.bitcast(v, pairs), wide) for v in (left, right)))
    even, odd = (shuffle(builder, products, products, range(first, count, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))


@intrinsic
def running_sum(_: Any, values: Any) -> Any:
    """The cumulative sum over the finite lanes of a vector, or of each in a block."""
    is_block = isinstance(values, types.UniTuple)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = cgutils.unpack_tuple(builder, args[0]) if is_block else args
        kind, lanes = sums[0].type, sums[0].type.count
        # Step by step for the whole block, by rotations, which are quicker than shifts.
        for step in (1 << power for power in range(lanes.bit_length() - 1)):
            order = [(lane - step) % lanes for lane in range(lanes)]
            kept = kind([float(lane >= step) for lane in range(lanes)])
            sums = [multiply_add(builder, shuffle(builder, v, v, order), kept, v) for v in sums]
        return cgutils.pack_array(builder, sums) if is_block else sums[0]

    return values(values), generate


@intrinsic
def sign_bits(_: Any, block: Any) -> Any:
    """A vector of int32 whose bit i is set where vector i of the block is negative."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(block.dtype)
        one, half = kind([1] * kind.count), len(block) // 2
        vectors, halves = cgutils.unpack_tuple(builder, args[0]), [kind(None)] * 2
        for i in reversed(range(len(block))):  # two chains, as each step waits for the last
            name = f"llvm.fshl.v{kind.count}i32"
            halves[i // half] = call(builder, name, kind, halves[i // half], vectors[i], one)
        return builder.or_(halves[0], builder.shl(halves[1], kind([half] * kind.count)))

    return block.dtype(block), generate


@intrinsic
def transposed(_: Any, block: Any) -> Any:
    """Of a square block whose side is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, side = cgutils.unpack_tuple(builder, args[0]), len(block)
        woven = [lane // 2 + side * (lane % 2) for lane in range(2 * side)]
        for _ in range(side.bit_length() - 1):
            pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
            halves = woven[:side], woven[side:]
            rows = [shuffle(builder, *pair, order) for pair in pairs for order in halves]
        return cgutils.pack_array(builder, rows)

    return block(block), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(builder.zext(args[0], ir.IntType(64)), ir.IntType(1)(1))

    return types.intp(word), generate
