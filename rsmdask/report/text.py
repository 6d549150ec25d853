"""Numbers and users' names as text."""

NOTHING = "-"
SYNTHETIC = "Synthetic palms: no evidence of accuracy on real ones"


def printable(value: object) -> str:
    """The text with its control characters escaped: they act on a terminal and break XML."""
    if (text := str(value)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(fraction: float | None, digits: int = 2) -> str:
    return NOTHING if fraction is None else f"{100 * fraction:.{digits}f}"


def mean_and_deviation(mean: float | None, deviation: float | None) -> str:
    """Percentages as the paper prints them, with no deviation where the repeats agree."""
    return percent(mean) + (f" ± {percent(deviation)}" if deviation else "")


def interval(bounds: list[float] | None, digits: int = 2) -> str:
    return " to ".join(percent(bound, digits) for bound in bounds) if bounds else NOTHING


def p_value_text(p_value: float | None) -> str:
    return NOTHING if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def milliseconds(seconds: float | None) -> str:
    return NOTHING if seconds is None else f"{1000 * seconds:.{3 if seconds < 0.001 else 2}f}"


def count(mean: float | None) -> str:
    """A count, or with one decimal a mean of counts."""
    return NOTHING if mean is None else f"{mean:,.1f}".removesuffix(".0")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
