import io
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from rsmdask.imaging.roi import NoRoiError, cut_roi, find_roi, looks_like_whole_hand
from scripts.papers.roi_accuracy import MISPLACED, end_to_end, moves, read_hands

# The squares in galleries of format 1 (row, col, angle, side): of the first hand, and a later one.
RELEASED = {
    ("IITD", 6): [(390.6, 398.1, -68.4, 153.3), (438.4, 431.3, -65.4, 134.1)],
    ("PolyU NIR", 120): [(154.3, 160.3, -7.5, 174.8), (154.9, 148.2, -5.2, 172.1)],
    ("PolyU II", 45): [(168.2, 214.1, -12.3, 141.8), (140.8, 182.2, -3.3, 137.6)],
    ("video frames", 3): [(333.1, 225.9, -85.5, 113.6), (298.9, 293.1, -107.4, 123.9)],
}


def read(archive, start="", every=1):
    with zipfile.ZipFile(archive) as files:
        names = [name for name in files.namelist() if name.startswith(start) and "." in name]
        return [np.asarray(Image.open(io.BytesIO(files.read(name)))) for name in names[::every]]


@pytest.mark.parametrize(
    ("name", "least"), [("COEP", 0.97), ("PolyU II", 0.98), ("dim infrared", 0.9)]
)
def test_hands_are_cut_and_identified_without_a_model(real_data, monkeypatch, name, least):
    monkeypatch.delenv("RSMDASK_HAND_MODEL", raising=False)
    cut, hands, identified = end_to_end(real_data, name)
    assert cut >= 0.98 * hands
    assert identified >= least


@pytest.mark.parametrize(("name", "every"), RELEASED)
def test_the_squares_are_those_of_older_galleries(real_data, name, every):
    hands = read_hands(real_data, name, every)[:2]
    for hand, released in zip(hands, RELEASED[name, every], strict=True):
        roi = find_roi(hand)
        assert (*roi.centre, roi.angle, roi.side) == pytest.approx(released, abs=1)


def test_every_pegged_hand_gives_an_roi_with_its_fingers_to_the_left(real_data):
    rois = [find_roi(hand) for hand in read_hands(real_data, "PolyU NIR")]
    assert max(abs(roi.angle) for roi in rois) < 12
    sides = np.reshape([roi.side for roi in rois], (20, 12))
    assert np.abs(sides / np.median(sides, axis=1, keepdims=True) - 1).max() < 0.05


def test_every_contactless_hand_gives_an_roi_with_its_fingers_up(real_data):
    for hand in read_hands(real_data, "IITD"):
        assert -100 < find_roi(hand).angle < -55
        assert looks_like_whole_hand(hand)


def test_no_cut_shows_the_sensors_block(real_data):
    for hand in read_hands(real_data, "PolyU II", every=3):
        assert (cut_roi(hand, find_roi(hand)) < 20).mean() < 0.003


@pytest.mark.parametrize(("name", "every"), [("IITD", 4), ("PolyU NIR", 48), ("COEP", 20)])
def test_turning_scaling_and_dimming_leave_the_square_in_place(real_data, name, every):
    assert moves(read_hands(real_data, name, every), copies=2).max() < MISPLACED / 3


def test_an_outer_gap_painted_shut_is_refused(real_data):
    for hand in read_hands(real_data, "IITD", every=8):
        roi = find_roi(hand)
        first, second = np.array(roi.valleys) @ [1j, 1]
        rows, cols = np.indices(hand.shape)
        place = (cols + 1j * rows - (first + second) / 2) / (first - second)
        shut = ndimage.grey_closing(hand, round(0.4 * roi.side))
        for side in (-1, 1):
            outer = (side * place.real > 0.3 - 0.15 * place.imag) & (place.imag < 0.2)
            with pytest.raises(NoRoiError):
                find_roi(np.where(outer, shut, hand))


def test_the_thumbs_valley_does_not_stand_in_for_another(real_data):
    hands = read_hands(real_data, "PolyU NIR", every=6)
    narrowed = np.asarray(Image.fromarray(hands[26]).resize((281, 288)))
    assert abs(find_roi(narrowed).angle) < 12
    for hand in hands[28:30]:
        with pytest.raises(NoRoiError):
            find_roi(hand[57:])  # one outer valley is out of the frame


def test_backs_of_hands_are_refused(real_data):
    for back in read(real_data / "hard-cases.zip", "backs/"):
        with pytest.raises(NoRoiError, match="back of a hand"):
            find_roi(back)


@pytest.mark.parametrize("archive", ["polyu-ms-nir-roi.zip", "tongji-roi-300.zip"])
def test_ready_rois_are_not_hands(real_data, archive):
    rois = read(real_data / archive, every=120)
    assert not any(map(looks_like_whole_hand, rois))
    for roi in rois[::5]:
        with pytest.raises(NoRoiError):
            find_roi(roi)
