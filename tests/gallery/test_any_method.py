"""Galleries of the methods that have no shortlist."""

import numpy as np
import pytest

import rsmdask

DATASET = rsmdask.synth(palms=60, samples=3, size=64, seed=4)
PALM, IS_PROBE = np.arange(180) // 3, np.arange(180) % 3 == 2


@pytest.mark.parametrize(("method", "accepts"), [("compcode", 0.7), ("2dlda", None)])
def test_palms_come_and_go_and_strangers_are_refused(method, accepts, tmp_path):
    first = DATASET.isel(sample=(PALM < 20) & ~IS_PROBE)
    gallery = rsmdask.Gallery.create(tmp_path / "g", first, method)
    gallery.enroll(DATASET.isel(sample=(PALM // 10 == 2) & ~IS_PROBE))
    gallery.refit(first)
    known = DATASET.isel(sample=(PALM < 30) & IS_PROBE)
    found = gallery.identify(known)
    assert np.mean(found.candidate.values[:, 0] == known.palm.values) > 0.7
    assert (abs(found.score) <= 1).all()
    if accepts:  # a projection ranks these palms well, but leaves them too near to strangers
        assert found.accepted.mean() > accepts
    assert found.isel(probe=[7]).identical(gallery.identify(known.isel(sample=[7])))
    assert gallery.identify(DATASET.isel(sample=PALM >= 30)).accepted.sum() <= 1

    gallery.remove(known.palm.values[0])
    assert known.palm.values[0] not in gallery.identify(known).candidate
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    assert gallery.identify(noise).failure.item() == "noise"


def test_the_commands_take_any_method(cli, tmp_path):
    rsmdask.synth(tmp_path / "data.zarr", palms=8, samples=2, size=32)
    created = cli("gallery", "create", tmp_path / "g", tmp_path / "data.zarr", "--method", "doc")
    assert "Method    doc\n" in created.stdout


def test_too_few_palms_to_set_the_scale_are_refused(tmp_path):
    with pytest.raises(rsmdask.InputError, match="needs 8 palms"):
        rsmdask.Gallery.create(tmp_path / "g", DATASET.isel(sample=PALM < 7), "pca")
    assert not list(tmp_path.iterdir())
