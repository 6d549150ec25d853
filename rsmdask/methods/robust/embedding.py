"""Short embeddings of templates, at the poses of a tier."""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust import warps
from rsmdask.methods.robust.features import COARSE_SIDE, Frame
from rsmdask.methods.robust.kernels import dot, multiply
from rsmdask.methods.robust.poses import LONGEST_SHIFT, STEPS, Tier, turned_back
from rsmdask.methods.robust.templates import empty_canvas, spread_out
from rsmdask.methods.shortlist import EMBEDDING, LENGTH
from rsmdask.methods.simd import LANES


class Shifted(NamedTuple):
    """The frame's coarse vectors at every shift, which spares shifting the image."""

    rows: np.ndarray  # (shift, COARSE_SIDE, size)
    cols: np.ndarray  # (shift, padded size, COARSE_SIDE)

    @classmethod
    def of(cls, frame: Frame) -> "Shifted":
        size = len(frame.mean)
        shifts = np.arange(-LONGEST_SHIFT, LONGEST_SHIFT + 1)[:, None] * size / STEPS
        places = np.arange(size) + shifts
        cover = (size / 2 + 0.5 - abs(places - (size - 1) / 2)).clip(0, 1)
        shift = cubic_weights(size, places.clip(0, size - 1)) * cover[..., None]
        cols = simd.aligned_zeros(len(places), len(frame.cols), COARSE_SIDE)
        cols[:, :size] = shift @ frame.cols[:size, :COARSE_SIDE]
        return cls((frame.rows[:COARSE_SIDE] @ shift.mT).astype(np.float32), cols)


def cubic_weights(size: int, places: np.ndarray) -> np.ndarray:
    """The (..., size) weights that read a line of pixels at ``places``, by a not-a-knot spline.

    Importing SciPy's would take a fifth of a command's time.
    """

    def b_splines(at: np.ndarray) -> np.ndarray:
        distance = abs(at[..., None] - np.arange(-1, size + 1))
        return (2 - distance).clip(min=0) ** 3 - 4 * (1 - distance).clip(min=0) ** 3

    ends = np.diff(np.eye(size + 2), 4, axis=0)[[0, -1]]
    return b_splines(places) @ np.linalg.inv(np.r_[b_splines(np.arange(size)), ends])[:, :size]


def embed(frame: Frame, shifted: Shifted, templates: np.ndarray, tier: Tier) -> np.ndarray:
    """int8 (sample, pose, EMBEDDING)."""
    size = len(frame.mean)
    out = np.empty((len(templates), len(tier.turns), EMBEDDING), np.int8)
    whole, undone = warps.grids(size).whole, turned_back(tier, size)
    _embed(frame, shifted, whole, templates, tier.turns, undone, tier.shifts + LONGEST_SHIFT, out)
    return out


@compiled
def _embed(
    frame: Frame,
    shifted: Shifted,
    grid: np.ndarray,
    templates: np.ndarray,
    turns: np.ndarray,
    undone: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
) -> None:
    size, width = len(frame.mean), len(frame.cols)
    canvas = empty_canvas(size, grid)
    image, halfway = simd.scratch((size, width)), simd.scratch((COARSE_SIDE, width))
    corner = simd.scratch((COARSE_SIDE, COARSE_SIDE))
    chunks = simd.scratch((EMBEDDING // LANES, LANES))
    flat, vector = corner.ravel(), chunks.ravel()
    places, weights = frame.places, frame.place_weights
    for sample in range(len(templates)):
        spread_out(templates[sample], frame.mean, canvas)
        for pose in range(len(turns)):
            turned = pose == 0 or turns[pose] != turns[pose - 1]
            if turned:
                warps.read(canvas, undone[pose], grid, image)
            if turned or shifts[pose, 1] != shifts[pose - 1, 1]:
                multiply(shifted.rows[shifts[pose, 1]], image, halfway)
            multiply(halfway, shifted.cols[shifts[pose, 0]], corner)
            for k in range(EMBEDDING):
                vector[k] = flat[np.uintp(places[k])] * weights[k]
            energy = dot(chunks, chunks)
            gain = np.float32(LENGTH / np.sqrt(energy) if energy > 0 else 0)
            for k in range(EMBEDDING):
                level = np.int32(np.rint(vector[k] * gain))
                out[sample, pose, k] = min(max(level, np.int32(-127)), np.int32(127))
