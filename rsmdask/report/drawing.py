"""What every plot shares: one style, one layout, and rendering that leaves no state behind."""

import io
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rsmdask.report.text import printable
from rsmdask.storage.artifacts import MARKER

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 24
SYNTHETIC = "Synthetic palms: no evidence of accuracy on real ones"

_PANEL_INCHES = (4.2, 3.1)
_ROOMY_INCHES = (6.0, 4.2)  # a lone panel with many curves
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


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only when it is rendered. ``name`` is its file's stem."""

    name: str
    title: str
    caption: str
    draw: Callable[["Figure"], None]
    synthetic: bool = False

    def render(self, format: str) -> bytes:
        """The bytes of a png, svg or pdf file."""
        import matplotlib.style
        from matplotlib.figure import Figure

        content = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure(layout="constrained")
            self.draw(figure)
            if self.synthetic:
                figure.suptitle(SYNTHETIC, color="#a63d00", fontsize=9)
            figure.savefig(content, format=format, metadata=_METADATA[format])
        return content.getvalue()


def panels(
    figure: "Figure", titles: Sequence[str], columns: int = 2, *, roomy: bool = False
) -> list["Axes"]:
    """One titled panel for each of the first `MOST_PANELS` titles, in rows."""
    shown = titles[:MOST_PANELS]
    columns = min(columns, len(shown))
    rows = math.ceil(len(shown) / columns)
    width, height = _PANEL_INCHES if len(shown) > 1 or not roomy else _ROOMY_INCHES
    figure.set_size_inches(width * columns + 1.2, height * rows + 0.3)
    if len(shown) < len(titles):
        figure.supxlabel(f"The first {len(shown)} of {len(titles)} panels")
    return [
        figure.add_subplot(rows, columns, place, title=label(title, 56))
        for place, title in enumerate(shown, 1)
    ]


def line_style(index: int, *, marked: bool = False) -> dict[str, Any]:
    """Colours that the colour-blind can tell apart, then dashes."""
    turn, colour = divmod(index, len(_COLOURS))
    marker = _MARKERS[index % len(_MARKERS)] if marked else ""
    return {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)], "marker": marker}


def add_legend(figure: "Figure", lines: Sequence[Any], names: Iterable[str]) -> None:
    """Beside the panels, where it hides no curve."""
    columns = math.ceil(len(lines) / 24)
    width, height = figure.get_size_inches()
    figure.set_size_inches(
        width + 1.2 * (columns - 1), max(height, 0.19 * len(lines) / columns + 0.6)
    )
    # Matplotlib drops a label that starts with an underscore, so they are set afterwards.
    legend = figure.legend(lines, [" "] * len(lines), loc="outside right center", ncols=columns)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(label(name))


def mark_empty(axes: "Axes", why: str = "Not finished") -> None:
    axes.text(0.5, 0.5, why, transform=axes.transAxes, ha="center", va="center", color="#666666")


def label(text: object, longest: int = 28) -> str:
    """Short enough to leave room for the plot. The end stays, since names often differ there."""
    whole = printable(text)
    return (
        whole if len(whole) <= longest else f"{whole[: longest // 2]}…{whole[1 - longest // 2 :]}"
    )
