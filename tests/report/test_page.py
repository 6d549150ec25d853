"""The report, in a real browser."""

import shutil
import stat
import subprocess

import numpy as np
import pytest

import rsmdask
from rsmdask.report.misses import across_palms

PHONE = {"width": 360, "height": 740}
SMALLEST_PLOT_TEXT = """Math.min(...[...document.querySelectorAll("svg text")].map(text =>
    parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a))"""
TEXT_OUTSIDE_ITS_PLOT = """[...document.querySelectorAll("svg > text")].filter(text => {
    const own = text.getBoundingClientRect(), plot = text.ownerSVGElement.getBoundingClientRect();
    return own.left < plot.left - 1 || own.right > plot.right + 1 || own.bottom > plot.bottom + 1;
}).map(text => text.textContent)"""


def load(page, path):
    """Open the report offline, and unfold every list. It must load without a complaint."""
    complaints = []
    page.context.set_offline(True)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: complaints.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert complaints == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_evaluations_page_works_offline_and_names_stay_text(page, exported, table):
    load(page, exported / "report.html")
    assert page.locator("b, i, script, img").count() == 0
    cells = set(page.locator("td").all_text_contents())
    assert {"<b>", "=1+1", "a_b%", "$x$", "掌\u3000纹", "=1+1 <script>$\\x$"} < cells
    assert "=1+1 <script>$\\x$" in page.locator("#plot-cmc text").all_text_contents()

    means = np.sort(100 * table.accuracy[:, 0, 0].mean("repeat").values)
    column = page.locator("table").first.locator("td:nth-child(2)")
    assert column.locator("strong").inner_text().startswith(f"{means[-1]:.2f}")
    assert column.locator("u").inner_text().startswith(f"{means[-2]:.2f}")

    first = table.isel(method=0, band=0, train=0, repeat=0)
    listed = page.locator("details").first.locator("table").first.locator("tbody tr")
    assert listed.count() == first.errors
    for sample, _, _, _, _, own, leading, *_ in (r.split("\t") for r in listed.all_inner_texts()):
        probe = first.isel(sample=int(sample))
        assert probe.predicted != probe.palm
        assert (int(own), int(leading.split(",")[0])) == (probe.true_votes, probe.votes[0])


def test_a_colleague_finds_the_data_set_and_the_terms(page, table, tmp_path):
    rsmdask.write_report(table.assign_attrs(data_name="<b>掌.zarr"), tmp_path / "report.html")
    load(page, tmp_path / "report.html")
    assert page.inner_text("h1") == "An evaluation on <b>掌.zarr"
    terms = " ".join(page.locator("dt").all_inner_texts())
    assert all(term in terms for term in ("FNIR", "DET", "95% interval"))


def test_a_phone_shows_legible_plots_with_nothing_cut_off(page, table, tmp_path):
    names = [f"{number} embeddings(file=a/network/with/a/long/name.npy)" for number in range(12)]
    crowded = table.isel(method=[0] * 12, band=[0]).assign_coords(method=names)
    rsmdask.write_report(crowded, tmp_path / "report.html")
    page.set_viewport_size(PHONE)
    load(page, tmp_path / "report.html")
    assert page.evaluate(SMALLEST_PLOT_TEXT) > 10
    assert page.evaluate(TEXT_OUTSIDE_ITS_PLOT) == []
    tables = page.locator(".scrolls")
    assert tables.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="put pdftotext on PATH")
def test_a_print_has_every_figure_of_every_table_even_in_folded_lists(page, exported):
    page.goto((exported / "report.html").as_uri())
    printed = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=page.pdf(format="A4"))
    cells = page.locator("td:not(.name), pre").all_text_contents()
    assert len(cells) > 500
    assert {word for cell in cells for word in cell.split()} <= set(printed.decode().split())


def test_a_heat_maps_cell_tells_its_value_on_hover_and_on_focus(page, cube, tmp_path):
    part = cube.isel(band=[0], train=[0], L=[0])
    rsmdask.write_report(part, tmp_path / "sweep.html")
    load(page, tmp_path / "sweep.html")
    means = 100 * part.accuracy.mean("repeat").squeeze()
    cells, shown = page.locator(".cell"), page.locator(".cell text:visible")
    assert shown.count() == 0
    cells.first.focus()
    page.keyboard.press("Tab")
    value, where = shown.all_text_contents()
    assert where == "N=4, m=3" and value.startswith(f"{means.sel(N=4, m=3):.2f}")
    cells.last.hover()
    value, where = shown.all_text_contents()
    assert where == "N=8, m=9" and value.startswith(f"{means.sel(N=8, m=9):.2f}")
    scale = {f"{means.min():.4g}", f"{means.max():.4g}", "Rank-1 accuracy (%)"}
    assert scale < set(page.locator("#plot-accuracy-map text").all_text_contents())


def test_palms_are_shown_whole_when_asked_for_and_only_to_their_owner(
    page, dataset, table, tmp_path
):
    part, path = table.isel(method=[1], band=[1]), tmp_path / "report.html"
    with pytest.raises(rsmdask.InputError, match="not those that were evaluated"):
        rsmdask.write_report(part, path, images=dataset.assign(image=dataset.image + 1))
    rsmdask.write_report(part, path, images=dataset)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    page.set_viewport_size(PHONE)
    load(page, path)
    boxes = [image.bounding_box() for image in page.locator(".miss img").all()]
    assert len(boxes) == 3 * min(12, part.errors[0, 0, 0, 0])
    assert all(box["width"] > 90 and box["x"] + box["width"] <= PHONE["width"] for box in boxes)


def test_misses_are_drawn_across_palms():
    palms = np.repeat(np.arange(40), [50] + [3] * 39)
    drawn = palms[across_palms(palms, 12)]
    assert len(set(drawn)) == 12 and np.ptp(drawn) > 20
    assert np.bincount(palms[across_palms(palms, 80)]).tolist() == [2] * 40


def test_a_page_that_is_the_users_or_was_edited_is_never_replaced(cube, tmp_path):
    (mine := tmp_path / "index.html").write_text("mine")
    with pytest.raises(rsmdask.InputError, match="did not write it"):
        rsmdask.write_report(cube, mine, export=tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    rsmdask.write_report(cube, ours := tmp_path / "ours.html")
    ours.write_bytes(edited := ours.read_bytes().replace(b"A sweep", b"My sweep"))
    with pytest.raises(rsmdask.InputError, match="was edited"):
        rsmdask.write_report(cube, ours)
    assert ours.read_bytes() == edited


def test_a_notebook_shows_tables_and_plots_and_keeps_its_own_style(page, table):
    page.set_content(f"<table id=own></table>{rsmdask.show(table)._repr_html_()}")
    assert page.locator("svg").first.is_visible() and page.locator("b, i, script").count() == 0
    assert page.evaluate("getComputedStyle(own).borderTopWidth") == "0px"
