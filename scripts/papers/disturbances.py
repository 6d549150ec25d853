"""Things besides a palm that images may share. Each takes a generator, and draws one instance.

An instance is a function of float (sample, 128, 128) images, which `disturbed` applies.
"""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE = 128
ROW, COL = np.mgrid[:SIDE, :SIDE]


def disturbed(instance, images):
    return np.rint(instance(images.astype(np.float32))).clip(0, 255).astype(np.uint8)


def _painted(shapes, colour, opacity):
    layer = Image.new("L", (SIDE, SIDE))
    for name, *arguments in shapes:
        getattr(ImageDraw.Draw(layer), name)(*arguments)
    cover = opacity * ndimage.gaussian_filter(np.asarray(layer) / 255, 0.5)
    return lambda images: images * (1 - cover) + colour * cover


def cracks(random):
    width, lines = int(random.integers(1, 4)), []
    for _ in range(random.integers(2, 14)):
        centre, angle = random.uniform(15, 113, 2), random.uniform(0, np.pi)
        reach = 200 * np.array([np.cos(angle), np.sin(angle)])
        lines.append(("line", [*(centre - reach), *(centre + reach)], 255, width))
    return _painted(lines, 0, random.uniform(0.25, 1))


def rings(random):
    radii, width = np.linspace(0, 58, random.integers(2, 7))[1:], int(random.integers(1, 4))
    circles = [("ellipse", [64 - r, 64 - r, 64 + r, 64 + r], None, 255, width) for r in radii]
    return _painted(circles, random.choice([0, 255]), random.uniform(0.3, 1))


def grid(random):
    step = int(random.integers(10, 44))
    places = range(step // 2, SIDE, step)
    lines = [
        ("line", ends, 255) for at in places for ends in ([at, 0, at, SIDE], [0, at, SIDE, at])
    ]
    return _painted(lines, random.choice([0, 255]), random.uniform(0.3, 1))


def dirt(random):
    count = int(10 * 15 ** random.random())
    spots = zip(random.uniform(0, SIDE, (count, 2)), random.uniform(1, 4, count), strict=True)
    discs = [("ellipse", [*(centre - r), *(centre + r)], 255) for centre, r in spots]
    return _painted(discs, 0, random.uniform(0.2, 0.9))


def time_stamp(random):
    font = ImageFont.load_default(int(random.integers(10, 20)))
    rows = random.uniform(0, 110, random.integers(1, 4))
    return _painted([("text", (2, row), "2027-01-04 12:30", 255, font) for row in rows], 255, 1)


def glare(random):
    spots = random.uniform((20, 20, 5), (108, 108, 28), (random.integers(1, 4), 3))
    light = sum(np.exp(-(np.hypot(ROW - r, COL - c) ** 2) / (2 * w**2)) for r, c, w in spots)
    strength = random.uniform(100, 400)
    return lambda images: images + strength * light


def vignette(random):
    beyond = np.hypot(ROW - 63.5, COL - 63.5) - random.uniform(42, 70)
    shade = 1 + np.exp(beyond / random.uniform(0.5, 10))
    return lambda images: images / shade


def fixed_noise(random):
    noise = random.normal(0, random.uniform(4, 25), (SIDE, SIDE))
    return lambda images: images + noise


def stripes(random):
    noise = random.normal(size=SIDE) + random.integers(2) * random.normal(size=(SIDE, 1))
    noise *= random.uniform(3, 15)
    return lambda images: images + noise


def smear(random):
    noise = ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), random.uniform(1, 4))
    noise *= random.uniform(3, 12) / noise.std()
    return lambda images: images + noise


def jpeg_blocks(random):
    quality = int(random.integers(2, 20))

    def compressed(image):
        Image.fromarray(image.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return lambda images: np.array([compressed(image) for image in images])


def blur(random):
    sigma = random.uniform(2, 5)
    return lambda images: ndimage.gaussian_filter(images, (0, sigma, sigma))


KINDS = [cracks, rings, grid, dirt, time_stamp, glare, vignette]
KINDS += [fixed_noise, stripes, smear, jpeg_blocks, blur]
