"""A drawing as plain shapes. Units are pixels, from the top left."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from rich.cells import cell_len

from rsmdask.report.text import printable

FONT_SIZE = 12
INK = "#1c1c1c"


@dataclass(frozen=True)
class Line:
    points: np.ndarray  # (point, 2)
    colour: str = INK
    width: float = 1
    dashes: tuple[float, ...] = ()


@dataclass(frozen=True)
class Polygon:
    """A page shows the ``hint`` under the pointer, and on focus if it is a map's cell."""

    points: np.ndarray  # (point, 2)
    fill: str
    outline: str = "none"
    opacity: float = 1
    hint: str = ""
    is_cell: bool = False


@dataclass(frozen=True)
class Text:
    """``y`` is the baseline. Upright text reads from the bottom."""

    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"
    colour: str = INK
    size: float = FONT_SIZE
    upright: bool = False


Shape = Line | Polygon | Text


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    shapes: list[Shape]
    description: str = ""


@dataclass
class Sheet:
    """Drawings, each at its top left corner."""

    width: float = 0
    height: float = 0
    placed: list[tuple[float, float, Drawing]] = field(default_factory=list)

    def add_row(self, drawings: Sequence[Drawing]) -> None:
        x = 0.0
        for drawing in drawings:
            self.placed.append((x, self.height, drawing))
            x += drawing.width
        self.width = max(self.width, x)
        self.height += max((drawing.height for drawing in drawings), default=0)


def rectangle(left: float, top: float, width: float, height: float) -> np.ndarray:
    right, bottom = left + width, top + height
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def shortened(name: object, width: int) -> str:
    """A name cut in the middle to a width in letters, since names often differ at their end."""
    whole = text = printable(name)
    kept = min(len(whole), width)
    while cell_len(text) > width:
        kept -= 1
        text = f"{whole[: kept - kept // 2]}…{whole[len(whole) - kept // 2 :]}"
    return text
