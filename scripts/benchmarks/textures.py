"""The palm-vein paper's features against scikit-image and SciPy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.feature import local_binary_pattern

from benchmarks.inputs import Input
from benchmarks.timing import Feature, Row, Timed, on_one_core
from rsmdask.methods import load_method

IMAGES = 100


def textures(given: Input, _: Path) -> Iterator[Row]:
    """The LBP and BSIF codes of 100 images, on one core."""
    images = given.images[:IMAGES]
    lbp, bsif = load_method("lbp").method, load_method("bsif").method.adapt(images, seed=0)

    def timed(function: Callable[[np.ndarray], np.ndarray]) -> Timed:
        codes, seconds = on_one_core(function, images)
        return Timed(seconds, codes)

    for name, method, peer, theirs in (
        ("LBP", lbp, "scikit-image", plain_lbp),
        ("BSIF", bsif, "SciPy", partial(plain_bsif, bsif.filters)),
    ):
        ours = partial(timed, method.codes)
        yield Row(f"{name} codes of {len(images)} images", ours, {peer: partial(timed, theirs)})


def plain_lbp(images: np.ndarray) -> np.ndarray:
    return np.array([local_binary_pattern(image, 16, 4, "nri_uniform") for image in images])


def plain_bsif(filters: np.ndarray, images: np.ndarray) -> np.ndarray:
    codes = np.zeros(images.shape, np.uint8)
    for weights in np.moveaxis(filters, 2, 0):
        codes = 2 * codes + (ndimage.correlate(images, weights[None], float, mode="wrap") > 0)
    return codes


FEATURES = [Feature("textures", textures)]
