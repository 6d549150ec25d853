import json
import shlex
import time
from contextlib import nullcontext
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import rsmdask
from rsmdask.cli import app
from rsmdask.report import rerun
from rsmdask.report.demo import demo_paths
from rsmdask.report.summary import summarise


def opened(browser, path):
    """The page, with every list unfolded, once it has loaded offline without a complaint."""
    page, complaints = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: complaints.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert complaints == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page


def test_an_evaluations_page_works_offline_and_names_stay_text(browser, exported, table):
    page = opened(browser, exported / "report.html")
    assert page.locator("b, i, script").count() == 0
    assert page.locator("img").count() == 4  # the plots, and no palm
    cells = set(page.locator("td").all_text_contents())
    assert {"<b>", "=1+1", "a_b%", "$x$", "掌", "=1+1 <script>$\\x$"} < cells

    means = np.sort(100 * table.accuracy[:, 0, 0].mean("repeat").values)
    column = page.locator("table").first.locator("td:nth-child(2)")
    assert column.locator("strong").inner_text().startswith(f"{means[-1]:.2f}")
    assert column.locator("u").inner_text().startswith(f"{means[-2]:.2f}")

    first = table.isel(method=0, band=0, train=0, repeat=0)
    listed = page.locator("details").first.locator("tbody tr").all_inner_texts()
    assert len(listed) == first.errors
    for sample, *_, own, leading, _, _, _ in (row.split("\t") for row in listed):
        probe = first.isel(sample=int(sample))
        assert probe.predicted != probe.palm
        assert (int(own), int(leading.split(",")[0])) == (probe.true_votes, probe.votes[0])


def test_palms_are_shown_when_asked_for_and_only_the_right_ones(browser, dataset, table, tmp_path):
    part, path = table.isel(method=[1], band=[1]), tmp_path / "report.html"
    with pytest.raises(rsmdask.InputError, match="not those that were evaluated"):
        rsmdask.write_report(part, path, images=dataset.assign(image=dataset.image + 1))
    rsmdask.write_report(part, path, images=dataset)
    assert opened(browser, path).locator("td img").count() == 3 * min(12, part.errors[0, 0, 0, 0])


def test_a_run_that_stopped_early_is_reported_as_unfinished(dataset, tmp_path):
    class Failing(rsmdask.Method, rsmdask.Matcher):
        def score(self, probes, gallery):
            if len(gallery) > 10:
                deadline = time.monotonic() + 60
                while not any(tmp_path.rglob("*.npz")) and time.monotonic() < deadline:
                    time.sleep(0.01)  # until the other split is stored
                raise OSError
            return np.ones((len(probes), len(gallery)))

    options = {"band": "_a_b%", "train": [1, 2], "repeats": 1, "keep_scores": True}
    with pytest.raises(OSError), dask.config.set(num_workers=2):
        rsmdask.evaluate(dataset, Failing(), **options, out=tmp_path / "out.zarr")
    page, exports = tmp_path / "report.html", tmp_path / "exports"
    arguments = ["report", str(tmp_path / "out.zarr"), str(page), "--export", str(exports)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert "Unfinished: 1 of 2 cells." in page.read_text()
    assert [path.name for path in exports.glob("scores/*/*/*")] == ["train-1"]


def test_a_users_page_is_never_replaced(table, tmp_path):
    (mine := tmp_path / "index.html").write_text("mine")
    with pytest.raises(rsmdask.InputError, match="did not write it"):
        rsmdask.write_report(table, mine, export=tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("study", "keywords"),
    [
        (rsmdask.sweep, {"N": [2, 4, 6, 8], "m": [3, 5], "equalize": True}),
        (rsmdask.evaluate, {"methods": ["rsm", "lrc"], "protocol": "random", "drop_short": True}),
        (rsmdask.evaluate, {"methods": ["pca"], "components": 3}),
    ],
)
def test_the_command_and_the_call_shown_repeat_the_result(study, keywords, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = study(rsmdask.synth("DATA.zarr", palms=8, samples=4, size=16), L=9, seed=3, **keywords)
    summary = summarise(result)
    xr.testing.assert_equal(eval(rerun.python_call(summary)).accuracy, result.accuracy)

    _, name, *words = shlex.split(rerun.shell_command(summary).replace("\\\n", ""))
    monkeypatch.setattr("rsmdask.cli.studies.running", lambda *_, **__: nullcontext())
    monkeypatch.setattr("rsmdask.report.figures.save_sweep_figures", lambda *_: [])
    done = CliRunner().invoke(app, [name, *words, "--json"], catch_exceptions=False)
    assert json.loads(done.stdout)["parameters"] == summary["parameters"]


def test_an_option_that_was_turned_off_is_shown():
    summary = {"kind": "sweep", "parameters": {"method": "rsm-robust", "whiten": False}}
    assert rerun.shell_command(summary).endswith("--option whiten=false")
    assert "whiten=False" in rerun.python_call(summary)


def test_an_object_has_no_command(table):
    assert rerun.shell_command(summarise(table)) is None


def test_the_demo_ends_with_reports(browser, cli, tmp_path):
    printed = json.loads(cli("demo", "--json", "--workers", 2, cwd=tmp_path).stdout)
    assert printed["paths"] == demo_paths(tmp_path / "rsmdask-demo")  # a second run is let in
    assert printed["sweep"]["synthetic"] and not printed["evaluation"]["unfinished"]
    rsm, pca, *_ = printed["evaluation"]["rows"]
    assert rsm["accuracy"] == printed["sweep"]["rows"][0]["paper"]["accuracy"] > pca["accuracy"]
    for name in ("report", "sweep_report"):
        page = opened(browser, Path(printed["paths"][name]))
        assert "Synthetic" in page.inner_text("body") and page.locator("img").count() == 4


def test_the_demo_leaves_a_users_folder_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(rsmdask.InputError, match=r"report\.html exists"):
        demo_paths(tmp_path)
