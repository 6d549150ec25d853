"""How many errors go when the tenth of the probes with the lowest quality is dropped.

    python scripts/papers/roi_quality.py DATA.zarr [DATA.zarr ...]

`rsm-robust` enrols each palm's first sample. A probe is an error if another palm scores higher, or
its own scores less than a gallery would accept. Clean ROIs give few errors, so the figure is also
given with a fifth of the probes spoiled, each in one way and at a random strength.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy

import rsmdask
from rsmdask.imaging.perturbations import Perturbation
from rsmdask.imaging.quality import roi_quality
from rsmdask.methods import Draw, RobustRSM

ACCEPTED = 0.3  # about a gallery's threshold
PROBES, SPOILED = 2000, 400
RANDOM = np.random.default_rng(0)


def changed(image: np.ndarray, **change: Any) -> np.ndarray:
    return Perturbation(**change).apply(image[np.newaxis], [RANDOM.integers(1 << 30)])[0]


def glare(image: np.ndarray, strength: float) -> np.ndarray:
    rows, cols = np.indices(image.shape) / len(image) - RANDOM.random((2, 1, 1))
    return image + 400 * strength * np.exp(-(rows**2 + cols**2) / 0.12)


# From an 8-bit image and a strength between 0 and 1.
SPOILERS: tuple[Callable[[np.ndarray, float], np.ndarray], ...] = (
    lambda image, strength: changed(image, blur=1 + 6 * strength, noise=0.5),
    lambda image, strength: changed(image, noise=40 * strength),
    lambda image, strength: changed(image, jpeg=round(40 * 0.1**strength)),
    lambda image, strength: changed(image, occlude=0.5 * strength),
    lambda image, strength: RANDOM.normal(image * 0.5 * 0.1**strength, 1.5),  # dim
    lambda image, strength: image * (255 / np.quantile(image, 0.9 - 0.85 * strength)),  # burnt out
    lambda image, strength: scipy.ndimage.uniform_filter1d(image, 4 + int(24 * strength)),  # motion
    glare,
)


def spoiled(image: np.ndarray) -> np.ndarray:
    spoil = SPOILERS[RANDOM.integers(len(SPOILERS))]
    return np.rint(spoil(image, RANDOM.random())).clip(0, 255).astype(np.uint8)


def measure(path: Path) -> None:
    dataset = rsmdask.open_dataset(path)
    images = dataset.image.values[:, 0]
    usable = images.any(axis=(1, 2))  # a sample without an ROI is all zeros
    images = images[usable]
    _, first, palms = np.unique(dataset.palm.values[usable], return_index=True, return_inverse=True)
    method = RobustRSM()
    matcher = method.fit(method.prepare(images), palms, Draw())
    gallery = matcher.encode(method.prepare(images[first]))

    def describe(probes: np.ndarray, truth: np.ndarray) -> str:
        scores = matcher.score(matcher.encode(method.prepare(probes)), gallery)
        own = scores[np.arange(len(probes)), truth]
        errors = (own < ACCEPTED) | (own < scores.max(axis=1))
        lowest = np.argsort(roi_quality(probes), kind="stable")[: round(len(probes) / 10)]
        return f"{errors[lowest].sum()} of {errors.sum()} errors in {len(probes)} probes"

    others = np.setdiff1d(np.arange(len(images)), first)
    drawn = np.resize(RANDOM.permutation(others), PROBES)
    probes = images[drawn]
    probes[:SPOILED] = [spoiled(image) for image in probes[:SPOILED]]
    print(f"{path.stem}, as it is: {describe(images[others], palms[others])}")
    print(f"{path.stem}, a fifth spoiled: {describe(probes, palms[drawn])}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    for path in parser.parse_args().datasets:
        measure(path)
