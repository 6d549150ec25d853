"""Rida et al. (2018) read literally: float64, one equation after another, and no shortcuts."""

from collections import Counter

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist


def two_d_pca(images):
    """Equation 1."""
    mean = sum(images) / len(images)
    covariance = sum((image - mean).T @ (image - mean) for image in images) / len(images)
    values, vectors = scipy.linalg.eigh(covariance)
    strongest = [i for i in np.argsort(-values) if values[i] > 1e-10 * values.max()]
    return mean, vectors[:, strongest]


def two_d_lda(projected, palms, m):
    """Equation 3, with the project's rules for degenerate scatter."""
    rows = projected.shape[1]
    overall = projected.mean(axis=0)
    within, between = np.zeros((rows, rows)), np.zeros((rows, rows))
    for palm in np.unique(palms):
        samples = projected[palms == palm]
        centre = samples.mean(axis=0)
        between += len(samples) * (centre - overall) @ (centre - overall).T
        for sample in samples:
            within += (sample - centre) @ (sample - centre).T
    scale = np.trace(within + between) / rows
    if scipy.linalg.eigvalsh(within)[0] < 1e-10 * scale:
        within += 1e-6 * scale * np.eye(rows)
    values, vectors = scipy.linalg.eigh(between, within)
    vectors /= np.linalg.norm(vectors, axis=0)
    vectors[:, values <= 1e-10 * values.max()] = 0
    return vectors[:, ::-1][:, :m]


def ballots(gallery, palms, probes, subspaces, m):
    """Algorithm 1 and 1-NN: the (subspace, probe) palm of the nearest sample."""
    gallery, probes, palms = gallery.astype(float), probes.astype(float), np.asarray(palms)
    mean, basis = two_d_pca(gallery)
    cast = []
    for columns in subspaces:
        directions = two_d_lda((gallery - mean) @ basis[:, columns], palms, m)
        enrolled, asked = (
            np.array(
                [(directions.T @ (image - mean) @ basis[:, columns]).ravel() for image in side]
            )
            for side in (gallery, probes)
        )
        cast.append(palms[cdist(asked, enrolled, "sqeuclidean").argmin(axis=1)])
    return np.array(cast)


def winners(cast):
    """The most votes win; of tied palms, the one that reached that count first."""
    chosen = []
    for votes in cast.T:
        most, counts = max(Counter(votes).values()), Counter()
        for palm in votes:
            counts[palm] += 1
            if counts[palm] == most:
                chosen.append(palm)
                break
    return np.array(chosen)


def votes(cast, classes):
    return (cast[:, :, None] == classes).sum(axis=0)
