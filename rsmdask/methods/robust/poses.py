"""The shifts, rotations and scales at which a probe is tried, in tiers from likely to rare."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsmdask.methods.robust import warps

STEPS = 64  # shifts are whole 64ths of the side
LONGEST_SHIFT = 22  # two crops, each off by a sixth of the side


@dataclass(frozen=True, eq=False)
class Tier:
    """Poses, in an order that lets neighbours share work."""

    turns: np.ndarray  # (pose,) complex rotation and scale
    shifts: np.ndarray  # (pose, 2) across and down, in steps
    gate: float  # `score` aligns a pair whose embeddings' cosine reaches this


@functools.lru_cache(maxsize=16)
def posed(tier: Tier, size: int) -> np.ndarray:
    """The (pose, 2, 6) warps that put a template at each pose."""
    return warps.rigid(tier.turns, tier.shifts @ [1, 1j] * size / STEPS, size)


@functools.lru_cache(maxsize=16)
def turned_back(tier: Tier, size: int) -> np.ndarray:
    """The (pose, 2, 6) warps that undo each pose's rotation and scale."""
    return warps.rigid(1 / tier.turns, 0, size)


class _Lattice(NamedTuple):
    """Shifts in rows. Staggered rows cover as closely as a square grid with a quarter fewer."""

    across: int
    down: int
    stagger: int = 0  # of every other row

    def ring(self, inner: float, outer: float) -> list[tuple[int, int]]:
        """The (across, down) shifts that are at least ``inner`` long, and less than ``outer``."""
        line = range(-LONGEST_SHIFT, LONGEST_SHIFT + 1)
        return [
            (x, y)
            for y, x in itertools.product(line, line)
            if y % self.down == 0
            and x % self.across == self.stagger * (y // self.down % 2)
            and inner <= np.hypot(x, y) < outer
        ]


def _both_ways(*turns: tuple[float, float]) -> list[complex]:
    """Each (degrees, scale) clockwise and anticlockwise, larger and smaller."""
    return [
        factor * np.exp(1j * np.radians(angle))
        for degrees, scale in turns
        for angle in sorted({degrees, -degrees})
        for factor in sorted({scale, 1 / scale})
    ]


def _tier(gate: float, *groups: tuple[Sequence[complex], Sequence[tuple[int, int]]]) -> Tier:
    """In each group, every turn at every shift."""
    poses = [pose for group in groups for pose in itertools.product(*group)]
    turns, shifts = zip(*poses, strict=True)
    return Tier(np.array(turns), np.array(shifts), gate)


# Alignment makes up for about 5 degrees, 7% in scale or 3 steps, so poses lie twice that apart.
_SQUARE, _FINE, _MEDIUM, _COARSE = (
    _Lattice(2, 2),
    _Lattice(3, 3, 1),
    _Lattice(4, 3, 2),
    _Lattice(5, 4, 2),
)
_STRAIGHT = _both_ways((0, 1))
_SLIGHTLY_TURNED = _both_ways((7, 1), (0, 1.1))
_TURNED = _both_ways((16, 1), (0, 1.23))
_FAR_TURNED = _both_ways((25, 1), (0, 1.4))
_TURNED_AND_SCALED = _both_ways((9, 1.13), (19, 1.14), (9, 1.3), (20, 1.3))

UPRIGHT = _tier(0.2, (_STRAIGHT, [(0, 0)]))
TIERS = (
    _tier(0.25, (_STRAIGHT, _SQUARE.ring(0, 4.5))),
    _tier(0.31, (_STRAIGHT, _FINE.ring(4.5, 10)), (_SLIGHTLY_TURNED, _FINE.ring(0, 7))),
    _tier(
        0.36,
        (_STRAIGHT, _MEDIUM.ring(10, 26)),
        (_SLIGHTLY_TURNED, _COARSE.ring(7, 19)),
        (_TURNED, _MEDIUM.ring(0, 9)),
        (_FAR_TURNED, _MEDIUM.ring(0, 7)),
        (_TURNED_AND_SCALED, _COARSE.ring(0, 6)),
    ),
)
