"""Prepared images as rows of bytes, which is how a gallery stores them."""

import math

import numpy as np

from rsmdask.errors import InputError

_TYPE_BYTES = 8  # NumPy's name for the type
_RANGE_BYTES = 16  # the float64 value of level 0, and of one step
_LEVELS = 0xFFFF - 2  # leaves room to round the darkest pixel down and the brightest up


def pack_values(prepared: np.ndarray) -> np.ndarray:
    """Each row names its type and holds the values. Floats are kept as float32.

    >>> unpack_values(pack_values(np.array([[[1, 2]]], np.int16)), (1, 2))
    array([[[1, 2]]], dtype=int16)
    """
    if prepared.dtype.kind not in "biufc":
        raise InputError(f"A gallery stores numbers, and `prepare` gave {prepared.dtype}.")
    dtype = np.dtype("<f4") if prepared.dtype.kind == "f" else prepared.dtype
    if dtype.kind == "f" and not np.abs(prepared).max(initial=0) <= np.finfo(dtype).max:
        raise InputError("Some images' pixel values are out of all scale. Bring them near 1.")
    header = np.full((len(prepared), 1), dtype.str, f"S{_TYPE_BYTES}")
    values = _as_rows(np.ascontiguousarray(prepared, dtype))
    return np.hstack([header.view(np.uint8), values.view(np.uint8)])


def unpack_values(packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    dtype = packed[0, :_TYPE_BYTES].tobytes().rstrip(b"\0").decode()
    return packed[:, _TYPE_BYTES:].copy().view(dtype).reshape(-1, *shape)


def pack_levels(prepared: np.ndarray) -> np.ndarray:
    """16 bits a value, between each image's own extremes.

    Levels are a power of two apart, so the means of 4x4 pixels of 8 bits stay exact.

    >>> unpack_levels(pack_levels(np.array([[[1.0625, 200]]])), (1, 2)).tolist()
    [[[1.0625, 200.0]]]
    """
    values = _as_rows(prepared).astype(np.float64)
    step = np.ldexp(1.0, np.frexp(np.ptp(values, axis=1, keepdims=True) / _LEVELS)[1])
    zero = np.floor(values.min(axis=1, keepdims=True) / step) * step
    levels = np.rint((values - zero) / step).astype("<u2")
    header = np.hstack([zero, step]).astype("<f8")
    return np.hstack([header.view(np.uint8), levels.view(np.uint8)])


def unpack_levels(packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    header = packed[:, :_RANGE_BYTES].view("<f8")
    values = packed[:, _RANGE_BYTES:].view("<u2") * header[:, 1:]
    values += header[:, :1]
    return values.reshape(-1, *shape)


def _as_rows(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), math.prod(stack.shape[1:]))
