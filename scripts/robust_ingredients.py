"""What each ingredient of rsm-robust adds: errors, and the time of fit + predict on one core.

    python scripts/robust_ingredients.py NIR.zarr TONGJI.zarr

The first two samples of each palm are enrolled. Each data set is run as it is and as loose crops;
the time is the first one's, and the EER the last one's.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from sklearn.metrics import roc_curve
from threadpoolctl import threadpool_limits

import rsmdask
from rsmdask.labels import place_in_palm
from rsmdask.methods.contract import Draw, Method
from rsmdask.methods.robust.method import RobustRSM
from rsmdask.methods.rsm.method import RSM

BARE = RobustRSM(size=32, contrast=False, whiten=False, tiers=0, steps=0)
INGREDIENTS = {
    "+ local contrast": {"contrast": True},
    "+ small shifts": {"tiers": 1},
    "+ alignment": {"steps": RobustRSM.steps},
    "+ rotations and scales": {"tiers": 2},
    "+ far poses": {"tiers": 3},
    "+ whitening": {"whiten": True},
    f"+ size {RobustRSM.size}: `rsm-robust`": {"size": RobustRSM.size},
}


class Task(NamedTuple):
    """ROIs, and their palms numbered from 0."""

    gallery: np.ndarray
    palms: np.ndarray
    probes: np.ndarray
    truth: np.ndarray

    @classmethod
    def first(cls, dataset: xr.Dataset, train: int = 2) -> "Task":
        images = dataset.image.values[:, 0]
        palms = np.unique(dataset.palm.values, return_inverse=True)[1]
        enrolled = place_in_palm(palms) < train
        return cls(images[enrolled], palms[enrolled], images[~enrolled], palms[~enrolled])

    def loosened(self) -> "Task":
        """Three quarters of each ROI, off centre by up to a sixth of the new side on each axis."""
        random = np.random.default_rng(0)

        def crop(image: np.ndarray) -> np.ndarray:
            rows, cols = image.shape
            top, left = random.integers(0, [rows // 4 + 1, cols // 4 + 1])
            return image[top : top + rows - rows // 4, left : left + cols - cols // 4]

        gallery, probes = (np.stack(list(map(crop, x))) for x in (self.gallery, self.probes))
        return self._replace(gallery=gallery, probes=probes)


def predict(method: Method, task: Task) -> np.ndarray:
    """Prepare, fit, enrol and identify."""
    gallery, probes = method.prepare(task.gallery), method.prepare(task.probes)
    matcher = method.fit(gallery, task.palms, Draw())
    decision = matcher.decide(matcher.encode(probes), matcher.encode(gallery), task.palms)
    assert decision is not None
    return decision.winners


def predict_without_vote(method: RobustRSM, task: Task) -> np.ndarray:
    gallery, probes = method.prepare(task.gallery), method.prepare(task.probes)
    matcher = method.fit(gallery, task.palms, Draw())
    finalists = matcher.search(matcher.encode(probes), matcher.encode(gallery), task.palms)
    return task.palms[finalists.samples[:, 0]]


def eer(scores: np.ndarray, genuine: np.ndarray) -> float:
    """In %: the mean of FMR and FNMR at the threshold where they are closest."""
    fmr, matched, _ = roc_curve(genuine.ravel(), scores.ravel(), drop_intermediate=False)
    closest = np.abs(fmr - (1 - matched)).argmin()
    return 100 * (fmr + 1 - matched)[closest] / 2


def pair_eer(method: Method, task: Task) -> float:
    """Over the image pairs of every third probe."""
    gallery, probes = method.prepare(task.gallery), method.prepare(task.probes[::3])
    matcher = method.fit(gallery, task.palms, Draw())
    scores = matcher.score(matcher.encode(probes), matcher.encode(gallery))
    return eer(scores, task.truth[::3, None] == task.palms)


def rows() -> Iterator[tuple]:
    yield "`rsm`", predict, RSM()
    yield "shortlist and vote alone, at size 32", predict, (method := BARE)
    for name, change in INGREDIENTS.items():
        yield name, predict, (method := replace(method, **change))
    yield "the same, with the best score in place of the vote", predict_without_vote, method


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    tasks = {}
    for path in parser.parse_args().datasets:
        task = Task.first(rsmdask.open_dataset(path))
        tasks |= {path.stem: task, f"{path.stem}, loose": task.loosened()}
    timed, verified = next(iter(tasks.values())), list(tasks.values())[-2]
    few = timed._replace(probes=timed.probes[:64])

    heads = [f"{name} (of {len(task.truth):,})" for name, task in tasks.items()]
    print("| |", " | ".join(heads), "| EER % | seconds |\n" + "|---" * (len(tasks) + 3) + "|")
    with threadpool_limits(1):
        for name, run, method in rows():
            run(method, few)  # loads the compiled code
            errors, seconds = [], []
            for task in tasks.values():
                started = time.process_time()
                errors.append(f"{np.count_nonzero(run(method, task) != task.truth):,}")
                seconds.append(time.process_time() - started)
            cells = [name, *errors, f"{pair_eer(method, verified):.3f}", f"{seconds[0]:.2f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
