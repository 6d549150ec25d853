"""Race a large gallery against a FAISS flat search in each of the paper's 500 subspaces.

    python scripts/benchmark_gallery.py DATA.zarr FOLDER --palms 100000 [--method rsm]

The gallery has one template a palm: the data set's palms, and synthetic distractors. It is built in
FOLDER, or grown from what is there. Probes are real, from the second capture session. Both sides
use every core. FAISS is timed on a few subspaces and up to 100,000 palms, and scaled up; its time
leaves out projecting the gallery and building the indexes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from distractors import distractors
from peers import faiss, peer_columns, peer_features
from PIL import Image

import rsmdask
from rsmdask.imaging.resize import shrink
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.rsm import model

PROBES, STRANGERS, SINGLE_PROBES = 500, 64, 21
L, TIMED_SUBSPACES, TIMED_PALMS = 500, 8, 100_000
TRAINING_PALMS = 150

# The child's own peak: one that the system reports for it starts at its parent's.
COMMAND = """
import atexit, re, sys
from rsmdask.cli import main
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status())[1], file=sys.stderr))
main()
"""


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def build(folder, method, palms, training, enrolled):
    if not folder.exists():
        gallery = rsmdask.Gallery.create(folder, training, method)
        gallery.remove(gallery.palms)
        gallery.enroll(enrolled)
    gallery = rsmdask.Gallery.open(folder)
    if gallery.describe()["method"] != method or len(gallery) > palms:
        sys.exit(f"{folder} holds another gallery.")
    if missing := palms - len(gallery):
        size = gallery.describe()["options"]["size"]
        more = distractors(training.image.values[:, 0], missing, size, len(gallery))
        seconds, _ = timed(gallery.enroll, more)
        print(f"Made and enrolled {missing:,} synthetic distractors in {seconds:.1f} s")
    return gallery


def faiss_seconds(training, probes, palms):
    """For each probe of a batch."""
    real = shrink(training.image.values[:, 0], 32)
    ensemble = model.fit(real, renumbered(training.palm.values), 8, 10, TIMED_SUBSPACES, seed=0)
    images = distractors(real, min(palms, TIMED_PALMS), 32).image.values[:, 0]
    sides = [peer_columns(ensemble, side) for side in (images, shrink(probes, 32))]
    faiss.omp_set_num_threads(len(os.sched_getaffinity(0)))
    times = []
    for subspace in zip(ensemble.subspaces, ensemble.directions, strict=True):
        enrolled, asked = (peer_features(columns, *subspace) for columns in sides)
        index = faiss.IndexFlatL2(enrolled.shape[1])
        index.add(enrolled)
        times.append(timed(index.search, asked, 1)[0])
    return min(times) * L * palms / len(images) / len(probes)


def command(*args):
    """The whole command's seconds, at the best of three, and its peak memory in MB."""
    line = [sys.executable, "-c", COMMAND, "gallery", *map(str, args)]
    runs = [timed(lambda: subprocess.run(line, capture_output=True, check=True)) for _ in range(3)]
    return min(seconds for seconds, _ in runs), int(runs[-1][1].stderr.split()[-1]) * 1.024e-3


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--palms", type=int, default=100_000)
    parser.add_argument("--method", default="rsm-robust")
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()

    dataset = rsmdask.open_dataset(options.data).load()
    palms = renumbered(dataset.palm.values)
    place, is_stranger = place_in_palm(palms), palms > palms.max() - STRANGERS
    training = dataset.isel(sample=(palms < TRAINING_PALMS) & (place < 4))
    enrolled = dataset.isel(sample=(place == 0) & ~is_stranger)
    gallery = build(options.folder, options.method, options.palms, training, enrolled)
    if options.build_only:
        return

    random, later = np.random.default_rng(0), dataset.session.values == 2
    chosen = random.choice(np.flatnonzero(later & ~is_stranger), PROBES, replace=False)
    probes, truth = dataset.image.values[chosen, 0], dataset.palm.values[chosen]
    strangers = dataset.image.values[is_stranger & (place == 0), 0]
    gallery.identify(strangers[:2])  # compiles, and warms the segments

    seconds, found = min((timed(gallery.identify, probes) for _ in range(2)), key=lambda r: r[0])
    ours, theirs = seconds / PROBES, faiss_seconds(training, probes, options.palms)
    refusing = timed(gallery.identify, strangers)[0] / len(strangers)
    singles = [timed(gallery.identify, probe)[0] for probe in probes[:SINGLE_PROBES]]
    refusals = [timed(gallery.identify, probe)[0] for probe in strangers[:5]]
    print(f"{options.method}, {options.palms:,} palms, mostly synthetic")
    print(f"  rank-1                 {np.mean(found.candidate.values[:, 0] == truth):.1%}")
    print(
        f"  on disk                {gallery.describe()['bytes'] / options.palms:,.0f} B a template"
    )
    print(f"  FAISS, in a batch      {1000 * theirs:.1f} ms a probe (estimated)")
    print(f"  rsmdask, in a batch    {1000 * ours:.2f} ms a probe: {theirs / ours:.0f}x")
    print(f"  strangers, in a batch  {1000 * refusing:.2f} ms a probe: {theirs / refusing:.0f}x")
    print(f"  one probe              {1000 * statistics.median(singles):.1f} ms")
    print(f"  one stranger           {1000 * statistics.median(refusals):.1f} ms")

    first = found.accepted.values.argmax()
    with tempfile.TemporaryDirectory() as folder:
        for number, probe in enumerate(probes[first : first + 256]):
            Image.fromarray(probe).save(Path(folder, f"{number}.bmp"))
        image = Path(folder, "0.bmp")
        for name, args in {
            "identify": ("identify", options.folder, image),
            "identify, 256 files": ("identify", options.folder, folder),
            "verify": ("verify", options.folder, truth[first], image),
        }.items():
            print("  {:<23}{:.2f} s, {:.0f} MB, the whole command".format(name, *command(*args)))


if __name__ == "__main__":
    main()
