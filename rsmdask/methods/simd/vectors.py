"""The vector type, the processor that it is compiled for, and the pieces of an instruction."""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _numba_intrinsic
from numba.extending import models, register_model

LANES = 16  # of the widest register, in float32
WORD = ir.IntType(32)

intrinsic: Any = _numba_intrinsic  # its own hints count the typing context as an argument


def _target_has(feature: str) -> bool:
    """The host's features, unless NUMBA_CPU_FEATURES or NUMBA_ENABLE_AVX says otherwise."""
    config: Any = numba.config
    if config.CPU_FEATURES is not None:
        return f"+{feature}" in config.CPU_FEATURES.split(",")
    return bool(config.ENABLE_AVX and binding.get_host_cpu_features().get(feature))


HAS_AVX512 = _target_has("avx512f")
HAS_BYTE_DOTS = _target_has("avx512vnni")
HAS_PAIRED_BYTES = _target_has("avx2") and not HAS_BYTE_DOTS
TERMS_PER_WORD = 4 if HAS_BYTE_DOTS else 2  # that `add_dots` multiplies


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    """Emit the lanes ``order`` of two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(WORD, len(order))(list(order)))


def spread(builder: Any, scalar: Any, like: Any) -> Any:
    """Emit a vector of the type ``like`` with the scalar in every lane."""
    single = builder.insert_element(like(ir.Undefined), scalar, WORD(0))
    return shuffle(builder, single, single, [0] * like.count)


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)
