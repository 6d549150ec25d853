"""Shapes as PDF and PNG files, through Matplotlib."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import cast

import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from rsmdask.report.graphics.charts import Plot
from rsmdask.report.graphics.layout import sheet
from rsmdask.report.graphics.shapes import Line, Polygon, Shape, Sheet, Text
from rsmdask.storage.artifacts import MARKER

# A panel is then 227 points wide, within the column of a two-column paper, and its text has 8.
_POINTS_PER_PIXEL = 2 / 3
_FONT = "DejaVu Sans"  # which comes with Matplotlib
_WIDE_SPACE = "\u3000"
_SHARE_BEFORE = {"start": 0, "middle": 0.5, "end": 1}
_STYLE = {"pdf.fonttype": 42}  # publishers refuse Type 3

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
    figure.add_artist(_SheetArtist(page))
    return figure


class _SheetArtist(Artist):
    """Hands the shapes straight to the renderer. An artist for each would take twice as long."""

    def __init__(self, page: Sheet) -> None:
        super().__init__()
        self._page = page

    def draw(self, renderer: RendererBase) -> None:
        pixel = cast(float, renderer.points_to_pixels(_POINTS_PER_PIXEL))
        for x, y, drawing in self._page.placed:
            place = Affine2D().translate(x, y - self._page.height).scale(pixel, -pixel)
            for shape in drawing.shapes:
                pen = renderer.new_gc()
                _draw(renderer, pen, shape, place)
                pen.restore()


def _draw(renderer: RendererBase, pen: GraphicsContextBase, shape: Shape, place: Affine2D) -> None:
    match shape:
        case Line(points, colour, width, dashes):
            pen.set_foreground(colour)
            pen.set_linewidth(width * _POINTS_PER_PIXEL)
            pen.set_dashes(0, [dash * _POINTS_PER_PIXEL for dash in dashes] or None)
            renderer.draw_path(pen, Path(points), place)
        case Polygon(points, fill, outline, opacity):
            pen.set_foreground(fill if outline == "none" else outline)
            pen.set_linewidth(_POINTS_PER_PIXEL * (opacity == 1))
            path = Path([*points, points[0]], closed=True)
            renderer.draw_path(pen, path, place, to_rgba(fill, opacity))
        case Text():
            pen.set_foreground(shape.colour)
            _draw_text(renderer, pen, shape, place)


def _draw_text(
    renderer: RendererBase, pen: GraphicsContextBase, text: Text, place: Affine2D
) -> None:
    """In pieces, since Matplotlib's PDF files misplace what follows an ideographic space."""
    font = font_manager.FontProperties(size=text.size * _POINTS_PER_PIXEL)
    pieces = text.text.split(_WIDE_SPACE)
    gap = cast(float, renderer.points_to_pixels(font.get_size()))
    widths = [renderer.get_text_width_height_descent(piece, font, False)[0] for piece in pieces]
    along = -_SHARE_BEFORE[text.anchor] * (sum(widths) + gap * (len(pieces) - 1))
    for piece, width in zip(pieces, widths, strict=True):
        x, y = place.transform((text.x, text.y)) + ((0, along) if text.upright else (along, 0))
        y = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
        if piece:
            renderer.draw_text(pen, x, y, piece, font, 90 * text.upright)
        along += width + gap


@contextlib.contextmanager
def _styled(sheets: Sequence[Sheet]) -> Iterator[None]:
    shapes = (shape for each in sheets for *_, drawing in each.placed for shape in drawing.shapes)
    letters = frozenset("".join(shape.text for shape in shapes if isinstance(shape, Text)))
    style = _STYLE | {"font.family": _fonts_for(letters - {_WIDE_SPACE})}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def _fonts_for(letters: frozenset[str]) -> list[str]:
    """Matplotlib's own, then installed ones for letters that it lacks, as in a Chinese name."""
    families = [_FONT]
    if letters := letters - _letters_in(font_manager.findfont(_FONT)):
        for family, path in _installed_fonts().items():
            if letters and letters & _letters_in(path):
                families.append(family)
                letters -= _letters_in(path)
    if letters:
        logger.warning(
            f"No font here has {''.join(sorted(letters))}, which PDF and PNG figures then lack. "
            "Install one, such as Noto Sans CJK."
        )
    return families


@cache
def _installed_fonts() -> dict[str, str]:
    """The file of each plain family, even one that is newer than Matplotlib's stored list."""
    fonts, installed = font_manager.fontManager, set(font_manager.findSystemFonts())
    for path in sorted(installed - {font.fname for font in fonts.ttflist}):
        with contextlib.suppress(OSError, RuntimeError):  # a kind of font that it cannot read
            fonts.addfont(path)
    plain = (f for f in fonts.ttflist if f.weight in (400, 500) and f.style == "normal")
    return dict(sorted((font.name, font.fname) for font in plain if font.fname in installed))


@cache
def _letters_in(path: str) -> frozenset[str]:
    return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
