"""Charts as shapes. A panel is as wide as a phone's screen, or a column of a paper."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rich.cells import cell_len, chop_cells

from rsmdask.report.graphics import styles
from rsmdask.report.graphics.axes import Axis, linear_axis, named_ticks
from rsmdask.report.graphics.charts import Chart, HeatMap, IntervalChart, LineChart, Plot, Series
from rsmdask.report.graphics.shapes import (
    INK,
    Drawing,
    Line,
    Polygon,
    Shape,
    Sheet,
    Text,
    rectangle,
    shortened,
)
from rsmdask.report.text import SYNTHETIC, printable

WIDTH = 340

_LETTER = 7.2  # pixels, for the widest of the usual fonts
_LINE = 15
_PLOT_HEIGHT = 180
_SHORT_NAME = 16  # letters, which leave room for a row's interval beside them
_BELOW = 42  # for the ticks and the label
_STRIPE, _GRID, _GREY, _ALERT = "#f3f3f3", "#dddddd", "#666666", "#a63d00"
_MOST_MARKS = 30  # on a line; a longer one gets a few, at places of its own
_FEW_MARKS = 5


def panel(chart: Chart) -> Drawing:
    titles = _wrapped(chart.title, int(WIDTH / _LETTER))
    shapes: list[Shape] = [Text(WIDTH / 2, _LINE * at, line) for at, line in enumerate(titles, 1)]
    top = _LINE * len(titles) + 8
    match chart:
        case LineChart():
            box = _Box.beside(chart.y.ticks, top, _PLOT_HEIGHT)
            shapes += _lines(chart, box)
        case IntervalChart():
            longest = max(cell_len(series.name) for series in chart.series)
            left, row = (12 + _LETTER * longest, 19) if longest <= _SHORT_NAME else (8, 31)
            box = _Box(left, top, WIDTH - left - 12, row * len(chart.series))
            shapes += _intervals(chart, box, names_above=longest > _SHORT_NAME)
        case HeatMap():
            box = _Box.beside(_row_ticks(chart), top, _PLOT_HEIGHT + 20)
            shapes += _heat_map(chart, box)
    below = _BELOW + 62 * isinstance(chart, HeatMap)
    return Drawing(WIDTH, box.bottom + below, shapes, printable(chart.title))


def legend(names: Sequence[str]) -> Drawing:
    """A key to lines in the order of their styles, in as many columns as fit."""
    sample = 38
    texts = [_wrapped(name, int((WIDTH - sample - 14) / _LETTER)) for name in names]
    widest = sample + 10 + _LETTER * max(cell_len(line) for lines in texts for line in lines)
    columns = max(1, min(len(names), int((WIDTH - 4) // widest)))
    shapes: list[Shape] = []
    y = 0
    for first in range(0, len(names), columns):
        row = texts[first : first + columns]
        for column, lines in enumerate(row):
            x = (WIDTH - columns * widest) / 2 + column * widest
            style = styles.of(first + column)
            shapes.append(style.line(np.array([(x, y + 11), (x + sample - 6, y + 11)])))
            shapes.append(style.mark(x + sample / 2 - 3, y + 11))
            shapes += (
                Text(x + sample, y + _LINE * at, line, "start") for at, line in enumerate(lines, 1)
            )
        y += _LINE * max(map(len, row)) + 1
    return Drawing(WIDTH, y + 6, shapes, "Legend")


def sheet(plot: Plot, panels: Sequence[Chart]) -> Sheet:
    """Panels of a plot as one picture, with all that it needs to stand alone."""
    made = Sheet()
    if plot.synthetic:
        made.add_row(
            [Drawing(WIDTH, _LINE, [Text(WIDTH / 2, 12, SYNTHETIC, "middle", _ALERT, 11)])]
        )
    columns = 3 if len(panels) > 4 or len(panels) == 3 else 2
    for first in range(0, len(panels), columns):
        made.add_row(list(map(panel, panels[first : first + columns])))
    if plot.legend:
        made.add_row([legend(plot.legend)])
    return made


@dataclass(frozen=True)
class _Box:
    """The part of a panel that lies within its axes."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def beside(cls, ticks: dict[float, str], top: float, height: float) -> "_Box":
        left = 24 + _LETTER * max([3, *map(cell_len, ticks.values())])
        return cls(left, top, WIDTH - left - 12, height)

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def right(self) -> float:
        return self.left + self.width

    def x(self, axis: Axis, values: object) -> np.ndarray:
        return self.left + self.width * axis.position(values)

    def y(self, axis: Axis, values: object) -> np.ndarray:
        return self.bottom - self.height * axis.position(values)

    def x_axis(self, axis: Axis) -> Iterator[Shape]:
        for x, text in zip(self.x(axis, list(axis.ticks)), axis.ticks.values(), strict=True):
            yield Line(np.array([(x, self.top), (x, self.bottom)]), _GRID)
            yield Text(x, self.bottom + _LINE, text)
        yield Line(np.array([(self.left, self.bottom), (self.right, self.bottom)]))
        yield self.x_label(axis.label)

    def y_axis(self, axis: Axis) -> Iterator[Shape]:
        for y, text in zip(self.y(axis, list(axis.ticks)), axis.ticks.values(), strict=True):
            yield Line(np.array([(self.left, y), (self.right, y)]), _GRID)
            yield Text(self.left - 4, y + 4, text, "end")
        yield Line(np.array([(self.left, self.top), (self.left, self.bottom)]))
        yield self.y_label(axis.label)

    def x_label(self, label: str) -> Text:
        return Text(self.left + self.width / 2, self.bottom + 33, shortened(label, 42))

    def y_label(self, label: str) -> Text:
        return Text(13, self.top + self.height / 2, shortened(label, 32), upright=True)

    def notice(self, text: str) -> Text:
        return Text(self.left + self.width / 2, self.top + self.height / 2, text, colour=_GREY)


