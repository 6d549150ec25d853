import numpy as np
import pytest

from rsmdask.imaging.perturbations import Perturbation
from rsmdask.methods.contract import Draw
from rsmdask.methods.robust.method import RobustRSM
from rsmdask.methods.robust.poses import LONGEST_SHIFT, TIERS

TURNS = np.concatenate([tier.turns for tier in TIERS])
SHIFTS = np.concatenate([tier.shifts for tier in TIERS])


def test_the_tiers_are_as_large_as_the_manual_says_and_repeat_no_pose():
    assert [len(tier.turns) for tier in TIERS] == [21, 104, 582]
    assert len(np.unique(np.c_[TURNS, SHIFTS], axis=0)) == len(TURNS)
    assert abs(SHIFTS).max() <= LONGEST_SHIFT


def test_a_pose_lies_within_reach_of_every_turn_and_scale():
    degrees, scales = np.meshgrid(np.linspace(-25, 25, 51), np.geomspace(1 / 1.4, 1.4, 41))
    wanted = (scales * np.exp(1j * np.radians(degrees))).reshape(-1, 1)
    centred = TURNS[~SHIFTS.any(axis=1)]
    assert abs(np.log(wanted / centred)).min(axis=1).max() < 0.12


def test_a_pose_lies_within_reach_of_every_shift():
    wanted = (np.indices((81, 81)).reshape(2, -1).T / 2 - 20) @ [1, 1j]
    straight = SHIFTS[TURNS == 1] @ [1, 1j]
    assert abs(wanted[abs(wanted) < 23, None] - straight).min(axis=1).max() < 3


@pytest.fixture(scope="module")
def accuracy(tongji):
    """Of 100 probes from the second capture session, among 100 palms with two samples each."""
    images = tongji.image.values[np.argsort(tongji.palm.values, kind="stable"), 0]
    images = images.reshape(300, 20, 128, 128)[200:]
    method, palms = RobustRSM(), np.arange(100).repeat(2)
    enrolled = method.prepare(np.concatenate(images[:, :2]))
    matcher = method.fit(enrolled, palms, Draw())

    def measure(**change):
        probes = method.prepare(Perturbation(**change).apply(images[:, 15], range(100)))
        winners = matcher.decide(matcher.encode(probes), matcher.encode(enrolled), palms).winners
        return np.mean(winners == np.arange(100))

    return measure


@pytest.mark.parametrize(
    "change",
    [
        {"rotate": 25},
        {"rotate": -25},
        {"rotate": 20},
        {"scale": 1.4},
        {"scale": 0.7},
        {"rotate": -15, "scale": 1.2},
        {"shift": 30},
    ],
    ids=str,
)
def test_real_probes_are_found_turned_scaled_or_shifted(accuracy, change):
    assert accuracy(**change) >= 0.97
