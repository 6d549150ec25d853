import numpy as np
import pytest
from skimage.transform import resize_local_mean

from rsmdask.imaging.resize import resize, shrink


@pytest.mark.parametrize("shape", [(128, 128), (129, 128), (50, 33), (20, 70)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float64"])
def test_resizing_is_scikit_images_local_mean(shape, dtype):
    images = np.random.default_rng(0).integers(0, 256, (3, *shape)).astype(dtype)
    expected = [resize_local_mean(image, (32, 32), preserve_range=True) for image in images]
    np.testing.assert_allclose(resize(images, 32, 32), expected, rtol=1e-6)


def test_shrinking_leaves_short_sides_alone():
    images = np.random.default_rng(0).random((2, 20, 70))
    assert shrink(images, 32).shape == (2, 20, 32)
    np.testing.assert_array_equal(shrink(images, 70), images)
