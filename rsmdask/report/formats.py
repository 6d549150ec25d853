"""CSV in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from rsmdask.report.text import printable

# What a spreadsheet would run as a formula, or pandas would read as a missing value.
_NOT_TEXT = re.compile(r"\s*[=+\-@'#].*|n/?a|nan|null|none|<na>|1\.#.*", re.IGNORECASE)


@lru_cache(1 << 16)
def csv_text(name: str) -> str:
    """The name, after an apostrophe if it would be read as a formula or a missing value."""
    text = printable(name)
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """The rows as a CSV file, with empty cells for None and NaN.

    Examples
    --------
    >>> as_csv([["=1+1", None, 2]])
    b"'=1+1,,2\\n"
    """
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(
        [csv_text(v) if isinstance(v, str) else v if v == v else None for v in row] for row in rows
    )
    return content.getvalue().encode()
