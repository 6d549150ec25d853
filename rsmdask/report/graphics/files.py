"""Shapes as PDF and PNG files, through Matplotlib."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Transform

from rsmdask.report.graphics.charts import Plot
from rsmdask.report.graphics.layout import sheet
from rsmdask.report.graphics.shapes import Line, Polygon, Sheet, Text
from rsmdask.storage.artifacts import MARKER

# A panel is then 227 points wide, within the column of a two-column paper, and its text has 8.
_POINTS_PER_PIXEL = 2 / 3
_FONT = "DejaVu Sans"  # which comes with Matplotlib
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}
_STYLE = {
    "text.parse_math": False,  # a band called $x$ is text
    "pdf.fonttype": 42,  # publishers refuse Type 3
}

logger = logging.getLogger(__name__)


def pdf_file(plot: Plot) -> bytes:
    """A page for each panel, as wide as a column."""
    sheets = [sheet(plot, [panel]) for panel in plot.panels]
    content = io.BytesIO()
    metadata = {"Creator": MARKER, "CreationDate": None}
    with _styled(sheets), PdfPages(content, metadata=metadata) as pages:
        for each in sheets:
            pages.savefig(_figure(each))
    return content.getvalue()


def png_file(plot: Plot) -> bytes:
    whole, content = sheet(plot, plot.panels), io.BytesIO()
    with _styled([whole]):
        _figure(whole).savefig(content, format="png", dpi=200, metadata={"Software": MARKER})
    return content.getvalue()


def _figure(page: Sheet) -> Figure:
    inch = _POINTS_PER_PIXEL / 72
    figure = Figure((page.width * inch, page.height * inch))
    for x, y, drawing in page.placed:
        to_inches = Affine2D().translate(x, y - page.height).scale(inch, -inch)
        place = to_inches + figure.dpi_scale_trans
        for kind, shapes in groupby(drawing.shapes, type):
            _DRAW[kind](figure, list(shapes), place)
    return figure


def _draw_lines(figure: Figure, lines: list[Line], place: Transform) -> None:
    collection = LineCollection(
        [line.points for line in lines],
        colors=[line.colour for line in lines],
        linewidths=[line.width * _POINTS_PER_PIXEL for line in lines],
        linestyles=[  # Matplotlib measures dashes in line widths
            (0, [dash / line.width for dash in line.dashes]) if line.dashes else "solid"
            for line in lines
        ],
    )
    collection.set(transform=place, zorder=1)
    figure.add_artist(collection)


def _draw_polygons(figure: Figure, polygons: list[Polygon], place: Transform) -> None:
    collection = PolyCollection(
        [each.points for each in polygons],
        facecolors=[to_rgba(each.fill, each.opacity) for each in polygons],
        edgecolors=[
            each.fill if each.outline == "none" and each.opacity == 1 else each.outline
            for each in polygons
        ],
        linewidths=_POINTS_PER_PIXEL,
    )
    collection.set(transform=place, zorder=1)
    figure.add_artist(collection)


def _draw_texts(figure: Figure, texts: list[Text], place: Transform) -> None:
    for text in texts:
        figure.text(
            text.x,
            text.y,
            text.text,
            transform=place,
            color=text.colour,
            size=text.size * _POINTS_PER_PIXEL,
            ha=_ALIGNMENTS[text.anchor],
            rotation=90 * text.upright,
            rotation_mode="anchor",
        )


_DRAW: dict[type, Any] = {Line: _draw_lines, Polygon: _draw_polygons, Text: _draw_texts}


@contextlib.contextmanager
def _styled(sheets: Sequence[Sheet]) -> Iterator[None]:
    shapes = (shape for each in sheets for *_, drawing in each.placed for shape in drawing.shapes)
    letters = frozenset("".join(shape.text for shape in shapes if isinstance(shape, Text)))
    style = _STYLE | {"font.family": [_FONT, *_fonts_for(letters - _letters_of(_FONT))]}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


@cache
def _fonts_for(letters: frozenset[str]) -> list[str]:
    """Installed fonts that have these letters, such as those of a Chinese name."""
    families = []
    for family in sorted(font_manager.get_font_names()):
        # The Last Resort font has a box for every letter.
        if letters and not family.startswith("Last Resort") and letters & _letters_of(family):
            families.append(family)
            letters -= _letters_of(family)
    if letters:
        logger.warning(
            f"No font here has {''.join(sorted(letters))}, which PDF and PNG figures then lack. "
            f"Install one, such as Noto Sans CJK, and delete {matplotlib.get_cachedir()}."
        )
    return families


@cache
def _letters_of(family: str) -> frozenset[str]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
