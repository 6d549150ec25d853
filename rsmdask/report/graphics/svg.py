"""Shapes as SVG. Names stay text, which the reader's own fonts draw."""

from html import escape

import numpy as np

from rsmdask.report.graphics.shapes import (
    FONT_SIZE,
    Drawing,
    Line,
    Polygon,
    Shape,
    Sheet,
    Text,
    shortened,
)
from rsmdask.report.text import printable

_FONT = f'font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}"'


def inline_svg(drawing: Drawing) -> str:
    """For a page, whose style sheet shows a cell's readout on hover and on focus."""
    parts = (
        _cell(shape, drawing) if isinstance(shape, Polygon) and shape.is_cell else _element(shape)
        for shape in drawing.shapes
    )
    return (
        f'<svg viewBox="0 0 {drawing.width:g} {drawing.height:g}" {_FONT} role="group" '
        f'aria-label="{_text(drawing.description)}">{"".join(parts)}</svg>'
    )


def svg_file(sheet: Sheet) -> bytes:
    size = f'width="{sheet.width:g}" height="{sheet.height:g}"'
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
        f'viewBox="0 0 {sheet.width:g} {sheet.height:g}" {_FONT}>',
        f'<rect {size} fill="#ffffff"/>',
    ]
    for x, y, drawing in sheet.placed:
        lines += [f'<g transform="translate({x:g} {y:g})">', *map(_element, drawing.shapes), "</g>"]
    return "\n".join([*lines, "</svg>\n"]).encode()


def _cell(cell: Polygon, drawing: Drawing) -> str:
    """The hint's lines also stand at the drawing's foot, since a title shows on hover alone."""
    lines = [shortened(line, 54) for line in cell.hint.split("\n")[::-1]]
    readout = "".join(
        _element(Text(drawing.width / 2, drawing.height - 4 - 14 * at, line))
        for at, line in enumerate(lines)
    )
    return f'<g class="cell" tabindex="0">{_element(cell)}{readout}</g>'


def _element(shape: Shape) -> str:
    match shape:
        case Line(points, colour, width, dashes):
            dashed = f' stroke-dasharray="{" ".join(map(str, dashes))}"' if dashes else ""
            paint = f'fill="none" stroke="{colour}" stroke-width="{width}"{dashed}'
            return f'<polyline points="{_points(points)}" {paint}/>'
        case Polygon(points, fill, outline, opacity, hint):
            # An edge of its own colour closes the seams between neighbours.
            paint = f'fill="{fill}" stroke="{fill if outline == "none" else outline}"'
            paint += f' opacity="{opacity}"' if opacity < 1 else ""
            title = f"<title>{_text(hint.replace(chr(10), ': '))}</title>" if hint else ""
            return f'<polygon points="{_points(points)}" {paint}>{title}</polygon>'
        case Text(x, y, text, anchor, colour, size, upright):
            look = f'text-anchor="{anchor}" fill="{colour}"'
            look += f' font-size="{size}"' if size != FONT_SIZE else ""
            look += f' transform="rotate(-90 {x:.1f} {y:.1f})"' if upright else ""
            return f'<text x="{x:.1f}" y="{y:.1f}" {look}>{_text(text)}</text>'


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def _text(text: str) -> str:
    return escape(printable(text))
