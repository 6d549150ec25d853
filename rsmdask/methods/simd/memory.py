"""Vectors and blocks from and to arrays."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from rsmdask.compiled import compiled
from rsmdask.methods.simd.arithmetic import transposed
from rsmdask.methods.simd.vectors import (
    LANES,
    WORD,
    Vector,
    call,
    intrinsic,
    spread,
)

_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> np.ndarray:
    """`scratch` for code that is not compiled."""
    return scratch.py_func(shape)


@compiled
def scratch(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros in float32 that start on a cache line, so that no vector straddles two."""
    size = 1
    for length in shape:
        size *= length
    padded = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -np.intp(padded.ctypes.data) % _CACHE_LINE // 4
    return padded[start : start + size].reshape(shape)


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """The same arrays, or tuples of them, without reference counts.

    Numba counts references atomically whenever an array is named, sliced or passed on. Borrow
    arguments, which the caller holds, or arrays that `keep_alive` holds.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def borrow(kind: Any, each: Any) -> Any:
            if isinstance(kind, types.Array):
                field = context.data_model_manager[kind].get_field_position("meminfo")
                return builder.insert_value(each, each.type.elements[field](None), field)
            for place, member in enumerate(getattr(kind, "types", ())):
                inner = borrow(member, builder.extract_value(each, place))
                each = builder.insert_value(each, inner, place)
            return each

        return borrow(value, args[0])

    return value(value), generate


@intrinsic
def keep_alive(_: Any, value: Any) -> Any:
    """Numba frees an array after its last use, which this is."""
    return types.void(value), lambda *_: None


class _Place:
    """The array and the index that an instruction takes first."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self._context, self._builder, self._kind = context, builder, signature.args[0]
        self._array = context.make_array(self._kind)(context, builder, args[0])
        pairs = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True)
        self.index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]

    def pointer(self, step: int = 0, axis: int = 0) -> Any:
        """To the element at the index, or this many steps further along an axis."""
        index = [*self.index, cgutils.intp_t(0)][: self._kind.ndim]
        index[axis] = self._builder.add(index[axis], cgutils.intp_t(step))
        return cgutils.get_item_pointer(
            self._context, self._builder, self._kind, self._array, index
        )

    def load(self, vector: Vector, down: int = 0) -> Any:
        kind = self._context.get_value_type(vector).as_pointer()
        return self._builder.load(self._builder.bitcast(self.pointer(down), kind), align=4)

    def store(self, value: Any, down: int = 0) -> None:
        target = self._builder.bitcast(self.pointer(down), value.type.as_pointer())
        self._builder.store(value, target, align=4)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)
    return vector(array, index, lanes), lambda *call: _Place(*call).load(vector)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _Place(context, builder, signature, args).store(args[2])

    return types.void(array, index, vector), generate


@intrinsic
def _load_square(_: Any, array: Any, index: Any) -> Any:
    block = types.UniTuple(Vector(array.dtype, LANES), LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _Place(context, builder, signature, args)
        return cgutils.pack_array(builder, [place.load(block.dtype, i) for i in range(len(block))])

    return block(array, index), generate


@intrinsic
def load_rows(_: Any, array: Any, rows: Any, start: Any, like: Any) -> Any:
    """A block shaped ``like`` another, with vector i from ``array[rows[i], start:]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, vectors = _Place(context, builder, signature, args), []
        for row in place.index:
            place.index = [row, args[2]]
            vectors.append(place.load(like.dtype))
        return cgutils.pack_array(builder, vectors)

    return like(array, rows, types.intp, like), generate


@intrinsic
def store_block(_: Any, array: Any, index: Any, block: Any) -> Any:
    """Store the block's vectors at ``index`` and the places after it on the first axis."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _Place(context, builder, signature, args)
        for i, vector in enumerate(cgutils.unpack_tuple(builder, args[2])):
            place.store(vector, i)

    return types.void(array, index, block), generate


@intrinsic(prefer_literal=True)
def full(_: Any, value: Any, lanes: Any) -> Any:
    """A vector of float32."""
    vector = Vector(types.float32, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.cast(builder, args[0], value, types.float32)
        return spread(builder, scalar, context.get_value_type(vector))

    return vector(value, lanes), generate


@intrinsic(prefer_literal=True)
def zero_block(_: Any, rows: Any, lanes: Any, dtype: Any = None) -> Any:
    """Of float32, unless another ``dtype`` is given."""
    vector = Vector(getattr(dtype, "dtype", types.float32), lanes.literal_value)
    block = types.UniTuple(vector, rows.literal_value)
    signature = block(rows, lanes, dtype or types.Omitted(None))
    return signature, lambda context, *_: context.get_value_type(block)(None)


def _spreader(axis: int) -> Any:
    def define(_: Any, array: Any, index: Any, like: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = _Place(context, builder, signature, args)
            scalars = (builder.load(place.pointer(i, axis)) for i in range(len(like)))
            kind = context.get_value_type(like.dtype)
            return cgutils.pack_array(builder, [spread(builder, each, kind) for each in scalars])

        return like(array, index, like), generate

    return intrinsic(define)


# A block shaped ``like`` another. Vector i has, in every lane, the element i places after
# ``array[*index]`` in its row or in its column.
spread_row, spread_column = _spreader(-1), _spreader(-2)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of ``array[*index]``, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _Place(context, builder, signature, args).pointer()
        read, nearest_cache, data = map(WORD, (0, 3, 1))
        line = builder.bitcast(start, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, nearest_cache, data)

    return types.void(array, index), generate


@compiled
def transpose(source: np.ndarray, target: np.ndarray, rows: int, cols: int) -> None:
    """``target[:cols, :rows] = source[:rows, :cols].T``, for multiples of LANES."""
    for down in range(0, rows, LANES):
        for across in range(0, cols, LANES):
            square = _load_square(source, (down, across))
            store_block(target, (across, down), transposed(square))
