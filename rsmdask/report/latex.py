"""Tables and figures as LaTeX floats that fit a two-column paper. Names stay text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len, chop_cells

from rsmdask.report.graphics.charts import Plot
from rsmdask.report.tables import TextTable
from rsmdask.report.text import printable
from rsmdask.storage.artifacts import MARKER

# In points, for LaTeX's own article class with two columns, whose page is among the narrowest.
_COLUMN, _PAGE, _BETWEEN_COLUMNS = 229, 469, 6
_MOST_LINES = 42  # of a table, which leaves room for its caption
_MOST_WAITING_FLOATS = 16
_HEADING_LETTERS, _NAME_LETTERS = 10, 28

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
        "†": r"$^\dagger$",
    }
)
_PLACES = {1: r"\textbf{%s}", 2: r"\underline{%s}"}


def latex_text(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", printable(text).translate(_LATEX))


def latex_tables(tables: Iterable[TextTable], notes: Sequence[str]) -> bytes:
    """Floats that need no package. Each is labelled, and split if it would not fit the page.

    Parameters
    ----------
    tables : iterable of TextTable
    notes : sequence of str
        Added to every caption, since a table may be copied alone.

    Examples
    --------
    >>> b"tab:rates" in latex_tables([TextTable(["a"], [["1"]], 0, label="rates")], [])
    True
    """
    parts = [part for table in tables for part in _fitting_parts(table)]
    labels = _labels([part.label for part in parts])
    return _file(_table(part, notes, label) for part, label in zip(parts, labels, strict=True))


def latex_figures(plots: Iterable[Plot]) -> bytes:
    """A float for each page of each plot's PDF file. They need the graphicx package."""
    return _file(
        [
            r"\begin{figure}[htbp]",
            rf"\includegraphics[width=\linewidth,page={page}]{{figures/{plot.name}.pdf}}",
            _caption(f"{plot.title}. {panel.title}. {plot.caption}"),
            rf"\label{{fig:{plot.name}{f'-{page}' * (page > 1)}}}",
            r"\end{figure}",
        ]
        for plot in plots
        for page, panel in enumerate(plot.panels, 1)
    )


def _file(floats: Iterable[list[str]]) -> bytes:
    lines = [f"% {MARKER}"]
    for number, float_lines in enumerate(floats):
        if number and not number % _MOST_WAITING_FLOATS:  # LaTeX can hold only so many
            lines += ["", r"\clearpage"]
        lines += ["", *float_lines]
    return "\n".join([*lines, ""]).encode()


def _caption(text: str) -> str:
    """A long name may be broken, since it has no hyphens."""
    words = (
        chop_cells(word, 8) if len(word) > _HEADING_LETTERS * 2 else [word]
        for word in printable(text).split(" ")
    )
    broken = " ".join(r"\allowbreak{}".join(map(latex_text, word)) for word in words)
    return rf"\sloppy\caption{{{broken}}}"


def _table(table: TextTable, notes: Sequence[str], label: str) -> list[str]:
    kind = "table" if sum(_widths(table)) <= _COLUMN else "table*"
    sides = "l" * table.names + "r" * (len(table.header) - table.names)
    headings = (
        _stacked(name, _HEADING_LETTERS, side)
        for name, side in zip(table.header, sides, strict=True)
    )
    rows = [
        " & ".join(
            _PLACES.get(table.places.get((at, column), 0), "%s")
            % _stacked(cell, _NAME_LETTERS, sides[column])
            for column, cell in enumerate(row)
        )
        for at, row in enumerate(table.rows)
    ]
    return [
        rf"\begin{{{kind}}}[{'htbp' if kind == 'table' else 'tp'}]",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        _caption(" ".join([table.caption, *notes])),
        rf"\label{{tab:{label}}}\smallskip",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\hline",
        " & ".join(headings) + r" \\",
        r"\hline",
        *(rf"{row} \\" for row in rows),
        r"\hline",
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]


def _fitting_parts(table: TextTable) -> Iterator[TextTable]:
    tallest = max(len(_lines(cell, _NAME_LETTERS)) for row in table.rows for cell in row)
    step = max(1, _MOST_LINES // tallest)
    for part in table.in_parts(_widths(table), _PAGE):
        for first in range(0, len(part.rows), step):
            places = {(row - first, column): place for (row, column), place in part.places.items()}
            caption = f"Continued: {table.caption}" if first else part.caption
            yield replace(
                part, rows=part.rows[first : first + step], places=places, caption=caption
            )


def _widths(table: TextTable) -> list[float]:
    widths = []
    for heading, *cells in zip(table.header, *table.rows, strict=True):
        lines = _lines(heading, _HEADING_LETTERS)
        lines += [line for cell in cells for line in _lines(cell, _NAME_LETTERS)]
        widths.append(_BETWEEN_COLUMNS + max(sum(map(_letter_width, line)) for line in lines))
    return widths


def _letter_width(letter: str) -> float:
    """At most what it takes in 8-point Computer Modern, where digits may be bold."""
    if letter in " .,:;'()ijlftr-":
        return 3.4
    if letter.isdigit() or (letter.islower() and letter not in "mw"):
        return 4.9
    return 8.8 if cell_len(letter) > 1 or letter in "MW" else 7.1


def _lines(text: str, letters: int) -> list[str]:
    words = textwrap.wrap(printable(text), letters, break_long_words=False, break_on_hyphens=False)
    return [line for part in words for line in chop_cells(part, _NAME_LETTERS)] or [""]


def _stacked(text: str, letters: int, side: str) -> str:
    first, *others = map(latex_text, _lines(text, letters))
    return (
        rf"\shortstack[{side}]{{\strut " + r"\\".join([first, *others]) + "}" if others else first
    )


def _labels(names: list[str]) -> list[str]:
    """Such as ``accuracy-NIR``. One that was taken gets a number."""
    taken, labels = [], []
    for name in names:
        stem = "-".join(re.findall(r"[A-Za-z0-9]+", name))
        taken.append(stem)
        labels.append(stem if taken.count(stem) == 1 else f"{stem}:{taken.count(stem)}")
    return labels
