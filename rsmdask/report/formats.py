"""CSV and LaTeX in which users' names stay text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from rsmdask.report.tables import TextTable
from rsmdask.report.text import printable
from rsmdask.storage.artifacts import MARKER

# What a spreadsheet would run as a formula, or pandas would read as a missing value.
_NOT_TEXT = re.compile(r"\s*[=+\-@'#].*|n/?a|nan|null|none|<na>|1\.#.*", re.IGNORECASE)
_LATEX = str.maketrans(
    {special: f"\\{special}" for special in "#$%&_{}"}
    | {active: f"{{{active}}}" for active in "[]*"}  # they would join the \\ before them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "-": "-{}",
        "±": r"$\pm$",
    }
)
_PLACES = {1: r"\textbf{%s}", 2: r"\underline{%s}"}


@lru_cache(1 << 16)
def csv_text(name: str) -> str:
    """The name, after an apostrophe if it would be read as a formula or a missing value."""
    text = printable(name)
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """The rows as a CSV file, with empty cells for None and NaN."""
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(
        [csv_text(v) if isinstance(v, str) else v if v == v else None for v in row] for row in rows
    )
    return content.getvalue().encode()


def latex_text(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", printable(text).translate(_LATEX))


def _heading(name: str) -> str:
    """A column's heading, on several lines if it is long, so that the table fits the page."""
    first, *others = map(latex_text, textwrap.wrap(name, 12, break_long_words=False) or [name])
    return r"\shortstack[r]{" + r"\\".join([first, *others]) + "}" if others else first


def as_latex(tables: Iterable[TextTable], notes: Sequence[str]) -> bytes:
    """LaTeX tables that need no package. Each caption has the notes: it may be copied alone."""
    lines = [f"% {MARKER}"]
    for table in tables:
        columns = "l" * table.names + "r" * (len(table.header) - table.names)
        lines += ["", r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        lines += [rf"\caption{{{latex_text(' '.join([table.caption, *notes]))}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
        lines += [" & ".join(map(_heading, table.header)) + r" \\", r"\hline"]
        for at, row in enumerate(table.rows):
            cells = (
                _PLACES.get(table.places.get((at, column), 0), "%s") % latex_text(cell)
                for column, cell in enumerate(row)
            )
            lines.append(" & ".join(cells) + r" \\")
        lines += [r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join([*lines, ""]).encode()
