from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data, transform

from rsmdask.data.hands import cut_sample
from rsmdask.errors import InputError
from rsmdask.imaging.roi import NoRoiError, Roi, cut_roi, find_roi, looks_like_whole_hand, refusals
from tests.imaging.drawn_hands import draw_hand

SCENES = {
    "plain": {},
    "fingers close together": {"spread": 0.15},
    "fingers wide apart": {"spread": 1.5},
    "middle fingers touch": {"closed": 1},
    "fingers touch above the valleys": {"spread": 0.15, "gap_length": 0.5},
    "no thumb": {"thumb": False},
    "dark ring": {"ring": 30},
    "shiny ring": {"ring": 255},
    "white sleeve": {"sleeve": 230, "offset": 0.5},
    "grey peg": {"peg": 90},
    "white peg": {"peg": 255},
    "fingertips cut off": {"span": 130, "offset": 0.75},
    "far away": {"span": 34},
    "underexposed": {"ground": 5, "skin": 30},
    "grey ground": {"ground": 80, "skin": 150},
    "uneven light": {"slope": 1.5},
    "light ground": {"ground": 235, "skin": 140},
    "uneven light ground": {"ground": 200, "skin": 120, "slope": 0.5},
}


@pytest.fixture(scope="module")
def hand():
    return draw_hand(0)[0]


def square(centre, angle, side):
    return Roi(centre, angle, side, ((0, 0), (0, 0)))


@pytest.mark.parametrize("scene", SCENES)
def test_valleys_are_where_they_were_drawn(scene):
    for seed, angle in enumerate(np.random.default_rng(len(scene)).uniform(-180, 180, 4)):
        image, valleys = draw_hand(seed, angle=angle, left=seed % 2, **SCENES[scene])
        roi = find_roi(image)
        span = np.linalg.norm(valleys[0] - valleys[1])
        assert np.abs(roi.valleys - valleys).max() < max(0.03 * span, 1.2)
        assert abs((roi.angle - angle + 180) % 360 - 180) < 1
        assert roi.side == pytest.approx(1.01 * span, rel=0.04)


def test_the_roi_follows_a_shift_of_a_fraction_of_a_pixel(hand):
    roi = find_roi(hand)
    for shift in np.random.default_rng(0).uniform(-3, 3, (8, 2)):
        moved = find_roi(ndimage.shift(hand, shift, mode="nearest"))
        assert moved.centre == pytest.approx(roi.centre + shift, abs=0.15)
        assert moved.side == pytest.approx(roi.side, rel=0.004)


@pytest.mark.parametrize("fill", [0, 128, 255])
@pytest.mark.parametrize("scene", ["underexposed", "fingertips cut off", "light ground"])
def test_the_fill_around_a_turned_photo_changes_nothing(scene, fill):
    image, _ = draw_hand(0, **SCENES[scene])
    turned = Image.fromarray(image).rotate(35, Image.Resampling.BICUBIC, True, fillcolor=fill)
    roi, found = find_roi(image), find_roi(np.asarray(turned))
    assert found.angle == pytest.approx(roi.angle + 35, abs=0.5)
    assert found.side == pytest.approx(roi.side, rel=0.01)


@pytest.mark.parametrize(("ground", "skin"), [(-50, 170), (300, 140)])
def test_a_pure_black_or_white_ground_is_no_fill(ground, skin):
    image, valleys = draw_hand(0, ground=ground, skin=skin)
    assert np.abs(find_roi(image).valleys - valleys).max() < 2


def test_a_mirrored_hand_gives_the_cut_upside_down(hand):
    cut, mirrored = (cut_roi(image, find_roi(image)) for image in (hand, hand[:, ::-1]))
    assert np.abs(cut.astype(int) - mirrored[::-1]).mean() < 0.5


def test_a_phone_sized_photo_gives_the_same_roi(hand):
    photo = np.asarray(Image.fromarray(hand).resize((3200, 2400), Image.Resampling.BICUBIC))
    roi, large = find_roi(hand), find_roi(photo)
    assert (large.corners + 0.5) / 8 - 0.5 == pytest.approx(roi.corners, abs=0.7)


