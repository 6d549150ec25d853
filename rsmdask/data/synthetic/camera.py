"""Photograph a synthetic palm: pose, light and noise vary by capture session and by shot."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from rsmdask.compiled import compiled
from rsmdask.data.synthetic.anatomy import ROI_PIXELS, SIDE, Anatomy


class Band(NamedTuple):
    """A band's grey level, and the contrast of each feature in it."""

    level: float
    creases: float
    veins: float
    skin: float
    mottle: float


# Longer waves go deeper: creases fade and veins appear.
BANDS = {
    "gray": Band(135, 0.24, 0.05, 0.038, 0.037),
    "Red": Band(150, 0.17, 0.07, 0.030, 0.026),
    "Green": Band(120, 0.30, 0.02, 0.046, 0.043),
    "Blue": Band(105, 0.34, 0.01, 0.051, 0.050),
    "NIR": Band(145, 0.07, 0.13, 0.024, 0.026),
}

# Deviations of (shift in pixels, turn in radians, scale, bend in pixels, gain, shading).
_BY_SESSION = np.array([0.9, 0.013, 0.009, 0.3, 0.05, 0.020])
_BY_SHOT = np.array([1.1, 0.016, 0.009, 0.35, 0.03, 0.016])
_WAVES = 5
_NOISE_LEVELS = 3.0
# Pressure and blood flow mottle the skin afresh in every shot.
_MOTTLE_CELLS = 31


class Shots(NamedTuple):
    """How each sample of a palm is taken, the same in every band."""

    sessions: np.ndarray  # (sample,), 0 or 1
    flexion: np.ndarray  # (session,): how deep the creases are
    poses: np.ndarray  # (sample, 4): shift in cols and in rows, and the turn's cosine and sine
    waves: np.ndarray  # (sample, 3, wave, wave): smooth changes in cols, rows and light
    mottle: np.ndarray  # (sample, cell, cell)
    noise: np.ndarray  # (sample,) seeds


def plan_shots(rng: np.random.Generator, sessions: np.ndarray) -> Shots:
    """Shots for (sample,) capture sessions, each 0 or 1."""
    count = len(sessions)
    by_session, by_shot = _variation(rng, 2, _BY_SESSION), _variation(rng, count, _BY_SHOT)
    pose, waves = (held[sessions] + own for held, own in zip(by_session, by_shot, strict=True))
    waves[:, 2, 0, 0] += 1
    turn = np.exp(pose[:, 3] + 1j * pose[:, 2])
    poses = np.column_stack([pose[:, :2], turn.real, turn.imag])
    noise = rng.integers(1 << 32, size=count)
    mottle = rng.standard_normal((count, _MOTTLE_CELLS, _MOTTLE_CELLS), np.float32)
    return Shots(sessions, rng.uniform(0.8, 1.2, 2), poses, waves.astype(np.float32), mottle, noise)


