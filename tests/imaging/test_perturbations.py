import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from rsmdask import InputError
from rsmdask.imaging.perturbations import OPTIONS, Perturbation

SAMPLES = np.arange(6)
EVERYTHING = Perturbation(rotate=5, shift=3, scale=1.1, blur=1, noise=4, occlude=0.1, jpeg=50)


@pytest.fixture(scope="module")
def images():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(6, 40, 56)), (0, 2, 2))
    return (128 + 25 * field / field.std()).astype(np.uint8)


@pytest.mark.parametrize("option", OPTIONS)
def test_zero_changes_nothing_and_anything_else_does(images, option):
    assert Perturbation.from_options(**{option: 0.0}).apply(images, SAMPLES) is images
    change = Perturbation.from_options(**{option: 0.5 if option == "probe_occlude" else 2})
    changed = change.apply(images, SAMPLES)
    assert changed.dtype == images.dtype
    assert (changed != images).any(axis=(1, 2)).all()


def test_equal_changes_are_spelled_alike():
    assert repr(Perturbation(rotate=np.float32(5), scale=1.0)) == repr(Perturbation(rotate=5))


def test_rotation_blur_and_jpeg_agree_with_other_libraries(images):
    def difference(change, expected):
        return abs(change.apply(images, SAMPLES) - np.asarray(expected, float)).max()

    exact = images.astype(float)
    turned = ndimage.rotate(exact, 25, axes=(2, 1), reshape=False, order=1, mode="nearest")
    assert difference(Perturbation(rotate=25), turned) < 0.501
    blurred = ndimage.gaussian_filter(exact, (0, 1.5, 1.5), mode="nearest")
    assert difference(Perturbation(blur=1.5), blurred) < 0.501
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file, "JPEG", quality=20)
    assert difference(Perturbation(jpeg=20), [np.asarray(Image.open(file)) for file in files]) == 0


def test_a_spot_moves_as_far_as_asked():
    spots = np.zeros((6, 41, 61))
    spots[:, 20, 40] = 1

    def places(change):
        return np.array([ndimage.center_of_mass(one) for one in change.apply(spots, SAMPLES)])

    assert np.allclose(places(Perturbation(scale=1.4)), (20, 44), atol=0.1)
    moves = places(Perturbation(shift=7.5)) - (20, 40)
    assert np.allclose(np.hypot(*moves.T), 7.5)
    assert len(np.unique(moves.round(3), axis=0)) == len(SAMPLES)


def test_noise_and_occlusion_have_their_stated_strength(images):
    added = Perturbation(noise=8).apply(images, SAMPLES) - images.astype(float)
    assert added.std() == pytest.approx(8, rel=0.03)
    for share in (0.25, 1):
        covered = Perturbation(occlude=share).apply(images, SAMPLES) == 0
        assert (covered.mean(axis=(1, 2)) == share).all()


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65_535), ("f4", 1), ("f8", 255), ("i4", 255)])
def test_each_depth_gets_the_same_change(images, dtype, white):
    deeper = (images * (white / 255)).astype(dtype)
    changed = EVERYTHING.apply(deeper, SAMPLES)
    assert changed.dtype == dtype
    assert abs(changed * (255 / white) - EVERYTHING.apply(images, SAMPLES)).mean() < 0.1


def test_a_sample_is_changed_alike_in_any_chunk_and_otherwise_by_another_seed(images):
    whole = EVERYTHING.apply(images, SAMPLES, seed=3)
    assert np.array_equal(EVERYTHING.apply(images[[4, 1]], [4, 1], seed=3), whole[[4, 1]])
    assert (EVERYTHING.apply(images, SAMPLES, seed=4) != whole).any(axis=(1, 2)).all()


@pytest.mark.parametrize(
    "wrong",
    [
        {"probe_rotate": float("nan")},
        {"probe_shift": -1},
        {"probe_scale": 40},
        {"probe_blur": "2"},
        {"probe_noise": True},
        {"probe_occlude": 20},
        {"probe_jpeg": 7.5},
    ],
    ids=str,
)
def test_a_value_out_of_range_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))} is .* from"):
        Perturbation.from_options(**wrong)
