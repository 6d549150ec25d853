import io
import shutil
import subprocess

import numpy as np
import pytest
import skimage
from PIL import Image

import rsmdask
from rsmdask.data.captions import missing_letters
from rsmdask.data.preview import contact_sheet, preview_tile
from rsmdask.data.rois import RoiForm
from rsmdask.data.samples import find_samples
from rsmdask.imaging.quality import roi_quality
from rsmdask.imaging.roi import cut_roi, find_roi
from tests.imaging.drawn_hands import draw_hand


def test_whole_hands_are_noticed(hands):
    hands.refuses("Add --roi")
    assert hands.ingest(keep_whole=True).image.shape == (3, 1, 300, 400)


def test_a_whole_hand_among_rois_is_noticed(source):
    source.add(*(f"{palm}/{shot}.png" for palm in "ab" for shot in range(5)))
    source.add("b/9.png", pixels=draw_hand(0)[0]).refuses("b/9.png shows a whole hand")


def test_bands_share_an_roi_and_failures_are_recorded(hands, tmp_path):
    hands.add("NIR/1/1_01.png", "Red/2/1_02.png", shape=(300, 400))  # noise: no hand to be found
    dataset = hands.ingest(roi=True, roi_size=64, preview=tmp_path / "sheet.png")
    roi = find_roi(hands.images["Red/1/1_01.png"])
    expected = [cut_roi(hands.images[f"{band}/1/1_01.png"], roi, 64) for band in ("Red", "NIR")]
    np.testing.assert_array_equal(dataset.image[0], expected)
    assert [failure[:6] for failure in dataset.failure.values[:, 0]] == ["", "", "", "no ROI"]
    assert dataset.failure.values[:, 1].tolist() == ["", "missing", "missing", "missing"]
    assert not dataset.image[3].values.any()
    assert (dataset.attrs["roi"], dataset.attrs["roi_size"]) == (True, 64)
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.mode == "RGB"


def test_another_data_set_is_refused_before_any_hand_is_cut(hands, monkeypatch):
    hands.ingest(roi=True)
    assert hands.ingest(roi=True).attrs["roi_size"] == 128
    monkeypatch.setattr("rsmdask.data.hands.cut_sample", None)
    hands.refuses("--overwrite", roi=True, roi_size=64)
    hands.refuses("--overwrite", roi=True, pattern="{band}/{palm}/{shot}")
    hands.add("Red/2/1_01.png", pixels=draw_hand(5)[0]).refuses("--overwrite", roi=True)


def test_the_finder_gets_colour_and_the_model_that_the_data_set_records(hands, monkeypatch):
    seen = set()

    def cut_sample(images, size, model):
        seen.add((images[0].shape, model))
        return {0: images[0][:size, :size, 0]}, ""

    for name, grey in hands.images.items():
        hands.add(name, pixels=np.dstack([grey, grey // 2, grey // 3]))
    monkeypatch.setattr("rsmdask.data.hands.cut_sample", cut_sample)
    monkeypatch.setattr("rsmdask.data.hands.hand_model_path", lambda given: given)
    form = RoiForm.of(hands.ingest(roi=True, hand_model=str(hands.folder)))
    find_samples(hands.folder, form).map(id)
    assert seen == {((300, 400, 3), str(hands.folder))}


def test_a_grey_copy_of_a_colour_hand_is_a_duplicate(hands):
    grey = hands.images["Red/1/1_01.png"]
    colour = np.dstack([grey, grey * 0.8, grey * 0.7]).astype(np.uint8)
    hands.add("Red/1/1_01.png", pixels=colour)
    hands.add("Red/1/1_02.png", pixels=np.asarray(Image.fromarray(colour).convert("L")))
    assert hands.ingest(roi=True).failure[1].item() == "duplicate of Red/1/1_01.png"


def test_a_scene_is_no_roi_at_any_size(source):
    room = skimage.data.camera()
    for side in (64, 128, 512):
        for turn in range(4):
            scene = Image.fromarray(np.rot90(room, turn)).resize((side, side))
            source.add(f"{'ab'[turn % 2]}/{turn}.png", pixels=np.asarray(scene))
        source.refuses("a whole hand or a scene")


def test_quality_is_stored_and_a_stray_image_is_named(source):
    images = rsmdask.synth(palms=2, samples=3).image.values[:, 0]
    for index, image in enumerate([*images, images[-1]]):
        source.add(f"{'ab'[index > 2]}/{index}.png", pixels=image)
    quality = source.add("b/7.png", shape=(128, 128)).ingest().quality.values[:, 0]
    np.testing.assert_array_equal(quality, [*roi_quality(images), np.nan, 0])
    assert source.described()["doubtful"] == ["b/7.png"]


@pytest.mark.parametrize("name", ["手掌", "ладонь", "Zoë"])
def test_the_preview_draws_each_letter_or_spells_it_out(name):
    def caption(text):
        tile = preview_tile(np.zeros((8, 8), np.uint8), None, text)
        return Image.open(io.BytesIO(contact_sheet([tile]))).tobytes()

    # Boxes would all look alike.
    assert len({caption(letter) for letter in (*name, "\U0010fffd")}) == len(name) + 1


def test_the_preview_finds_the_machines_fonts():
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh-cn"])):
        pytest.skip("install a Chinese font, such as Debian's fonts-wqy-microhei")
    assert missing_letters("张三 Иван Zoë") == ""


def test_bad_options(hands):
    hands.refuses("did not write", roi=True, preview=hands.folder / "Red/1/1_01.png")
    hands.refuses("PNG", roi=True, preview=hands.folder / "sheet.jpg")
    hands.refuses("Add --roi", roi_size=64)
    hands.refuses("from 8 up", roi=True, roi_size=0)


def test_rois_are_not_cut_again(source):
    for index, image in enumerate(rsmdask.synth(palms=4, samples=1).image.values[:, 0]):
        source.add(f"{index}/1.png", pixels=image)
    source.refuses("looks like an ROI", roi=True)
    source.add(*source.images, shape=(200, 300)).refuses("No image is usable", roi=True)


def test_real_hands(real_data, source):
    archive = real_data / "iitd-hands-17.zip"
    source.refuses("Add --roi", archive)
    dataset = source.ingest(archive, roi=True)
    assert dataset.image.shape == (17, 1, 128, 128)
    assert (dataset.failure == "").all()


def test_real_vein_crops_are_rois(real_data, source):
    shutil.unpack_archive(real_data / "hard-cases.zip", source.folder)
    (crops,) = source.folder.rglob("vein-crops")
    assert (source.ingest(crops).failure == "").all()
