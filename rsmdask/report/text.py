"""Numbers and users' names as text."""

import re
from collections.abc import Mapping

NOTHING = "-"
SYNTHETIC = "Synthetic palms: no evidence of accuracy on real ones"

# Controls, line breaks, what reorders the text around it, and what XML or UTF-8 cannot hold.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


def printable(value: object) -> str:
    """The text with its control characters escaped: they act on a terminal and break XML."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def value_text(value: object) -> str:
    """The value of an axis, such as 8, 0.5, True or NIR."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def spelled(cell: Mapping[str, object]) -> str:
    """A place in a result, such as ``NIR, train=2``. Names need no label."""
    named = ("method", "dataset", "band")
    return ", ".join(
        value_text(value) if axis in named else f"{axis}={value_text(value)}"
        for axis, value in cell.items()
    )


def file_names(names: list[str]) -> dict[str, str]:
    """For each name, one that is safe and distinct on any file system, and as a LaTeX label."""
    safe = [re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:80] for name in names]
    if len({name.lower() for name in safe}) < len(safe):
        safe = [f"{number}-{name}" for number, name in enumerate(safe, 1)]
    return dict(zip(names, safe, strict=True))


def percent(fraction: float | None, digits: int = 2) -> str:
    return NOTHING if fraction is None else f"{100 * fraction:.{digits}f}"


def interval(bounds: list[float] | None, digits: int = 2) -> str:
    return " to ".join(percent(bound, digits) for bound in bounds) if bounds else NOTHING


def p_value_text(p_value: float | None) -> str:
    return NOTHING if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def count(mean: float | None) -> str:
    """A count, or with one decimal a mean of counts."""
    return NOTHING if mean is None else f"{mean:,.1f}".removesuffix(".0")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
