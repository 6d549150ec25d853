"""Time the textures against scikit-image and SciPy, or compare ways to hand histograms to RSM.

    python scripts/benchmark_textures.py speed [DATA.zarr]
    python scripts/benchmark_textures.py matrices DATA.zarr [--half 1] [--texture lbp]

`speed` runs each side in turn on one thread, and its best time counts. Without a data set it uses
synthetic palms. `matrices` enrols two samples a palm, and prints rank-1 accuracy in %.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from scipy import ndimage
from skimage.exposure import equalize_hist
from skimage.feature import local_binary_pattern

import rsmdask
from rsmdask.imaging import lbp
from rsmdask.imaging.bsif import bsif_codes
from rsmdask.imaging.equalize import equalize
from rsmdask.imaging.filters import learn_filters
from rsmdask.imaging.histograms import block_histograms
from rsmdask.methods.contract import best_per_palm
from rsmdask.methods.textures import BSIF, LBP, SubspaceLBP
from rsmdask.threads import one_blas_thread

IMAGES, ROUNDS = 200, 3
CELLS = ((8, 10, 500), (40, 15, 50))


def plain_histograms(codes: np.ndarray, bins: int) -> list[np.ndarray]:
    row_edges, col_edges = (np.arange(1, 4) * side // 4 for side in codes.shape)
    blocks = (
        block for strip in np.vsplit(codes, row_edges) for block in np.hsplit(strip, col_edges)
    )
    return [np.bincount(block.ravel(), minlength=bins) for block in blocks]


def plain_lbp(image: np.ndarray) -> list[np.ndarray]:
    codes = local_binary_pattern(image, 16, 4, "nri_uniform")
    return plain_histograms(codes.astype(np.intp), lbp.BINS)


def plain_bsif(image: np.ndarray, filters: np.ndarray) -> list[np.ndarray]:
    codes = np.zeros(image.shape, np.intp)
    for weights in np.moveaxis(filters, 2, 0):
        codes = 2 * codes + (ndimage.correlate(image, weights, float, mode="wrap") > 0)
    return plain_histograms(codes, 256)


def race(name: str, ours: Callable, theirs: Callable, images: np.ndarray) -> None:
    sides = (lambda: ours(images), lambda: np.array([theirs(image) for image in images]))
    same = np.isclose(*(side() for side in sides), rtol=0, atol=1e-7).mean()
    seconds = np.empty((ROUNDS, len(sides)))
    for turn, side in np.ndindex(seconds.shape):
        start = time.perf_counter()
        sides[side]()
        seconds[turn, side] = time.perf_counter() - start
    fast, slow = seconds.min(axis=0) / len(images) * 1e3
    print(f"{name:<16} {fast:.3f} ms against {slow:.3f}: {slow / fast:.1f}x, {same:.3%} the same")


def speed(dataset: xr.Dataset) -> None:
    images = dataset.image[:IMAGES, 0].values
    filters = learn_filters(images, seed=0)
    print(f"One of {len(images)} images of {images.shape[1]}x{images.shape[2]}:")
    race("equalisation", equalize, equalize_hist, images)
    race(
        "LBP histograms",
        lambda x: block_histograms(lbp.lbp_codes(x, 4), lbp.BINS),
        plain_lbp,
        images,
    )
    race(
        "BSIF histograms",
        lambda x: block_histograms(bsif_codes(x, filters), 256),
        partial(plain_bsif, filters=filters),
        images,
    )


def runs_of(length: int, roots: np.ndarray) -> np.ndarray:
    """(sample, block, bin) as (sample, run, bin of the run)."""
    padded = np.pad(roots, ((0, 0), (0, 0), (0, -roots.shape[2] % length)))
    return padded.reshape(len(roots), -1, length)


MATRICES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a row is a block": lambda roots: roots,
    "a row is 128 bins": partial(runs_of, 128),
    "a column is 64 bins": lambda roots: runs_of(64, roots).mT,
    "a column is 32 bins (built in)": SubspaceLBP().arrange,
    "the same, without roots": lambda roots: SubspaceLBP().arrange(roots**2),
}


def matrices(dataset: xr.Dataset, texture: str) -> None:
    images = dataset.image[:, 0].values
    palms = np.unique(dataset.palm.values, return_inverse=True)[1]
    firsts = np.array([np.flatnonzero(palms == palm)[:2] for palm in range(palms.max() + 1)])
    enrolled = np.isin(np.arange(len(palms)), firsts)
    method = {"lbp": LBP, "bsif": BSIF}[texture]()
    method = method.adapt(images[firsts[: method.adapts_to, 0]], seed=0)
    roots = method.prepare(images)

    print(f"{texture}, {len(firsts)} palms; RSM at (N, m, L) = {', '.join(map(str, CELLS))}")
    scores = best_per_palm(method.score(roots[~enrolled], roots[enrolled]), palms[enrolled])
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
    parser.add_argument("what", choices=["speed", "matrices"])
    parser.add_argument("data", nargs="?", metavar="DATA.zarr")
    parser.add_argument("--half", type=int, choices=[1, 2], help="only this half of the palms")
    parser.add_argument("--texture", choices=["lbp", "bsif"], help="default: both")
    args = parser.parse_args()
    dataset = rsmdask.open_dataset(args.data) if args.data else rsmdask.synth(palms=40, samples=5)
    if args.half:
        half = np.array_split(np.unique(dataset.palm.values), 2)[args.half - 1]
        dataset = dataset.isel(sample=np.isin(dataset.palm.values, half))
    with one_blas_thread():
        if args.what == "speed":
            speed(dataset)
        else:
            for texture in [args.texture] if args.texture else ["lbp", "bsif"]:
                matrices(dataset, texture)


if __name__ == "__main__":
    main()
