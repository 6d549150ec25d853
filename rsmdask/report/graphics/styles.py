"""Each line has a mark and dashes of its own, so that it needs no colour to be told apart."""

from dataclasses import dataclass

import numpy as np

from rsmdask.report.graphics.shapes import Line, Polygon

# The first seven are Okabe and Ito's, for colour-blind readers.
_COLOURS = """
    #0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000 #7f7f7f #6a3d9a #8c510a
    #e7298a #66a61e #1b2a80 #b2182b #17a5b0 #999933 #a97fe0 #00543c #f4806e #5f0f40
""".split()  # noqa: SIM905
_DASHES = ((), (6, 3), (1.5, 2), (7, 2, 1.5, 2), (3, 3), (11, 3), (6, 2, 1.5, 2, 1.5, 2))
# Viridis, whose lightness rises evenly, at five levels.
_SHADES = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])


def _polygon(corners: int, turn: float, *radii: float) -> np.ndarray:
    angles = np.radians(turn) + np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.c_[np.sin(angles), -np.cos(angles)] * np.resize(radii, corners)[:, None]


_MARKS = (
    _polygon(10, 0, 3),
    _polygon(4, 45, 3.8),
    _polygon(3, 0, 4.3),
    _polygon(4, 0, 4),
    _polygon(3, 180, 4.3),
    _polygon(8, 45, 5, 1.6),
    _polygon(10, 0, 4.8, 2),
    _polygon(3, 90, 4.3),
    _polygon(8, 0, 5, 1.6),
)


@dataclass(frozen=True)
class Style:
    colour: str
    dashes: tuple[float, ...]
    corners: np.ndarray

    def line(self, points: np.ndarray) -> Line:
        return Line(points, self.colour, 1.6, self.dashes)

    def mark(self, x: float, y: float, *, is_filled: bool = True, hint: str = "") -> Polygon:
        fill = self.colour if is_filled else "#ffffff"
        return Polygon(self.corners + np.array([x, y]), fill, self.colour, hint=hint)


def of(index: int) -> Style:
    """The first 63 differ in their marks or their dashes."""
    return Style(
        _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)], _MARKS[index % len(_MARKS)]
    )


def shade(level: float) -> str:
    """A heat map's colour, from dark at 0 to light at 1."""
    place = min(max(level, 0), 1) * (len(_SHADES) - 1)
    below = min(int(place), len(_SHADES) - 2)
    mixed = _SHADES[below] + (place - below) * (_SHADES[below + 1] - _SHADES[below])
    return f"#{bytes(mixed.astype(np.uint8)).hex()}"
