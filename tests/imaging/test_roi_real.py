import numpy as np
import pytest

from rsmdask.imaging.roi import NoRoiError, find_roi, looks_like_whole_hand
from scripts import benchmark_roi as benchmark


def test_every_pegged_hand_gives_an_roi_with_its_fingers_to_the_left(real_data):
    rois = [find_roi(hand) for hand in benchmark.read_images(real_data / benchmark.PEGGED)]
    assert max(abs(roi.angle) for roi in rois) < 12
    sides = np.reshape([roi.side for roi in rois], (20, 12))
    assert np.abs(sides / np.median(sides, axis=1, keepdims=True) - 1).max() < 0.05


def test_the_roi_is_near_the_official_one(real_data):
    centre, angle = benchmark.official_errors(real_data, every=5)
    assert np.median(abs(centre)) < 3.5
    assert abs(centre).max() < 8
    assert abs(angle).max() < 2


def test_every_contactless_hand_gives_an_roi_with_its_fingers_up(real_data):
    for hand in benchmark.read_images(real_data / benchmark.CONTACTLESS):
        assert -100 < find_roi(hand).angle < -55
        assert looks_like_whole_hand(hand)


@pytest.mark.parametrize(("archive", "every"), [(benchmark.CONTACTLESS, 1), (benchmark.PEGGED, 12)])
def test_turning_scaling_and_dimming_leave_the_roi_in_place(real_data, archive, every):
    hands = benchmark.read_images(real_data / archive)[::every]
    assert benchmark.invariance_errors(hands, copies=2).max() < 3


def test_a_hand_with_an_outer_gap_painted_shut_is_refused(real_data):
    hands = benchmark.read_images(real_data / benchmark.CONTACTLESS)[::4]
    assert np.isnan(benchmark.shut_gap_errors(hands, (0.4,))).all()


@pytest.mark.parametrize("archive", [benchmark.READY, benchmark.TONGJI])
def test_ready_rois_are_not_hands(real_data, archive):
    rois = [benchmark.decode(file) for file in benchmark.read_files(real_data / archive)[::120]]
    assert not any(map(looks_like_whole_hand, rois))
    for roi in rois[::5]:
        with pytest.raises(NoRoiError):
            find_roi(roi)