def _lines(chart: LineChart, box: _Box) -> Iterator[Shape]:
    yield from box.x_axis(chart.x)
    yield from box.y_axis(chart.y)
    points = [np.c_[box.x(chart.x, one.x), box.y(chart.y, one.y)] for one in chart.series]
    for series, line in zip(chart.series, points, strict=True):
        if series.spread is not None:
            low, high = (np.c_[line[:, 0], box.y(chart.y, end)] for end in series.spread)
            colour = styles.of(series.style).colour
            for run in _runs(np.c_[low, high]):
                yield Polygon(np.r_[run[:, :2], run[::-1, 2:]], colour, opacity=0.15)
    for series, line in zip(chart.series, points, strict=True):
        yield from map(styles.of(series.style).line, _runs(line))
    for series, line in zip(chart.series, points, strict=True):
        yield from _marks(series, line)
    if all(np.isnan(line).any(axis=1).all() for line in points):
        yield box.notice(chart.if_empty)


def _runs(points: np.ndarray) -> list[np.ndarray]:
    """The stretches of two or more known points."""
    edges = np.flatnonzero(np.diff(np.r_[False, ~np.isnan(points).any(axis=1), False]))
    return [points[start:stop] for start, stop in edges.reshape(-1, 2) if stop - start > 1]


def _marks(series: Series, points: np.ndarray) -> Iterator[Shape]:
    """Points with hints are all marked. Otherwise lines that coincide are marked in turn."""
    known = np.flatnonzero(~np.isnan(points).any(axis=1))
    if len(known) > (_MOST_MARKS if series.hints else 1):
        x = points[known, 0]
        shares = (np.arange(_FEW_MARKS) + series.style * 0.382 % 1) / _FEW_MARKS
        known = np.unique(known[np.abs(x - (x[0] + np.ptp(x) * shares[:, None])).argmin(axis=1)])
    is_final = np.broadcast_to(series.is_final, len(points))
    for at in known.tolist():
        hint = series.hints[at] if series.hints else series.name
        yield styles.of(series.style).mark(*points[at], is_filled=is_final[at], hint=hint)


