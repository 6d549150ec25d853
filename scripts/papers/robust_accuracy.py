"""rsm-robust's rank-1 accuracy and EER.

    python scripts/papers/robust_accuracy.py accuracy NIR.zarr TONGJI.zarr
    python scripts/papers/robust_accuracy.py verification TONGJI.zarr
    python scripts/papers/robust_accuracy.py ingredients NIR.zarr TONGJI.zarr

The defaults were chosen on the first half of each set's palms, so figures are given for the
second half alone, and for all.
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

import rsmdask
from rsmdask.methods import RSM, Draw, Method, RobustRSM

BARE = RobustRSM(size=32, contrast=False, whiten=False, tiers=0, steps=0)
INGREDIENTS = {
    "+ local contrast": {"contrast": True},
    "+ small shifts": {"tiers": 1},
    "+ alignment": {"steps": RobustRSM.steps},
    "+ rotations and scales": {"tiers": 2},
    "+ far poses": {"tiers": RobustRSM.tiers},
    "+ whitening": {"whiten": True},
    f"+ size {RobustRSM.size}: `rsm-robust`": {"size": RobustRSM.size},
}


def parts(dataset: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    palms = np.unique(dataset.palm.values)
    later = np.isin(dataset.palm.values, palms[len(palms) // 2 :])
    yield "second half", dataset.isel(sample=later)
    yield "all", dataset


def accuracy(datasets: Mapping[str, xr.Dataset]) -> None:
    """Rank-1 and EER at train=2."""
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
    for name, dataset in datasets.items():
        for part, data in parts(dataset):
            table = rsmdask.evaluate(data, "rsm-robust", protocol="session", train="all", repeats=1)
            print(
                f"{name}, {part}: {table.errors.item():.0f} errors in {table.probes.item():.0f}; "
                f"EER {table.eer.item():.4%} against palms, {table.pair_eer.item():.4%} over pairs",
                flush=True,
            )


def ingredients(datasets: Mapping[str, xr.Dataset]) -> None:
    """The errors at train=2 as each part is added, and the EER of a third of the last set."""
    methods: dict[str, Method] = {"`rsm`": RSM()}
    methods["shortlist and vote alone, at size 32"] = method = BARE
    for name, change in INGREDIENTS.items():
        methods[name] = method = replace(method, **change)
    columns = {}
    for name, dataset in datasets.items():
        columns |= {name: dataset, f"{name}, loose": loosened(dataset)}
    enrolled = is_enrolled(dataset)
    thinned = dataset.isel(sample=enrolled | (np.cumsum(~enrolled) % 3 == 1))

    def show(name: str, errors: Iterable[float], eer: float) -> None:
        print(f"| {name} |", *(f"{count:,.0f} |" for count in errors), f"{eer:.3f} |", flush=True)

    print("| |", " | ".join(columns), "| EER % |\n" + "|---" * (len(columns) + 2) + "|")
    for name, method in methods.items():
        cubes = (rsmdask.sweep(data, method=method, repeats=1) for data in columns.values())
        eer = 100 * rsmdask.evaluate(thinned, method, repeats=1).pair_eer.item()
        show(name, [(1 - cube.accuracy.item()) * cube.probes.item() for cube in cubes], eer)
    errors = map(errors_without_vote, columns.values())
    show("the same, with the best score in place of the vote", errors, eer)


def is_enrolled(dataset: xr.Dataset) -> np.ndarray:
    palms = dataset.palm.to_series()
    return palms.groupby(palms).cumcount().to_numpy() < 2


def errors_without_vote(dataset: xr.Dataset) -> int:
    method, enrolled = RobustRSM(), is_enrolled(dataset)
    prepared = method.prepare(dataset.image.values[:, 0])
    palms = np.unique(dataset.palm.values, return_inverse=True)[1]
    matcher = method.fit(prepared[enrolled], palms[enrolled], Draw())
    templates = matcher.encode(prepared)
    finalists = matcher.search(templates[~enrolled], templates[enrolled], palms[enrolled])
    return np.count_nonzero(palms[enrolled][finalists.samples[:, 0]] != palms[~enrolled])


def loosened(dataset: xr.Dataset) -> xr.Dataset:
    """Three quarters of each ROI, off centre by up to a sixth of the new side on each axis."""
    random, order = np.random.default_rng(0), np.argsort(~is_enrolled(dataset), kind="stable")

    def crop(image: np.ndarray) -> np.ndarray:
        rows, cols = image.shape
        top, left = random.integers(0, [rows // 4 + 1, cols // 4 + 1])
        return image[top : top + rows - rows // 4, left : left + cols - cols // 4]

    crops = np.stack([crop(image) for image in dataset.image.values[order, 0]])
    return rsmdask.from_arrays(crops, dataset.palm.values[order])


def main() -> None:
    experiments = {run.__name__: run for run in (accuracy, verification, ingredients)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("datasets", nargs="+", type=Path)
    args = parser.parse_args()
    experiments[args.experiment]({path.stem: rsmdask.open_dataset(path) for path in args.datasets})


if __name__ == "__main__":
    main()
