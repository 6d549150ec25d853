import numpy as np
import pytest
from scipy import ndimage
from scipy.io import savemat
from skimage.feature import local_binary_pattern
from sklearn.decomposition import FastICA

from rsmdask import InputError
from rsmdask.imaging.bsif import bsif_codes
from rsmdask.imaging.bsif_filters import independent_rotation, learn_filters, read_filters
from rsmdask.imaging.equalize import equalize
from rsmdask.imaging.histograms import block_histograms
from rsmdask.imaging.lbp import lbp_codes


def smooth_images(seed, shape=(3, 37, 45)):
    """With flat areas and equal neighbours, where rounding decides."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), (0, 3, 3))
    return (noise / noise.std() * 20 + 230).clip(0, 255).astype(np.uint8)


def random_bank(seed, side=7, bits=8):
    return np.random.default_rng(seed).normal(size=(side, side, bits))


def literal_bsif(image, filters):
    responses = [
        ndimage.correlate(image.astype(float), weights, mode="grid-wrap")
        for weights in np.moveaxis(filters, 2, 0)
    ]
    return sum((response > 0) << bit for bit, response in enumerate(reversed(responses)))


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern` to floating-point")
@pytest.mark.parametrize("radius", [1, 2.5, 4, 7, 50])
@pytest.mark.parametrize("convert", [np.asarray, equalize, lambda x: x * np.uint16(257)])
def test_lbp_agrees_with_scikit_image(radius, convert):
    noise = np.random.default_rng(0).integers(0, 256, (1, 37, 45), np.uint8)
    images = convert(np.concatenate([smooth_images(0), noise]))
    expected = [local_binary_pattern(image, 16, radius, "nri_uniform") for image in images]
    np.testing.assert_array_equal(lbp_codes(images, radius), expected)


@pytest.mark.parametrize(("side", "bits"), [(3, 5), (7, 8), (11, 12)])
@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_bsif_agrees_with_its_definition(side, bits, scale):
    images, filters = (smooth_images(side) - 230.5) * scale, random_bank(0, side, bits)
    expected = [literal_bsif(image, filters) for image in images]
    np.testing.assert_array_equal(bsif_codes(images, filters), expected)


def test_bsif_sees_what_float32_cannot():
    images = 1 + 1e-7 * np.random.default_rng(0).normal(size=(1, 12, 15))
    filters = random_bank(0) - random_bank(0).mean(axis=(0, 1))
    np.testing.assert_array_equal(bsif_codes(images, filters)[0], literal_bsif(images[0], filters))


def test_zero_sum_filters_set_no_bit_on_a_flat_image():
    images = np.arange(256, dtype=np.uint8)[:, None, None].repeat(9, 1).repeat(9, 2)
    assert not bsif_codes(images, random_bank(1) - random_bank(1).mean(axis=(0, 1))).any()


def test_both_codes_on_real_palms(nir, real_data):
    images = nir.image[:24:3, 0].values
    filters = read_filters(real_data / "ICAtextureFilters_7x7_8bit.mat")
    for image, lbp, bsif in zip(
        images, lbp_codes(images, 4), bsif_codes(images, filters), strict=True
    ):
        np.testing.assert_array_equal(lbp, local_binary_pattern(image, 16, 4, "nri_uniform"))
        np.testing.assert_array_equal(bsif, literal_bsif(image, filters))


def test_blocks_cover_an_uneven_image_in_reading_order():
    codes = np.random.default_rng(0).integers(0, 9, (2, 10, 13), np.uint8)
    blocks = [b for band in np.split(codes[1], [2, 5, 7]) for b in np.split(band, [3, 6, 9], 1)]
    expected = [np.bincount(block.ravel(), minlength=9) for block in blocks]
    np.testing.assert_array_equal(block_histograms(codes, 9)[1], expected)
    with pytest.raises(ValueError, match="between 0 and 7"):
        block_histograms(codes, 8)


def test_ica_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    mixed = random.laplace(size=(5000, 8)) @ random.normal(size=(8, 8))
    white = np.linalg.svd(mixed, full_matrices=False)[0] * np.sqrt(len(mixed))
    start = random.normal(size=(8, 8))
    theirs = FastICA(whiten=False, w_init=start.T, tol=1e-12).fit(white).components_
    np.testing.assert_allclose(
        abs(theirs @ independent_rotation(white, start)), np.eye(8), atol=1e-4
    )


def test_filters_are_sound_and_repeatable_where_ica_cannot_converge():
    images = np.random.default_rng(0).normal(size=(8, 64, 64))
    filters = learn_filters(images, seed=3)
    np.testing.assert_array_equal(filters, learn_filters(images, seed=3))
    np.testing.assert_allclose(filters.sum(axis=(0, 1)), 0, atol=1e-12)
    shares = np.bincount(bsif_codes(images, filters).ravel(), minlength=256) / images.size
    assert -(shares * np.log2(shares)).sum() > 7.95


@pytest.mark.parametrize("image", [np.full((9, 9), 0.1), np.tile(np.arange(20) ** 2, (20, 1))])
def test_no_filters_are_learned_without_texture(image):
    with pytest.raises(InputError, match="too little texture"):
        learn_filters(image[None], seed=0)


@pytest.mark.parametrize("names", [["bank"], ["other", "ICAtextureFilters"]])
def test_a_bank_is_read(tmp_path, names):
    savemat(tmp_path / "bank.mat", {name: random_bank(len(name)) for name in names})
    np.testing.assert_array_equal(read_filters(tmp_path / "bank.mat"), random_bank(len(names[-1])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "Cannot read"),
        (b"<html>Not found</html>" * 20, "Cannot read"),
        ({"a": 1, "b": 2}, "no variable ICAtextureFilters"),
        ({"a": "text"}, "has shape"),
        ({"a": np.ones((8, 7, 7))}, r"has shape \(8, 7, 7\)"),
        ({"a": np.ones((6, 6, 8))}, "odd side"),
        ({"a": np.ones((7, 7, 40))}, "12 bits"),
        ({"a": np.full((7, 7, 8), np.nan)}, "finite real"),
        ({"a": np.full((7, 7, 8), 1j)}, "finite real"),
        ({"a": np.zeros((7, 7, 8))}, "zeros"),
    ],
)
def test_a_bad_bank_is_refused_by_name(tmp_path, content, message):
    path = tmp_path / "bank.mat"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content:
        savemat(path, content)
    with pytest.raises(InputError, match=message) as refusal:
        read_filters(path)
    assert "bank.mat" in str(refusal.value)
