"""Whether an image is a palm's ROI, and how well it is likely to match.

Ingest and galleries share these checks. They need no model, and judge each image by itself.
"""

import functools

import numpy as np

from rsmdask.batches import batches

BLANK = "blank"
NOISE = "noise"
NOT_AN_ROI = "a whole hand or a scene, not the ROI of a palm"
TOO_POOR = "too little detail"

_SIDE = 32
_BATCH = 128


def roi_failures(images: np.ndarray) -> np.ndarray:
    """For each of the (sample, row, col) images, why it is no usable ROI, or ""."""
    failures = np.full(len(images), "", object)
    for batch in batches(len(images), _BATCH):
        small = _shrunk(images[batch], _SIDE)
        steps = np.hypot(*np.gradient(small, axis=(1, 2)))[:, 4:-4, 4:-4]
        weak, strong = np.quantile(steps, [0.3, 0.92], axis=(1, 2))
        bright = np.quantile(small, 0.9, axis=(1, 2))
        rough = sum(np.diff(small, axis=axis).var(axis=(1, 2)) for axis in (1, 2))
        failures[batch][(strong > 0.1 * bright) & (strong > 5 * weak)] = NOT_AN_ROI
        failures[batch][rough > 3 * small.var(axis=(1, 2))] = NOISE
    failures[images.min(axis=(1, 2)) == images.max(axis=(1, 2))] = BLANK
    return failures


def roi_quality(images: np.ndarray) -> np.ndarray:
    """float32 (sample,) from 0 to 1: the higher, the likelier that the ROI matches its palm."""
    quality = np.empty(len(images), np.float32)
    for batch in batches(len(images), _BATCH):
        small = _shrunk(images[batch], _SIDE)
        detail = np.median(abs(np.diff(small, 2, axis=1)), axis=(1, 2))
        quality[batch] = detail / (detail + 0.01 * abs(small).mean(axis=(1, 2)) + 1e-30)
    return np.where(roi_failures(images) == "", quality, 0)


def _shrunk(images: np.ndarray, side: int) -> np.ndarray:
    down, across = (_area_weights(old, side) for old in images.shape[1:])
    return down @ images.astype(np.float32) @ across.T


@functools.lru_cache
def _area_weights(old: int, new: int) -> np.ndarray:
    edges = np.arange(new + 1)[:, None] * old / new
    return (np.diff((edges - np.arange(old)).clip(0, 1), axis=0) * new / old).astype(np.float32)
