"""Grid values as they are typed: a number, a list or an inclusive range."""

import re

from rsmdask.errors import InputError

_MOST_VALUES = 20_000


def parse_grid(option: str, text: str | None) -> list[int] | None:
    """
    >>> parse_grid("-N", "2:8:2,11")
    [2, 4, 6, 8, 11]
    """
    if text is None:
        return None
    values: list[int] = []
    for part in text.split(","):
        if not re.fullmatch(r"\s*\d{1,18}\s*(:\s*\d{1,18}\s*){0,2}", part):
            raise InputError(f"{option} {text!r} must look like 8, 2,4,6 or 2:30:2.")
        start, *rest = map(int, part.split(":"))
        stop, step = [*rest, 1][:2] if rest else (start, 1)
        if step < 1 or stop < start:
            raise InputError(f"{option} {part} has no values. A range is FIRST:LAST:STEP, rising.")
        if (stop - start) // step + len(values) >= _MOST_VALUES:
            raise InputError(f"{option} {text} has more than {_MOST_VALUES:,} values.")
        values += range(start, stop + 1, step)
    return values


def parse_list(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]
