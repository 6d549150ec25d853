"""Synthetic hands whose valleys are known, in the scenes that sensors and phones give."""

import cmath

import numpy as np
from scipy import ndimage


def draw_hand(
    seed,
    shape=(300, 400),
    span=62.0,
    angle=-90.0,
    *,
    spread=1.0,
    length=1.0,
    ground=20,
    skin=170,
    slope=0.0,
    offset=0.0,
    left=False,
    thumb=True,
    ring=None,
    sleeve=None,
    peg=None,
    closed=None,
    gap_length=9.0,
    pressed=0.0,
):
    """A uint8 hand, and the (row, col) of its two outer valleys.

    `span` is the valleys' distance in pixels and `angle` is as in `Roi`. The light falls by a
    factor of exp(slope) over three spans. `offset` moves the hand towards its fingers, in spans.
    `ring`, `sleeve` and `peg` are greys; `closed` is the number of a gap that is shut, and the
    fingers touch beyond `gap_length` spans. The first gap opens `pressed` spans above its valley.
    """
    random = np.random.default_rng(seed)
    unit = cmath.rect(span, -np.radians(angle)) / 1j
    origin = complex(shape[1], shape[0]) / 2 - 1j * offset * unit
    rows, cols = np.indices(shape, np.float32)
    z = ((cols + 1j * rows - origin) / unit).astype(np.complex64)
    if left:
        z = -z.conj()

    # In spans: the outer valleys are at -0.5 and 0.5, and the fingers point to -1j.
    floors = np.array([-0.5, random.uniform(-0.04, 0.04) - 1j * random.uniform(0.06, 0.16), 0.5])
    leans = 0.12 + spread * (np.array([-0.3, 0.0, 0.25]) + random.uniform(-0.07, 0.07, 3))
    half_width = random.uniform(0.86, 1.0)
    fingers = np.maximum(
        abs(z - 1.2j) - 1.35 - 1.5 * length, _wedge(z - 0.1, 0.12, half_width - 0.08, 0.5 * spread)
    )
    palm = _limb(z, 0.1 + 0.65j, 0.1 + 1.2j, half_width)
    outside = np.minimum(np.minimum(fingers, palm), _limb(z, 0.1 + 2j, 0.1 + 9j, 0.65))
    if thumb:
        tip = 0.7 + 1.5j - 1j * cmath.rect(1.6, random.uniform(0.8, 1.3))
        outside = np.minimum(outside, _limb(z, 0.7 + 1.5j, tip, 0.24))
    for number, (floor, lean) in enumerate(zip(floors, leans, strict=True)):
        if number != closed:
            radius = 0.02 + 0.04 * spread
            rise = radius + pressed * (number == 0)
            gap = _wedge(z - floor + 1j * rise, lean, radius, 0.12 * spread)
            outside = np.maximum(outside, -np.maximum(gap, abs(z - floor) - gap_length))

    lines = ndimage.gaussian_filter(random.normal(size=shape), span / 25)
    surface = (
        skin * (1 + 0.04 * lines / lines.std()) * (1 - 0.2 * np.exp(np.minimum(outside, 0) / 0.05))
    )
    if ring is not None:
        surface[(abs(z.imag + 0.3) < 0.06) & (abs(z.real + 0.27) < 0.3)] = ring
    image = ground + (surface - ground) * np.clip(0.5 - outside * span, 0, 1)
    if sleeve is not None:
        image[(z.imag > 2.3) & (abs(z.real) < 1.25)] = sleeve
    if peg is not None:
        image[_limb(z, floors[1] - 0.12j, floors[1] - 0.6j, 0.17) < 0] = peg
    towards_light = (z * cmath.rect(1, random.uniform(0, 7))).real
    image *= np.exp(slope * (np.clip(towards_light, -1.5, 1.5) / 3 - 0.25))
    image = ndimage.gaussian_filter(image, 0.7) + random.normal(0, 1.5, shape)
    valleys = origin + unit * np.array([0.5, -0.5])
    return image.clip(0, 255).astype(np.uint8), np.column_stack([valleys.imag, valleys.real])


def _limb(z, start, stop, radius):
    along = np.clip(((z - start) / (stop - start)).real, 0, 1)
    return abs(z - start - along * (stop - start)) - radius


def _wedge(z, lean, radius, flare):
    """Signed distance from a wedge that is round about 0 and opens upwards."""
    z = z * cmath.rect(1, -lean)
    z = (abs(z.real) + 1j * z.imag) * cmath.rect(1, -flare)
    return np.where(z.imag > 0, abs(z), z.real) - radius