def _intervals(chart: IntervalChart, box: _Box, *, names_above: bool) -> Iterator[Shape]:
    height = box.height / len(chart.series)
    for row in range(0, len(chart.series), 2):
        yield Polygon(rectangle(4, box.top + row * height, box.right - 4, height), _STRIPE)
    yield from box.x_axis(chart.x)
    for row, series in enumerate(chart.series):
        top = box.top + row * height
        yield Text(8, top + 14, shortened(series.name, int((WIDTH - 20) / _LETTER)), "start")
        y = top + (23 if names_above else height / 2)
        if series.spread is not None:
            for run in _runs(np.c_[box.x(chart.x, series.spread.ravel()), [y, y]]):
                yield Line(run, styles.of(series.style).colour, 1.8)
        yield from _marks(series, np.c_[box.x(chart.x, series.x), [y]])
    if all(np.isnan(series.x).all() for series in chart.series):
        yield box.notice("Not finished")


def _heat_map(chart: HeatMap, box: _Box) -> Iterator[Shape]:
    rows, columns = chart.values.shape
    width, height = box.width / columns, box.height / rows
    scale = _colour_scale(chart)
    levels = (chart.values - scale.low) / (scale.high - scale.low)
    levels = levels if chart.higher_is_better else 1 - levels
    digits = 1 if scale.high - scale.low > 0.5 else 2 if scale.high - scale.low > 0.05 else 3

    def corners(row: int, column: int) -> np.ndarray:
        return rectangle(box.left + column * width, box.bottom - (row + 1) * height, width, height)

    for (row, column), value in np.ndenumerate(chart.values):
        cell, level = corners(row, column), levels[row, column]
        fill = _STRIPE if np.isnan(value) else styles.shade(level)
        yield Polygon(cell, fill, hint=chart.hints[row][column], is_cell=True)
        if np.isnan(value):
            continue
        ink = "#ffffff" if level < 0.55 else INK
        if not chart.is_final[row, column]:
            yield Polygon(cell[0] + np.array([(0, 0), (7, 0), (0, 7)]), "#ffffff")
        if height > _LINE and width > 6.5 * len(text := f"{value:.{digits}f}"):
            x, y = cell.mean(axis=0)
            yield Text(x, y + 4, text, colour=ink, size=10.5)
    if chart.outlined:
        yield Line(corners(*chart.outlined)[[0, 1, 2, 3, 0, 1]], "#c1121f", 2.5)
    for place, text in named_ticks(chart.x[1], int(box.width / _LETTER) - 4).items():
        yield Text(box.left + (place + 0.5) * width, box.bottom + _LINE, text)
    for place, text in _row_ticks(chart).items():
        yield Text(box.left - 4, box.bottom - (place + 0.5) * height + 4, text, "end")
    yield from (box.x_label(chart.x[0]), box.y_label(chart.y[0]))
    if np.isnan(chart.values).all():
        yield box.notice("Not finished")
    else:
        yield from _colour_bar(chart, scale, _Box(box.left, box.bottom + _BELOW, box.width, 9))


def _row_ticks(chart: HeatMap) -> dict[float, str]:
    names = named_ticks(chart.y[1], 11 * len(chart.y[1]))
    return dict(list(names.items())[:: math.ceil(len(names) / 12)])


def _colour_scale(chart: HeatMap) -> Axis:
    """The worst tenth of a large map would take the whole scale, and leave the rest one colour."""
    known = chart.values[~np.isnan(chart.values)]
    if known.size > 20:
        known = np.percentile(known, [10, 100] if chart.higher_is_better else [0, 90])
    return linear_axis(chart.label, [known], is_percent="%" in chart.label)


def _colour_bar(chart: HeatMap, scale: Axis, box: _Box) -> Iterator[Shape]:
    steps = 32
    for step, level in enumerate(np.linspace(0, 1, steps)):
        part = rectangle(
            box.left + box.width * step / steps, box.top, box.width / steps, box.height
        )
        yield Polygon(part, styles.shade(level if chart.higher_is_better else 1 - level))
    low, high = np.nanmin(chart.values), np.nanmax(chart.values)
    y = box.bottom + _LINE
    yield Text(box.left, y, "≤" * int(low < scale.low) + f"{scale.low:.4g}", "start")
    yield Text(box.right, y, "≥" * int(high > scale.high) + f"{scale.high:.4g}", "end")
    yield Text(box.left + box.width / 2, y, shortened(chart.label, 24))


def _wrapped(text: str, width: int) -> list[str]:
    lines = textwrap.wrap(shortened(text, 3 * width), width, break_on_hyphens=False)
    return [part for line in lines for part in chop_cells(line, width)] or [""]
