"""Results with other axes and measures than the papers' reach tables, plots and exports."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rsmdask
from rsmdask.cli import app
from rsmdask.report import summarise, summary_text
from rsmdask.report.sections import sections_of


@pytest.fixture(scope="module")
def palms():
    return rsmdask.synth(palms=24, samples=6, size=16, bands=["Green", "NIR"])


@pytest.fixture(scope="module")
def other():
    return rsmdask.synth(palms=8, samples=4, size=16, seed=1)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Write the page and the exports. Gives the tables by label and the plots by name."""
    monkeypatch.setattr("rsmdask.report.graphics.pdf_file", lambda plot: b"")  # which is slow

    def write(result, **options):
        rsmdask.write_report(result, tmp_path / "report.html", export=tmp_path, **options)
        sections = sections_of(result, summarise(result))
        tables = {table.label: table for section in sections for table in section.tables}
        return tables, {plot.name: plot for section in sections for plot in section.plots}

    return write


def column(table, heading):
    return [row[table.header.index(heading)] for row in table.rows]


def percents(values, digits=2):
    return [f"{100 * value:.{digits}f}" for value in np.ravel(values)]


def test_any_option_and_any_metric_of_a_sweep_are_shown(palms, report, tmp_path):
    axes = {"components": [3, 9], "equalize": [False, True], "probe_rotate": [0, 20]}
    cube = rsmdask.sweep(palms, method="pca", band="NIR", **axes, metrics=["accuracy", "eer"])
    tables, plots = report(cube)
    means = cube.mean("repeat").squeeze()
    assert column(tables["sweep"], "EER %") == percents(means.eer, 3)
    (curve,) = plots["eer-vs-probe_rotate"].panels[0].series
    np.testing.assert_allclose(curve.y, 100 * means.eer.sel(components=9, equalize=False))
    best = summarise(cube)["rows"][0]["best"]
    assert best["probe_rotate"] == 0
    assert best["accuracy"] == pytest.approx(float(means.accuracy.sel(probe_rotate=0).max()))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "accuracy.csv").eer, means.eer.values.ravel())


def test_the_headline_names_what_all_cells_share(palms):
    cube = rsmdask.sweep(palms, method="pca", components=[3, 9], probe_noise=5, repeats=1)
    assert "with components=9, probe_noise=5:" in summary_text(cube.sel(components=9))


def test_a_sweep_of_train_alone_is_drawn_against_it(palms, report):
    _, plots = report(rsmdask.sweep(palms, method="pca", train=[1, 2, 3], repeats=1))
    assert list(plots) == ["accuracy-vs-train"]


def test_overall_accuracy_stands_beside_accuracy_and_lost_palms_are_named(palms, report):
    failure = np.full((144, 2), "", "U10")
    failure[:6] = failure[10] = "no ROI: x"
    failing = palms.assign_coords(failure=(("sample", "band"), failure))
    table = rsmdask.evaluate(failing, "pca", band="NIR", repeats=1, drop_short=True)
    cube = rsmdask.sweep(failing, method="pca", band="NIR", repeats=1, drop_short=True)
    assert table.overall_accuracy < table.accuracy
    for result in (table, cube):
        text = summary_text(result)
        assert (
            "accuracy %  overall accuracy %" in text and percents(table.overall_accuracy)[0] in text
        )
        assert f"1 palm dropped out for want of samples: {palms.palm.values[0]}." in text
    tables, _ = report(table)
    assert column(tables["accuracy NIR"], "train=2 overall") == percents(table.overall_accuracy)
    assert "overall" not in summary_text(rsmdask.evaluate(palms, "pca", repeats=1))


