import dask
import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import InputError, RSMClassifier
from rsmdask.methods.rsm.method import RSM
from tests.samples import first_split, noisy_dataset, noisy_palms, places

DATASET = noisy_dataset(palms=50, samples=6)
IMAGES, PALMS = DATASET.image.values[:, 0], DATASET.palm.values
SIZES = {"N": 4, "m": 6, "L": 21}


def test_predictions_and_votes_are_the_classifiers():
    table = rsmdask.evaluate(DATASET, **SIZES, repeats=2, seed=3)
    assert table.accuracy.dims == ("method", "band", "train", "repeat")
    gallery, palms, probes, truth = first_split(IMAGES, PALMS)
    classifier = RSMClassifier(**SIZES, random_state=3).fit(gallery, palms)
    run = table.isel(method=0, band=0, train=0, repeat=0)
    np.testing.assert_array_equal(run.is_probe, places(PALMS) >= 2)
    assert (run.predicted[~run.is_probe] == "").all()
    run = run.isel(sample=run.is_probe)
    np.testing.assert_array_equal(run.predicted, classifier.predict(probes))
    np.testing.assert_array_equal(run.votes, -np.sort(-classifier.votes(probes))[:, :5])
    assert run.accuracy == classifier.score(probes, truth) == run.cmc[0] < 1


@pytest.mark.parametrize("protocol", ["first", "session", "random", "unseen"])
def test_evaluate_and_sweep_agree_under_each_protocol(protocol):
    arguments = {**SIZES, "train": [2, 3], "repeats": 3, "protocol": protocol}
    table, cube = rsmdask.evaluate(DATASET, **arguments), rsmdask.sweep(DATASET, **arguments)
    np.testing.assert_array_equal(table.accuracy.squeeze(), cube.accuracy.squeeze())


def test_threads_and_chunks_change_nothing():
    """One thread votes on both blocks of probes at once, and four on each by itself."""
    large, tables = noisy_dataset(palms=300, samples=8), []
    for threads, chunk in [(1, 2400), (4, 91)]:
        with dask.config.set(num_workers=threads):
            tables.append(
                rsmdask.evaluate(large.chunk(sample=chunk), ["rsm", "pca"], L=5, repeats=4)
            )
    xr.testing.assert_identical(*(t.drop_vars("seconds_per_probe") for t in tables))


def test_palms_that_are_numbers_stay_numbers(tmp_path):
    images, palms = noisy_palms(noise=0.1)
    table = rsmdask.evaluate(rsmdask.from_arrays(images, palms - 1), L=9, repeats=1, out=tmp_path)
    expected = np.where(places(palms) < 2, -2, palms - 1)
    np.testing.assert_array_equal(rsmdask.open_result(tmp_path).predicted.squeeze(), expected)
    assert table.accuracy.item() == 1


def test_fusion_adds_the_bands_votes():
    bands = np.stack([IMAGES, noisy_palms(palms=50, samples=6, seed=1)[0]], axis=1)
    both = rsmdask.from_arrays(bands, PALMS, bands=["Red", "NIR"])
    fused = rsmdask.evaluate(both, ["rsm", "pca"], **SIZES, repeats=1, fuse=True)
    apart = rsmdask.evaluate(both, ["rsm", "pca"], **SIZES, repeats=1)
    assert fused.band.values.tolist() == ["Red+NIR"]
    assert (fused.accuracy.squeeze() > apart.accuracy.max("band").squeeze()).all()

    gallery, palms, probes, _ = first_split(bands, PALMS)
    fitted = [RSMClassifier(**SIZES).fit(gallery[:, band], palms) for band in range(2)]
    votes = sum(classifier.votes(probes[:, band]) for band, classifier in enumerate(fitted))
    run = fused.sel({"method": "rsm"}).squeeze().isel(sample=places(PALMS) >= 2)
    np.testing.assert_array_equal(run.votes[:, 0], votes.max(axis=1))
    chosen = np.searchsorted(fitted[0].classes_, run.predicted.values)
    np.testing.assert_array_equal(votes[np.arange(len(votes)), chosen], votes.max(axis=1))


def test_fit_on_learns_from_the_other_set_alone():
    plain = rsmdask.evaluate(DATASET, **SIZES, repeats=1)
    enrolled = DATASET.isel(sample=places(PALMS) < 2)
    xr.testing.assert_equal(
        rsmdask.evaluate(DATASET, **SIZES, repeats=1, fit_on=enrolled).votes, plain.votes
    )
    other = rsmdask.evaluate(DATASET, **SIZES, repeats=1, fit_on=noisy_dataset(seed=9))
    assert not other.votes.equals(plain.votes)
    assert other.accuracy.item() > 0.3


def test_failed_images_are_left_out_and_counted():
    failure = np.where(np.isin(np.arange(300), [0, 17]), "no ROI", "")[:, None]
    failed = DATASET.assign_coords(failure=(("sample", "band"), failure))
    table = rsmdask.evaluate(failed, **SIZES, repeats=1)
    without = rsmdask.evaluate(DATASET.drop_isel(sample=[0, 17]), **SIZES, repeats=1)
    assert table.failures.item() == 2
    xr.testing.assert_equal(table.predicted.drop_isel(sample=[0, 17]), without.predicted)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"dataset": DATASET.isel(sample=slice(0, None, 6)), "train": 1}, "a single sample"),
        ({"fuse": True}, "several bands"),
        ({"fit_on": DATASET}, "fit_on holds 200 of the probes"),
        ({"fit_on": noisy_dataset(shape=(11, 12))}, "different sizes"),
        ({"fit_on": DATASET, "protocol": "unseen"}, "unseen already"),
        ({"tune": True, "train": 1}, "Tuning needs train=2"),
        ({"tune": True, "methods": ["pca"]}, "none of pca has"),
        ({"methods": ["rsm", "rsm"]}, "given twice"),
        ({"methods": []}, "No method"),
        ({"methods": RSM(), "N": 4}, "set its N on the object"),
        ({"methods": RSM}, "is a class"),
        ({"N": [2, 4]}, "N must be a whole number"),
    ],
)
def test_bad_arguments_name_their_cause_and_write_nothing(arguments, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        rsmdask.evaluate(**{"dataset": DATASET, "out": tmp_path / "out.zarr"} | arguments)
    assert not list(tmp_path.iterdir())


def test_the_papers_figures_on_nir(nir):
    table = rsmdask.evaluate(nir, train=[2, 4, 6], repeats=1, tune=True)
    assert (table.N == 8).all() and (table.m == 10).all()
    measured = 100 * table.accuracy.mean("repeat").squeeze()
    np.testing.assert_allclose(measured, [98.71, 99.37, 99.54], atol=0.4)
