from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

import rsmdask
from rsmdask.report.evaluation_plots import evaluation_plots
from rsmdask.report.figures import check_sweep_figures, save_sweep_figures
from rsmdask.report.sweep_plots import sweep_plots


def test_curves_and_maps_show_the_means_at_the_papers_cell(cube):
    means, plots = 100 * cube.accuracy.mean("repeat"), sweep_plots(cube)
    for axis in (fixed := {"N": 8, "m": 9, "L": 20}):
        held = {other: value for other, value in fixed.items() if other != axis}
        figure = plots[f"accuracy-vs-{axis}"].figure
        shown = [[line.get_ydata() for line in axes.lines] for axes in figure.axes]
        np.testing.assert_allclose(shown, means.sel(held))
    mesh = plots["accuracy-map"].figure.axes[1].collections[0]
    np.testing.assert_allclose(mesh.get_array(), means[0, 1].sel(L=20).transpose("m", "N"))


def test_each_methods_curve_has_its_name(table):
    figure = evaluation_plots(table.assign_coords(method=["_a", "b", "c"]))["cmc"].figure
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_a", "b", "c"]
    shown = [line.get_ydata() for line in figure.axes[1].lines]
    np.testing.assert_allclose(shown, 100 * table.cmc[:, 1, 0].mean("repeat"))


def test_no_rate_axis_goes_past_100(table):
    perfect = table.assign(cmc=table.cmc * 0 + 1)
    axes = evaluation_plots(perfect)["cmc"].figure.axes[0]
    assert max(tick for tick in axes.get_yticks() if tick <= axes.get_ylim()[1]) == 100


def test_nothing_is_cut_off_or_covered_with_many_long_names(cube, table):
    names = [f"{number} a method with a very long name" for number in range(30)]
    crowded = table.isel(method=[0] * 30, band=[0]).assign_coords(method=names)
    narrow = cube.isel(band=[0]).assign(accuracy=0.999 + cube.accuracy[:1] / 1e4)
    for plot in [*evaluation_plots(crowded).values(), *sweep_plots(narrow).values()]:
        figure = plot.figure
        parts = [*figure.axes, *figure.legends, *filter(Text.get_text, figure.texts)]
        boxes = [part.get_tightbbox() for part in parts]
        assert [box for box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2)), plot.name


def test_one_cell_with_a_band_unfinished_is_drawn_and_may_be_drawn_again(cube, tmp_path):
    small = cube.isel(train=[0], N=[0], m=[0], L=[0], repeat=[0]).copy(deep=True)
    small.accuracy[0] = np.nan
    paths = save_sweep_figures(small, tmp_path / "figures")
    check_sweep_figures(tmp_path / "figures")
    assert len(paths) == 4
    for path in paths:
        with Image.open(path) as image:
            assert image.format == "PNG" and len(image.getcolors(1 << 20)) > 50


def test_a_users_file_is_never_replaced(cube, tmp_path):
    mine = Path(tmp_path, "accuracy-map.png")
    mine.write_text("mine")
    for folder in (tmp_path, mine):
        with pytest.raises(rsmdask.InputError, match=r"accuracy-map\.png"):
            save_sweep_figures(cube, folder)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_names_are_not_mathematics_and_synthetic_figures_say_so(cube):
    small = cube.isel(band=[0])
    svg = sweep_plots(small)["accuracy-vs-m"].render("svg").decode()
    assert "Synthetic palms" in svg and "&lt;i&gt;$x$" in svg
    assert "DejaVuSans-24" in svg  # the glyph of the dollar sign
    real = sweep_plots(small.assign_attrs(synthetic=0))["accuracy-vs-m"]
    assert b"Synthetic" not in real.render("svg")