def test_all_pairs_give_tars_that_are_marked_where_pairs_are_few(palms, other, report, tmp_path):
    table = rsmdask.evaluate(
        palms, ["pca", "lda"], band="NIR", protocol="all-pairs", fit_on=other, repeats=1
    )
    tables, plots = report(table)
    pairs = tables["pairs NIR, train=all"]
    assert "360 genuine and 9,936 impostor" in pairs.caption
    tars = percents(table.pair_tar.sel(far=1e-3))
    assert column(pairs, "TAR % at FAR 1e-3") == [f"{tar}†" for tar in tars]
    assert column(pairs, "TAR % at FAR 1e-6") == ["-", "-"]
    assert column(pairs, "d-prime") == [f"{d:.2f}" for d in table.pair_d_prime.values.ravel()]
    many, _ = report(table.assign(pair_counts=table.pair_counts * 4))
    assert column(many["pairs NIR, train=all"], "TAR % at FAR 1e-3") == tars

    assert set(plots) == {"eer", "det", "histograms", "cost-time", "cost-size"}
    shares = pd.read_csv(tmp_path / "histograms.csv").groupby(["method", "kind"]).share.sum()
    np.testing.assert_allclose(shares, np.ones(4), rtol=1e-5)
    sizes = [series.x[0] for series in plots["cost-size"].panels[0].series]
    assert sizes == table.template_bytes.values.ravel().tolist()
    assert "Unfinished" not in summary_text(table)


def test_data_sets_with_other_bands_share_one_table(palms, other, report, tmp_path):
    table = rsmdask.evaluate({"掌": palms, "b": other}, ["pca", "lrc"], repeats=1, keep_scores=True)
    tables, plots = report(table, images=[palms, other])
    overview = tables["accuracy train=2"]
    assert overview.header == ["method", "掌, Green", "掌, NIR", "b, gray"]
    assert column(overview, "b, gray") == percents(table.accuracy.sel(dataset="b", band="gray"))
    assert len(plots["cmc"].panels) == 3 and not summarise(table)["unfinished"]
    assert len(pd.read_csv(tmp_path / "repeats.csv")) == 6
    assert len(pd.read_csv(tmp_path / "misidentified.csv")) == table.errors.sum()
    assert len(list(tmp_path.rglob("bob.csv"))) == 6


def test_separate_runs_make_one_report_or_are_refused_with_the_reason(palms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (method, protocol) in {
        "a": ("pca", "first"),
        "b": ("lda", "first"),
        "c": ("lrc", "random"),
    }.items():
        rsmdask.evaluate(palms, method, protocol=protocol, repeats=1, out=name)
    CliRunner().invoke(
        app, ["report", "a", "b", "ab.html", "--export", "x"], catch_exceptions=False
    )
    assert set(pd.read_csv("x/summary.csv").method) == {"pca", "lda"}
    with pytest.raises(rsmdask.InputError, match="protocol"):
        CliRunner().invoke(app, ["report", "a", "c", "ac.html"], catch_exceptions=False)


def test_bands_and_sensors_are_matrices(palms, other, report):
    bands = ["Green", "NIR"]
    table = rsmdask.evaluate(palms, "pca", probe_band=bands, repeats=1)
    (matrix,) = report(table, images=palms)[1]["band-matrix"].panels
    expected = table.accuracy.squeeze().transpose("band", "probe_band")
    np.testing.assert_allclose(matrix.values, 100 * expected)

    sets = {"a": palms.sel(band=["NIR"]), "b": other}
    fit_on = {name: rsmdask.synth(palms=6, samples=4, size=16, seed=ord(name)) for name in "cd"}
    table = rsmdask.evaluate(sets, "pca", fit_on=fit_on, repeats=1)
    (matrix,) = report(table)[1]["sensor-matrix"].panels
    expected = table.accuracy.max("band").squeeze().transpose("fit_on", "dataset")
    np.testing.assert_allclose(matrix.values, 100 * expected)


def test_each_change_to_the_probes_has_its_curve_from_no_change(palms, report):
    changes = {"probe_scale": [0, 0.8, 1.3], "probe_jpeg": [0, 10, 50]}
    table = rsmdask.evaluate(palms, ["pca", "lda"], band="NIR", repeats=1, **changes)
    tables, plots = report(table)
    accuracy = table.accuracy.squeeze()
    pca, _ = plots["accuracy-vs-probe_scale"].panels[0].series
    assert pca.x.tolist() == [0.8, 1, 1.3]
    expected = accuracy[0].sel(probe_jpeg=0, probe_scale=[0.8, 0, 1.3])
    np.testing.assert_allclose(pca.y, 100 * expected)
    assert [*plots["accuracy-vs-probe_jpeg"].panels[0].x.ticks.values()] == ["10", "50", "none"]
    plain = percents(accuracy.sel(probe_jpeg=0, probe_scale=0))
    assert column(tables["accuracy NIR"], "train=2") == plain
