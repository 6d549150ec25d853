import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import InputError
from rsmdask.runtime import progress
from tests.samples import noisy_dataset

DATASET = noisy_dataset(palms=60, samples=6)
GRID = {"N": [2, 4], "m": [2, 6], "L": [5, 20], "repeats": 2}


@pytest.fixture
def tasks_run():
    """Gives the tasks of each stage that have run since it was last asked."""
    stages = set()

    def take():
        counts = {stage.name: stage.tasks_done for stage in stages}
        stages.clear()
        return counts

    with (
        dask.config.set(num_workers=1),
        progress.listening(lambda e: stages.update(e.job.stages.values())),
    ):
        yield take


@pytest.mark.parametrize(
    ("change", "searches"),
    [
        ({}, 0),
        ({"N": [4], "m": [6], "L": [1, 7, 19]}, 0),
        ({"N": [2, 4, 6]}, 2),
        ({"repeats": 3}, 2),
        ({"train": [2, 3]}, 4),
        ({"m": [2, 4, 6]}, 4),
        ({"L": [5, 30]}, 4),
        ({"seed": 1}, 4),
        ({"size": 10}, 4),
        ({"equalize": True}, 4),
        ({"protocol": "session"}, 4),
    ],
)
def test_only_missing_work_is_done_and_the_result_is_a_fresh_ones(
    change, searches, tasks_run, tmp_path
):
    rsmdask.sweep(DATASET, **GRID, out=tmp_path)
    tasks_run()
    resumed = rsmdask.sweep(DATASET, **GRID | change, out=tmp_path)
    assert tasks_run().get("Search and vote", 0) == searches
    xr.testing.assert_identical(resumed, rsmdask.sweep(DATASET, **GRID | change))
    xr.testing.assert_identical(resumed, rsmdask.open_result(tmp_path))
    np.testing.assert_array_equal(xr.open_zarr(tmp_path).accuracy, resumed.accuracy)


@pytest.mark.parametrize("what", ["pixel", "labels"])
def test_changed_data_never_returns_old_figures(what, tasks_run, tmp_path):
    first = rsmdask.sweep(DATASET, **GRID, out=tmp_path)
    changed = DATASET.copy(deep=True)
    if what == "pixel":
        changed.image[-1, 0, 0, 0] += 1
    else:
        changed["palm"].values[[5, 11]] = ["p1", "p0"]
    tasks_run()
    assert rsmdask.sweep(changed, **GRID, out=tmp_path).data_hash != first.data_hash
    assert tasks_run()["Search and vote"] == 4


def test_lost_and_damaged_pieces_are_computed_again_under_any_cut(tasks_run, tmp_path):
    with dask.config.set(num_workers=12):
        whole = rsmdask.sweep(DATASET, **GRID, out=tmp_path)
    pieces = sorted(tmp_path.glob("pieces/*.npz"))
    assert len(pieces) == 12
    pieces[0].unlink()
    pieces[4].write_bytes(pieces[4].read_bytes()[:-40])
    pieces[7].write_bytes(pieces[8].read_bytes())
    tasks_run()
    xr.testing.assert_identical(rsmdask.sweep(DATASET, **GRID, out=tmp_path), whole)
    assert tasks_run()["Search and vote"] == 3


def test_an_interrupted_run_leaves_a_partial_result(tmp_path):
    def interrupt(event):
        stage = event.job.stages.get("Search and vote")
        if event.kind == "progress" and stage and stage.tasks_done == 2:
            raise KeyboardInterrupt

    with (
        dask.config.set(num_workers=1),
        progress.listening(interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        rsmdask.sweep(DATASET, **GRID, out=tmp_path)
    partial, whole = rsmdask.open_result(tmp_path), rsmdask.sweep(DATASET, **GRID)
    assert partial.missing == partial.accuracy.isnull().sum() == 8
    xr.testing.assert_equal(partial.accuracy.fillna(whole.accuracy), whole.accuracy)


def test_runs_that_share_an_output_leave_one_of_their_results(tmp_path):
    grids = [GRID, GRID | {"N": [3]}, GRID | {"seed": 5}, GRID]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda grid: rsmdask.sweep(DATASET, **grid, out=tmp_path), grids))
    left = rsmdask.open_result(tmp_path)
    assert any(left.identical(result) for result in results)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path).accuracy, left.accuracy)


def test_an_evaluation_resumes_with_its_tuning(tasks_run, tmp_path):
    first = rsmdask.evaluate(DATASET, L=9, repeats=2, tune=True, out=tmp_path)
    assert tasks_run().keys() >= {"Tune", "Identify probes"}
    more = rsmdask.evaluate(DATASET, L=9, repeats=3, tune=True, out=tmp_path)
    counts = tasks_run()
    assert "Tune" not in counts and counts["Identify probes"] == 1
    xr.testing.assert_equal(more.predicted.isel(repeat=[0, 1]), first.predicted)
    xr.testing.assert_identical(rsmdask.open_result(tmp_path), more)


def test_an_output_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("mine")
    xr.Dataset({"x": 1}).to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    rsmdask.synth(tmp_path / "data.zarr", palms=2, samples=2, size=16)
    rsmdask.evaluate(DATASET, L=2, repeats=1, out=tmp_path / "table.zarr")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ["notes", "notes/a.txt", "theirs.zarr", "data.zarr", "table.zarr"]:
        with pytest.raises(InputError, match="Use another path"):
            rsmdask.sweep(DATASET, **GRID, out=tmp_path / name)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_sweep_that_the_release_stored_is_reused(tasks_run, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "storage" / "format-1.zip", tmp_path)
    stored, out = rsmdask.open_dataset(tmp_path / "data.zarr"), tmp_path / "sweep.zarr"
    before = rsmdask.open_result(out)
    cube = rsmdask.sweep(stored, **json.loads(before.parameters), out=out)
    assert "Search and vote" not in tasks_run()
    xr.testing.assert_equal(cube.accuracy, before.accuracy)
