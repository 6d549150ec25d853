"""The palm-vein paper's features against scikit-image and SciPy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.exposure import equalize_hist
from skimage.feature import local_binary_pattern

from races.harness import Feature, Race
from races.inputs import Input
from rsmdask.imaging import lbp
from rsmdask.imaging.bsif import bsif_codes
from rsmdask.imaging.bsif_filters import learn_filters
from rsmdask.imaging.equalize import equalize
from rsmdask.imaging.histograms import block_histograms
from rsmdask.threads import one_blas_thread

PIXELS = 100 * 128 * 128


def textures(given: Input, _: Path) -> Iterator[Race]:
    """Equalisation, and block histograms of LBP and BSIF codes, on one core."""
    count = PIXELS // given.dataset.image[0, 0].size
    images = given.dataset.image[:count, 0].values
    filters = learn_filters(images, seed=0)

    def race(name: str, ours: Callable, peer: str, theirs: Callable) -> Race:
        ours = partial(one_blas_thread()(ours), images)
        others = {peer: lambda: np.array(list(map(theirs, images)), np.float32)}
        return Race(f"Python: {name}, {len(images):,} images", ours, others, warm_up=ours)

    def our_lbp(images: np.ndarray) -> np.ndarray:
        return block_histograms(lbp.lbp_codes(images, 4), lbp.BINS)

    def our_bsif(images: np.ndarray) -> np.ndarray:
        return block_histograms(bsif_codes(images, filters), 256)

    yield race("equalise", equalize, "scikit-image", equalize_hist)
    yield race("LBP", our_lbp, "scikit-image", plain_lbp)
    yield race("BSIF", our_bsif, "SciPy", partial(plain_bsif, filters=filters))


def plain_lbp(image: np.ndarray) -> list[np.ndarray]:
    codes = local_binary_pattern(image, 16, 4, "nri_uniform")
    return plain_histograms(codes.astype(np.intp), lbp.BINS)


def plain_bsif(image: np.ndarray, filters: np.ndarray) -> list[np.ndarray]:
    codes = np.zeros(image.shape, np.intp)
    for weights in np.moveaxis(filters, 2, 0):
        codes = 2 * codes + (ndimage.correlate(image, weights, float, mode="wrap") > 0)
    return plain_histograms(codes, 256)


def plain_histograms(codes: np.ndarray, bins: int) -> list[np.ndarray]:
    row_edges, col_edges = (np.arange(1, 4) * side // 4 for side in codes.shape)
    blocks = (
        block for strip in np.vsplit(codes, row_edges) for block in np.hsplit(strip, col_edges)
    )
    return [np.bincount(block.ravel(), minlength=bins) for block in blocks]


FEATURES = [
    Feature("textures", textures, ["usual", "tiny-images", "big-images", "oblong", "noise"])
]
