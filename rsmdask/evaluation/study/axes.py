"""Which arguments are axes of a result, and their values in order."""

import os
from collections.abc import Hashable, Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.errors import InputError

MOST_VALUES = 20_000
ALL = "all"  # as a value of train
PAPER_SIZES = ("N", "m", "L")

Axes = dict[str, list[Any]]


def axis_values(name: str, values: Any) -> list[Any]:
    """One value or several, each once. Numbers are sorted, and others keep their order.

    >>> axis_values("shift", np.array([2, 0, 2])), axis_values("norm", ["l2", "l1"])
    ([0, 2], ['l2', 'l1'])
    """
    values = np.asarray(values).tolist() if hasattr(values, "__array__") else values
    listed = list(islice(values, MOST_VALUES + 1)) if is_several(values) else [values]
    if not 0 < len(listed) <= MOST_VALUES:
        raise InputError(f"{name} needs from 1 to {MOST_VALUES:,} values.")
    listed = [value.item() if isinstance(value, np.generic) else value for value in listed]
    if all(isinstance(value, Real) for value in listed):
        return sorted(set(listed))
    if all(isinstance(value, Hashable) for value in listed):
        return list(dict.fromkeys(listed))
    return listed


def train_values(values: Any) -> list[int | str]:
    """Whole numbers in rising order, then `ALL` if it is among them."""
    listed = axis_values("train", values)
    numbers = sorted(whole_number("train", value) for value in listed if value != ALL)
    return [*numbers, ALL] if ALL in listed else [*numbers]


def coordinate(name: str, values: list[Any]) -> np.ndarray:
    """Numbers or booleans as they are, and anything else as text."""
    if all(isinstance(value, Real) for value in values):
        return np.array(values)
    texts = list(map(str, values))
    if len(set(texts)) < len(texts):
        raise InputError(f"Two values of {name} read alike, so they cannot label an axis.")
    return np.array(texts)


def is_several(value: Any) -> bool:
    is_one = (
        isinstance(value, str | bytes | Mapping | os.PathLike) or getattr(value, "ndim", 1) == 0
    )
    return isinstance(value, Iterable) and not is_one


def is_axis(name: str, value: Any, default: Any) -> bool:
    """Whether ``value`` lists values of an option, and is not itself one, such as a kernel's shape.

    >>> is_axis("shift", [0, 2], default=2), is_axis("layers", [64, 32], default=[128])
    (True, False)
    """
    if not is_several(value):
        return False
    if name in PAPER_SIZES:
        return True
    if not isinstance(value, list | range):
        return isinstance(default, Real | str) and not isinstance(value, tuple)
    return not is_several(default) or all(map(is_several, value))
