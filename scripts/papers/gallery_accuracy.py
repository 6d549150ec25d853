"""How many strangers a gallery accepts, and how many enrolled palms it misses.

    python scripts/papers/gallery_accuracy.py DATA.zarr [--method rsm] [--distractors 100000]

The gallery is created from 150 palms and enrols 50 more, with 4 samples each. Probes are the second
capture session of those 200, and of all the other palms, which are the strangers.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from distractors import distractors

import rsmdask
from rsmdask.labels import place_in_palm, renumbered

CREATED, ENROLLED, SAMPLES = 150, 200, 4


def show(title, gallery, probes, is_enrolled, exhaustive):
    found, truth = gallery.identify(probes), probes.palm.values
    right, accepted = found.candidate.values[:, 0] == truth, found.accepted.values
    print(f"{title} (threshold {gallery.describe()['threshold']:.3f})")
    figures = {
        "strangers accepted": accepted[~is_enrolled],
        "enrolled missed": ~(accepted & right)[is_enrolled],
        "rank-1": right[is_enrolled],
    }
    if exhaustive:
        some = np.flatnonzero(is_enrolled)
        some = some[np.linspace(0, len(some) - 1, min(exhaustive, len(some)), dtype=int)]
        fully = gallery.identify(probes.isel(sample=some), exhaustive=True)
        figures["rank-1 of a sample"] = right[some]
        figures["the same, exhaustive"] = fully.candidate.values[:, 0] == truth[some]
    for name, events in figures.items():
        print(f"  {name:<22}{events.mean():8.2%}  {events.sum()}/{len(events)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--method", default="rsm-robust")
    parser.add_argument("--distractors", type=int, default=100_000)
    parser.add_argument("--exhaustive", type=int, default=0, metavar="PROBES")
    parser.add_argument("--shuffle", type=int, metavar="SEED", help="take the palms in this order")
    options = parser.parse_args()

    dataset = rsmdask.open_dataset(options.data).load()
    palms = renumbered(dataset.palm.values)
    if options.shuffle is not None:
        palms = np.random.default_rng(options.shuffle).permutation(palms.max() + 1)[palms]
    early, later = place_in_palm(palms) < SAMPLES, dataset.session.values == 2
    training = dataset.isel(sample=early & (palms < CREATED))
    probing = (dataset.isel(sample=later), palms[later] < ENROLLED)
    with tempfile.TemporaryDirectory() as folder:
        gallery = rsmdask.Gallery.create(Path(folder, "gallery"), training, options.method)
        gallery.enroll(dataset.isel(sample=early & (palms >= CREATED) & (palms < ENROLLED)))
        show(f"{ENROLLED} real palms", gallery, *probing, options.exhaustive)
        if options.distractors:
            size = gallery.describe()["options"]["size"]
            gallery.enroll(
                distractors(training.image.values[:, 0], options.distractors, size), force=True
            )
            title = f"and {options.distractors:,} synthetic distractors"
            show(title, gallery, *probing, options.exhaustive)


if __name__ == "__main__":
    main()
