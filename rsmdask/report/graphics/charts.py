"""What a figure shows, apart from how it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rsmdask.report.graphics.axes import Axis

MOST_PANELS = 24


@dataclass(frozen=True)
class Series:
    """A line, or one point. ``style`` is its place in the plot's legend."""

    name: str
    style: int
    x: np.ndarray
    y: np.ndarray
    spread: np.ndarray | None = None  # (2, point): the ends of the shading
    is_final: np.ndarray | bool = True  # of each point, or of all
    hints: Sequence[str] = ()  # what the page says of each point


@dataclass(frozen=True)
class LineChart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    if_empty: str = "Not finished"


@dataclass(frozen=True)
class IntervalChart:
    """A row for each series, with its one x between the ends of its ``spread``."""

    title: str
    x: Axis
    series: list[Series]


@dataclass(frozen=True)
class HeatMap:
    """Arrays are (row, column), with the first row at the bottom. NaN is not finished."""

    title: str
    label: str
    x: tuple[str, list[Any]]  # the name and the values
    y: tuple[str, list[Any]]
    values: np.ndarray
    is_final: np.ndarray
    hints: list[list[str]]
    higher_is_better: bool = True
    outlined: tuple[int, int] | None = None


Chart = LineChart | IntervalChart | HeatMap


@dataclass(frozen=True)
class Plot:
    """Panels under one caption and one legend. ``name`` is the stem of its files."""

    name: str
    title: str
    caption: str
    panels: Sequence[Chart]
    legend: Sequence[str] = field(default_factory=list)
    synthetic: bool = False
