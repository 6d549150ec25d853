"""The commands as processes, with the live page open in a real browser."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

import rsmdask
from rsmdask.report import demo, run_demo, summarise
from tests import rig

expect.set_options(timeout=60_000)

# It finishes train=1 at once, and train=2 only when the test opens its gate.
GATED = """
import os, time
import numpy as np
import rsmdask

class Gated(rsmdask.Method, rsmdask.Matcher):
    version = 1

    def score(self, probes, gallery):
        while len(gallery) > 6 and not os.path.exists("gate"):
            time.sleep(0.05)
        return -np.abs(probes[:, None] - gallery.astype(float)).sum(axis=(2, 3))
"""
COMMAND = [sys.executable, "-m", "rsmdask"]
EVALUATE = ["evaluate", "data.zarr", "out.zarr", "--method", "gated:Gated", "--train", "1,2"]


@pytest.fixture
def folder(tmp_path):
    rsmdask.synth(tmp_path / "data.zarr", palms=6, samples=4, size=16)
    (tmp_path / "gated.py").write_text(GATED)
    return tmp_path


@contextlib.contextmanager
def evaluating(page, folder):
    """The command, once the page that it printed shows half of its figures."""
    log = folder / "log"
    with rig.process(*COMMAND, *EVALUATE, "--workers", 2, log=log, cwd=folder) as command:
        page.goto(rig.wait_until(lambda: re.search(r"Dashboard: (\S+)", log.read_text()))[1])
        expect(page.locator(".state")).to_have_text("Running")
        expect(page.locator("table").first).to_contain_text(re.compile(r"\d\.\d\d\s*unfinished"))
        yield command


def test_a_run_is_stopped_resumed_and_finished_under_its_own_page(page, folder):
    state, tiles = page.locator(".state"), page.locator(".tiles")
    with evaluating(page, folder) as command:
        expect(page.locator("#status")).to_contain_text("Data: data.zarr · Methods: gated:Gated")
        rsmdask.write_report(rsmdask.open_result(folder / "out.zarr"), folder / "midway.html")
        assert "Unfinished: 10 of 20 cells" in (folder / "midway.html").read_text()
        os.killpg(command.pid, signal.SIGINT)
        assert command.wait(60) == 130
    expect(state).to_have_text("Stopped")
    expect(page.locator("#status")).to_contain_text("run the same command again")
    expect(tiles).to_contain_text("0 workers lost")

    with evaluating(page, folder) as command:
        expect(tiles).to_contain_text(re.compile(r"[1-9]\d% work reused"))
        (folder / "gate").touch()
        assert command.wait(60) == 0
    expect(page.locator("#connection")).to_contain_text("rsmdask watch")
    expect(state).to_have_text("Finished")
    accuracy = rsmdask.open_result(folder / "out.zarr").accuracy.sel(train=2).mean()
    expect(page.locator("table").first).to_contain_text(f"{100 * accuracy:.2f}")


def test_suspended_workers_are_a_stall_and_a_killed_command_is_lost(page, folder):
    with rig.process(*COMMAND, "watch", "out.zarr", stdout=subprocess.PIPE, cwd=folder) as watch:
        (other := page.context.new_page()).goto(watch.stdout.readline().decode())
        expect(other.locator(".state")).to_have_text("Waiting")
        with evaluating(page, folder) as command:
            for child in psutil.Process(command.pid).children(recursive=True):
                child.suspend()
            expect(other.locator(".state")).to_have_text("Stalled")
    expect(page.locator(".state")).to_have_text("Lost")
    expect(page.locator("body")).to_contain_text("run the same command again")


def test_the_demo_ends_with_reports_and_says_how_to_watch(cli, tmp_path):
    printed = cli("demo", "--workers", 2, cwd=tmp_path).stdout
    assert printed.endswith("rsmdask watch rsmdask-demo\n") and "rsm-robust" in printed
    cube, table = map(summarise, run_demo(tmp_path / "rsmdask-demo").results.values())  # again
    assert cube["synthetic"] and not table["unfinished"]
    rsm, _, pca, *_ = table["rows"]
    assert rsm["accuracy"] == cube["rows"][0]["paper"]["accuracy"] > pca["accuracy"]


@pytest.mark.parametrize("name", ["report.html", "sweep.html", "figures/accuracy-map.png"])
def test_the_demo_leaves_a_users_file_alone(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(rsmdask.InputError, match="did not write it"):
        run_demo(tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == ["mine"]


def test_the_demo_leaves_a_users_results_alone(tmp_path, monkeypatch):
    def files(folder):
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    monkeypatch.setattr(demo, "_DATA", {"palms": 4, "samples": 6, "size": 32})
    own, other = rsmdask.synth(**demo._DATA), rsmdask.synth(**demo._DATA, seed=1)
    makers = [
        lambda at: rsmdask.sweep(own, L=5, out=at / "sweep.zarr"),
        lambda at: rsmdask.sweep(other, **demo._STUDIES["sweep"], out=at / "sweep.zarr"),
        lambda at: rsmdask.evaluate(own, "pca", out=at / "evaluation.zarr"),
        lambda at: rsmdask.synth(at / "data.zarr", palms=2, samples=2, size=8),
    ]
    for number, make in enumerate(makers):
        make(folder := tmp_path / str(number))
        before = files(folder)
        with pytest.raises(rsmdask.InputError, match=r"\.zarr"):
            run_demo(folder)
        assert files(folder) == before
