"""Hashes that name work by its content."""

import hashlib
import json
import os
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A hash of numeric arrays, bytes, JSON values and tasks' keys, the same in every process."""
    text = json.dumps(parts, default=_describe, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _describe(value: Any) -> Any:
    if hasattr(value, "key"):  # a reference to a task
        return value.key
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    array = np.ascontiguousarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{type(value).__name__} has no stable digest")
    return [array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()]
