import csv
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

import rsmdask
from rsmdask.report import summarise
from rsmdask.report.folder import ExportFolder
from rsmdask.report.latex import latex_tables, latex_text
from rsmdask.report.notes import notes
from rsmdask.report.sections import sections_of


def test_no_csv_cell_is_a_formula_or_a_missing_name(exported, dataset):
    for file in exported.rglob("*.csv"):
        with file.open(encoding="utf-8", newline="") as text:
            assert not [cell for row in csv.reader(text) for cell in row if cell.startswith("=")]
    palms = set(pd.read_csv(exported / "misidentified.csv").palm)
    assert {"<b>", "'=1+1", "a_b%", "$x$", "'NA", 'a,"b"', "掌\u3000纹"} < palms and len(
        palms
    ) == 10


def test_the_csv_files_hold_the_results_numbers(exported, table):
    def read(name):
        return pd.read_csv(exported / name)

    np.testing.assert_allclose(read("repeats.csv").eer, table.eer.values.ravel())
    np.testing.assert_allclose(read("det.csv").fnmr, table.fnmr.mean("repeat").values.ravel())
    means = table.accuracy.mean("repeat").transpose("band", "train", "method")
    np.testing.assert_allclose(read("summary.csv").accuracy, means.values.ravel())
    misses = read("misidentified.csv")
    assert len(misses) == table.errors.sum() and (misses.palm != misses.predicted).all()


@pytest.mark.parametrize("method", ["rsm", "lrc"])
def test_score_files_give_our_eer_and_rank_one(exported, table, method):
    cell = table.sel({"method": method, "band": "_a_b%", "train": 2, "repeat": 0})
    folder = exported / "scores" / method / "_a_b_" / "train-2"
    bob = pd.read_csv(folder / "bob.csv")
    is_genuine = bob.probe_subject_id == bob.bio_ref_subject_id
    np.testing.assert_array_equal(bob.score.astype("f4"), cell.scores[cell.is_probe].values.ravel())
    fmr, matched, _ = roc_curve(is_genuine, bob.score, drop_intermediate=False)
    closest = np.abs(fmr + matched - 1).argmin()
    assert (fmr + 1 - matched)[closest] / 2 == pytest.approx(float(cell.eer))
    for name, rows in {"genuine": is_genuine, "impostor": ~is_genuine}.items():
        np.testing.assert_allclose(np.loadtxt(folder / f"pyeer-{name}.txt"), bob.score[rows])

    ranking = pd.read_csv(folder / ("bob-ranking.csv" if method == "rsm" else "bob.csv"))
    assert is_genuine[ranking.groupby("probe_template_id").score.idxmax()].mean() == cell.accuracy
    listed = np.loadtxt(folder / "pyeer-ranking.txt").reshape(60, 10, 3)
    own = np.loadtxt(folder / "pyeer-true-pairs.txt")[:, 1:]
    ranks = 1 + (listed[..., 1] == own).argmax(axis=1)
    np.testing.assert_array_equal(ranks, cell.true_rank[cell.is_probe])


def test_figures_are_vector_files(exported):
    assert ElementTree.parse(exported / "figures" / "det.svg").getroot().tag.endswith("svg")
    assert (exported / "figures" / "det.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_in_latex(exported):
    tables = (exported / "tables.tex").read_text()
    assert r"\_a\_b\%" in tables and r"\textless{}i\textgreater{}\$x\$" in tables
    assert tables.count(r"\textbf{") >= 3 and r"\underline{" in tables
    assert latex_text("\\input{x} [a]--b-c") == r"\textbackslash{}input\{x\} {[}a{]}-{}-b-c"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="put pdflatex on PATH")
def test_tables_and_figures_fit_a_two_column_paper_and_have_labels(table, tmp_path):
    names = ["embeddings(file=/a/long/path/to/MOBILE_WWW_NETWORK.npy)", "rsm(N=4)", "\\x_[1]"]
    wide = table.isel(band=[0] * 7).assign_coords(band=[f"Band {n}" for n in range(7)])
    wide = wide.assign_coords(method=names, rival=names).drop_vars("scores")
    rsmdask.write_report(wide.isel(band=[0, 1]), tmp_path / "a.html", export=tmp_path)
    summary = summarise(wide)
    tables = [table for section in sections_of(wide, summary) for table in section.tables]
    (tmp_path / "tables.tex").write_bytes(latex_tables(tables, notes(summary)))
    (tmp_path / "a.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{graphicx}\begin{document}"
        r"\input{tables}\clearpage\input{figures}"
        r"\noindent\includegraphics{figures/cmc.pdf}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-draftmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-600:]
    assert not re.findall(r"Overfull.*|Float too large.*", done.stdout)
    labels = re.findall(r"\\newlabel\{(.*?)\}", (tmp_path / "a.aux").read_text())
    floats = sum(
        (tmp_path / f"{n}.tex").read_text().count(r"\caption") for n in ("tables", "figures")
    )
    assert len(set(labels)) == floats and {"tab:accuracy-train-2", "fig:cmc-2"} < set(labels)


def test_a_sweep_exports_every_cell(cube, tmp_path):
    small = cube.isel(band=[0], train=[0])
    rsmdask.write_report(small, tmp_path / "sweep.html", export=tmp_path)
    cells = pd.read_csv(tmp_path / "accuracy.csv")
    np.testing.assert_allclose(cells.accuracy, small.accuracy.mean("repeat").values.ravel())
    assert pd.read_csv(tmp_path / "summary.csv").best_chosen_on_probes.all()
    assert "chosen on the probes" in (tmp_path / "tables.tex").read_text()


def test_only_files_that_are_still_ours_are_replaced_or_removed(tmp_path):
    def export(**contents):
        files = {name: content.encode for name, content in contents.items()}
        ExportFolder.at(tmp_path, files).write(files)

    def held():
        return {file.name: file.read_text() for file in tmp_path.glob("?")}

    (tmp_path / "u").write_text("mine")
    export(a="1", b="1", c="1")
    (tmp_path / "c").write_text("edited")
    for name in "uc":
        with pytest.raises(rsmdask.InputError, match="edited, or rsmdask did not write"):
            export(a="2", **{name: "2"})
    assert held() == {"u": "mine", "a": "1", "b": "1", "c": "edited"}
    export(a="2")
    assert held() == {"u": "mine", "a": "2", "c": "edited"}
