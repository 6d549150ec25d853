import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, get_task_stream

import rsmdask
from rsmdask import InputError, RSMClassifier
from tests.samples import at_32, first_split, noisy_dataset

GRID = {"N": [2, 5], "m": [1, 4, 9], "L": [1, 6, 15], "train": [2, 3], "repeats": 2}
DATASET = noisy_dataset(palms=140, samples=5)


@pytest.fixture(scope="module")
def cube():
    return rsmdask.sweep(DATASET, **GRID)


def test_every_cell_equals_the_classifier_and_that_cell_alone(cube):
    assert cube.accuracy.dims == ("band", "train", "N", "m", "L", "repeat")
    assert cube.accuracy.std() > 0.05
    for _, cell in cube.accuracy.stack(cell=("train", "N", "m", "L")).groupby("cell"):
        train, N, m, L = cell.cell.item()
        gallery, palms, probes, truth = first_split(
            DATASET.image.values[:, 0], DATASET.palm.values, train
        )
        assert cell[0, 0].item() == RSMClassifier(N, m, L).fit(gallery, palms).score(probes, truth)
        alone = rsmdask.sweep(DATASET, N=N, m=m, L=L, train=train, repeats=2)
        np.testing.assert_array_equal(alone.accuracy.squeeze(), cell.squeeze())


def test_threads_and_chunks_change_nothing(cube):
    for threads, chunk in [(1, 700), (5, 37)]:
        with dask.config.set(num_workers=threads):
            again = rsmdask.sweep(DATASET.chunk(sample=chunk, row=5), **GRID)
        xr.testing.assert_identical(again, cube)


def test_a_cluster_changes_nothing_and_shares_even_one_cell(cube):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    quiet = {"scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback, **quiet) as cluster,
        Client(cluster),
    ):
        xr.testing.assert_identical(rsmdask.sweep(DATASET, **GRID), cube)
        with get_task_stream() as stream:
            rsmdask.sweep(noisy_dataset(palms=300, samples=8), L=3000, repeats=1)
    searches = [task for task in stream.data if str(task["key"]).startswith("search-and-vote")]
    assert len({task["worker"] for task in searches}) == 2


def test_a_slice_equals_those_samples_as_arrays(tmp_path):
    stored = rsmdask.synth(tmp_path / "d.zarr", palms=30, samples=6, size=48, bands=["Red", "NIR"])
    chosen = np.random.default_rng(0).permutation(120)
    sliced = stored.isel(sample=chosen, row=slice(3, None)).sel(band="NIR")
    arrays = rsmdask.from_arrays(sliced.image.values, sliced.palm.values)
    cubes = [rsmdask.sweep(each, m=[2, 6], L=[3, 9], repeats=2) for each in (sliced, arrays)]
    np.testing.assert_array_equal(*(cube.accuracy for cube in cubes))
    assert cubes[0].band.values.tolist() == ["NIR"]


def test_repeat_0_is_the_classifier_of_that_seed_on_real_palms(tongji):
    gallery, palms, probes, truth = first_split(*at_32(tongji))
    expected = RSMClassifier(L=30, random_state=7).fit(gallery, palms).score(probes, truth)
    assert rsmdask.sweep(tongji, L=30, repeats=1, seed=7).accuracy.item() == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"N": [2, 13]}, "N=13 is too large: the prepared images are 12x12"),
        ({"m": 13}, "m=13 is too large"),
        ({"size": 6}, "N=8 is too large: the prepared images are 6x6"),
        ({"L": []}, "L needs from 1"),
        ({"L": range(1, 10**12)}, "L needs from 1"),
        ({"L": range(1, 20_000), "m": range(1, 12), "repeats": 1000}, "grid is too large"),
        ({"N": "8"}, "N must be a whole number"),
        ({"train": 5}, "leaves no probes"),
        ({"train": 6}, "no palm has more than 5"),
        ({"repeats": 0}, "repeats must be"),
        ({"seed": -1}, "seed must be"),
        ({"band": "NIR"}, "no band 'NIR'"),
        ({"method": "pca", "N": [2, 4]}, "None of pca takes the option N"),
        ({"method": "rsm(N=4)", "N": [2, 4]}, "N is given twice"),
        ({"method": "compcode", "shift": [0, 9]}, "shift=9 is too large"),
        ({"metrics": "auc"}, "no metric 'auc'"),
        ({"probe_blur": [0, -1]}, "probe_blur is a Gaussian's sigma"),
        ({"probe_flip": 1}, "takes the option probe_flip"),
        ({"method": "rms"}, "no method 'rms'"),
        ({"protocol": "last"}, "no protocol 'last'"),
        ({"lbp_radius": 3}, "takes the option lbp_radius"),
    ],
)
def test_bad_arguments_name_their_cause_and_write_nothing(arguments, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        rsmdask.sweep(DATASET, out=tmp_path / "out.zarr", **arguments)
    assert not list(tmp_path.iterdir())


def test_faults_in_the_pixels_are_found_before_anything_is_written(tmp_path):
    holed = DATASET.assign(image=DATASET.image.where(DATASET.sample != 333))
    with pytest.raises(InputError, match="Sample 333 has NaN"):
        rsmdask.sweep(holed, out=tmp_path / "out.zarr")
    narrow = DATASET.assign(image=DATASET.image.where(DATASET.col < 4, 0))
    with pytest.raises(InputError, match=r"N=5 .* d=4"):
        rsmdask.sweep(narrow, N=[2, 5], out=tmp_path / "out.zarr")
    assert not list(tmp_path.iterdir())


def test_a_palm_with_too_few_samples_is_named_or_dropped():
    short = DATASET.isel(sample=slice(4, None))
    with pytest.raises(InputError, match="Palm p0 has too few samples for train=2: 1"):
        rsmdask.sweep(short)
    dropped = rsmdask.sweep(short, L=5, repeats=1, drop_short=True)
    without = rsmdask.sweep(DATASET.isel(sample=slice(5, None)), L=5, repeats=1)
    xr.testing.assert_equal(dropped, without)
