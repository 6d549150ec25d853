"""Laying one picture on another, by `rsm-robust`'s steps on features that need no training."""

import functools
from typing import NamedTuple

import numpy as np

from rsmdask.imaging.marks import cosine_basis
from rsmdask.methods.agreement.pictures import SIDE
from rsmdask.methods.robust import features, warps
from rsmdask.methods.robust.matcher import RobustMatcher
from rsmdask.methods.robust.method import RobustRSM
from rsmdask.methods.shortlist import EMBEDDING

TIERS = RobustRSM.tiers

_LIGHTING = 3  # lower frequencies are left out of the search for a pose
_EVEN_FROM = 20  # lower frequencies are stronger in every palm, and count less


class Aligned(NamedTuple):
    images: np.ndarray  # (pair, SIDE, SIDE) levels; 0 where the two do not overlap
    shifts: np.ndarray  # (pair,) how many pixels the centre moved


def align(probes: np.ndarray, others: np.ndarray, tier: int) -> Aligned:
    """Bend each of the ``others`` onto its probe, from the best pose of one tier."""
    matcher = _matcher()
    products = np.einsum(
        "spf,sf->sp", matcher.embed_probes(probes, tier), matcher.embed(others), dtype=np.int32
    )
    own, poses = np.arange(len(probes))[:, None], products.argmax(axis=1, keepdims=True)
    bent = matcher.align(probes, others, own, matcher.poses[tier], poses).warps[:, 0]
    shifts = np.hypot(*(bent[:, :, 0] - (SIDE - 1) / 2).T)
    return Aligned(warps.warped(others, bent, SIDE), shifts)


@functools.cache
def _matcher() -> RobustMatcher:
    """Cosines stand in for the principal axes, which for photographs they are close to."""
    rows = cosine_basis(SIDE)[: features.SIDE].copy()
    frequency = np.hypot(*np.indices((features.SIDE, features.SIDE), np.float32))
    weights = np.minimum(frequency / _EVEN_FROM, 1)
    corner = np.s_[: features.COARSE_SIDE, : features.COARSE_SIDE]
    order = np.where(frequency < _LIGHTING, np.inf, frequency)[corner].ravel()
    places = np.argsort(order, kind="stable")[:EMBEDDING]
    mean, coarse = np.zeros((SIDE, SIDE), np.int8), np.sqrt(weights[corner].ravel()[places])
    frame = features.Frame(mean, rows, rows.T.copy(), weights, places, coarse)
    return RobustMatcher(frame, np.empty((0, 0), int), np.empty((0, 0, 0)), TIERS, RobustRSM.steps)
