import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

from rsmdask.errors import InputError
from rsmdask.methods import load_method
from rsmdask.methods.codes import filters
from rsmdask.methods.codes.filtering import Bank, whole_weights

CODES = ["palmcode", "fusioncode", "compcode", "ordinal", "rloc", "bocv", "ebocv", "hoc", "doc"]
CENTRE = 16  # the cell at pixel 66


def code(name, **options):
    return load_method(name, **options).method


def textures(count, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, 128, 128))
    return (128 + 200 * ndimage.gaussian_filter(noise, (0, 2, 2))).clip(0, 255).astype(np.uint8)


def axes(degrees):
    row, col = np.indices((128, 128)) - 66
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return col * cos + row * sin, row * cos - col * sin


def dark_line(degrees):
    return 200 - 100 * np.exp(-(axes(degrees)[0] ** 2) / 8)


def bits(name, image):
    words = code(name).prepare(image[None])[0]
    return np.unpackbits(words.view(np.uint8), bitorder="little").reshape(-1, 32, 32)


def centre(name, image):
    return bits(name, image)[:, CENTRE, CENTRE].tolist()


CIRCULAR = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize("index", range(6))
def test_a_dark_line_gives_its_orientation(index):
    line, only = dark_line(30 * index), np.eye(6, dtype=int)[index].tolist()
    assert centre("compcode", line) == CIRCULAR[index]
    assert centre("rloc", line)[:6] == only
    assert centre("hoc", line) == only
    assert centre("ordinal", line)[index % 3] == index // 3
    assert centre("bocv", line)[index] == 0
    assert centre("bocv", 255 - line)[index] == 1


@pytest.mark.parametrize("index", range(6))
def test_doc_keeps_the_orientations_on_both_sides_of_a_line(index):
    assert centre("doc", dark_line(30 * index + 10)) == CIRCULAR[index] + CIRCULAR[(index + 1) % 6]
    assert centre("doc", dark_line(30 * index - 10)) == CIRCULAR[index] + CIRCULAR[index - 1]


@pytest.mark.parametrize(("first", "second"), [(0, 2), (1, 3), (4, 2), (5, 3)])
def test_hoc_keeps_both_halves_of_a_bent_line(first, second):
    one = np.where(axes(30 * first)[1] >= 0, dark_line(30 * first), 200)
    other = np.where(axes(30 * second)[1] <= 0, dark_line(30 * second), 200)
    assert set(np.flatnonzero(centre("hoc", np.minimum(one, other)))) == {first, second}


@pytest.mark.parametrize(
    ("name", "degrees"), [("palmcode", 45), *(("fusioncode", 45 * j) for j in range(4))]
)
def test_phase_codes_give_the_quadrant_of_a_wave(name, degrees):
    for phase, quadrant in ((45, [1, 1]), (135, [0, 1]), (225, [0, 0]), (315, [1, 0])):
        wave = np.cos(0.55 * axes(degrees)[0] - np.radians(phase))
        assert centre(name, wave) == quadrant
    assert centre(name, dark_line(degrees))[0] == 0


def test_ebocv_marks_the_weakest_responses_of_each_filter():
    image = textures(1)[0]
    planes = bits("ebocv", image)
    np.testing.assert_array_equal(planes[:6], bits("bocv", image))
    strength = np.abs(correlated(image, code("ebocv").filters()))
    for stable, response in zip(planes[6:].astype(bool), strength, strict=True):
        assert (~stable).mean() == pytest.approx(0.08, abs=0.002)
        assert response[stable].min() > response[~stable].max()


def correlated(image, bank):
    return np.stack(
        [ndimage.correlate(image.astype(float), f)[2::4, 2::4] for f in whole_weights(bank)]
    )


@pytest.mark.parametrize("name", ["palmcode", "fusioncode", "rloc", "hoc"])
def test_filtering_an_8_bit_roi_is_exact(name):
    bank = code(name).filters()
    hardest = np.zeros((128, 128), np.uint8)
    hardest[49 : 49 + bank.shape[1], 49 : 49 + bank.shape[1]] = 255 * (whole_weights(bank)[0] > 0)
    noise = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    for image in (hardest, noise):
        np.testing.assert_array_equal(
            Bank.of(bank).respond(image[None])[0], correlated(image, bank)
        )


@pytest.mark.parametrize("name", CODES)
def test_whole_weights_keep_the_filters_shape(name):
    bank = code(name).filters()
    centred, weights = bank - bank.mean(axis=(1, 2), keepdims=True), whole_weights(bank)
    assert not weights.sum(axis=(1, 2)).any()
    assert np.corrcoef(centred.ravel(), weights.ravel())[0, 1] > 0.9999


def test_every_line_sum_has_as_many_pixels():
    assert filters.line_sums().sum(axis=(1, 2)).tolist() == [64] * 6


