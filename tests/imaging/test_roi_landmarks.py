import contextlib
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from rsmdask.data.hands import hand_model_path
from rsmdask.errors import InputError
from rsmdask.imaging.roi import NoRoiError, find_roi, refusals
from rsmdask.imaging.roi.landmarks import Hand, find_hands
from scripts.papers.roi_accuracy import read_hands
from tests.imaging.drawn_hands import draw_hand
from tests.imaging.test_roi_real import read

NAMED = os.environ.get("RSMDASK_HAND_MODEL")
MODELS = ["palm_detection_full.tflite", "hand_landmark_full.tflite"]


@pytest.fixture(scope="module")
def model():
    if not NAMED:
        pytest.skip("set RSMDASK_HAND_MODEL to MediaPipe's hand models (see docs/hands.md)")
    return hand_model_path(NAMED)


def apart(one, other):
    return np.abs(one.corners - other.corners).max() / one.side


def test_both_finders_give_one_square(real_data, model):
    for name, every in ("COEP", 16), ("IITD", 6), ("dim infrared", 5), ("PolyU NIR", 48):
        for hand in read_hands(real_data, name, every):
            assert apart(find_roi(hand), find_roi(hand, model)) < 0.02


def test_in_clutter_the_model_cuts_all_and_the_outline_misplaces_none(real_data, model):
    agreeing = 0
    for hand in read_hands(real_data, "clutter") + read_hands(real_data, "white ground"):
        roi = find_roi(hand, model)
        with contextlib.suppress(NoRoiError):
            assert apart(roi, find_roi(hand)) < 0.1
            agreeing += 1
    assert agreeing >= 21


def test_a_small_hand_is_found_in_a_room(real_data, model):
    hand = read_hands(real_data, "clutter")[3]
    room = Image.fromarray(data.astronaut()).resize((1280, 960))
    room.paste(Image.fromarray(hand).reduce(4), (1000, 100))
    roi, found = find_roi(hand), find_roi(np.asarray(room), model)
    assert np.abs(found.corners - (100, 1000) - roi.corners / 4).max() < 0.15 * found.side


def test_the_model_refuses_backs_of_hands(real_data, model):
    for back in read(real_data / "hard-cases.zip", "backs/"):
        assert next(find_hands(back, model)).palmness < 0.1
        with pytest.raises(NoRoiError, match="back of a hand"):
            find_roi(back[:, ::-1], model)


def test_a_scene_without_a_hand_is_refused(model):
    with pytest.raises(NoRoiError, match=refusals.NO_HAND_BY_MODEL):
        find_roi(data.coffee(), model)


def test_the_model_does_not_spoil_a_plain_outline(model):
    for seed in range(6):
        hand = draw_hand(seed, angle=60 * seed, left=seed % 2)[0]
        assert apart(find_roi(hand), find_roi(hand, model)) < 0.01


def test_fists_and_hands_seen_from_the_side_are_told_by_their_landmarks():
    fingers = np.add.outer([-0.3, -0.1, 0.1, 0.3], -1j * np.array([1, 1.4, 1.65, 1.9]))
    points = np.concatenate([[0, -0.2, -0.4, -0.6, -0.8], fingers.ravel()])
    hand = Hand(points, 1, 1)
    assert not hand.is_curled
    assert not hand.is_edge_on
    assert Hand(0.3 * points.real + 1j * points.imag, 1, 1).is_edge_on
    assert Hand(np.where(points.imag < -1.8, points + 1.2j, points), 1, 1).is_curled


def test_a_folder_a_zip_and_a_folder_with_the_wheel_all_serve(model, tmp_path):
    source = next(Path(model).glob("*.whl"), model) if Path(model).is_dir() else model
    if Path(source).is_dir():
        files = {name: next(Path(source).rglob(name)).read_bytes() for name in MODELS}
    else:
        with zipfile.ZipFile(source) as wheel:
            files = {
                Path(n).name: wheel.read(n) for n in wheel.namelist() if Path(n).name in MODELS
            }
    for folder in "plain", "download":
        (tmp_path / folder).mkdir()
    with zipfile.ZipFile(wheel := tmp_path / "download/mediapipe-0.whl", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"modules/{name}", content)
            (tmp_path / "plain" / name).write_bytes(content)
    photo = draw_hand(0, (480, 640), 90)[0]
    for path in tmp_path / "plain", wheel, wheel.parent:
        found = next(find_hands(photo, hand_model_path(path)))
        assert np.array_equal(found.points, next(find_hands(photo, model)).points)


def test_a_wrong_model_is_named_with_the_way_to_get_one(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("no zip")
    for path, fault in (
        ("absent", "does not exist"),
        ("notes.txt", "cannot be read"),
        (".", "lacks"),
    ):
        with pytest.raises(InputError, match=f"{fault}.*pip download"):
            hand_model_path(tmp_path / path)
    for name in MODELS:
        (tmp_path / name).write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"cannot be read|landmarks extra"):
        hand_model_path(tmp_path)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(InputError, match="landmarks extra"):
        hand_model_path(tmp_path)
