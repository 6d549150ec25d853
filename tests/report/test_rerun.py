import shlex
from contextlib import nullcontext

import pytest
import xarray as xr
from typer.testing import CliRunner

import rsmdask
from rsmdask.cli import app
from rsmdask.report.rerun import python_call, shell_command

RSM = {"N": [2, 4, 6, 8], "m": [3, 5], "L": 9}
CASES = {
    "sweep": (rsmdask.sweep, RSM | {"equalize": True, "seed": 3}, {}),
    "part of a sweep": (rsmdask.sweep, RSM | {"train": [1, 2]}, {"N": [4, 8], "train": [2]}),
    "any axis": (
        rsmdask.sweep,
        {"method": "pca", "components": [2, 3], "equalize": [False, True], "probe_blur": [0, 0.5]}
        | {"metrics": ["accuracy", "eer"]},
        {"components": [3], "band": ["NIR"]},
    ),
    "evaluation": (
        rsmdask.evaluate,
        {"methods": ["rsm(N=4,m=3)", "lrc"], "L": 9, "protocol": "random", "drop_short": True},
        {},
    ),
    "the method that took no option": (
        rsmdask.evaluate,
        {"methods": ["rsm", "pca"], "L": 9, "components": 3, "tune": True, "train": 3},
        {"method": ["pca"], "repeat": [0]},
    ),
    "tuned": (rsmdask.evaluate, {"methods": "pca", "tune": {"components": [2, 3]}, "train": 3}, {}),
    "fused": (rsmdask.evaluate, {"methods": "pca", "fuse": True}, {}),
    "across bands": (
        rsmdask.evaluate,
        {"methods": "pca", "probe_band": ["Green", "NIR"]},
        {"probe_band": ["Green"]},
    ),
}


def assert_repeated(result, monkeypatch):
    """By the call and by the command, which run here on threads."""
    xr.testing.assert_equal(eval(python_call(result)).accuracy, result.accuracy)
    _, *words = shlex.split(shell_command(result).replace("\\\n", ""))
    monkeypatch.setattr("rsmdask.cli.studies.running", lambda *_, **__: nullcontext())
    monkeypatch.setattr("rsmdask.report.save_sweep_figures", lambda *_: [])
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    xr.testing.assert_equal(rsmdask.open_result("OUT.zarr").accuracy, result.accuracy)


@pytest.mark.parametrize(("study", "keywords", "selection"), CASES.values(), ids=CASES)
def test_the_command_and_the_call_repeat_what_is_reported(
    study, keywords, selection, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    dataset = rsmdask.synth("DATA.zarr", palms=8, samples=4, size=16, bands=["Green", "NIR"])
    assert_repeated(study(dataset, repeats=2, **keywords).sel(selection), monkeypatch)


def test_several_data_sets_are_repeated_by_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = {
        name: rsmdask.synth(f"{name}.zarr", palms=6, samples=4, size=16, seed=seed)
        for seed, name in enumerate("abcde")
    }
    fit_on = {name: sets.pop(name) for name in "de"}
    table = rsmdask.evaluate(sets, "pca", fit_on=fit_on, repeats=1)
    assert_repeated(table.sel(dataset=["a", "c"]), monkeypatch)


def test_only_a_selection_without_an_object_has_a_command(table):
    assert shell_command(table) is None and "object>" in python_call(table)
    assert "--method lrc " in shell_command(table.isel(method=[1]))
