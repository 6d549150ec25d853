"""Data sets and arguments as xarray and NumPy hand them over."""

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import InputError
from rsmdask.report.notes import notes
from rsmdask.report.summary import summarise
from tests.samples import noisy_palms, places

IMAGES, PALMS = noisy_palms(palms=6, samples=4, noise=0.1)
DATASET = rsmdask.from_arrays(np.stack([IMAGES, -IMAGES], 1), PALMS, bands=["850", "940"])


def relabelled(**labels):
    return DATASET.assign_coords({name: ("sample", values) for name, values in labels.items()})


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (relabelled(palm=np.where(PALMS == 1, np.nan, PALMS)), "Sample 4 has nan in palm"),
        (relabelled(palm=[str(palm) if palm else None for palm in PALMS]), "Sample 0"),
        (relabelled(palm=["x" * palm for palm in PALMS]), "Sample 0 has '' in palm"),
        (relabelled(session=["before", "after"] * 12), "sessions must be whole numbers"),
        (DATASET.isel(band=[0, 0]), "different names"),
        (DATASET.rename(row="y"), "dimensions sample, band, y, col"),
        (DATASET.swap_dims(sample="palm"), "need sample, row and col"),
    ],
)
def test_a_change_that_from_arrays_would_refuse_is_refused(changed, cause):
    with pytest.raises(InputError, match=cause):
        rsmdask.sweep(changed, L=3)


@pytest.mark.parametrize("palms", [PALMS.astype("S1"), PALMS.astype(np.uint64) + 2**63])
def test_bytes_and_hashes_become_text(palms, tmp_path):
    rsmdask.evaluate(rsmdask.from_arrays(IMAGES, palms), L=3, repeats=1, out=tmp_path)
    expected = np.where(places(PALMS) < 2, "", palms.astype(str))
    np.testing.assert_array_equal(rsmdask.open_result(tmp_path).predicted.squeeze(), expected)


def test_plain_xarray_gives_the_same_answers_and_no_zeros_for_a_missing_chunk(tmp_path):
    ours = rsmdask.synth(tmp_path, palms=6, samples=4, size=16, bands=["Red", "NIR"])
    plain = xr.open_zarr(tmp_path)
    cubes = (rsmdask.sweep(dataset, L=3, band=dataset.band) for dataset in (ours, plain))
    xr.testing.assert_identical(*cubes)
    (tmp_path / "image/c/0/1/0/0").unlink()
    with pytest.raises(InputError, match="Sample 0 is all zeros"):
        rsmdask.evaluate(plain, "compcode")


def test_images_merged_over_bands_keep_every_bands_failures():
    failure = np.where(np.arange(48).reshape(24, 2) == 7, "missing", "")
    merged = DATASET.assign(image=DATASET.image.max("band"))
    table = rsmdask.evaluate(merged.assign_coords(failure=(("sample", "band"), failure)), "pca")
    assert table.band.values.tolist() == ["gray"]
    assert table.failures.item() == 1 and not table.is_probe[..., 3].any()


def test_a_results_coordinates_serve_as_arguments():
    cube = rsmdask.sweep(DATASET, N=[2, 4], L=3, band=940, repeats=1)
    given = {"N": cube.N[1], "m": cube.m, "L": [3], "train": cube.train, "band": cube.band[0]}
    table = rsmdask.evaluate(DATASET, **given, repeats=1)
    expected = rsmdask.evaluate(DATASET, N=4, L=3, band="940", repeats=1)
    xr.testing.assert_identical(table.votes, expected.votes)


@pytest.mark.parametrize("study", [rsmdask.sweep, rsmdask.evaluate])
def test_a_stored_result_says_that_probes_are_copies(study, tmp_path):
    study(DATASET.isel(sample=[*range(24), 0, 5]), L=3, repeats=1, out=tmp_path)
    said = notes(summarise(rsmdask.open_result(tmp_path)))
    assert "Probes that copy enrolled images, which flatters accuracy: 2." in said
