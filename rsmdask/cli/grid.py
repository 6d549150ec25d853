"""Values as they are typed: grids, lists and a method's options."""

import json
import re
from itertools import chain
from typing import Any

from rsmdask.errors import InputError


def parse_grid(option: str, text: str | None) -> list[int] | None:
    """Numbers and inclusive ranges.

    >>> parse_grid("-N", "2:8:2,11")
    [2, 4, 6, 8, 11]
    """
    from rsmdask.evaluation.study import grid_values

    if text is None:
        return None
    ranges = []
    for part in text.split(","):
        if not re.fullmatch(r"\s*\d{1,18}\s*(:\s*\d{1,18}\s*){0,2}", part):
            raise InputError(f"{option} {text!r} must look like 8, 2,4,6 or 2:30:2.")
        start, *rest = map(int, part.split(":"))
        stop, step = [*rest, 1][:2] if rest else (start, 1)
        if step < 1 or stop < start:
            raise InputError(f"{option} {part} has no values. A range is FIRST:LAST:STEP, rising.")
        ranges.append(range(start, stop + 1, step))
    return grid_values(option, chain(*ranges))


def parse_list(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def parse_options(pairs: list[str] | None) -> dict[str, Any]:
    """Each value is JSON, True, False or else text.

    >>> parse_options(["shift=1", "whiten=False", "weights=net.pt"])
    {'shift': 1, 'whiten': False, 'weights': 'net.pt'}
    """
    options = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (equals and name.isidentifier()):
            raise InputError(f"--option {pair!r} must look like components=100.")
        try:
            options[name] = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            options[name] = text
    return options
