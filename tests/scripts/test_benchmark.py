import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


def test_a_row_that_fails_is_named_and_the_others_still_run(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(SCRIPTS)
    timing = import_module("benchmarks.timing")

    def rows(given, folder):
        yield timing.Row("broken", lambda: 1 / 0, {"peer": list})
        ours, theirs = (
            timing.Timed(0.002, np.array([1, 2])),
            timing.Timed(3, np.array([1, 0]), True),
        )
        yield timing.Row("sound", lambda: ours, {"peer": lambda: theirs})

    timer = timing.Timer(time.perf_counter)
    table = timer.table(timing.Feature("some", rows), [timing.Input("small", tmp_path)])
    assert table.splitlines()[2:] == ["| sound | 2 ms | peer | ~3 s | 1,500 | 1 of 2 |"]
    assert timer.failures == ["some on small, broken"]


def test_the_peers_of_rsm_give_its_answers():
    pytest.importorskip("faiss", reason="install the benchmark extra")
    command = [sys.executable, SCRIPTS / "benchmark.py", "rsm", "--input", "small"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.count("| 200 of 200 |") == 2
