"""The templates of every page. They escape whatever is put into them."""

from functools import cache
from typing import Any

import jinja2
from rich.cells import cell_len

from rsmdask.report.graphics import layout
from rsmdask.report.graphics.svg import inline_svg
from rsmdask.report.tables import Provisional, TextTable
from rsmdask.report.text import printable

_LETTERS_ON_A_PAGE, _LETTERS_ON_A_PHONE = 105, 42  # of a table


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
        "in_parts": lambda table: table.in_parts(_widths(table), _LETTERS_ON_A_PAGE),
    }
    templates.tests["wide"] = lambda table: sum(_widths(table)) > _LETTERS_ON_A_PHONE
    templates.tests["provisional"] = lambda cell: isinstance(cell, Provisional)
    return templates


def _widths(table: TextTable) -> list[int]:
    """In letters. Headings and long names can wrap."""
    columns = zip(table.header, *table.rows, strict=True)
    return [3 + min(20, max(map(cell_len, [*head.split(), *cells]))) for head, *cells in columns]
