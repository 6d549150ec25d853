"""All subspaces as one embedding, which gives RSM a continuous one-to-one score.

The sum of the subspaces' distances, each divided by its mean, is a quadratic form that falls
apart into one small matrix for each column of Y.
"""

import numpy as np

from rsmdask.batches import batches
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.scatter import Basis, Scatter, with_fixed_signs
from rsmdask.methods.shortlist import EMBEDDING

_BATCH_PIXELS = 1 << 18
_POOLED = 1024  # the strongest features of single columns, from which directions are taken


def column_maps(ensemble: Ensemble, scatter: Scatter) -> np.ndarray:
    """The square root of each column's quadratic form, (d, N1, N1)."""
    total = scatter.within + scatter.between
    members = [np.flatnonzero((ensemble.subspaces == j).any(axis=1)) for j in range(len(total))]
    directions = ensemble.directions.mT  # (L, m, N1)
    spread = np.zeros(len(directions))
    for column, holders in zip(total, members, strict=True):
        spread[holders] += np.einsum(
            "lmr,lmr->l", directions[holders] @ column, directions[holders]
        )
    weights = np.divide(1, np.sqrt(spread), out=np.zeros_like(spread), where=spread > 0)
    weighted = directions * weights[:, None, None]
    stacks = (weighted[holders].reshape(-1, total.shape[1]) for holders in members)
    values, vectors = np.linalg.eigh(np.stack([stack.T @ stack for stack in stacks]))
    return vectors * np.sqrt(values.clip(min=0))[:, None, :] @ vectors.mT


def embed(basis: Basis, maps: np.ndarray, images: np.ndarray) -> np.ndarray:
    """(sample, d * N1) float32 vectors of unit length; the mean image itself gives zero."""
    embedded = np.empty((len(images), maps.shape[0] * maps.shape[1]), np.float32)
    for batch in batches(len(images), max(1, _BATCH_PIXELS // basis.mean.size)):
        some = images[batch]
        vectors = (basis.project(some) @ maps).swapaxes(0, 1).reshape(len(some), -1)
        lengths = np.sqrt(np.einsum("sf,sf->s", vectors, vectors))[:, None]
        embedded[batch] = vectors / np.where(lengths > 0, lengths, 1)
    return embedded


def principal_directions(vectors: np.ndarray, columns: int) -> np.ndarray:
    """The strongest directions of (sample, d * N1) embeddings, as (d * N1, EMBEDDING).

    Each column's own variances are counted twice. They are known well from few samples, and
    supply the directions that a small training set does not span.
    """
    by_column = vectors.astype(float).reshape(len(vectors), columns, -1).swapaxes(0, 1)
    variances, axes = np.linalg.eigh(by_column.mT @ by_column)
    strongest = np.argsort(-variances.ravel(), kind="stable")[:_POOLED]
    column, axis = np.unravel_index(strongest, variances.shape)
    features = (by_column @ axes)[column, :, axis]
    moments = features @ features.T + np.diag(variances[column, axis])
    leading = np.linalg.eigh(moments)[1][:, ::-1][:, :EMBEDDING]
    principal = np.zeros((*variances.shape, EMBEDDING))
    principal[column, axis, : leading.shape[1]] = leading
    return with_fixed_signs((axes @ principal).reshape(-1, EMBEDDING))
