"""Synthetic distractors: Gaussian images with the mean and the covariance of real palms.

They fill a gallery, but are easier to refuse than real strangers.
"""

import dask.array as da
import numpy as np

import rsmdask
from rsmdask.imaging.resize import shrink

_CHUNK = 1024


def distractors(real: np.ndarray, count: int, size: int, first: int = 0, clusters: int = 0):
    """A lazy data set of ``count`` palms with one (size, size) image each, from real ROIs.

    With ``clusters``, half of each image's variance is that of one of so many centres, and a few
    centres have most of the images. They then fill an index's cells unevenly, as real palms may.
    """
    small = shrink(real, size)
    mean = small.mean(axis=0)
    _, strengths, axes = np.linalg.svd((small - mean).reshape(len(small), -1), full_matrices=False)
    factors = strengths[:, None] * axes / np.sqrt(np.float32(len(small) - 1))
    centres = np.random.default_rng([0, 1]).standard_normal((clusters, len(factors)), np.float32)

    def draw(numbers: np.ndarray) -> np.ndarray:
        random = np.random.default_rng(numbers[0])
        weights = random.standard_normal((len(numbers), len(factors)), np.float32)
        if clusters:
            chosen = (clusters * random.random(len(numbers)) ** 2).astype(int)
            weights = (weights + centres[chosen]) * np.float32(0.5**0.5)
        return mean + (weights @ factors).reshape(-1, *mean.shape)

    numbers = da.arange(first, first + count, chunks=_CHUNK)
    chunks = (*numbers.chunks, *mean.shape)
    images = numbers.map_blocks(draw, chunks=chunks, new_axis=(1, 2), meta=small[:0])
    return rsmdask.from_arrays(images, [f"synthetic-{n}" for n in range(first, first + count)])
