"""After `remove`, nothing in the folder depends on the palm."""

import json

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import Gallery


def dataset(palms, numbers, prefix=""):
    names = np.repeat([f"{prefix}{number}" for number in numbers], 2)
    return rsmdask.from_arrays(palms[numbers, :2].reshape(-1, 64, 64), names)


def contents(gallery):
    """The parts are named by their content, so the manifest stands for every byte."""
    manifest = json.loads((gallery.path / "zarr.json").read_text())["attributes"]
    named = {manifest["model"], manifest["training_part"], *dict(manifest["segments"])}
    assert {path.name for path in gallery.path.iterdir() if path.is_dir()} == named
    return manifest | {"generation": None, "checksums": None}


@pytest.mark.parametrize("method", ["rsm-robust", "rsm(L=20)", "pca", "compcode", "bsif"])
def test_a_gallery_is_as_if_the_palm_had_never_been_there(method, palms, tmp_path):
    others = [*range(5), *range(6, 14)]
    never = Gallery.create(tmp_path / "never", dataset(palms, others), method)
    once = Gallery.create(tmp_path / "once", dataset(palms, list(range(14))), method)
    assert once.remove("5") == 2
    assert contents(once) == contents(never)
    xr.testing.assert_identical(once.identify(palms[:8, 4]), never.identify(palms[:8, 4]))


def test_a_palm_that_the_model_never_saw_leaves_it_as_it_is(gallery, palms):
    before = contents(gallery)
    gallery.enroll(palms[50, :2], "new")
    gallery.remove("new")
    assert contents(gallery) == before


def test_a_refits_training_palm_is_forgotten_under_another_id(palms, tmp_path):
    galleries = []
    for name, trained_on in {"once": range(20), "never": [*range(5), *range(6, 20)]}.items():
        gallery = Gallery.create(tmp_path / name, dataset(palms, list(range(10))))
        others = dataset(palms[:, 2:], list(trained_on), "subject-")
        gallery.refit(others)
        gallery.remove("5")
        galleries.append(gallery)
    assert contents(galleries[0]) == contents(galleries[1])


def test_an_emptied_gallery_keeps_nothing_and_still_works(palms, tmp_path, caplog):
    first = Gallery.create(tmp_path / "first", dataset(palms, list(range(6))))
    second = Gallery.create(tmp_path / "second", dataset(palms, list(range(6, 14))))
    for gallery in (first, second):
        gallery.remove(gallery.palms)
    assert contents(first) == contents(second)
    assert "fitted on synthetic ones" in caplog.text
    first.enroll(dataset(palms, list(range(20, 30))))
    assert first.identify(palms[20:40, 4]).accepted.values.tolist() == [True] * 10 + [False] * 10
