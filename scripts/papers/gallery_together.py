"""Misses and false accepts when a gallery decides from several frames, or from both hands.

    python scripts/papers/gallery_together.py DATA.zarr [--fpir 0.01 0.5]

The first half of the palms is enrolled, with one sample each, and the others are strangers. Probes
are 6 samples of each palm's second capture session. Each two neighbouring palms are taken as one
person's. The lax rate is there because the usual one lets too few strangers in to count.
"""

import argparse
import tempfile

import numpy as np

import rsmdask
from rsmdask.labels import place_in_palm, renumbered

PROBES, FRAMES = 6, 3


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--fpir", type=float, nargs="+", default=[0.01, 0.5])
    options = parser.parse_args()

    dataset = rsmdask.open_dataset(options.data).load()
    numbers = renumbered(dataset.palm.values)
    dataset = dataset.assign_coords(palm=("sample", numbers))
    enrolled = (numbers.max() + 1) // 4 * 2
    later = np.flatnonzero(dataset.session.values == 2)
    later = later[place_in_palm(numbers[later]) < PROBES]
    probes, palms, shots = dataset.isel(sample=later), numbers[later], place_in_palm(numbers[later])
    groupings = {
        "one image": np.arange(len(later)),
        f"{FRAMES} frames": palms * PROBES + shots // FRAMES,
        "both hands": palms // 2 * PROBES + shots,
    }
    with tempfile.TemporaryDirectory() as folder:
        training = dataset.isel(sample=(place_in_palm(numbers) == 0) & (numbers < enrolled))
        gallery = rsmdask.Gallery.create(folder, training)
        gallery.update_metadata(gallery.palms, [{"person": palm // 2} for palm in gallery.palms])
        for fpir in options.fpir:
            for name, groups in groupings.items():
                found = gallery.identify(probes, top=1, fpir=fpir, together=groups)
                truth, accepted = palms[found.image.values], found.accepted.values
                is_right = accepted & (found.candidate.values[:, 0] == truth)
                missed, passed = ~is_right[truth < enrolled], accepted[truth >= enrolled]
                figures = [f"{e.sum()}/{len(e)} ({e.mean():.2%})" for e in (missed, passed)]
                print("FPIR {}, {}: missed {}, strangers accepted {}".format(fpir, name, *figures))


if __name__ == "__main__":
    main()
