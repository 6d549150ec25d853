"""The exact scan that keeps only the best samples, so that it needs no memory for the rest.

Products of embeddings are whole numbers, and of equal ones the earlier sample wins. So the
shortlists of a gallery's parts pool to exactly the shortlist of the whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust.kernels import BYTE_ZERO, POSES_AT_ONCE, TILE, byte_dots
from rsmdask.methods.twostage.contract import Quota

_POSE_BITS = 10  # a pose's number rides below its product, so one maximum finds both
_LAST_POSE = (1 << _POSE_BITS) - 1
_NOTHING = np.iinfo(np.int32).min


class Shortlist(NamedTuple):
    """Each probe's best samples, best first. A place without one has sample -1."""

    samples: np.ndarray  # (probe, place)
    keys: np.ndarray  # (probe, place) the product and the pose
    palms: np.ndarray  # (probe, place) ids as bytes

    @property
    def poses(self) -> np.ndarray:
        return np.where(self.samples >= 0, _LAST_POSE - (self.keys & _LAST_POSE), 0)


def scan(
    queries: np.ndarray,
    tiles: np.ndarray,
    palms: np.ndarray,
    quota: Quota,
    first: int = 0,
    earlier: Shortlist | None = None,
) -> Shortlist:
    """Shortlist for (probe, pose, byte) queries, from embeddings laid out by `tile`.

    ``palms`` has each sample's id as bytes, and the samples are numbered from ``first``. The
    shortlist of ``earlier`` samples is pooled in, and spares most of the sorting.
    """
    probes, poses, length = queries.shape
    if tiles.shape != (-(-len(palms) // TILE), length // 4, TILE) or poses > _LAST_POSE:
        raise ValueError(f"Queries of {queries.shape} do not fit tiles of {tiles.shape}.")
    rows = np.zeros((-(-probes * poses // POSES_AT_ONCE) * POSES_AT_ONCE, length), np.int8)
    rows[: probes * poses] = queries.reshape(-1, length)
    blocks = rows.view(np.int32).reshape(-1, POSES_AT_ONCE, length // 4)
    bias = queries.sum(axis=2, dtype=np.int32) * (BYTE_ZERO << _POSE_BITS)
    offsets = _LAST_POSE - np.arange(poses, dtype=np.int32) - bias
    samples, keys = _empty(probes, quota)
    if earlier:
        keys[:] = earlier.keys[:, -1:]
    _scan(blocks, offsets, tiles, _words(palms), quota.of_a_palm, samples, keys)
    keys[samples < 0] = _NOTHING
    listed = Shortlist(np.where(samples >= 0, samples + first, -1), keys, palms[samples])
    return pool([earlier, listed], quota) if earlier else listed


def pool(parts: Sequence[Shortlist], quota: Quota) -> Shortlist:
    """The shortlist of a gallery, from those of its parts in order."""
    whole = Shortlist(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))
    places, keys = _empty(len(whole.keys), quota)
    _pool(whole.keys, _words(whole.palms), quota.of_a_palm, places, keys)
    samples, palms = (np.take_along_axis(a, places, axis=1) for a in (whole.samples, whole.palms))
    return Shortlist(np.where(places >= 0, samples, -1), keys, palms)


def _empty(probes: int, quota: Quota) -> tuple[np.ndarray, np.ndarray]:
    shape = (probes, quota.samples)
    return np.full(shape, -1, np.intp), np.full(shape, _NOTHING, np.int32)


def _words(palms: np.ndarray) -> np.ndarray:
    """Ids with a last axis of whole numbers, which compiled code can compare."""
    padded = palms.astype(f"S{-(-palms.itemsize // 8) * 8}", order="C")
    return padded.view(np.uint64).reshape(*palms.shape, padded.itemsize // 8)


@compiled
def _scan(
    blocks: np.ndarray,
    offsets: np.ndarray,
    tiles: np.ndarray,
    palms: np.ndarray,
    of_a_palm: int,
    samples: np.ndarray,
    keys: np.ndarray,
) -> None:
    probes, poses = offsets.shape
    products = simd.scratch((POSES_AT_ONCE, TILE)).view(np.int32)
    best = simd.scratch((1, TILE)).view(np.int32)[0]
    best[:] = _NOTHING
    for index in range(len(tiles)):
        row = 0
        for probe in range(probes):
            for pose in range(poses):
                if row % POSES_AT_ONCE == 0:
                    byte_dots(tiles[index], blocks[row // POSES_AT_ONCE], products)
                offset, within = offsets[probe, pose], np.uintp(row % POSES_AT_ONCE)
                for lane in range(TILE):
                    key = np.int32((products[within, lane] << _POSE_BITS) + offset)
                    best[lane] = max(best[lane], key)
                row += 1
            top, least = np.int32(_NOTHING), keys[probe, -1] | _LAST_POSE
            for lane in range(TILE):
                top = max(top, best[lane])
            if top > least:
                for lane in range(min(TILE, len(palms) - index * TILE)):
                    if best[lane] > least:
                        sample = index * TILE + lane
                        _offer(sample, best[lane], palms, of_a_palm, samples[probe], keys[probe])
            for lane in range(TILE):
                best[lane] = _NOTHING


@compiled
def _pool(
    offered: np.ndarray, palms: np.ndarray, of_a_palm: int, places: np.ndarray, keys: np.ndarray
) -> None:
    for probe in range(len(offered)):
        for place, key in enumerate(offered[probe]):
            if key > keys[probe, -1] | _LAST_POSE:
                _offer(place, key, palms[probe], of_a_palm, places[probe], keys[probe])


@compiled
def _offer(
    sample: int, key: int, palms: np.ndarray, of_a_palm: int, samples: np.ndarray, keys: np.ndarray
) -> None:
    """Put a sample on one probe's list, in place of the worst, or of its own palm's worst."""
    slot = own = 0
    while slot < len(samples) - 1 and samples[slot] >= 0:
        same = True
        for word in range(palms.shape[1]):
            same &= palms[samples[slot], word] == palms[sample, word]
        own += same
        if own == of_a_palm:
            break
        slot += 1
    if key <= keys[slot] | _LAST_POSE:
        return
    while slot and key > keys[slot - 1] | _LAST_POSE:
        samples[slot], keys[slot] = samples[slot - 1], keys[slot - 1]
        slot -= 1
    samples[slot], keys[slot] = sample, key
