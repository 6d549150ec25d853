"""A synthetic palm's lasting features: its creases, veins and skin.

Points are complex, col + 1j * row, with the ROI between 0 and 1 and the fingers at the top.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from rsmdask.compiled import compiled

# The maps reach beyond the ROI, because the hand never lies in quite the same place.
ROI_PIXELS, MARGIN = 128, 24
SIDE = ROI_PIXELS + 2 * MARGIN

# Control points of the heart, head, life and fate lines.
_PRINCIPAL_LINES = np.array(
    [
        [-0.15 + 0.33j, 0.20 + 0.27j, 0.50 + 0.27j, 0.76 + 0.00j],
        [1.15 + 0.20j, 0.75 + 0.28j, 0.42 + 0.42j, 0.08 + 0.72j],
        [1.15 + 0.24j, 0.72 + 0.36j, 0.50 + 0.70j, 0.54 + 1.18j],
        [0.44 + 1.15j, 0.40 + 0.80j, 0.44 + 0.50j, 0.48 + 0.10j],
    ]
)


class Anatomy(NamedTuple):
    """(SIDE, SIDE) maps. Creases and veins run from 0 to about 1; skin varies about 0."""

    creases: np.ndarray
    veins: np.ndarray
    skin: np.ndarray


def grow_palm(rng: np.random.Generator, *, mirrored: bool) -> Anatomy:
    maps = _creases(rng), _veins(rng), _skin(rng)
    return Anatomy(*(layer[:, ::-1] if mirrored else layer for layer in maps))


def _creases(rng: np.random.Generator) -> np.ndarray:
    controls = _PRINCIPAL_LINES + _scatter(rng, 0.05, (4, 4)) + _scatter(rng, 0.03, (1, 1))
    t = np.linspace(0, 1, 28)
    weights = np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    lines = (controls[:, :, np.newaxis] * weights).sum(axis=1) + _scatter(rng, 0.002, (4, 28))
    fading = (1 - t**3) * rng.uniform(0.7, 1, lines.shape)
    depth = rng.uniform([0.7, 0.7, 0.7, 0.0], [1, 1, 1, 0.6])[:, np.newaxis] * fading
    radius = rng.uniform(2.0, 3.2, (4, 1)) * (1 - 0.4 * t)
    creases = _drawn(lines, radius, depth) * 0.7 + _drawn(lines, 4 * radius, depth) * 0.3

    starts, headings = _points_on(rng, lines[:3], 18)
    forks = _walks(rng, starts, headings + rng.normal(0, 0.45, 18), 0.22, 0.08, 7)
    # Wrinkles follow a few directions, like the folds of a hand that closes.
    count = int(rng.integers(50, 130))
    headings = rng.choice(rng.uniform(0, np.pi, 3), count) + rng.normal(0, 0.25, count)
    anywhere = rng.uniform(-0.15, 1.15, (2, count))
    wrinkles = _walks(rng, anywhere[0] + 1j * anywhere[1], headings, 0.25, 0.07, 7)
    fine = np.concatenate([forks, wrinkles])
    depth = rng.gamma(2.5, 0.075, (len(fine), 1)) * np.sin(np.linspace(0.5, 3, 7))
    return creases + _drawn(fine, rng.uniform(1.1, 2.0, (len(fine), 1)), depth) * (1 - creases)


def _veins(rng: np.random.Generator) -> np.ndarray:
    """Trunks that rise from the wrist, their branches, and the branches' twigs."""
    starts = np.linspace(0.1, 0.9, 4) + 1.2j + _scatter(rng, 0.1, (4,))
    paths = _walks(rng, starts, rng.normal(-np.pi / 2, 0.3, 4), 1.3, 0.3, 22)
    veins = np.zeros((SIDE, SIDE), np.float32)
    for radius, depth, branches, length in ((8, 0.9, 9, 0.5), (6, 0.7, 12, 0.25), (4, 0.4, 0, 0)):
        # A vein dives and surfaces, so it fades in and out along its length.
        t = np.linspace(0, 1, paths.shape[1])
        phase = rng.uniform(0, 2 * np.pi, (len(paths), 1))
        nearness = (0.7 + 0.3 * np.sin(phase + 7 * t)) * (1 - t**4)
        size = rng.uniform(0.6, 1.2, (len(paths), 1))
        np.maximum(veins, _drawn(paths, radius * size, depth * size * nearness), out=veins)
        starts, headings = _points_on(rng, paths, branches)
        turns = rng.choice([-1, 1], branches) * rng.uniform(0.5, 1.3, branches)
        paths = _walks(rng, starts, headings + turns, length, 0.35, 11)
    return veins


