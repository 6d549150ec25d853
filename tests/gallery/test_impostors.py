"""Strangers who share something other than a palm with an enrolled sample, on real palms.

The limits of the checks were set on the first 150 palms of each set. These tests use later ones.
"""

import contextlib
import io
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import rsmdask
from rsmdask import Gallery, InputError
from scripts.papers.disturbances import KINDS, cracks, disturbed, fixed_noise, rings

FIRST, ENROLLED, STRANGERS = 150, 60, 50


def by_palm(dataset):
    """(palm, capture session, shot, row, col) for the later palms, with two shots of each."""
    shots = int((dataset.palm == dataset.palm[0]).sum()) // 2
    numbers = np.arange(dataset.sizes["sample"]).reshape(-1, 2, shots)[FIRST:300, :, :2]
    return dataset.image[numbers.ravel(), 0].values.reshape(*numbers.shape, 128, 128)


def created(path, images, **options):
    """From (palm, shot, row, col)."""
    names = np.repeat(np.arange(len(images)), images.shape[1])
    return Gallery.create(path, rsmdask.from_arrays(np.concatenate(images), names), **options)


@pytest.fixture(scope="module")
def sensors(nir, tongji, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sensors")
    palms = {"nir": by_palm(nir), "tongji": by_palm(tongji)}
    return {name: (own, created(folder / name, own[:ENROLLED, 0])) for name, own in palms.items()}


def copy_of(gallery, tmp_path):
    return Gallery.open(shutil.copytree(gallery.path, tmp_path / "copy"))


def images_in(path, folder=""):
    with zipfile.ZipFile(path) as archive:
        names = sorted(n for n in archive.namelist() if n.startswith(folder) and "." in n[-5:])
        return [Image.open(io.BytesIO(archive.read(name))).convert("L") for name in names]


@pytest.mark.parametrize("sensor", ["nir", "tongji"])
def test_clean_palms_are_enrolled_and_accepted(sensors, sensor):
    palms, gallery = sensors[sensor]
    assert gallery.describe()["samples"] == 2 * ENROLLED
    found = gallery.identify(np.concatenate(palms[:ENROLLED, 1]))
    right = found.accepted.values & (found.candidate.values[:, 0] == np.arange(120) // 2)
    assert right.mean() >= 0.99


@pytest.mark.parametrize("sensor", ["nir", "tongji"])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_strangers_under_the_same_disturbance_are_refused(sensors, sensor, kind, tmp_path):
    """The disturbed palms are enrolled by force, as a gallery of format 1 may hold them."""
    (palms, clean), random = sensors[sensor], np.random.default_rng(20)
    gallery, probes = copy_of(clean, tmp_path), []
    for index, strangers in enumerate(np.split(palms[-STRANGERS:, 1, 0], 5)):
        instance = kind(random)
        with contextlib.suppress(InputError):  # nothing but a blank is left of it
            marked = disturbed(instance, palms[ENROLLED + index, 0])
            gallery.enroll(marked, f"marked {index}", force=True, check_duplicates=False)
        probes.extend(disturbed(instance, strangers))
    assert gallery.identify(np.array(probes)).accepted.mean() <= 0.02


@pytest.mark.parametrize(("kind", "most"), [(cracks, 0.02), (rings, 0.02), (fixed_noise, 0.2)])
def test_a_disturbance_that_moves_with_the_cut(sensors, kind, most, tmp_path):
    """Sharp marks let no strangers in. Moving noise is a stated limit: most are refused."""
    (palms, clean), random = sensors["nir"], np.random.default_rng(22)
    gallery, instance = copy_of(clean, tmp_path), kind(random)
    gallery.enroll(disturbed(instance, palms[ENROLLED, 0]), "marked", force=True)
    strangers = disturbed(instance, palms[-STRANGERS:, 1, 0])
    moved = [ndimage.shift(one, random.uniform(-3, 3, 2), mode="mirror") for one in strangers]
    assert gallery.identify(moved).accepted.mean() <= most


@pytest.mark.parametrize("kind", KINDS[::3], ids=lambda kind: kind.__name__)
def test_a_disturbance_of_every_image_lets_no_strangers_in(sensors, kind, tmp_path):
    palms, instance = sensors["tongji"][0], kind(np.random.default_rng(21))
    marked = disturbed(instance, np.concatenate(palms[:12, 0])).reshape(12, 2, 128, 128)
    gallery = created(tmp_path / "g", marked, force=True)
    strangers = palms[-STRANGERS:, 1, 0]
    assert gallery.identify(disturbed(instance, strangers)).accepted.mean() <= 0.02
    assert gallery.identify(strangers).accepted.mean() <= 0.02


def test_palms_of_another_sensor_let_no_strangers_in(sensors, tmp_path):
    gallery, others = copy_of(sensors["nir"][1], tmp_path), sensors["tongji"][0]
    gallery.enroll(np.concatenate(others[:11, 0]), [f"other {n // 2}" for n in range(22)])
    assert gallery.identify(others[:11, 1, 0]).accepted.all()
    assert gallery.identify(others[11:, 1, 0]).accepted.mean() <= 0.02


@pytest.mark.parametrize("sensor", ["nir", "tongji"])
def test_blurred_strangers_are_refused(sensors, sensor):
    palms, gallery = sensors[sensor]
    blurred = ndimage.gaussian_filter(palms[ENROLLED:, 1, 0], (0, 3, 3))
    assert gallery.identify(blurred).accepted.mean() <= 0.02


@pytest.mark.parametrize("source", ["polyu-ms-nir-hands-20.zip", "coep-hands-20.zip"])
def test_uncut_hands_do_not_match_each_other(sensors, real_data, source, tmp_path):
    hands = images_in(real_data / source)
    first, *others = (hand.resize((150, 150)) for hand in hands[:: len(hands) // 20][:15])
    gallery = copy_of(sensors["nir"][1], tmp_path)
    with pytest.raises(InputError, match="whole hand"):
        gallery.enroll(first, "hand")
    gallery.enroll(first, "hand", force=True)
    assert not gallery.identify(others).accepted.any()


def test_a_dozen_smooth_palms_let_no_stranger_in(real_data, tmp_path):
    *enrolled, stranger = map(np.asarray, images_in(real_data / "hard-cases.zip", "smooth/"))
    palms = np.reshape(enrolled, (12, 2, *stranger.shape))
    gallery = created(tmp_path / "all", palms)
    assert len(gallery) == 12
    assert not gallery.identify(stranger).accepted
    for half in (0, 1):
        gallery = created(tmp_path / str(half), palms[half::2])
        assert not gallery.identify(np.concatenate(palms[1 - half :: 2])).accepted.any()
