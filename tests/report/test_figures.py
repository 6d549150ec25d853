import io
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import rsmdask
from rsmdask.report import graphics, save_sweep_figures, summarise, summary_text
from rsmdask.report.evaluation_plots import EvaluationPlots
from rsmdask.report.graphics import axes, layout, styles
from rsmdask.report.graphics.svg import svg_file
from rsmdask.report.sweep_plots import sweep_plots


def test_curves_pass_through_the_papers_cell_and_maps_through_the_best(cube):
    means, plots = 100 * cube.accuracy.mean("repeat"), sweep_plots(cube)
    for axis in (fixed := {"N": 8, "m": 9, "L": 20}):
        held = {other: value for other, value in fixed.items() if other != axis}
        panels = plots[f"accuracy-vs-{axis}"].panels
        shown = [[series.y for series in panel.series] for panel in panels]
        np.testing.assert_allclose(shown, means.sel(held))
    for row, panel in zip(summarise(cube)["rows"], plots["accuracy-map"].panels, strict=True):
        part = means.sel(band=row["band"], train=row["train"], L=row["best"]["L"])
        np.testing.assert_allclose(panel.values, part.transpose("m", "N"))


def test_tied_cells_give_one_best_in_table_and_map_and_the_tie_is_stated(cube):
    tied = cube.isel(band=[0], train=[0], N=[3, 2, 1, 0]).copy(deep=True)
    tied.accuracy[:] = 0.5
    for cell in ({"N": 6, "m": 3, "L": 5}, {"N": 4, "m": 9, "L": 5}, {"N": 4, "m": 9, "L": 20}):
        tied.accuracy.loc[cell] = 0.9
    best = summarise(tied)["rows"][0]["best"]
    assert (best["N"], best["m"], best["L"], best["ties"]) == (4, 9, 5, 2)
    assert "ties with 2 others" in summary_text(tied)
    (panel,) = sweep_plots(tied)["accuracy-map"].panels
    row, column = panel.outlined
    assert (panel.x[1][column], panel.y[1][row]) == (4, 9) and "L=5" in panel.title


def test_the_cmc_sets_the_best_of_eight_methods_apart(table):
    rates = np.array([0.4, 0.7, 0.9, 0.99, 0.996, 0.998, 0.9994, 1])
    eight = table.isel(method=[0] * 8, band=[0]).assign_coords(method=list("abcdefgh"))
    eight["cmc"] = eight.cmc * 0 + rates[:, None, None, None, None]
    cmc, _ = EvaluationPlots(eight.assign(probes=eight.probes * 0 + 5000)).identification()
    (panel,) = cmc.panels
    heights = panel.y.position([series.y[0] for series in panel.series])
    assert np.diff(heights).min() > 0.05  # which is more than a mark
    assert max(panel.y.ticks) == 100


def test_lines_differ_without_colour_and_with_it():
    looks = [styles.of(index) for index in range(63)]
    assert len({(look.dashes, look.corners.tobytes()) for look in looks}) == 63
    assert len({look.colour for look in looks[:20]}) == 20


def test_ticks_are_few_distinct_and_on_their_axis():
    random = np.random.default_rng(0)
    for low, factor in zip(
        10 ** random.uniform(-5, 1, 300), 1 + 10 ** random.uniform(-2, 3, 300), strict=True
    ):
        for axis in (
            axes.linear_axis("", [[low, low * factor]]),
            axes.log_axis("", low, low * factor * 3),
            axes.nines_axis("", max(0, 100 - low * factor), min(low, 5)),
        ):
            places = np.sort(axis.position(list(axis.ticks)))
            assert 2 <= len(set(axis.ticks.values())) == len(places) <= 9, axis
            assert np.diff(places).min() > 0.065, axis


def test_one_cell_with_a_band_unfinished_is_drawn_and_may_be_drawn_again(cube, tmp_path):
    small = cube.isel(train=[0], N=[0], m=[0], L=[0], repeat=[0]).copy(deep=True)
    small.accuracy[0] = np.nan
    paths = save_sweep_figures(small, tmp_path)
    assert len(paths) == 4
    for path in paths:
        with Image.open(path) as image:
            assert image.format == "PNG" and len(image.getcolors(1 << 20)) > 50
    save_sweep_figures(small.isel(m=0, L=0), tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["accuracy-vs-N.png"]


def test_a_users_file_is_never_replaced(cube, tmp_path):
    (mine := tmp_path / "accuracy-map.png").write_text("mine")
    for folder in (tmp_path, mine):
        with pytest.raises(rsmdask.InputError, match=r"accuracy-map\.png"):
            save_sweep_figures(cube, folder)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def texts_of(plot):
    return list(ElementTree.XML(svg_file(layout.sheet(plot, plot.panels))).itertext())


def test_names_stay_text_and_synthetic_figures_say_so(cube):
    small = cube.assign_coords(band=["<i>$x$\x1b", "近红外\u3000掌"])
    texts = texts_of(sweep_plots(small)["accuracy-vs-m"])
    assert {"<i>$x$\\x1b (N=8, L=20)", "近红外\u3000掌 (N=8, L=20)"} < set(texts)
    assert "Synthetic" in "".join(texts)
    real = sweep_plots(small.assign_attrs(synthetic=0))["accuracy-vs-m"]
    assert "Synthetic" not in "".join(texts_of(real))


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="put pdftotext on PATH")
def test_a_pdf_holds_a_chinese_name_or_says_that_no_font_has_it(cube, caplog):
    plot = sweep_plots(cube.isel(band=[0]).assign_coords(band=["近红外\u3000$x$"]))["accuracy-vs-m"]
    pdf = graphics.pdf_file(plot)
    text = subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode()
    assert "$x$" in text
    assert "近红外" in text or "No font here has 外红近" in caplog.text
    assert Image.open(io.BytesIO(graphics.png_file(plot))).format == "PNG"
