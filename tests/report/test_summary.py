import json

import numpy as np
import pytest

import rsmdask
from rsmdask.report import summarise, summary_text
from rsmdask.report.comparison import leaders


def test_an_evaluations_rows_are_means_over_repeats(table):
    rows = summarise(table)["rows"]
    assert len(rows) == 6
    for row in rows:
        cell = table.sel({axis: row[axis] for axis in ("method", "band", "train")})
        assert row["accuracy"] == pytest.approx(cell.accuracy.values.mean())
        assert row["deviation"] == pytest.approx(cell.accuracy.values.std(ddof=1))
        assert row["errors"] == pytest.approx(60 * (1 - row["accuracy"]))
        assert row["eer"] == pytest.approx(cell.eer.values.mean())
        assert row["accuracy_interval"] == cell.accuracy_interval.values.tolist()
        assert row["N"] == (4 if row["method"] == "rsm" else None)
    assert rows[0]["deviation"] > 0 == rows[1]["deviation"]


def test_p_is_against_the_best_and_corrected_for_all_pairs(table):
    part = table.isel(band=[0]).copy(deep=True)
    part.accuracy[:, 0, 0] = [[0.5], [0.9], [0.7]]
    part.p_value[:, 0, 0] = [[1, 0.01, 0.02], [0.01, 1, 0.3], [0.02, 0.3, 1]]
    assert [row["p_against_best"] for row in summarise(part)["rows"]] == [0.03, None, 0.3]
    two = part.isel(method=[0, 1])
    assert [row["p_against_best"] for row in summarise(two)["rows"]] == [0.01, None]


def test_a_sweeps_best_cell_is_marked_as_chosen_on_the_probes(cube):
    for row in summarise(cube)["rows"]:
        means = cube.accuracy.sel(band=row["band"], train=row["train"]).mean("repeat")
        best = row["best"]
        assert best["chosen_on_probes"]
        assert means.sel({a: best[a] for a in "NmL"}) == pytest.approx(float(means.max()))
        assert row["paper"]["accuracy"] == pytest.approx(float(means.sel(N=8, m=9, L=20)))
    assert "chosen on the probes" in summary_text(cube)


def test_one_lucky_repeat_does_not_make_the_best_cell(cube):
    partial = cube.copy(deep=True)
    partial.accuracy[0, 0, 0, 0, 0] = [1, np.nan, np.nan]
    partial.accuracy[1] = np.nan
    summary = json.loads(json.dumps(summarise(partial), allow_nan=False))
    assert summary["rows"][0]["best"]["repeats"] == 3
    assert summary["rows"][-1]["best"] is None
    assert f"Unfinished: {summary['unfinished']} of 192 cells" in summary_text(partial)


def test_the_terminal_shows_names_whole_and_what_was_left_out(table):
    text = summary_text(
        table.assign(failures=("band", [0, 7])).assign_coords(band=["[red]", "\x1b"])
    )
    assert "=1+1 <script>$\\x$  [red]" in text
    assert "Failures to acquire: 7 in \\x1b" in text
    assert "Synthetic" in text
    assert "Synthetic" not in summary_text(table.assign_attrs(synthetic=0))


def test_what_is_no_result_is_refused(dataset, table):
    with pytest.raises(rsmdask.InputError, match="Expected a result"):
        summarise(dataset)
    with pytest.raises(rsmdask.InputError, match="no band axis"):
        summarise(table.isel(band=0))


def test_figures_that_print_alike_share_a_place():
    places = leaders([[0.5, 0.99991, None, 0.99989, 0.7], [0.1, None, None, None, None]])
    assert places == {(1, 1): 1, (3, 1): 1, (4, 1): 2}


def test_cells_that_are_ahead_of_the_others_are_not_the_only_ones_to_compete(cube):
    midway = cube.isel(band=[0], train=[0]).copy(deep=True)
    midway.accuracy[..., 1:] = np.nan
    midway.accuracy[0, 0, 0] = 0.01
    best = summarise(midway)["rows"][0]["best"]
    assert best["accuracy"] == midway.accuracy.max() and best["repeats"] == 1
