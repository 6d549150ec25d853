import numpy as np
import pytest
from PIL import Image

from rsmdask.imaging.roi import NoRoiError, find_roi, looks_like_whole_hand
from scripts import roi_accuracy as accuracy


def test_every_pegged_hand_gives_an_roi_with_its_fingers_to_the_left(real_data):
    rois = [find_roi(hand) for hand in accuracy.read_images(real_data / accuracy.PEGGED)]
    assert max(abs(roi.angle) for roi in rois) < 12
    sides = np.reshape([roi.side for roi in rois], (20, 12))
    assert np.abs(sides / np.median(sides, axis=1, keepdims=True) - 1).max() < 0.05


def test_the_roi_is_near_the_official_one(real_data):
    centre, angle = accuracy.official_errors(real_data, every=5)
    assert np.median(abs(centre)) < 3.5
    assert abs(centre).max() < 8
    assert abs(angle).max() < 2


def test_every_contactless_hand_gives_an_roi_with_its_fingers_up(real_data):
    for hand in accuracy.read_images(real_data / accuracy.CONTACTLESS):
        assert -100 < find_roi(hand).angle < -55
        assert looks_like_whole_hand(hand)


@pytest.mark.parametrize(("archive", "every"), [(accuracy.CONTACTLESS, 1), (accuracy.PEGGED, 12)])
def test_turning_scaling_and_dimming_leave_the_roi_in_place(real_data, archive, every):
    hands = accuracy.read_images(real_data / archive)[::every]
    assert accuracy.invariance_errors(hands, copies=2).max() < 3


def test_an_outer_gap_painted_shut_is_refused(real_data):
    hands = accuracy.read_images(real_data / accuracy.CONTACTLESS)
    assert np.isnan(accuracy.shut_gap_errors([hands[10], hands[11], hands[16]], (0.3,))).all()
    assert np.isnan(accuracy.shut_gap_errors(hands[::8], (0.4,))).all()


def test_the_thumbs_valley_does_not_stand_in_for_another(real_data):
    hands = accuracy.read_images(real_data / accuracy.PEGGED)
    narrowed = np.asarray(Image.fromarray(hands[156]).resize((281, 288)))
    assert abs(find_roi(narrowed).angle) < 12
    for hand in hands[168], hands[174]:
        with pytest.raises(NoRoiError):
            find_roi(hand[57:])  # one outer valley is out of the frame


@pytest.mark.parametrize("archive", [accuracy.READY, accuracy.TONGJI])
def test_ready_rois_are_not_hands(real_data, archive):
    rois = [accuracy.decode(file) for file in accuracy.read_files(real_data / archive)[::120]]
    assert not any(map(looks_like_whole_hand, rois))
    for roi in rois[::5]:
        with pytest.raises(NoRoiError):
            find_roi(roi)
