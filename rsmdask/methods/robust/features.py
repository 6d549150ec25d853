"""2DPCA along both image axes, with each feature weighted against its variance.

Strong features are the broad lines that all palms share, and weak ones the fine lines that tell
them apart. None of this depends on N, m, L or the draw.
"""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods.robust.kernels import dot, multiply
from rsmdask.methods.robust.templates import SUBLEVELS
from rsmdask.methods.robust.warps import padded
from rsmdask.methods.rsm.scatter import NEGLIGIBLE, Basis, Scatter, with_fixed_signs
from rsmdask.methods.shortlist import EMBEDDING
from rsmdask.methods.simd import LANES

SIDE = 32  # of the feature matrix: the leading rows and columns
COARSE_SIDE = 16  # the corner of it that the embedding is taken from

# A weight is the share of signal times (variance + floor * mean variance) ** -power.
_FLOOR, _POWER = 0.25, 0.75
_COARSE_FLOOR, _COARSE_POWER = 0.2, 0.5
_FLAT = 0.6  # a ratio of low to middle variance that only noise reaches
_LEAST_SIGNAL = 0.05


class Frame(NamedTuple):
    """From images to features. Vectors that the images are too small or too few for are zero."""

    mean: np.ndarray  # (size, size) int8, in sublevels
    rows: np.ndarray  # (SIDE, size)
    cols: np.ndarray  # (padded size, SIDE)
    weights: np.ndarray  # (SIDE, SIDE)
    places: np.ndarray  # (EMBEDDING,) in the flattened corner, strongest first
    place_weights: np.ndarray  # (EMBEDDING,)


def learn_frame(basis: Basis, scatter: Scatter, *, whiten: bool) -> Frame:
    size, kept = len(basis.mean), min(basis.rank, SIDE)
    total = (scatter.within + scatter.between)[:kept]
    leading = with_fixed_signs(np.linalg.eigh(total.sum(axis=0))[1][:, ::-1][:, :SIDE]).T
    rows = np.zeros((SIDE, size), np.float32)
    cols = np.zeros((padded(size), SIDE), np.float32)
    rows[: len(leading)], cols[:size, :kept] = leading, basis.vectors[:, :kept]

    variance = np.zeros((SIDE, SIDE))
    variance[: len(leading), :kept] = np.einsum("jir,ir->ij", leading @ total, leading).clip(min=0)
    variance /= variance[: len(leading), :kept].mean()
    signal = _signal_share(variance, variance[: len(leading), :kept])
    weights = (signal * (variance + _FLOOR) ** -_POWER) ** whiten
    coarse = (signal * (variance + _COARSE_FLOOR) ** -_COARSE_POWER) ** whiten
    corner = np.s_[:COARSE_SIDE, :COARSE_SIDE]
    places = np.argsort(-variance[corner].ravel(), kind="stable")[:EMBEDDING]
    place_weights = coarse[corner].ravel()[places]
    mean = np.rint(basis.mean * SUBLEVELS).astype(np.int8)
    return Frame(
        mean, rows, cols, weights.astype(np.float32), places, place_weights.astype(np.float32)
    )


def _signal_share(variance: np.ndarray, present: np.ndarray) -> np.ndarray:
    """How much of each feature is not the sensor's noise, which whitening would amplify.

    Noise shows as a floor under the variances: the flatter the weak ones, the more of them it is.
    Unlike the within-palm scatter, this does not mistake loose crops for noise.
    """
    low, weak, middle = np.quantile(present, [0.15, 0.3, 0.6]) + NEGLIGIBLE
    noise = weak * min(1, low / middle / _FLAT) ** 3
    return (1 - noise / (variance + NEGLIGIBLE)).clip(min=_LEAST_SIGNAL)


def feature_scatter(frame: Frame, scatter: Scatter) -> Scatter:
    """The scatter of each column of the features, from that of the images' columns."""
    kept = min(len(scatter.within), SIDE)
    maps = (frame.weights.T[:kept, :, None] * frame.rows.astype(float))[:, : len(frame.mean)]
    return Scatter(*(maps @ part[:kept] @ maps.mT for part in (scatter.within, scatter.between)))


@compiled
def extract(frame: Frame, image: np.ndarray, halfway: np.ndarray, features: np.ndarray) -> None:
    """The (SIDE, SIDE) features of a (size, padded size) image, at unit length or zero."""
    multiply(frame.rows, image, halfway)
    multiply(halfway, frame.cols, features)
    flat, weights = features.ravel(), frame.weights.ravel()
    for place in range(len(flat)):
        flat[place] *= weights[place]
    chunks = features.reshape(-1, LANES)
    energy = dot(chunks, chunks)
    gain = np.float32(1 / np.sqrt(energy) if energy > 0 else 0)
    for place in range(len(flat)):
        flat[place] *= gain
