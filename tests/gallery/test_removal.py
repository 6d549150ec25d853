"""After `remove`, nothing in the folder depends on the palm."""

import json

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import Gallery, InputError
from rsmdask.gallery import changes


@pytest.fixture(autouse=True)
def one_day(monkeypatch):
    """Only the samples' dates may differ between galleries, and they would around midnight."""
    monkeypatch.setattr(changes, "today", lambda: 20_000)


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
    once.update_metadata("5", {"name": "Zoe"})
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


@pytest.mark.parametrize("place", [0, 2])
def test_a_gallery_is_as_if_the_sample_had_never_been_there(place, palms, tmp_path):
    whole = rsmdask.from_arrays(palms[:10, :3].reshape(-1, 64, 64), np.arange(30) // 3)
    never = Gallery.create(tmp_path / "never", whole.drop_isel(sample=15 + place))
    once = Gallery.create(tmp_path / "once", whole)
    for gallery in (never, once):
        gallery.update_metadata(5, {"name": "Zoe"})
    once.remove_sample(5, once.list_palms(5)[0].samples[place].id)
    assert contents(once) == contents(never)


def test_a_sample_that_the_model_never_saw_leaves_it_as_it_is(gallery, palms):
    before = contents(gallery)
    gallery.enroll(palms[50, 0], "0001", force=True)
    assert gallery.verify("0001", palms[50, 1]).accepted
    first, *_, wrong = gallery.list_palms("0001")[0].samples
    with pytest.raises(InputError, match=f"'0002' has no sample '{first.id}'"):
        gallery.remove_sample("0002", first.id)
    gallery.remove_sample("0001", wrong.id)
    assert contents(gallery) == before

    gallery.enroll(palms[50, 0], "new")
    with pytest.raises(InputError, match="only sample"):
        gallery.remove_sample("new", wrong.id)


def test_a_gallery_is_as_if_a_renamed_palm_had_always_had_its_id(palms, tmp_path):
    data = dataset(palms, list(range(10)))
    renamed = Gallery.create(tmp_path / "renamed", data)
    names = np.char.replace(data.palm.values.astype("U20"), "5", "zoë/left")
    always = Gallery.create(tmp_path / "always", data.assign_coords(palm=("sample", names)))
    renamed.rename("5", "zoë/left")
    assert contents(renamed) == contents(always)
    with pytest.raises(InputError, match="has a palm '6' already"):
        renamed.rename("zoë/left", 6)


def test_a_renamed_palm_is_not_merged_with_a_refits_namesake(palms, tmp_path):
    gallery = Gallery.create(tmp_path / "g", dataset(palms, list(range(6))))
    gallery.refit(dataset(palms, list(range(12))))
    gallery.rename("5", "11")
    gallery.remove("11")
    assert gallery.describe()["training"]["palms"] == 11
