import contextlib
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

import rsmdask


@pytest.fixture
def run(monkeypatch):
    """Run a script of scripts/papers in this process, on threads."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "papers")
    monkeypatch.setattr("experiment.on_cluster", lambda args: contextlib.nullcontext())

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", ["", *map(str, arguments)])
        import_module(script).main()

    return run


@pytest.fixture
def data(tmp_path):
    rsmdask.synth(tmp_path / "data.zarr", palms=8, samples=3, size=40, bands=["Red", "NIR"])
    return tmp_path / "data.zarr"


def test_the_palm_vein_paper_runs_its_whole_grid(run, data, tmp_path, capsys):
    run("palm_vein", data, out := tmp_path / "out", "--repeats", 1)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["Red"] * 8 + ["NIR"] * 8
    grid = rsmdask.open_result(out / "rsm-lbp-grid.zarr").accuracy.sel(band="NIR")
    assert grid.notnull().sum() == 16
    assert f"{100 * float(grid.max()):.2f}" in lines[10]
    assert (out / "palm-vein.png").read_bytes().startswith(b"\x89PNG")

    (out / "palm-vein.png").write_bytes(b"mine")
    with pytest.raises(SystemExit):
        run("palm_vein", data, out)
    assert "did not write it" in capsys.readouterr().err


def test_the_palmprint_papers_figures_stand_beside_ours(run, data, tmp_path, capsys):
    flags = ["--method", "pca,rsm", "--train", 2, "--repeats", 1, "--no-tune", "--no-figures"]
    run("palmprint", out := tmp_path / "out", "--multispectral", data, *flags)
    rows = pd.read_csv(out / "tables.csv").set_index(["set", "method"])
    ours = rsmdask.evaluate(rsmdask.open_dataset(data), "pca", band="NIR", repeats=1).accuracy
    assert rows.loc["NIR", "pca"][["accuracy", "paper"]].tolist() == pytest.approx(
        [ours.item(), 0.8848]
    )
    assert "Synthetic palms" in capsys.readouterr().out
    assert "Synthetic palms" in (out / "tables.tex").read_text()
