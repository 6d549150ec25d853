"""Grids and options as they are typed."""

import re
from decimal import Decimal
from typing import Any

from rsmdask.errors import InputError
from rsmdask.methods.notation import parse_assignments, parse_value, split_list

_MOST_VALUES = 20_000  # the library's limit for an axis
_NUMBER = r"\s*-?(?:\d{1,18}(?:\.\d{1,18})?|\.\d{1,18})\s*"
_RANGE = re.compile(rf"{_NUMBER}(?::{_NUMBER})+")


def parse_values(flag: str, text: str) -> list[Any]:
    """A list of values, in which FIRST:LAST or FIRST:LAST:STEP is an inclusive range.

    >>> parse_values("--vary x", "-4:4:4,0.5:1:0.25,True,l2")
    [-4, 0, 4, 0.5, 0.75, 1.0, True, 'l2']
    """
    values: list[Any] = []
    for part in split_list(text):
        if not part:
            raise InputError(f"{flag} {text!r} must look like 8, 2,4,6 or 2:30:2.")
        values += _range(flag, part) if _RANGE.fullmatch(part) else [parse_value(part)]
    return values


def parse_grid(flag: str, text: str | None, *words: str) -> list[Any] | None:
    """As `parse_values`, for whole numbers from 1 up and the given ``words``.

    >>> parse_grid("-N", "2:8:2,11")
    [2, 4, 6, 8, 11]
    """
    if text is None:
        return None
    values = parse_values(flag, text)
    if not all(value in words or (type(value) is int and value > 0) for value in values):
        raise InputError(f"{flag} {text!r} must be whole numbers from 1 up: 8, 2,4,6 or 2:30:2.")
    return values


def parse_options(pairs: list[str] | None) -> dict[str, Any]:
    """The value of each ``--option``.

    >>> parse_options(["shift=1", "whiten=False", "weights=net.pt"])
    {'shift': 1, 'whiten': False, 'weights': 'net.pt'}
    """
    typed = parse_assignments(pairs or [], "--option")
    return {name: parse_value(text) for name, text in typed.items()}


def _range(flag: str, text: str) -> list[int] | list[float]:
    first, last, step, *extra = (*map(Decimal, text.split(":")), Decimal(1))
    if len(extra) > 1 or step <= 0 or last < first:
        raise InputError(f"{flag} {text} has no values. A range is FIRST:LAST:STEP, rising.")
    if (count := int((last - first) / step) + 1) > _MOST_VALUES:
        raise InputError(f"{flag} {text} has {count:,} values, and the limit is {_MOST_VALUES:,}.")
    kind: Any = float if "." in text else int
    return [kind(first + index * step) for index in range(count)]
