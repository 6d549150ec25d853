import hashlib

import numpy as np
import pytest
from scipy import stats

from rsmdask.errors import InputError
from rsmdask.imaging.contrast import standardise
from rsmdask.imaging.pixels import checked_images, digests

IMAGES = np.random.default_rng(0).integers(256, size=(3, 5, 7), dtype=np.uint8)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES[0], "shape"),
        (IMAGES[:, :0], "shape"),
        ([IMAGES[0], IMAGES[1, :3]], "differ in size"),
        (IMAGES * 1j, "real numbers"),
        (IMAGES.astype(str), "real numbers"),
        (np.ma.masked_greater(IMAGES, 100), "masked"),
    ],
)
def test_what_is_no_stack_of_images_is_refused(images, message):
    with pytest.raises(InputError, match=message):
        checked_images(images)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1e200])
def test_an_unusable_pixel_is_refused_with_its_samples_number(value):
    images = IMAGES.astype(float)
    images[1, 2, 3] = value
    with pytest.raises(InputError, match="Sample 1 "):
        checked_images(images)
    with pytest.raises(InputError, match="Sample 41 "):
        checked_images(images, numbers=np.array([40, 41, 42]))


def test_a_digest_is_the_start_of_sha_256_in_any_memory_layout():
    expected = [hashlib.sha256(image.tobytes()).digest()[:16] for image in IMAGES]
    for copy in (IMAGES, np.asfortranarray(IMAGES)):
        assert [digest.tobytes() for digest in digests(copy)] == expected


@pytest.mark.parametrize(
    "copy", [IMAGES, IMAGES * 1e-9, IMAGES + 1e6], ids=["bytes", "tiny", "far"]
)
def test_standardising_agrees_with_scipy(copy):
    expected = stats.zscore(IMAGES.reshape(3, -1).astype(float), axis=1).reshape(IMAGES.shape)
    np.testing.assert_allclose(standardise(copy), expected, atol=1e-5)
