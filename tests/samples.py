"""Small generated inputs, and the papers' split of them."""

import numpy as np

import rsmdask


def noisy_palms(palms=20, samples=5, shape=(12, 12), noise=1.0, seed=0):
    """Each palm is a random pattern, and each sample that pattern under noise."""
    random = np.random.default_rng(seed)
    patterns = random.normal(size=(palms, *shape)) * np.geomspace(1, 0.2, shape[1])
    labels = np.repeat(np.arange(palms), samples)
    return patterns[labels] + noise * random.normal(size=(len(labels), *shape)), labels


def noisy_dataset(**options):
    images, palms = noisy_palms(**options)
    sessions = 1 + (places(palms) >= np.bincount(palms)[palms] // 2)
    return rsmdask.from_arrays(images, [f"p{palm}" for palm in palms], sessions=sessions)


def places(palms):
    return np.array([np.sum(palms[:i] == palm) for i, palm in enumerate(palms)])


def first_split(images, palms, train=2):
    enrolled = places(palms) < train
    return images[enrolled], palms[enrolled], images[~enrolled], palms[~enrolled]


def at_32(dataset):
    """128x128 ROIs as the means of 4x4 blocks, and their palms."""
    images = dataset.image.values[:, 0]
    return images.reshape(-1, 32, 4, 32, 4).mean(axis=(2, 4)), dataset.palm.values
