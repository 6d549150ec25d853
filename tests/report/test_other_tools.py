"""bob.measure and pyeer read our score files, and get our EER and rank-1.

They need older libraries than rsmdask does, so they run in an environment of their own.
"""

import json
import os
import subprocess

import numpy as np
import pytest

import rsmdask

PACKAGES = "bob.measure==6.1.1 bob.bio.base==8.1.1 pyeer==0.5.6 'scikit-learn<1.6' 'setuptools<80'"
PYTHON = os.environ.get("RSMDASK_BOB_PYTHON")
# It runs in a folder of score files, and prints each tool's [EER, rank-1].
READER = """
import json, os
import bob.measure, numpy
from bob.bio.base.score import load
from pyeer.cmc_stats import get_cmc_curve, load_scores_from_file
from pyeer.eer_info import get_eer_stats

ranking = load.cmc("bob-ranking.csv" if os.path.exists("bob-ranking.csv") else "bob.csv")
by_bob = bob.measure.eer(*load.split("bob.csv")), bob.measure.recognition_rate(ranking)
stats = get_eer_stats(numpy.loadtxt("pyeer-genuine.txt"), numpy.loadtxt("pyeer-impostor.txt"))
ranking = load_scores_from_file("pyeer-ranking.txt", "pyeer-true-pairs.txt")
print(json.dumps([by_bob, (stats.eer, get_cmc_curve(ranking, 1)[0])], default=float))
"""


@pytest.mark.skipif(not PYTHON, reason=f"set RSMDASK_BOB_PYTHON to a Python with {PACKAGES}")
@pytest.mark.parametrize("method", ["rsm", "pca", "lrc", "compcode"])
def test_they_agree_on_real_palms(method, nir, tmp_path):
    table = rsmdask.evaluate(nir.isel(sample=slice(1200)), method, repeats=1, keep_scores=True)
    rsmdask.write_report(table, tmp_path / "report.html", export=tmp_path / "export")
    (file,) = tmp_path.rglob("bob.csv")
    printed = subprocess.check_output([PYTHON, "-W", "ignore", "-c", READER], cwd=file.parent)

    # A tool may take the threshold next to ours, which moves the EER by half of one step, and our
    # FMR is condensed to within a thousandth of itself.
    cell = table.isel(method=0, band=0, train=0, repeat=0)
    scores, genuine = (cell[name].values[cell.is_probe.values] for name in ("scores", "genuine"))
    crossing = np.quantile(genuine, float(cell.eer), method="nearest")
    step = np.mean(genuine == crossing) + np.mean(scores == crossing)
    for eer, accuracy in json.loads(printed):
        assert accuracy == pytest.approx(float(cell.accuracy), abs=1e-12)
        assert eer == pytest.approx(float(cell.eer), abs=(step + eer / 1000) / 2)
