import shutil

import numpy as np
import pytest
from PIL import Image

import rsmdask
from tests.imaging.drawn_hands import draw_hand


def photos(palm, count):
    """One synthetic hand, in as many poses."""
    random = np.random.default_rng(palm)
    hand = Image.fromarray(draw_hand(palm, span=70.0, offset=-0.3)[0])
    for angle, *shift in random.uniform(-8, 8, (count, 3)):
        yield hand.rotate(angle, Image.Resampling.BICUBIC, translate=shift, fillcolor=20)


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=95)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A folder with synthetic inputs, under the names that the docs give them."""
    folder, loose = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("loose")
    for palm in range(1, 21):
        *enrolled, probe = photos(palm, 4)
        for shot, photo in enumerate(enrolled, 1):
            save(photo, loose / "hands" / f"{palm:03}" / f"{shot}.jpg")
        if palm == 7:
            save(probe, folder / "probe.jpg")
    for shot, photo in enumerate(photos(21, 3), 1):
        save(photo, folder / f"zoe-{shot}.jpg")
    save(next(photos(22, 1)), folder / "stranger.jpg")

    rois = rsmdask.synth(folder / "palms.zarr", palms=30, samples=6).image.values[:, 0]
    for palm, name in enumerate(["ann", "bob", "cyd"]):
        for shot in range(1, 5):
            roi = Image.fromarray(rois[6 * palm + shot])
            save(roi, folder / "photos" / f"{name}_{shot}.png")
            save(roi, loose / "rois" / name / f"{shot}.png")
    for name in ("hands", "rois"):
        shutil.make_archive(folder / name, "zip", loose / name)
    return folder
