"""Named tuples of arrays that share their leading axes, cut and joined as one."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

_Record = TypeVar("_Record", bound=tuple)


def taken(record: _Record, which: Any) -> _Record:
    """``array[which]`` of each array."""
    return type(record)(*(array[which] for array in record))


def joined(records: Sequence[_Record], axis: int = 0) -> _Record:
    """`np.concatenate` for each field, which may itself be a record."""
    fields = zip(*records, strict=True)
    return type(records[0])(
        *((joined if isinstance(f[0], tuple) else np.concatenate)(f, axis) for f in fields)
    )
