"""rsm-robust's rank-1 accuracy and EER.

    python scripts/robust_accuracy.py accuracy NIR.zarr TONGJI.zarr
    python scripts/robust_accuracy.py verification TONGJI.zarr

The defaults were chosen on the first half of each set's palms, so figures are given for the
second half alone, and for all.
"""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import xarray as xr
from robust_ingredients import eer

import rsmdask
from rsmdask.methods.contract import Draw, best_per_palm
from rsmdask.methods.robust.method import RobustRSM


def parts(dataset: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    palms = np.unique(dataset.palm.values)
    later = np.isin(dataset.palm.values, palms[len(palms) // 2 :])
    yield "second half", dataset.isel(sample=later)
    yield "all", dataset


def accuracy(datasets: Mapping[str, xr.Dataset]) -> None:
    """Rank-1 and EER at train=2, through `evaluate`."""
    for name, dataset in datasets.items():
        trials = [(part, data, {}) for part, data in parts(dataset)]
        trials.append(("all, unseen", dataset, {"protocol": "unseen", "repeats": 3}))
        for other in datasets.keys() - {name}:
            trials.append((f"all, fitted on {other}", dataset, {"fit_on": datasets[other]}))
        for part, data, options in trials:
            table = rsmdask.evaluate(data, "rsm-robust", **{"repeats": 1, **options})
            right, eer = 100 * float(table.accuracy.mean()), 100 * float(table.eer.mean())
            print(f"{name}, {part}: rank-1 {right:.3f}%, EER {eer:.4f}%", flush=True)


def verification(datasets: Mapping[str, xr.Dataset]) -> None:
    """All of the first capture session against all of the second."""
    method = RobustRSM()
    for name, dataset in datasets.items():
        for part, data in parts(dataset):
            prepared = method.prepare(data.image.values[:, 0])
            owners = np.unique(data.palm.values, return_inverse=True)[1]
            enrolled = data.session.values == min(data.session.values)
            palms, truth = owners[enrolled], owners[~enrolled]
            matcher = method.fit(prepared[enrolled], palms, Draw())
            gallery, probes = (matcher.encode(prepared[side]) for side in (enrolled, ~enrolled))
            errors = np.count_nonzero(matcher.decide(probes, gallery, palms).winners != truth)
            scores = matcher.score(probes, gallery)
            by_palm = eer(best_per_palm(scores, palms), truth[:, None] == np.unique(palms))
            by_pair = eer(scores, truth[:, None] == palms)
            print(
                f"{name}, {part}: {errors} errors in {len(truth)}; "
                f"EER {by_palm:.4f}% against palms, {by_pair:.4f}% over image pairs",
                flush=True,
            )


def main() -> None:
    benchmarks = {run.__name__: run for run in (accuracy, verification)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("datasets", nargs="+", type=Path)
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark]({p.stem: rsmdask.open_dataset(p) for p in arguments.datasets})


if __name__ == "__main__":
    main()