def _skin(rng: np.random.Generator) -> np.ndarray:
    """Noise at every scale, from the mounts of the palm down to its grain."""
    skin = np.zeros((1, 1), np.float32)
    for cells, strength in ((5, 0.8), (11, 0.45), (22, 0.3), (44, 0.22), (88, 0.22), (SIDE, 0.15)):
        finer = Image.fromarray(skin).resize((cells, cells), Image.Resampling.BICUBIC)
        skin = np.asarray(finer) + (rng.random((cells, cells), np.float32) - 0.5) * (3.5 * strength)
    return skin


def _scatter(rng: np.random.Generator, deviation: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.normal(0, deviation, shape) + 1j * rng.normal(0, deviation, shape)


def _points_on(
    rng: np.random.Generator, paths: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Random points of (path, point) paths, and the heading at each."""
    path, point = rng.integers(len(paths), size=count), rng.integers(1, paths.shape[1], size=count)
    return paths[path, point], np.angle(paths[path, point] - paths[path, point - 1])


def _walks(
    rng: np.random.Generator,
    starts: np.ndarray,
    headings: np.ndarray,
    length: float,
    wander: float,
    points: int,
) -> np.ndarray:
    """(path, point) paths of about ``length`` that turn by about ``wander`` radians a step."""
    turns = rng.normal(0, wander, (len(starts), points))
    bearings = headings[:, np.newaxis] + 0.6 * turns.cumsum(axis=1) + 0.5 * turns
    steps = np.exp(1j * bearings) * rng.uniform(0.4, 1.6, (len(starts), 1)) * length / points
    return starts[:, np.newaxis] + steps.cumsum(axis=1) - steps


def _drawn(paths: np.ndarray, radius: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """A map of (path, point) paths, with a radius in pixels and a depth at each point."""
    strokes = np.stack(np.broadcast_arrays(paths.real, paths.imag, radius, depth), axis=-1)
    strokes[..., :2] = strokes[..., :2] * ROI_PIXELS + MARGIN
    canvas = np.zeros((SIDE, SIDE), np.float32)
    _draw(canvas, strokes)
    return canvas


@compiled
def _draw(canvas: np.ndarray, strokes: np.ndarray) -> None:
    for path in range(strokes.shape[0]):
        for point in range(strokes.shape[1] - 1):
            start, end = strokes[path, point], strokes[path, point + 1]
            x, y, radius, depth = start[0], start[1], start[2], start[3]
            dx, dy, deepening = end[0] - x, end[1] - y, end[3] - depth
            per_length, per_radius = 1 / (dx * dx + dy * dy + 1e-9), 1 / (radius * radius)
            top, bottom = int(y + min(dy, 0.0) - radius), int(y + max(dy, 0.0) + radius)
            left, right = int(x + min(dx, 0.0) - radius), int(x + max(dx, 0.0) + radius)
            for row in range(max(top, 0), min(bottom + 1, SIDE)):
                for col in range(max(left, 0), min(right + 1, SIDE)):
                    along = min(max(((col - x) * dx + (row - y) * dy) * per_length, 0.0), 1.0)
                    across = (col - x - along * dx) ** 2 + (row - y - along * dy) ** 2
                    profile = max(1 - across * per_radius, 0.0) ** 2
                    canvas[row, col] = max(canvas[row, col], profile * (depth + along * deepening))
