"""What every plot shares: one style, one layout, and rendering that leaves no state behind."""

import contextlib
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rsmdask.report.text import SYNTHETIC, printable
from rsmdask.storage.artifacts import MARKER

MOST_PANELS = 24
ACCURACY = "Rank-1 accuracy (%)"

# In inches. Matplotlib could find the margins, but takes longer over that than over drawing.
PANEL = (3.3, 2.3)
_LEFT, _RIGHT, _TOP, _BOTTOM = 0.75, 0.2, 0.32, 0.5
_LINE = 0.22  # of text above or below all panels
_LEAST_WIDTH = 4.2  # for such a line

_LEGEND_ROWS = 24
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^vPX"
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": MARKER},
    "svg": {"Creator": MARKER, "Date": None},
    "pdf": {"Creator": MARKER, "CreationDate": None},
}
_STYLE = {
    "text.parse_math": False,  # a band called $x$ is text
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "savefig.dpi": 150,
    "svg.hashsalt": MARKER,  # the same plot gives the same bytes
}


@dataclass
class Plot:
    """A figure that is drawn when it is first rendered. ``name`` is its file's stem."""

    name: str
    title: str
    caption: str
    draw: Callable[[Figure], None]
    synthetic: bool = False
    _rendered: dict[str, bytes] = field(default_factory=dict)

    @cached_property
    def figure(self) -> Figure:
        with _styled():
            figure = Figure()
            if self.synthetic:
                figure.suptitle(SYNTHETIC, color="#a63d00", fontsize=9, y=0.99)
            self.draw(figure)
        return figure

    def render(self, format: str) -> bytes:
        """The bytes of a png, svg or pdf file."""
        if format not in self._rendered:
            with _styled(), io.BytesIO() as content:
                self.figure.savefig(content, format=format, metadata=_METADATA[format])
                self._rendered[format] = content.getvalue()
        return self._rendered[format]


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def panels(
    figure: Figure,
    titles: Sequence[str],
    columns: int = 2,
    *,
    size: tuple[float, float] = PANEL,
    left: float = _LEFT,
    right: float = _RIGHT,
    note: str = "",
) -> list[Axes]:
    """One titled panel for each of the first `MOST_PANELS` titles, in rows, beside any legend.

    ``size``, ``left`` and ``right`` are the inches of each panel and of its margins.
    """
    shown = titles[:MOST_PANELS]
    if len(shown) < len(titles):
        note = f"The first {len(shown)} of {len(titles)} panels. {note}"
    columns = min(columns, len(shown))
    rows = math.ceil(len(shown) / columns)
    legend = [0.0, 0.0]
    if figure.legends:
        legend = [0.2 + side / figure.dpi for side in figure.legends[0].get_window_extent().size]
    above, below = _LINE * bool(figure.get_suptitle()), _LINE * bool(note)
    across = left + size[0] + right
    down = max(_TOP + size[1] + _BOTTOM, (legend[1] + above) / rows)
    width, height = max(_LEAST_WIDTH, columns * across + legend[0]), above + rows * down + below
    figure.set_size_inches(width, height)
    figure.supxlabel(note, fontsize=8, y=0.05 / height)

    def panel(place: int, title: str) -> Axes:
        row, column = divmod(place, columns)
        x, y = column * across + left, below + (rows - 1 - row) * down + _BOTTOM
        box = (x / width, y / height, size[0] / width, (down - _TOP - _BOTTOM) / height)
        return figure.add_axes(box, title=label(title, 56))

    return [panel(place, title) for place, title in enumerate(shown)]


def split_panels(
    figure: Figure, result: Any, suffix: str = "", **layout: Any
) -> Iterator[tuple[Axes, dict[str, Any]]]:
    """A panel for each band and train of a result, with the labels that select it."""
    splits = [{"band": b, "train": t} for b in result.band.values for t in result.train.values]
    titles = [f"{label(split['band'])}, train={split['train']}{suffix}" for split in splits]
    columns = 3 if len(result.train) % 3 == 0 else 2
    return zip(panels(figure, titles, columns, **layout), splits, strict=False)


def line_style(index: int, *, marked: bool = False) -> dict[str, Any]:
    """Colours that the colour-blind can tell apart, then dashes."""
    turn, colour = divmod(index, len(_COLOURS))
    marker = _MARKERS[index % len(_MARKERS)] if marked else ""
    return {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)], "marker": marker}


def add_legend(figure: Figure, names: Sequence[str], *, marked: bool = False) -> None:
    """For lines in the order of `line_style`. Call it before `panels`, which leaves it room."""
    lines = [Line2D([], [], **line_style(index, marked=marked)) for index in range(len(names))]
    columns = math.ceil(len(names) / _LEGEND_ROWS)
    # Matplotlib drops a label that starts with an underscore, so they are set afterwards.
    legend = figure.legend(lines, [" "] * len(names), loc="center right", ncols=columns)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(label(name))


def show_rates(axis: XAxis | YAxis) -> None:
    """Fit an axis of percentages to what is plotted, within 0 to 100. Call it last."""
    low, high = np.clip(axis.get_view_interval(), 0, 100)
    low, high = max(0, min(low, high - 0.1)), max(high, 0.1)
    margin = 0.03 * (high - low)
    axis.axes.set(**{f"{axis.axis_name}lim": (low - margin, high + margin)})
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))


def mark_empty(axes: Axes, why: str = "Not finished") -> None:
    axes.text(0.5, 0.5, why, transform=axes.transAxes, ha="center", va="center", color="#666666")


def label(text: object, longest: int = 28) -> str:
    """A name shortened in the middle, since names often differ at their end."""
    whole = printable(text)
    return (
        whole if len(whole) <= longest else f"{whole[: longest // 2]}…{whole[1 - longest // 2 :]}"
    )
