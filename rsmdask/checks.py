"""Checks of arguments that every layer takes."""

from typing import Any

import numpy as np

from rsmdask.errors import InputError


def whole_number(
    name: str, value: Any, least: int = 1, most: int = 2**63 - 1, reason: str = ""
) -> int:
    """``value`` as an int. It may come out of an array; ``reason`` says why it has a ``most``.

    >>> whole_number("N", np.array(8))
    8
    """
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    if value > most:
        raise InputError(f"{name}={value} is too large: {reason or f'the limit is {most:,}'}.")
    return value
