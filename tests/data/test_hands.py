import numpy as np
from PIL import Image

import rsmdask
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
