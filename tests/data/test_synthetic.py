import json

import dask
import numpy as np
import pytest

import rsmdask


def test_images_depend_only_on_the_seed_the_palm_and_the_band(tmp_path):
    options = {"samples": 7, "size": 128, "seed": 3}
    lazy = rsmdask.synth(palms=40, bands=["Green", "NIR"], **options)
    assert lazy.image.data.numblocks[0] > 1  # and a palm straddles two chunks
    with dask.config.set(scheduler="synchronous"):
        expected = lazy.image.values
    assert len(np.unique(expected.reshape(560, -1)[:, :64], axis=0)) == 560
    stored = rsmdask.synth(tmp_path / "a.zarr", palms=38, bands="nir", **options)
    np.testing.assert_array_equal(stored.image[:, 0], expected[: 38 * 7, 1], strict=True)
    assert stored.session.values[:8].tolist() == [1, 1, 1, 1, 2, 2, 2, 1]
    assert stored.palm.values[6:8].tolist() == ["0001", "0002"]
    other = rsmdask.synth(palms=1, bands="NIR", **options | {"seed": 4})
    assert not np.array_equal(other.image[:, 0], expected[:7, 1])


def test_a_palm_split_between_chunks_is_the_same_palm():
    small = rsmdask.synth(palms=3, samples=100, size=32).image.values[:, 0]
    large = rsmdask.synth(palms=3, samples=100, size=256).image
    assert large.chunks[0][0] == 64
    averaged = large.values.reshape(300, 32, 8, 32, 8).mean(axis=(2, 4))
    assert np.abs(averaged - small).max() < 4


def test_accuracy_depends_on_the_parameters():
    dataset = rsmdask.synth(palms=200, samples=8, size=32, seed=5)
    images, palms = dataset.image.values[:, 0], dataset.palm.values
    enrolled = np.arange(len(palms)) % 8 < 2

    def accuracy(**changed):
        model = rsmdask.RSMClassifier(**{"N": 8, "m": 10, "L": 500} | changed, random_state=0)
        return model.fit(images[enrolled], palms[enrolled]).score(
            images[~enrolled], palms[~enrolled]
        )

    usual = accuracy()
    assert 0.92 < usual < 0.99
    assert max(accuracy(N=2), accuracy(m=2), accuracy(L=20)) < usual - 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"palms": 0},
        {"samples": 2.5},
        {"size": 4},
        {"seed": -1},
        {"palms": 10**6},
        {"bands": "UV"},
        {"bands": ["NIR", "nir"]},
    ],
)
def test_bad_options(options):
    with pytest.raises(rsmdask.InputError, match=next(iter(options))):
        rsmdask.synth(**options)


def test_command(tmp_path, cli):
    options = "--palms 3 --samples 4 --size 16 --bands Red,NIR --seed 2 --workers 2 --json"
    assert json.loads(cli("synth", tmp_path / "a.zarr", *options.split()).stdout)["samples"] == 12
    expected = rsmdask.synth(palms=3, samples=4, size=16, bands=["Red", "NIR"], seed=2)
    np.testing.assert_array_equal(rsmdask.open_dataset(tmp_path / "a.zarr").image, expected.image)
