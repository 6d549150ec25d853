"""The templates of every page. They escape whatever is put into them."""

from functools import cache
from typing import Any

import jinja2
from rich.cells import cell_len

from rsmdask.report.graphics import layout
from rsmdask.report.graphics.svg import inline_svg
from rsmdask.report.tables import Provisional, TextTable
from rsmdask.report.text import printable

_LETTERS_ON_A_PAGE = 105  # of a printed table


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rsmdask.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "printable": printable,
        "panel": lambda chart: inline_svg(layout.panel(chart)),
        "legend": lambda names: inline_svg(layout.legend(names)),
        "in_parts": _in_parts,
    }
    templates.tests["provisional"] = lambda cell: isinstance(cell, Provisional)
    return templates


def _in_parts(table: TextTable) -> list[TextTable]:
    """Names and headings wrap, and figures do not."""
    columns = zip(table.header, *table.rows, strict=True)
    widths = [3 + min(20, max(map(cell_len, [*head.split(), *cells]))) for head, *cells in columns]
    return table.in_parts(widths, _LETTERS_ON_A_PAGE)
