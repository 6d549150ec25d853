import numpy as np
import pytest
from skimage.exposure import equalize_hist

from rsmdask.imaging.equalize import equalize

IMAGES = np.random.default_rng(0).binomial(255, [[[0.1]], [[0.5]], [[0.99]]], (3, 23, 31))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.int64])
def test_each_image_agrees_with_scikit_image(dtype):
    images = IMAGES.astype(dtype)
    expected = np.array([equalize_hist(image) for image in images], np.float32)
    np.testing.assert_array_equal(equalize(images), expected)


@pytest.mark.parametrize(
    "copy",
    [
        (IMAGES * 257).astype(np.uint16),
        (IMAGES * 257).astype(">u2"),
        (IMAGES - 128).astype(np.int8),
        IMAGES << 50,
        IMAGES.astype(np.float16),
        IMAGES / 255,
        np.asfortranarray(IMAGES, np.uint8),
    ],
    ids=lambda copy: copy.dtype.str,
)
def test_type_scale_and_layout_change_nothing(copy):
    np.testing.assert_array_equal(equalize(copy), equalize(IMAGES.astype(np.uint8)))


def test_flat_binary_and_no_images():
    assert equalize(np.zeros((1, 1, 2), np.uint8)).tolist() == [[[1, 1]]]
    assert equalize(np.array([[[True, False]]])).tolist() == [[[1, 0.5]]]
    assert equalize(np.zeros((0, 4, 5), np.uint8)).shape == (0, 4, 5)
