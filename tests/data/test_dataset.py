import dask.array as da
import numpy as np
import pytest

from rsmdask import InputError, from_arrays

IMAGES = np.arange(4 * 3 * 5, dtype=np.float32).reshape(4, 3, 5)
PALMS = ["b", "a", "b", "a"]


@pytest.mark.parametrize("palms", [PALMS, [7, 2, 7, 2], np.array(PALMS, object)])
def test_order_and_types_stay_as_given(palms):
    dataset = from_arrays(IMAGES, palms)
    assert dataset.image.dims == ("sample", "band", "row", "col")
    np.testing.assert_array_equal(dataset.image[:, 0], IMAGES, strict=True)
    assert dataset.palm.values.tolist() == list(palms)
    assert dataset.session.values.tolist() == [1] * 4
    assert dataset.band.values.tolist() == ["gray"]
    assert "sample" not in dataset.coords


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_pixels_must_be_finite(bad):
    images = IMAGES.copy()
    images[3, 1, 1] = bad
    with pytest.raises(InputError, match="Sample 3 has NaN"):
        from_arrays(images, PALMS)
    lazy = from_arrays(da.from_array(images, chunks=2), PALMS)
    np.testing.assert_array_equal(lazy.image[:2, 0], IMAGES[:2])
    with pytest.raises(InputError, match="Sample 3 has NaN"):
        lazy.compute()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": [np.zeros((2, 2)), np.zeros((2, 3))]}, "differ in size"),
        ({"images": IMAGES[0]}, "have shape"),
        ({"images": IMAGES[:0]}, "have shape"),
        ({"images": IMAGES * 1j}, "real numbers"),
        ({"images": np.ma.masked_equal(IMAGES, 3)}, "masked"),
        ({"images": np.zeros((4, 8, 8, 3))}, "Name the bands"),
        ({"bands": ["R", "G"]}, "have 1 bands"),
        ({"palms": PALMS[:3]}, "one label for each"),
        ({"palms": ["a", None, "b", "b"]}, "Sample 1 has None"),
        ({"palms": ["a", "a", np.nan, "b"]}, "Sample 2 has nan"),
        ({"palms": ["a", "a", "b", ""]}, "Sample 3"),
        ({"palms": [1, "1", 2, 2]}, "mixes text and numbers"),
        ({"sessions": [1, 1.5, 2, 2]}, "whole numbers"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(InputError, match=message):
        from_arrays(**{"images": IMAGES, "palms": PALMS} | arguments)
