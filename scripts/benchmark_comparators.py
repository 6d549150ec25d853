"""Time the codes' matching against NumPy, and the paper's whole table against its RSM on FAISS.

    python scripts/benchmark_comparators.py DATA.zarr [--only matching|table]

The first two samples of each palm are enrolled. Matching runs on one core, and each side's best
time counts. The table has every core that the process may use, and so has FAISS, as one run on
each core at once.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import numpy_codes
import xarray as xr
from peers import faiss_nearest, peer_rsm
from threadpoolctl import threadpool_limits

import rsmdask
from rsmdask.imaging.resize import shrink
from rsmdask.methods.registry import BUILT_IN, make_methods

CODES = [name for name, path in BUILT_IN.items() if path.startswith("codes.")]
TABLE = [*(name for name, path in BUILT_IN.items() if path.startswith("holistic.")), *CODES, "rsm"]
TRAIN = 2


def timed(run: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def split(dataset: xr.Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gallery's images, its palms from 0, and the probes' images."""
    palms = np.unique(dataset.palm.values, return_inverse=True)[1]
    enrolled = np.zeros(len(palms), bool)
    for palm in range(palms.max() + 1):
        enrolled[np.flatnonzero(palms == palm)[:TRAIN]] = True
    images = dataset.image.values[:, 0]
    return images[enrolled], palms[enrolled], images[~enrolled]


def race_matching(dataset: xr.Dataset) -> None:
    gallery_images, _, probe_images = split(dataset)
    print(f"{'code':12}{'prepare, us':>12}{'ours, ns':>10}{'NumPy, ns':>11}{'ratio':>7}")
    for name, code in make_methods(CODES, {}).items():
        gallery, probes = code.prepare(gallery_images), code.prepare(probe_images[:256])
        few = probes[:16]
        np.testing.assert_allclose(
            numpy_codes.score(code, few[:2], gallery, 1), code.score(few[:2], gallery), atol=1e-6
        )
        prepare = timed(partial(code.prepare, gallery_images), 2) / len(gallery)
        ours = timed(partial(code.score, probes, gallery), 5) / len(probes) / len(gallery)
        peers = (partial(numpy_codes.score, code, few, gallery, batch) for batch in (1, 2, 4))
        theirs = min(map(timed, peers)) / len(few) / len(gallery)
        print(
            f"{name:12}{prepare * 1e6:12.0f}{ours * 1e9:10.0f}{theirs * 1e9:11.0f}"
            f"{theirs / ours:6.0f}x"
        )


def race_table(dataset: xr.Dataset) -> None:
    dataset, cores = dataset.isel(band=[0]), joblib.cpu_count()
    table = partial(rsmdask.evaluate, methods=TABLE, train=TRAIN, repeats=1)
    table(rsmdask.synth(palms=20, samples=3))  # compiles, if this is the first run
    ours = timed(partial(table, dataset))

    gallery, palms, probes = split(dataset)
    gallery, probes = shrink(gallery, 32), shrink(probes, 32)

    def on_one_core(_: int) -> None:
        import faiss

        faiss.omp_set_num_threads(1)
        peer_rsm(faiss_nearest, gallery, palms, probes)

    peer_rsm(faiss_nearest, gallery, palms, probes, L=1)  # loads FAISS's libraries
    with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:
        theirs = timed(lambda: list(pool.map(on_one_core, range(cores))), 2) / cores
    print(f"{len(TABLE)} methods, {len(gallery) * len(probes):,} pairs each, {cores} cores")
    print(f"table {ours:.1f} s = {ours / theirs:.1f} runs of RSM on FAISS, at {theirs:.2f} s a run")


def main() -> None:
    races = {"matching": race_matching, "table": race_table}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a data set from `rsmdask ingest`")
    parser.add_argument("--only", choices=races)
    args = parser.parse_args()
    dataset = rsmdask.open_dataset(args.data)
    for name in [args.only] if args.only else races:
        races[name](dataset)


if __name__ == "__main__":
    main()