@pytest.mark.parametrize("gain", [16, 257])
def test_sixteen_bits_give_the_same_cut_unclipped(hand, gain):
    deep = hand.astype(np.uint16) * gain
    cut = cut_roi(deep, find_roi(deep))
    assert cut.dtype == np.uint16
    assert np.abs(cut / gain - cut_roi(hand, find_roi(hand))).max() < 1


def not_hands():
    random = np.random.default_rng(0)
    yield from (np.full((288, 352), grey, np.uint8) for grey in (0, 128, 255))
    yield from (np.zeros(shape, np.uint8) for shape in [(0, 0), (1, 1), (2, 5000), (48, 90000)])
    yield random.integers(0, 256, (288, 352), dtype=np.uint8)
    yield np.tile(np.arange(256, dtype=np.uint8), (200, 1))
    yield from (data.camera(), data.coins(), data.astronaut()[:250, 100:350, 1])
    for blur in (2, 5, 10):
        clouds = ndimage.gaussian_filter(random.normal(size=(128, 128)), blur)
        yield (128 + 30 * clouds / clouds.std()).clip(0, 255).astype(np.uint8)
    for seed in range(3):
        yield draw_hand(seed, angle=100 * seed, length=-0.17)[0]  # a fist
        yield draw_hand(seed, angle=100 * seed, closed=0)[0]  # an outer valley is hidden
        yield draw_hand(seed, angle=100 * seed, closed=2)[0]


def test_what_is_not_an_open_hand_is_refused():
    for image in not_hands():
        with pytest.raises(NoRoiError, match="no open hand"):
            find_roi(image)
        assert not looks_like_whole_hand(image)


@pytest.mark.parametrize("seed", range(3))
def test_where_two_closed_fingers_part_is_no_valley(seed):
    with pytest.raises(NoRoiError):
        find_roi(draw_hand(seed, angle=100 * seed, pressed=0.35)[0])


def test_a_seam_below_a_pointed_gap_shows_that_it_is_shut():
    image, valleys = draw_hand(1, span=130, offset=0.6, spread=0.1, pressed=0.14)
    row, col = np.rint(valleys[1]).astype(int)
    assert find_roi(image).valleys[1][0] < row - 12  # without fingertips, it passes for a high web
    image[row - 22 : row, col - 3 : col] -= np.minimum(image[row - 22 : row, col - 3 : col], 40)
    with pytest.raises(NoRoiError, match="spread the fingers"):
        find_roi(image)


@pytest.mark.parametrize(
    "ground", [(255, 255, 255), (140, 140, 140), (20, 180, 40), (40, 60, 200), (190, 10, 10)]
)
def test_colour_tells_skin_from_any_plain_ground(ground):
    image, valleys = draw_hand(0, angle=30, ground=0, skin=200)
    share = (image / 200).clip(max=1)[..., np.newaxis]
    photo = share * (190, 130, 100) + (1 - share) * ground
    assert np.abs(find_roi(photo.astype(np.uint8)).valleys - valleys).max() < 2.5


@pytest.mark.parametrize(
    ("seed", "release"),
    [
        (0, (150.03, 235.11, 0.07, 63.76)),
        (1, (117.02, 212.1, 69.95, 63.69)),
        (2, (127.4, 173.34, 139.96, 63.44)),
        (3, (167.42, 169.71, -149.96, 63.46)),
    ],
)
def test_the_square_is_the_one_in_galleries_of_format_1(seed, release):
    roi = find_roi(draw_hand(seed, angle=70 * seed)[0])
    assert (*roi.centre, roi.angle, roi.side) == pytest.approx(release, abs=0.3)


def test_a_block_is_painted_over_and_the_square_stays():
    image, _ = draw_hand(0, span=130, offset=0.6)
    clear = find_roi(image)
    row = round(clear.valleys[0][0])
    image[: row + 20, 175:225] = 20
    roi = find_roi(image)
    assert roi.corners == pytest.approx(clear.corners, abs=0.5)
    assert cut_roi(image, clear).min() < 30
    assert cut_roi(image, roi).min() > 120
    assert np.array_equal(
        cut_roi(image, roi)[:, 30:], cut_roi(image, square(roi.centre, roi.angle, roi.side))[:, 30:]
    )