def circular(a, b):
    return np.minimum(np.abs(a - b), 6 - np.abs(a - b))


def literal_code(name, image):
    """The published description of a cell, from SciPy's correlation, with no bits packed."""
    r = correlated(image, code(name).filters())
    if name == "fusioncode":
        phases = r[:4] + 1j * r[4:]
        strongest = np.take_along_axis(phases, np.abs(phases).argmax(axis=0)[None], axis=0)[0]
        return np.stack([strongest.real > 0, strongest.imag > 0])
    if name == "rloc":
        index = r.argmin(axis=0)
        around = np.pad(index, 1, constant_values=-1)
        return np.stack(
            [index, around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]]
        )
    if name == "ebocv":
        weakest = np.sort(np.abs(r).reshape(6, -1))[:, 81, None, None]
        return np.concatenate([r > 0, np.abs(r) <= weakest])
    if name == "hoc":
        return np.stack([r[:6].argmin(axis=0), r[6:].argmin(axis=0)])
    if name in ("compcode", "doc"):
        return r.argsort(axis=0, kind="stable")[:2]
    return r > 0


def literal_distance(name, a, b):
    if name == "compcode":
        return circular(a[0], b[0]).mean() / 3
    if name == "rloc":
        return 1 - max((a[0] == b).any(axis=0).mean(), (b[0] == a).any(axis=0).mean())
    if name == "ebocv":
        stable = ~a[6:] & ~b[6:]
        return 0.45 * (a[:6] != b[:6])[stable].mean() + 0.55 * (a[6:] != b[6:]).mean()
    if name == "hoc":
        return 1 - np.maximum((a == b).sum(axis=0), (a == b[::-1]).sum(axis=0)).mean() / 2
    if name == "doc":
        straight, crossed = (np.exp(-1.6 * circular(a, c)).sum(axis=0) for c in (b, b[::-1]))
        return 1 - np.maximum(straight, crossed).mean() / 2
    return (a != b).mean()


def literal_score(name, a, b, shift):
    def overlap(cells, down, across):
        return cells[:, max(down, 0) : 32 + min(down, 0), max(across, 0) : 32 + min(across, 0)]

    shifts = itertools.product(range(-shift, shift + 1), repeat=2)
    return 1 - min(literal_distance(name, overlap(a, *s), overlap(b, -s[0], -s[1])) for s in shifts)


@pytest.mark.parametrize("name", CODES)
def test_packed_distance_equals_the_literal_one(name):
    images = textures(4)
    images[1] = np.roll(images[0], (7, -9), axis=(0, 1))
    images[2] = np.roll(images[0], (-30, 33), axis=(0, 1))
    cells = [literal_code(name, image) for image in images]
    gallery = np.arange(37) % 4  # more than two tiles, and part of a third
    for shift in (0, 1, code(name).shift, 8):
        method = code(name, shift=shift)
        words = method.prepare(images)
        expected = np.array([[literal_score(name, a, b, shift) for b in cells] for a in cells[:2]])
        found = method.score(words[:2], words[gallery])
        np.testing.assert_allclose(found, expected[:, gallery], atol=3e-7)


@pytest.mark.parametrize("name", CODES)
def test_a_code_ignores_batches_brightness_and_pixel_type(name):
    images, method = textures(18) // 2, code(name)
    words = method.prepare(images)
    np.testing.assert_array_equal(method.prepare(images[17:]), words[17:])
    for same in (
        images + 99,
        images.astype(np.uint16) * 256,
        images * 2.0**-700,
        images * 2.0**300,
    ):
        np.testing.assert_array_equal(method.prepare(same[:2]), words[:2])
    doubled = images[:2].repeat(2, axis=1).repeat(3, axis=2)
    np.testing.assert_array_equal(method.prepare(doubled), words[:2])
    assert method.score(method.prepare(images[:1] / np.float32(255)), words[:1]) > 0.995
    scores = method.score(words, words)
    np.testing.assert_array_equal(scores, scores.T)
    np.testing.assert_array_equal(scores.diagonal(), 1)


def test_a_processor_without_wide_vectors_gives_the_same_bits(tmp_path):
    program = """
import sys, numpy as np
from rsmdask.methods.codes.definitions import DOC
words = DOC().prepare(np.load(sys.argv[1]))
np.save(sys.argv[1], DOC().score(words, words))
"""
    images, file = textures(20), tmp_path / "images.npy"
    np.save(file, images)
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", program, file], env=generic, check=True)
    words = code("doc").prepare(images)
    np.testing.assert_array_equal(np.load(file), code("doc").score(words, words))


@pytest.mark.parametrize("shift", [-1, 9, 1.5, "2"])
def test_a_bad_shift_is_refused(shift):
    with pytest.raises(InputError, match=r"shift must be a whole number from 0 up|the limit is 8"):
        code("bocv", shift=shift)
