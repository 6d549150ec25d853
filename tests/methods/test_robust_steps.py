"""Each step of rsm-robust against NumPy or SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import interpolate, ndimage

from rsmdask.imaging.borders import without_black_borders
from rsmdask.imaging.contrast import normalise_contrast
from rsmdask.imaging.resize import to_square
from rsmdask.methods.robust import embedding, shortlist, templates, warps
from rsmdask.methods.shortlist import EMBEDDING


def test_contrast_equals_scipys_filters():
    images = np.random.default_rng(0).normal(90, 20, (70, 21, 30))
    expected = []
    for image in images:
        padded = np.pad(image, 9, "reflect", reflect_type="odd")
        detail = padded - ndimage.gaussian_filter(padded, 1.5, radius=4)
        energy = ndimage.gaussian_filter(detail**2, 2.0, radius=5)[9:-9, 9:-9]
        expected.append(detail[9:-9, 9:-9] / np.sqrt(energy + 0.1 * np.median(energy[::4, ::4])))
    assert normalise_contrast(images, 1.5, 2.0) == pytest.approx(np.array(expected), abs=1e-4)


def test_even_or_sloping_light_has_no_contrast():
    slope = np.add.outer(np.arange(40) * 1.7, np.arange(40) * -0.3)
    images = np.stack([np.zeros((40, 40)), np.full((40, 40), 0.1), slope])
    assert abs(normalise_contrast(images, 2, 2)).max() < 0.05


def test_enlarging_keeps_a_wave_smooth():
    def wave(side):
        return np.cos(2 * np.pi * (np.arange(side) + 0.5) / side)

    enlarged = to_square(np.outer(wave(12), wave(96))[None], 48)[0]
    assert enlarged == pytest.approx(np.outer(wave(48), wave(48)), abs=0.04)


def test_only_black_at_the_border_is_painted_over():
    images = np.random.default_rng(0).integers(90, 120, (3, 30, 40), np.uint8)
    images[:2, 15, 20] = 0
    images[1, :5] = 0
    images[2] = 0
    before, painted = images.copy(), without_black_borders(images)
    assert (images == before).all()
    assert (painted[[0, 2]] == images[[0, 2]]).all()
    assert (painted[1, :6] == images[1, 6]).all()
    assert (painted[1, 6:] == images[1, 6:]).all()


@pytest.mark.parametrize("size", [16, 33, 48])
def test_a_warped_template_equals_scipys_interpolation(size):
    random = np.random.default_rng(size)
    levels = random.integers(-7, 8, (1, size, size), np.int8)
    mean = random.integers(-56, 57, (size, size), np.int8)
    packed = templates.pack(levels)
    assert (templates.unpack(packed, size) == levels).all()

    grid = warps.grids(size).whole
    canvas, image = (
        templates.empty_canvas(size, grid),
        np.empty((size, warps.padded(size)), np.float32),
    )
    templates.spread_out(packed[0], mean, canvas)
    turn, shift, centre = 1.1 * np.exp(0.2j), 3.3 - 1.4j, (size - 1) / 2 * (1 + 1j)
    warps.read(canvas, warps.rigid(turn, shift, size), grid, image)

    rows, cols = np.indices((size, size))
    points = turn * (cols + 1j * rows - centre) + shift + centre
    places = np.stack([points.imag, points.real])
    expected = ndimage.map_coordinates(8.0 * levels[0] - mean, places, order=1, mode="nearest")
    expected *= (abs(places - (size - 1) / 2) < size / 2).all(axis=0)
    assert image[:, :size] == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("size", [16, 128])
def test_cubic_weights_equal_scipys_spline(size):
    line, places = np.random.default_rng(0).normal(size=size), np.linspace(0, size - 1, 300)
    expected = interpolate.make_interp_spline(np.arange(size), line)(places)
    assert embedding.cubic_weights(size, places) @ line == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("poses", "samples"), [(1, 1), (21, 64), (512, 131)])
def test_the_scan_is_exact(poses, samples):
    random = np.random.default_rng(poses)
    queries = random.integers(-127, 128, (3, poses, EMBEDDING), np.int8)
    queries[:, -1] = queries[:, 0]  # a tie goes to the earlier pose
    embeddings = random.integers(-127, 128, (samples, EMBEDDING), np.int8)
    products = queries.astype(int) @ embeddings.T
    found = shortlist.scan(queries, shortlist.tile(embeddings), samples)
    assert (found.poses == products.argmax(axis=1)).all()
    assert (np.rint(found.cosines * embedding.LENGTH**2) == products.max(axis=1)).all()


def test_the_scan_is_exact_without_the_byte_product_instruction():
    check = f"import runpy; runpy.run_path({__file__!r})['test_the_scan_is_exact'](21, 70)"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", check], env=plain, check=True, timeout=240)


@pytest.mark.parametrize("seed", range(20))
def test_a_shortlist_holds_the_best_sample_of_the_best_palms(seed):
    random = np.random.default_rng(seed)
    places, count = random.integers(1, [40, 8])
    values = random.choice([-np.inf, *range(9)], (4, places)).astype(np.float32)
    palms = random.integers(0, 10, (4, places))
    chosen = shortlist.best_of_palms(values, palms, count)
    for row, owners, top in zip(values, palms, chosen, strict=True):
        firsts = {}
        for place in np.argsort(-row, kind="stable")[: np.isfinite(row).sum()]:
            firsts.setdefault(owners[place], place)
        assert top.tolist() == [*firsts.values(), *[-1] * count][:count]