def _variation(
    rng: np.random.Generator, count: int, deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shift, turn, scale, bend, gain, shading = deviations
    carelessness = rng.lognormal(0, 0.35, (count, 1))  # a few captures are far off
    pose = rng.normal(0, [shift, shift, turn, scale], (count, 4)) * carelessness
    order = np.hypot(*np.indices((_WAVES, _WAVES))).clip(1)
    waves = rng.normal(size=(count, 3, _WAVES, _WAVES)) / order
    waves *= np.array([bend, bend, shading])[:, np.newaxis, np.newaxis]
    waves[:, 2, 0, 0] *= gain / shading
    return pose, waves


def photograph(palm: Anatomy, shots: Shots, band: str, chosen: range, out: np.ndarray) -> None:
    """Fill (sample, row, col) uint8 ``out`` with the ``chosen`` samples of ``shots``."""
    look = BANDS[band]
    smooth = look.level * (1 + look.skin * palm.skin) * (1 - look.veins * palm.veins)
    scenes = [smooth * (1 - float(look.creases * depth) * palm.creases) for depth in shots.flexion]
    size = out.shape[-1]
    fine = size * max(1, round(ROI_PIXELS / size))  # small images are averages of finer ones
    centres = (np.arange(fine) + 0.5) / fine
    cosines = np.cos(np.pi * np.outer(np.arange(_WAVES), centres)).astype(np.float32)
    for image, sample in zip(out, chosen, strict=True):
        seed = shots.noise[sample] + 0x3C6EF372 * list(BANDS).index(band)
        scene = scenes[shots.sessions[sample]]
        cells = Image.fromarray(shots.mottle[sample] * look.mottle)
        mottle = np.asarray(cells.resize((fine, fine), Image.Resampling.BILINEAR))
        _expose(scene, shots.poses[sample], shots.waves[sample], cosines, mottle, seed, image)


@compiled
def _expose(
    scene: np.ndarray,
    pose: np.ndarray,
    waves: np.ndarray,
    cosines: np.ndarray,
    mottle: np.ndarray,
    seed: int,
    image: np.ndarray,
) -> None:
    size, fine = len(image), cosines.shape[1]
    factor = fine // size
    step = ROI_PIXELS / fine
    fields = np.empty((3, fine), np.float32)
    light = np.empty(fine, np.float32)
    for row in range(size):
        light[:] = 0
        for line in range(row * factor, (row + 1) * factor):
            # The line's first point, from the middle of the scene.
            x, y = step * (1 - fine) / 2, step * (line + (1 - fine) / 2)
            first_col = np.float32((SIDE - 1) / 2 + pose[0] + pose[2] * x - pose[3] * y)
            first_row = np.float32((SIDE - 1) / 2 + pose[1] + pose[3] * x + pose[2] * y)
            col_step, row_step = np.float32(pose[2] * step), np.float32(pose[3] * step)
            for at in range(fine):
                fields[0, at] = first_col + col_step * np.float32(at)
                fields[1, at] = first_row + row_step * np.float32(at)
                fields[2, at] = mottle[line, at]
            _add_waves(fields, waves, cosines, line)
            _gather(scene, fields, light)
        for col in range(size):
            total = np.float32(0)
            for within in range(factor):
                total += light[np.uint32(col * factor + within)]
            grey = total / factor**2 + _noise(seed + row * size + col) * _NOISE_LEVELS / factor
            image[row, col] = min(max(grey + 0.5, 0.0), 255.0)


@compiled
def _add_waves(fields: np.ndarray, waves: np.ndarray, cosines: np.ndarray, line: int) -> None:
    for field in range(3):
        for across in range(_WAVES):
            weight = np.float32(0)
            for down in range(_WAVES):
                weight += waves[field, down, across] * cosines[down, line]
            for at in range(fields.shape[1]):
                fields[field, at] += weight * cosines[across, at]


@compiled
def _gather(scene: np.ndarray, fields: np.ndarray, light: np.ndarray) -> None:
    """Add the scene, read bilinearly at the fields' cols and rows, times their light."""
    first, last = np.float32(0), np.float32(SIDE - 2)
    for at in range(len(light)):
        x, y = min(max(fields[0, at], first), last), min(max(fields[1, at], first), last)
        col, row = np.uint16(x), np.uint16(y)
        right, below = np.uint16(col + 1), np.uint16(row + 1)
        across, down = x - np.float32(col), y - np.float32(row)
        upper = scene[row, col] + across * (scene[row, right] - scene[row, col])
        lower = scene[below, col] + across * (scene[below, right] - scene[below, col])
        light[at] += (upper + down * (lower - upper)) * fields[2, at]


@compiled
def _noise(counter: int) -> float:
    """Triangular noise between -1 and 1, hashed from a counter."""
    bits = (counter * 0x2C1B3C6D) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x297A2D39) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 13)) * 0x2C1B3C6D) & 0xFFFFFFFF
    return ((bits >> 24) - ((bits >> 16) & 0xFF)) / 255
