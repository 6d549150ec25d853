import csv
import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import rsmdask
from rsmdask import Gallery, InputError
from rsmdask.cli import app


def run(*args, status=0):
    """In this process, which spares the imports. Errors come as exceptions."""
    done = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def test_wide_characters_keep_the_columns_in_line(gallery, palms, tmp_path):
    probes = [save(palms[0, 0], tmp_path / name) for name in ("左手.png", "left.png")]
    _, wide, plain = run("gallery", "identify", gallery.path, *probes, "--top", 1).splitlines()
    assert wide.replace("左手", "left") == plain


def test_from_creation_to_removal(palms, tmp_path):
    for palm, sample in np.ndindex(12, 3):
        save(palms[palm, sample], tmp_path / "first" / f"p{palm}" / f"{sample}.png")
    run_on, data = tmp_path / "g", tmp_path / "data.zarr"
    rsmdask.ingest(tmp_path / "first", data)
    assert "Palms     12" in run("gallery", "create", run_on, data, "-L", 20)

    save(palms[20, 0], tmp_path / "one" / "=ann" / "1.png")
    assert "1 sample, with 1 new palm" in run("gallery", "enroll", run_on, tmp_path / "one")
    loose = [save(palms[21, sample], tmp_path / "loose" / f"{sample}.bmp") for sample in (0, 1)]
    assert "2 samples" in run("gallery", "enroll", run_on, *loose, "--palm", "0021")
    again = json.loads(run("gallery", "enroll", run_on, tmp_path / "first", data, "--json"))
    assert (again["samples"], again["repeated"]) == (0, 72)
    for mistake, message in (
        ([loose[0]], "--palm"),
        ([tmp_path / "loose"], "--palm ID"),
        ([data, "--palm", "x"], "their own labels"),
    ):
        with pytest.raises(InputError, match=message):
            run("gallery", "enroll", run_on, *mistake)

    shown = [palms[20, 1], palms[21, 2], palms[50, 0], palms[0, 0] * 0]
    for number, image in enumerate(shown):
        save(image, tmp_path / "probes" / f"{number}.png")
    asking = ("gallery", "identify", run_on, tmp_path / "probes", "--top", 2)
    probes = json.loads(run(*asking, "--json"))["probes"]
    assert [probe["palm"] for probe in probes] == ["=ann", "0021", None, None]
    expected = Gallery.open(run_on).identify(shown[:3], top=2).score.values.tolist()
    assert [[c["score"] for c in probe["candidates"]] for probe in probes] == [*expected, []]
    rows = list(csv.DictReader(io.StringIO(run(*asking, "--csv"))))
    assert [row["candidate"] for row in rows if row["accepted"] == "True"] == ["'=ann", "0021"]
    table = run(*asking)
    assert "accepted 0021" in table and "unknown (blank)" in table

    assert "2 palms with 5 samples" in run("gallery", "remove", run_on, "0021", "p3")
    assert "L=30" in run("gallery", "refit", run_on, data, "-L", 30)
    assert json.loads(run("info", run_on, "--json"))["palms"] == 12


def test_the_status_of_verify(gallery, palms, tmp_path, cli):
    image = save(palms[7, 1], tmp_path / "probe.png")
    assert cli("gallery", "verify", gallery.path, "0007", image).stdout.startswith("Match")
    assert "no palm '7'" in cli("gallery", "verify", gallery.path, "7", image, status=2).stderr
    other = run("gallery", "verify", gallery.path, "0008", image, "--json", status=1)
    assert json.loads(other)["accepted"] is False


def test_whole_hands_are_cut_as_ingest_cut_them(real_data, gallery, tmp_path):
    with zipfile.ZipFile(real_data / "polyu-ms-nir-hands-20.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith((".jpg", ".bmp")))
        archive.extractall(tmp_path / "hands", names[:48:3])
    dataset = rsmdask.ingest(tmp_path / "hands", tmp_path / "data.zarr", roi=True)
    hands = Gallery.create(tmp_path / "of hands", dataset)
    assert hands.enroll(tmp_path / "hands").repeated == 16
    whole = np.asarray(Image.open(tmp_path / "hands" / names[0]).convert("L"))
    found = hands.identify([whole, whole * 0])
    assert found.score[0, 0] > 0.99
    assert found.accepted.values.tolist() == [True, False]
    assert found.failure.values[1].startswith("no ROI")
    assert "whole hand" in gallery.identify(tmp_path / "hands" / names[0]).failure.item()


def test_looking_after_a_gallery(gallery, palms, tmp_path):
    left, right = (
        [save(palms[p, s], tmp_path / f"{p}-{s}.png") for s in range(3)] for p in (50, 51)
    )
    run("gallery", "enroll", gallery.path, *left[:2], "--palm", "l", "--meta", "person=Zoë")
    run("gallery", "enroll", gallery.path, right[0], "--palm", "r", "--meta", "badge=007")
    both = ("gallery", "identify", gallery.path, left[2], right[2], "--together")
    assert "unknown (the images match different palms" in run(*both)
    assert (
        run("gallery", "metadata", gallery.path, "r", "person=Zoë")
        == '{"badge": "007", "person": "Zoë"}\n'
    )
    assert (
        run("gallery", "metadata", gallery.path, "r", "--unset", "badge") == '{"person": "Zoë"}\n'
    )
    (found,) = json.loads(run(*both, "--json"))["probes"]
    assert (found["accepted"], found["person"]) == (True, "Zoë")
    run("gallery", "verify", gallery.path, "l", *right[1:], status=1)
    run("gallery", "verify", gallery.path, "l", *right[1:], "--also", "r")

    run("gallery", "rename", gallery.path, "l", "left")
    _, first, second = map(str.split, run("gallery", "list", gallery.path, "left").splitlines())
    run("gallery", "remove", gallery.path, "left", "--sample", first[1])
    assert run("gallery", "list", gallery.path).splitlines()[-2].split() == [
        "left",
        "1",
        *second[2:],
        '{"person":',
        '"Zoë"}',
    ]
    listed = json.loads(run("gallery", "list", gallery.path, "--json"))["palms"][-2]
    assert listed["samples"] == [{"id": second[1], "quality": float(second[2]), "date": second[3]}]


def test_a_test_prints_its_rates_and_writes_a_report(gallery, palms, tmp_path):
    gallery.rename("0003", "<b>")
    for palm, name in {0: "0000", 1: "0001", 3: "0002", 50: "visitor"}.items():
        save(palms[palm, 4], tmp_path / "probes" / name / "1.png")
    strangers = save(palms[51, 0], tmp_path / "strangers" / "a.png").parent
    asking = ("gallery", "test", gallery.path, tmp_path / "probes", "--strangers", strangers)
    printed = " ".join(run(*asking, "--report", tmp_path / "test.html").split())
    assert "Misses (FNIR) 1 3 33.33" in printed and "False accepts (FPIR) 0 2 0.00" in printed
    page = (tmp_path / "test.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<svg" in page
    assert json.loads(run(*asking, "--json"))["enrolments"][0]["palm"] == "0002"
    only = run(
        "gallery",
        "test",
        gallery.path,
        "--strangers",
        strangers,
        "--report",
        tmp_path / "test.html",
    )
    assert "Misses (FNIR) 0 0 -" in " ".join(only.split())
