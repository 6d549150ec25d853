"""Check that bob.measure and pyeer read our score files, and get our EER and rank-1.

    python scripts/check_exports.py OUT_DIR [--data DATA.zarr] [--method rsm,pca,lrc,compcode]

Each tool is installed with pip into an environment of its own under OUT_DIR, unless it is there.
Without --data, the palms are synthetic.
"""

import argparse
import json
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import xarray as xr

import rsmdask
from rsmdask.report.tables import TextTable

PACKAGES = {
    "bob": ["bob.measure==6.1.1", "bob.bio.base==8.1.1", "scikit-learn<1.6", "setuptools<80"],
    "pyeer": ["pyeer==0.5.6", "setuptools<80"],
}
# Each runs in a folder of score files, and prints [EER, rank-1].
READERS = {
    "bob": """
import os
import bob.measure
from bob.bio.base.score import load

ranking = "bob-ranking.csv" if os.path.exists("bob-ranking.csv") else "bob.csv"
eer = bob.measure.eer(*load.split("bob.csv"))
print([float(eer), float(bob.measure.recognition_rate(load.cmc(ranking)))])
""",
    "pyeer": """
import numpy
from pyeer.cmc_stats import get_cmc_curve, load_scores_from_file
from pyeer.eer_info import get_eer_stats

stats = get_eer_stats(numpy.loadtxt("pyeer-genuine.txt"), numpy.loadtxt("pyeer-impostor.txt"))
ranking = load_scores_from_file("pyeer-ranking.txt", "pyeer-true-pairs.txt")
print([float(stats.eer), float(get_cmc_curve(ranking, 1)[0])])
""",
}


def environment(folder: Path, tool: str) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[tool]], check=True)
    return python


def agrees(cell: xr.Dataset, eer: float, accuracy: float) -> bool:
    """Rank-1 must be equal. For the EER a tool may take the threshold next to ours, which moves it
    by half of one step, and our FMR is condensed to within a thousandth of itself."""
    scores = cell.scores.values[cell.is_probe.values]
    genuine = cell.genuine.values[cell.is_probe.values]
    crossing = np.quantile(genuine, float(cell.eer), method="nearest")
    step = np.mean(genuine == crossing) + np.mean(scores == crossing)
    same_rank = abs(accuracy - float(cell.accuracy)) < 1e-12
    return same_rank and abs(eer - float(cell.eer)) <= (step + eer / 1000) / 2


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", metavar="OUT_DIR", type=Path)
    parser.add_argument("--data", metavar="DATA.zarr")
    parser.add_argument("--palms", type=int, default=100, help="how many to use")
    parser.add_argument("--method", default="rsm,pca,lrc,compcode")
    args = parser.parse_args()

    pythons = {tool: environment(args.out / tool, tool) for tool in PACKAGES}
    dataset = rsmdask.open_dataset(args.data) if args.data else rsmdask.synth(palms=args.palms)
    chosen = dataset.palm.isin(np.unique(dataset.palm)[: args.palms])
    dataset = dataset.isel(sample=chosen.values, band=[0])
    table = rsmdask.evaluate(dataset, args.method.split(","), repeats=1, keep_scores=True)
    written = rsmdask.write_report(table, args.out / "report.html", export=args.out / "exports")
    folders = [Path(path).parent for path in written if path.endswith("/bob.csv")]

    rows = []
    for at, folder in enumerate(folders):
        cell = table.isel(method=at, band=0, train=0, repeat=0)
        found = {"rsmdask": [float(cell.eer), float(cell.accuracy)]}
        for tool, python in pythons.items():
            printed = subprocess.check_output(
                [python, "-W", "ignore", "-c", READERS[tool]], cwd=folder
            )
            found[tool] = json.loads(printed)
        for tool, figures in found.items():
            verdict = "" if tool == "rsmdask" else "yes" if agrees(cell, *figures) else "NO"
            rows.append([cell.method.item(), tool, *(f"{100 * f:.4f}" for f in figures), verdict])
    print(*TextTable(["method", "tool", "EER %", "rank-1 %", "agrees"], rows, 2).lines(), sep="\n")
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
