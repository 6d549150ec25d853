"""One value for each of `LANES` gallery samples, with the operators of a single number.

These are LLVM's own vectors, so the same code becomes AVX-512, AVX2, SSE or NEON. The float
operations are never fused, and so round alike on all of them. Nothing here checks bounds.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from rsmdask.methods import simd

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8

intrinsic: Any = extending.intrinsic  # its own type hints do not describe a compiled call


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype}, {LANES})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


_WORDS, _FLOATS = Lanes(types.uint64), Lanes(types.float32)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if kind == lanes:
        return value
    scalar = context.cast(builder, value, kind, lanes.dtype)
    return simd.spread(builder, scalar, context.get_value_type(lanes))


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, index = signature.args[:2]
    places = [
        context.cast(builder, place, kind, types.intp)
        for place, kind in zip(cgutils.unpack_tuple(builder, args[1]), index, strict=True)
    ]
    view = context.make_array(array)(context, builder, args[0])
    start = cgutils.get_item_pointer(context, builder, array, view, places)
    return builder.bitcast(start, context.get_value_type(Lanes(array.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The `LANES` values that start at ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=1)

    return Lanes(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=1)

    return types.void(array, index, lanes), generate


@intrinsic
def zeros(_: Any) -> Any:
    return _WORDS(), lambda context, *_: context.get_value_type(_WORDS)(None)


@intrinsic
def count_ones(_: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.ctpop.v{LANES}i64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _WORDS(_WORDS), generate


@intrinsic
def to_float(_: Any, counts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = builder.trunc(args[0], ir.VectorType(ir.IntType(32), LANES))
        return builder.sitofp(narrow, context.get_value_type(_FLOATS))

    return _FLOATS(_WORDS), generate


def _define(function: Any, instructions: dict[Lanes, Any]) -> None:
    """Overload a function of two operands. A plain number stands for itself in every lane."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return instructions[lanes](
                builder,
                _as_lanes(context, builder, args[0], left, lanes),
                _as_lanes(context, builder, args[1], right, lanes),
            )

        return lanes(left, right), generate

    def call(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(function)
    def choose(left: Any, right: Any) -> Any:
        return call if left in instructions or right in instructions else None


def larger(left: Any, right: Any) -> Any:
    raise NotImplementedError("only for compiled code")


def without(left: Any, right: Any) -> Any:
    """``left & ~right``."""
    raise NotImplementedError("only for compiled code")


_define(operator.and_, {_WORDS: ir.IRBuilder.and_})
_define(operator.or_, {_WORDS: ir.IRBuilder.or_})
_define(operator.xor, {_WORDS: ir.IRBuilder.xor})
_define(operator.add, {_WORDS: ir.IRBuilder.add, _FLOATS: ir.IRBuilder.fadd})
_define(operator.sub, {_FLOATS: ir.IRBuilder.fsub})
_define(operator.mul, {_FLOATS: ir.IRBuilder.fmul})
_define(operator.truediv, {_FLOATS: ir.IRBuilder.fdiv})
_define(without, {_WORDS: lambda build, a, b: build.and_(a, build.not_(b))})
_define(larger, {_FLOATS: lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b)})
