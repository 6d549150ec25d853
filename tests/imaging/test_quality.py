import numpy as np
import pytest
import skimage
from PIL import Image, ImageDraw
from scipy import ndimage

import rsmdask
from rsmdask.imaging.perturbations import Perturbation
from rsmdask.imaging.quality import (
    BLANK,
    BLURRED,
    NOISE,
    NOT_AN_ROI,
    roi_failures,
    roi_quality,
)
from rsmdask.imaging.quality.thumbnails import area_means, dilated, extended
from tests.imaging.drawn_hands import draw_hand

ROWS, COLS = np.indices((128, 128)) - 63.5


def as_bytes(images):
    return np.rint(images).clip(0, 255).astype(np.uint8)


def resized(image, side):
    return np.asarray(Image.fromarray(image).resize((side, side)))


def changed(images, **change):
    return Perturbation(**change).apply(images, range(len(images)))


@pytest.fixture(scope="module")
def rois():
    return rsmdask.synth(palms=12, samples=1, size=128).image.values[:, 0]


@pytest.mark.parametrize("size", [32, 48, 128])
def test_synthetic_palms_pass(size):
    images = rsmdask.synth(palms=10, samples=2, size=size, bands=["Blue", "NIR"]).image.values
    assert not roi_failures(np.concatenate(images)).any()
    assert roi_quality(np.concatenate(images)).min() > 0.3


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8])
def test_a_black_frame_passes(rois, width):
    assert not roi_failures(np.pad(rois, ((0, 0), (width, width), (width, width)))).any()


def test_rois_pass_dim_oblong_or_run_off_their_photograph(rois):
    turned = ndimage.rotate(rois, 20, (1, 2), reshape=False, order=1)
    for images in (rois // 4, rois[:, :90], turned):
        assert not roi_failures(images).any()


def test_a_crack_or_a_time_stamp_does_not_make_a_scene(rois):
    def marked(roi):
        image = Image.fromarray(roi)
        ImageDraw.Draw(image).line([0, 30, 70, 60, 127, 50], fill=10, width=2)
        ImageDraw.Draw(image).text((4, 112), "12:41", fill=255)
        return np.asarray(image)

    assert not roi_failures(np.array([marked(roi) for roi in rois])).any()


@pytest.mark.parametrize("side", [64, 128, 150])
@pytest.mark.parametrize(("ground", "skin"), [(20, 170), (240, 150), (110, 150)])
def test_a_whole_hand_is_not_an_roi(side, ground, skin):
    hands = [draw_hand(seed, ground=ground, skin=skin)[0] for seed in range(2)]
    assert set(roi_failures(np.array([resized(hand, side) for hand in hands]))) == {NOT_AN_ROI}


@pytest.mark.parametrize("name", ["astronaut", "camera", "coffee", "coins", "page", "rocket"])
def test_a_photograph_is_not_an_roi(name):
    photo = np.asarray(Image.fromarray(getattr(skimage.data, name)()).convert("L"))
    for image in (photo, resized(photo, 128)):
        assert roi_failures(image[np.newaxis]).tolist() == [NOT_AN_ROI]


def drawings(angle):
    """Each is from -1 to 1."""
    along, across = (COLS * np.cos(a) + ROWS * np.sin(a) for a in (angle, angle + np.pi / 2))
    yield along / 90
    yield from (np.sign(along - offset) for offset in (0, 25, -40))
    for period in (3, 7, 12, 20, 45):
        wave, crossing, rings = (
            np.sin(2 * np.pi * place / period) for place in (along, across, np.hypot(ROWS, COLS))
        )
        yield from (wave, np.sign(wave), np.sign(wave * crossing), rings)


@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 4])
@pytest.mark.parametrize(("contrast", "noise"), [(127, 0), (40, 2)])
def test_drawn_patterns_are_refused(angle, contrast, noise):
    images = 128 + contrast * np.array(list(drawings(angle)))
    assert roi_failures(as_bytes(np.random.default_rng(0).normal(images, noise))).all()


@pytest.mark.parametrize("side", [24, 32, 48, 100, 128])
def test_noise_is_named(side):
    random = np.random.default_rng(side)
    for noise in (
        random.integers(256, size=(20, side, side)),
        random.normal(9, 1, (20, side, side)),
    ):
        assert set(roi_failures(noise)) == {NOISE}


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (16, 16), (128, 128), (17, 300)])
@pytest.mark.parametrize("level", [0, 200, -3.5])
def test_a_blank_is_named(shape, level):
    images = np.full((1, *shape), level)
    assert roi_failures(images).tolist() == [BLANK]
    assert roi_quality(images).tolist() == [0]


def test_a_blurred_roi_is_named_and_keeps_some_quality(rois):
    blurred = changed(rois, blur=4)
    assert set(roi_failures(blurred)) == {BLURRED}
    assert roi_quality(blurred).min() > 0
    assert not roi_failures(changed(rois, blur=1)).any()


@pytest.mark.parametrize(
    ("name", "strengths"),
    [("blur", (3, 6)), ("noise", (10, 30)), ("occlude", (0.1, 0.4)), ("jpeg", (10, 4))],
)
def test_quality_falls_as_an_roi_is_spoiled(rois, name, strengths):
    clean, spoiled, ruined = (
        np.median(roi_quality(changed(rois, **{name: strength}))) for strength in (0, *strengths)
    )
    assert 1 > clean > spoiled > ruined >= 0
    assert ruined < 0.5 < clean


def test_an_answer_depends_on_its_image_alone(rois):
    hand = resized(draw_hand(0)[0], 128)
    images = np.concatenate([rois, changed(rois, occlude=0.2), [hand, 0 * hand]] * 3)
    for check in (roi_quality, roi_failures):
        alone = np.concatenate([check(image[np.newaxis]) for image in images])
        np.testing.assert_array_equal(check(images), alone)
        assert check(images[:0]).shape == (0,)


def test_the_pixel_type_and_range_do_not_matter(rois):
    for copy in (rois * np.uint16(257), rois / 255, rois * 1e90, np.asfortranarray(rois)):
        np.testing.assert_allclose(roi_quality(copy), roi_quality(rois), atol=1e-3)


def test_any_image_gets_a_quality_that_is_zero_only_for_a_failure():
    random = np.random.default_rng(0)
    for _ in range(60):
        noise = random.normal(size=(4, *random.integers(1, 90, 2)))
        field = ndimage.gaussian_filter(noise, (0, *random.uniform(0, 5, 2)))
        images = random.choice([field, field.clip(min=0), field > 0, field + 1, field**9])
        quality, failures = roi_quality(images), roi_failures(images)
        assert ((quality >= 0) & (quality < 1)).all()
        np.testing.assert_array_equal(quality > 0, np.isin(failures, ["", BLURRED]))


@pytest.mark.parametrize("shape", [(128, 128), (64, 50), (150, 33)])
def test_the_stack_filters_agree_with_the_libraries(shape):
    images = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    means = skimage.transform.resize_local_mean(images, (2, 32, 32), preserve_range=True)
    np.testing.assert_allclose(area_means(images, 32), means, rtol=1e-5)
    padded = np.pad(means, ((0, 0), (3, 3), (3, 3)), "reflect", reflect_type="odd")
    np.testing.assert_allclose(extended(means, 3), padded, atol=1e-9)
    grown = ndimage.binary_dilation(images > 253, np.ones((1, 5, 5)))
    np.testing.assert_array_equal(dilated(images > 253, 2), grown)
