import json
from contextlib import nullcontext

import pytest
import xarray as xr
from typer.testing import CliRunner

import rsmdask
from rsmdask import InputError
from rsmdask.cli import app
from rsmdask.cli.grid import parse_grid


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "data.zarr"
    rsmdask.synth(path, palms=20, samples=6, size=40, bands=["Red", "NIR"])
    return path


def test_evaluate_passes_its_flags_on_and_info_repeats_its_summary(cli, data, tmp_path):
    flags = (
        "-N 4 -m 6 -L 9 --train 2,3 --repeats 2 --seed 5 --size 20 --equalize --protocol session"
    )
    done = cli(
        "evaluate", data, tmp_path / "out.zarr", *flags.split(), "--fuse", "--workers", 1, "--json"
    )
    keywords = {
        "train": [2, 3],
        "repeats": 2,
        "seed": 5,
        "size": 20,
        "equalize": True,
        "fuse": True,
    }
    expected = rsmdask.evaluate(
        rsmdask.open_dataset(data), N=4, m=6, L=9, protocol="session", **keywords
    )
    xr.testing.assert_identical(rsmdask.open_result(tmp_path / "out.zarr").votes, expected.votes)
    assert json.loads(done.stdout) == json.loads(
        cli("info", tmp_path / "out.zarr", "--json").stdout
    )


def test_a_dry_run_counts_what_is_left_and_writes_nothing(cli, data, tmp_path):
    command = ["sweep", data, tmp_path / "out.zarr", "-N", "2:8:2", "-L", 30, "--dry-run", "--json"]
    fresh = json.loads(cli(*command).stdout)
    assert (fresh["cells"], fresh["searches"], fresh["stored"]) == (80, 80, 0)
    assert fresh["seconds"] > 0 and not list(tmp_path.iterdir())
    rsmdask.sweep(rsmdask.open_dataset(data), N=[2, 4], L=30, out=tmp_path / "out.zarr")
    later = json.loads(cli(*command).stdout)
    assert (later["searches"], later["stored"]) == (40, 0.5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-N 40", "N=40 is too large"),
        ("--option steps=1", "takes the option steps"),
        ("--option train=1", "its own flag"),
        ("--workers 0", "--workers must be"),
    ],
)
def test_a_mistake_gets_one_line_before_any_cluster_starts(cli, data, tmp_path, flags, cause):
    done = cli("sweep", data, tmp_path / "out.zarr", *flags.split(), status=2)
    assert cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert not done.stdout and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "values"),
    [("8", [8]), ("2, 4", [2, 4]), ("2:7:2", [2, 4, 6]), ("1:3,9", [1, 2, 3, 9])],
)
def test_grid_values(text, values):
    assert parse_grid("-N", text) == values


@pytest.mark.parametrize(
    "text", ["", "a", "2,,4", "8:2", "2:8:0", "-3", "1.5", "1:9:2:3", "1:999999999"]
)
def test_a_bad_grid_value_names_its_option(text):
    with pytest.raises(InputError, match="-N"):
        parse_grid("-N", text)


def keywords_of(monkeypatch, command):
    """What the command line hands to the library."""

    def stop(**keywords):
        raise LookupError(keywords)

    monkeypatch.setattr("rsmdask.cli.studies.running", lambda *_, **__: nullcontext())
    monkeypatch.setattr("rsmdask.report.showing", lambda out: nullcontext())
    monkeypatch.setattr(rsmdask, command[0], stop)
    error = CliRunner().invoke(app, list(map(str, command))).exception
    if not isinstance(error, LookupError):
        raise error
    return error.args[0]


def test_vary_and_several_stores_become_keywords(monkeypatch, data, tmp_path):
    other = tmp_path / "other.zarr"
    rsmdask.synth(other, palms=2, samples=2, size=16)
    flags = "--vary shift=0:2 --vary probe_rotate=-5,0.5 --vary norm=l1,l2 --option shape=[3,3]"
    flags += f" --train 2,all --fit-on {data} --fit-on {other}"
    given = keywords_of(monkeypatch, ["sweep", data, other, tmp_path / "out.zarr", *flags.split()])
    expected = {"shift": [0, 1, 2], "probe_rotate": [-5, 0.5], "norm": ["l1", "l2"]}
    expected |= {"shape": (3, 3), "train": [2, "all"]}
    assert {name: given[name] for name in expected} == expected
    assert list(given["dataset"]) == list(given["fit_on"]) == ["data", "other"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("sweep --option shift=0 --option shift=2", "shift is given twice"),
        ("sweep --vary shift=0,1 --vary shift=2", "shift is given twice"),
        ("sweep --vary shift=0,1 --option shift=2", "shift is given twice"),
        ("sweep -N 4 --vary N=2,6", "N is given twice"),
        ("sweep --vary train=2,4", "its own flag"),
        ("sweep --vary shift=2:0", "has no values"),
        ("evaluate --vary shift=0,2", "needs --tune"),
    ],
)
def test_no_option_is_dropped_in_silence(monkeypatch, data, tmp_path, flags, cause):
    command, *rest = flags.split()
    with pytest.raises(InputError, match=cause):
        keywords_of(monkeypatch, [command, data, tmp_path / "out.zarr", *rest])