def test_tendons_along_the_fingers_show_the_back_of_a_hand(hand):
    ridges = 1 + 0.1 * np.sin(np.arange(400) / 2.5)
    with pytest.raises(NoRoiError, match="back of a hand"):
        find_roi((hand * ridges).astype(np.uint8))
    find_roi((hand * ridges[:300, np.newaxis]).astype(np.uint8))  # as creases do, they run across


def test_a_refusal_says_what_to_change(hand):
    small = draw_hand(0, (120, 120), 22, spread=1.5)[0]
    for image, reason in (
        (data.camera() // 12, refusals.TOO_DARK),
        (data.camera() // 8 + 220, refusals.TOO_LIGHT),
        (data.camera(), refusals.NO_HAND),
        (draw_hand(0, pressed=0.2)[0], refusals.SHUT_GAP),
        (small, refusals.TOO_SMALL),
    ):
        with pytest.raises(NoRoiError) as refusal:
            find_roi(image)
        assert str(refusal.value) == reason


def test_the_manual_lists_every_refusal():
    manual = (Path(__file__).parents[2] / "docs/hands.md").read_text(encoding="utf-8")
    reasons = [text for name, text in vars(refusals).items() if name.isupper()]
    assert [reason for reason in reasons if reason not in manual] == []


def test_a_square_without_a_palms_detail_is_not_kept(hand):
    assert cut_sample({0: hand}, 64)[0][0].shape == (64, 64)
    silhouette = np.where(hand > 90, 170, 20).astype(np.uint8)
    assert cut_sample({0: silhouette}, 64) == ({}, f"no ROI: {refusals.NO_DETAIL}")


def test_a_hand_is_noticed_and_its_cut_is_not(hand):
    assert looks_like_whole_hand(hand)
    assert not looks_like_whole_hand(cut_roi(hand, find_roi(hand)))


def test_a_palm_outside_the_image_is_refused(hand):
    with pytest.raises(NoRoiError):
        find_roi(hand[: round(find_roi(hand).centre[0])])


@pytest.mark.parametrize("image", [np.zeros((99, 99, 4), np.uint8), np.zeros((99, 99))])
def test_other_arrays_are_named(image):
    with pytest.raises(InputError, match="uint8 or uint16"):
        find_roi(image)


@pytest.mark.parametrize("turns", range(4))
def test_an_unscaled_cut_is_a_crop(hand, turns):
    cut = cut_roi(hand, square((131.5, 201.5), 90 * turns, 64), 64)
    assert np.array_equal(cut, np.rot90(hand[100:164, 170:234], -turns))


def test_the_cut_spans_its_corners_as_in_scikit_image(hand):
    roi = square((170.3, 190.8), 33.0, 70.0)
    edges = np.array([[0, 0], [128, 0], [128, 128], [0, 128]]) - 0.5
    placing = transform.estimate_transform("similarity", edges, roi.corners[:, ::-1])
    expected = transform.warp(hand, placing, output_shape=(128, 128), order=3, preserve_range=True)
    assert np.abs(cut_roi(hand, roi) - expected).max() < 1.5


def test_shrinking_matches_pillow_and_does_not_alias():
    noise = np.random.default_rng(0).integers(0, 256, (400, 400), dtype=np.uint8)
    expected = Image.fromarray(noise).resize((64, 64), Image.Resampling.BICUBIC, (50, 50, 350, 350))
    cut = cut_roi(noise, square((199.5, 199.5), 0, 300), 64)
    assert np.abs(cut.astype(int) - expected).max() <= 2


def test_beyond_the_frame_the_edge_repeats(hand):
    cut = cut_roi(hand, square((1.5, 397.5), 0, 16), 16)
    assert np.array_equal(cut, np.pad(hand[:10, -10:], ((6, 0), (0, 6)), "edge"))
