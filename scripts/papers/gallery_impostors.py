"""How many strangers a gallery accepts when they share a disturbance with an enrolled palm.

    python scripts/papers/gallery_impostors.py DATA.zarr [--method rsm] [--first 150]

The gallery is created from 60 clean palms with two samples each. For each kind of disturbance, ten
instances are drawn in turn. Each marks one more palm, which is enrolled by force and then removed,
and the second capture session of 25 strangers. The ROIs must be 128x128.
"""

import argparse
import contextlib
import logging
import tempfile

import numpy as np
from disturbances import KINDS, disturbed

import rsmdask
from rsmdask.labels import place_in_palm, renumbered

ENROLLED, INSTANCES, STRANGERS = 60, 10, 25


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--method", default="rsm-robust")
    parser.add_argument("--first", type=int, default=150, help="how many palms to pass over")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    logging.disable(logging.WARNING)

    dataset, random = rsmdask.open_dataset(options.data).load(), np.random.default_rng(options.seed)
    images, palms = dataset.image.values[:, 0], renumbered(dataset.palm.values) - options.first
    early, later = place_in_palm(palms) < 2, dataset.session.values == 2
    is_known = (palms >= 0) & (palms < ENROLLED)
    strangers = np.flatnonzero(later & (palms >= ENROLLED + INSTANCES))
    with tempfile.TemporaryDirectory() as folder:
        gallery = rsmdask.Gallery.create(
            folder, dataset.isel(sample=early & is_known), options.method
        )
        found = gallery.identify(images[later & is_known])
        right = found.candidate.values[:, 0] == dataset.palm.values[later & is_known]
        print(f"Clean probes missed: {np.sum(~(right & found.accepted.values))} of {len(right)}")
        for kind in KINDS:
            accepted = 0
            for palm in range(ENROLLED, ENROLLED + INSTANCES):
                instance, some = kind(random), random.choice(strangers, STRANGERS, replace=False)
                with contextlib.suppress(rsmdask.InputError):  # only a blank is left of it
                    marked = disturbed(instance, images[early & (palms == palm)])
                    gallery.enroll(marked, "marked", force=True, check_duplicates=False)
                accepted += int(gallery.identify(disturbed(instance, images[some])).accepted.sum())
                if "marked" in gallery:
                    gallery.remove("marked")
            print(f"{kind.__name__}: {accepted} of {INSTANCES * STRANGERS} accepted", flush=True)


if __name__ == "__main__":
    main()
