"""A table of text, which the terminal, the page and LaTeX all show."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rich.cells import cell_len

from rsmdask.report.text import printable


class Provisional(str):
    """A figure that unfinished repeats will still change."""


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are text.

    Parameters
    ----------
    header, rows : list of str, and a list of such lists
    names : int
        How many of the first columns name a row. The others are figures.
    caption : str
    places : dict
        By (row, column), 1 for the best cells and 2 for the second best.
    label : str
        What a paper refers to it by.

    Examples
    --------
    >>> TextTable(["method", "EER"], [["pca", "1.5"]], names=1).lines()
    ['method  EER', 'pca     1.5']
    """

    header: list[str]
    rows: list[list[str]]
    names: int
    caption: str = ""
    places: dict[tuple[int, int], int] = field(default_factory=dict)
    label: str = "table"

    def lines(self) -> list[str]:
        """In aligned columns, for a terminal."""
        columns = []
        for at, column in enumerate(zip(self.header, *self.rows, strict=True)):
            cells = list(map(printable, column))
            width = max(map(cell_len, cells))
            gaps = [" " * (width - cell_len(cell)) for cell in cells]
            sides = (cells, gaps) if at < self.names else (gaps, cells)
            columns.append(map("".join, zip(*sides, strict=True)))
        return ["  ".join(row) for row in zip(*columns, strict=True)]

    def in_parts(self, widths: Sequence[float], most: float) -> list["TextTable"]:
        """Tables of at most this width, each with the names. ``widths`` are the columns'."""
        names = list(range(self.names))
        groups = [names.copy()]
        for column in range(self.names, len(self.header)):
            if groups[-1] != names and sum(widths[at] for at in [*groups[-1], column]) > most:
                groups.append(names.copy())
            groups[-1].append(column)
        first, *others = map(self._columns, groups)
        return [first, *(replace(part, caption=f"Continued: {self.caption}") for part in others)]

    def _columns(self, kept: list[int]) -> "TextTable":
        return replace(
            self,
            header=[self.header[at] for at in kept],
            rows=[[row[at] for at in kept] for row in self.rows],
            places={
                (r, kept.index(c)): place for (r, c), place in self.places.items() if c in kept
            },
        )
