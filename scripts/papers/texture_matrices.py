"""Compare ways to hand histograms to RSM: rank-1 accuracy in %, with two samples a palm enrolled.

python scripts/papers/texture_matrices.py DATA.zarr [--half 1] [--texture lbp]
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

import rsmdask
from rsmdask.methods import load_method

CELLS = ((8, 10, 500), (40, 15, 50))
BUILT_IN = load_method("rsm-lbp").method.arrange


def runs_of(length: int, roots: np.ndarray) -> np.ndarray:
    """(sample, block, bin) as (sample, run, bin of the run)."""
    padded = np.pad(roots, ((0, 0), (0, 0), (0, -roots.shape[2] % length)))
    return padded.reshape(len(roots), -1, length)


MATRICES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a row is a block": lambda roots: roots,
    "a row is 128 bins": partial(runs_of, 128),
    "a column is 64 bins": lambda roots: runs_of(64, roots).mT,
    "a column is 32 bins (built in)": BUILT_IN,
    "the same, without roots": lambda roots: BUILT_IN(roots**2),
}


def matrices(dataset: xr.Dataset, texture: str) -> None:
    images = dataset.image[:, 0].values
    palms = np.unique(dataset.palm.values, return_inverse=True)[1]
    firsts = np.array([np.flatnonzero(palms == palm)[:2] for palm in range(palms.max() + 1)])
    enrolled = np.isin(np.arange(len(palms)), firsts)
    method = load_method(texture).method
    method = method.adapt(images[firsts[: method.adapts_to, 0]], seed=0)
    roots = method.prepare(images)

    print(f"{texture}, {len(firsts)} palms; RSM at (N, m, L) = {', '.join(map(str, CELLS))}")
    scores = method.score_palms(roots[~enrolled], roots[enrolled], palms[enrolled])
    print(f"{'1-NN':<32} {100 * np.mean(scores.argmax(axis=1) == palms[~enrolled]):.2f}")
    for name, arrange in MATRICES.items():
        matrix = arrange(roots)
        fitted = (rsmdask.RSMClassifier(*c).fit(matrix[enrolled], palms[enrolled]) for c in CELLS)
        accuracies = (each.score(matrix[~enrolled], palms[~enrolled]) for each in fitted)
        print(f"{name:<32}", *(f"{100 * accuracy:.2f}" for accuracy in accuracies), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", metavar="DATA.zarr")
    parser.add_argument("--half", type=int, choices=[1, 2], help="only this half of the palms")
    parser.add_argument("--texture", choices=["lbp", "bsif"], help="default: both")
    args = parser.parse_args()
    dataset = rsmdask.open_dataset(args.data)
    if args.half:
        half = np.array_split(np.unique(dataset.palm.values), 2)[args.half - 1]
        dataset = dataset.isel(sample=np.isin(dataset.palm.values, half))
    for texture in [args.texture] if args.texture else ["lbp", "bsif"]:
        matrices(dataset, texture)


if __name__ == "__main__":
    main()
