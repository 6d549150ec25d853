"""The shifts, rotations and scales at which a probe is tried, in tiers from likely to rare."""

import functools
from dataclasses import dataclass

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


def _disc(degrees: float, scale: float, step: int, inner: float, outer: float) -> list[tuple]:
    turn, reach = scale * np.exp(1j * np.radians(degrees)), LONGEST_SHIFT // step * step
    line = range(-reach, reach + 1, step)
    return [(turn, x, y) for y in line for x in line if inner <= np.hypot(x, y) < outer]


def _tier(gate: float, *discs: list[tuple]) -> Tier:
    poses = [pose for disc in discs for pose in disc]
    return Tier(np.array([pose[0] for pose in poses]), np.array([pose[1:] for pose in poses]), gate)


_TURNED = ((7, 1.0), (-7, 1.0), (0, 1.1), (0, 1 / 1.1))
_TURNED_FAR = ((15, 1.0), (-15, 1.0), (0, 1.22), (0, 1 / 1.22))

UPRIGHT = _tier(0.2, _disc(0, 1, 1, 0, 1))
TIERS = (
    _tier(0.25, _disc(0, 1, 2, 0, 4.5)),
    _tier(0.31, _disc(0, 1, 2, 4.5, 9), *(_disc(*turn, 2, 0, 6.5) for turn in _TURNED)),
    _tier(
        0.36,
        _disc(0, 1, 3, 9, 26),
        *(_disc(*turn, 4, 7, 19) for turn in _TURNED),
        *(_disc(*turn, 3, 0, 7) for turn in _TURNED_FAR),
    ),
)
