import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from rsmdask.imaging.perturbations import Perturbation
from rsmdask.imaging.quality import BLURRED, NOT_AN_ROI, TOO_POOR, roi_failures, roi_quality
from rsmdask.methods.contract import Draw
from rsmdask.methods.robust.method import RobustRSM

HARD = "hard-cases.zip"


def pictures(archive, folder="", most=20):
    with zipfile.ZipFile(archive) as files:
        names = [name for name in sorted(files.namelist()) if name.startswith(folder)]
        names = [name for name in names if name.lower().endswith((".jpg", ".png", ".bmp"))]
        some = names[:: -(-len(names) // most)]
        return [Image.open(io.BytesIO(files.read(name))).convert("L") for name in some]


def failures(images):
    return {roi_failures(np.asarray(image)[np.newaxis])[0] for image in images}


def test_no_roi_of_either_large_set_is_refused(nir, tongji):
    for dataset in (nir, tongji):
        assert not roi_failures(dataset.image.values[:, 0]).any()


@pytest.mark.parametrize(
    ("archive", "folder"),
    [("polyu-ms-official-roi-10.zip", ""), (HARD, "smooth/"), (HARD, "vein-crops/")],
)
def test_other_rois_pass_at_any_size(real_data, archive, folder):
    images = pictures(real_data / archive, folder, most=40)
    assert failures(images) == {""}
    assert failures(image.resize((side, side)) for image in images for side in (64, 128)) == {""}


@pytest.mark.parametrize(
    ("archive", "folder"),
    [
        ("polyu-ms-nir-hands-20.zip", ""),
        ("iitd-hands-17.zip", ""),
        ("coep-hands-20.zip", ""),
        ("polyu-ii-hands-15.zip", ""),
        *((HARD, f"{case}/") for case in ("dim-nir", "clutter", "white", "backs", "spread")),
    ],
)
def test_whole_hands_are_not_rois_at_any_size(real_data, archive, folder):
    hands = pictures(real_data / archive, folder)
    shrunk = [hand.resize((side, side)) for hand in hands for side in (64, 128, 150)]
    assert failures(hands + shrunk) == {NOT_AN_ROI}


@pytest.mark.parametrize("sigma", [3, 5])
def test_blurred_rois_are_refused(nir, tongji, sigma):
    for dataset in (nir, tongji):
        blurred = Perturbation(blur=sigma).apply(dataset.image.values[::60, 0], range(100))
        assert np.isin(roi_failures(blurred), [BLURRED, TOO_POOR]).mean() >= 0.97


@pytest.mark.parametrize("name", ["nir", "tongji"])
def test_the_lowest_tenth_in_quality_holds_most_errors(request, name):
    """Of 200 probes, 40 are spoiled. An error is a score that a gallery would not accept."""
    dataset = request.getfixturevalue(name)
    order = np.argsort(dataset.palm.values, kind="stable")
    images = dataset.image.values[order, 0].reshape(len(set(dataset.palm.values)), -1, 128, 128)
    enrolled, probes = images[-100:, 0], np.concatenate(images[-100:, -2:])
    strongest = {"blur": 8, "noise": 40, "occlude": 0.5, "jpeg": 4}
    for place, (change, strength) in enumerate(list(strongest.items()) * 10):
        share = (place // 4 + 1) / 10
        value = round(strength / share) if change == "jpeg" else strength * share
        probes[place] = Perturbation(**{change: value}).apply(probes[[place]], [place])[0]

    method = RobustRSM()
    gallery = method.prepare(enrolled)
    matcher = method.fit(gallery, np.arange(100), Draw())
    scores = matcher.score(matcher.encode(method.prepare(probes)), matcher.encode(gallery))
    errors = scores[np.arange(200), np.arange(200) // 2] < 0.3
    assert errors.sum() >= 8
    assert errors[np.argsort(roi_quality(probes))[:20]].sum() > errors.sum() / 2
