"""The exact scan that compares a probe's poses with a whole gallery, and lists of the best.

Embeddings are bytes and their products whole numbers, and of equal ones the earlier sample wins.
So the shortlists of a gallery's parts pool to exactly the shortlist of the whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.records import joined, taken

EMBEDDING = 192  # bytes
LENGTH = 400  # of an embedding whose cosines `scan` gives; a byte then holds 4.4 deviations

_TILE = 64  # embeddings that are compared at once
_POSES_AT_ONCE = 4
BYTE_ZERO = 128  # a tile's bytes are unsigned, as the instruction for them wants
POSE_BITS = 10  # a pose's number rides below its product, so one maximum finds both
_LAST_POSE = (1 << POSE_BITS) - 1
_NOTHING = np.iinfo(np.int32).min
_WORDS = EMBEDDING // 4


class Quota(NamedTuple):
    """How many samples a shortlist holds, and how many of them one palm may have."""

    samples: int
    of_a_palm: int


class Scan(NamedTuple):
    """How alike each (probe, sample) is at the probe's best pose, and that pose's number."""

    cosines: np.ndarray
    poses: np.ndarray


class Shortlist(NamedTuple):
    """Each probe's best samples as (probe, place), best first. An empty place has sample -1."""

    samples: np.ndarray
    poses: np.ndarray
    products: np.ndarray
    palms: np.ndarray

    @classmethod
    def of(
        cls, entries: np.ndarray, products: np.ndarray, palms: np.ndarray, first: int
    ) -> "Shortlist":
        """From lists that `offer` has filled, with the samples numbered from ``first``."""
        is_listed, samples = entries >= 0, entries >> POSE_BITS
        return cls(
            np.where(is_listed, samples + first, -1),
            np.where(is_listed, entries & _LAST_POSE, 0),
            np.where(is_listed, products, -np.inf),
            palms[samples],
        )


def tile(embeddings: np.ndarray) -> np.ndarray:
    """Lay (sample, EMBEDDING) embeddings out for a scan, in no more room than they take."""
    words = np.ascontiguousarray(embeddings, np.int8).view(np.int32)
    whole, spare = divmod(len(words), _TILE)
    tiles = simd.aligned_zeros(whole + bool(spare), _WORDS, _TILE).view(np.int32)
    tiles.mT[:whole] = words[: whole * _TILE].reshape(whole, _TILE, _WORDS)
    tiles.mT[whole:, :spare] = words[whole * _TILE :]
    tiles.view(np.uint8)[:] ^= BYTE_ZERO
    return tiles


def scan(queries: np.ndarray, tiles: np.ndarray, samples: int) -> Scan:
    """Compare (probe, pose, EMBEDDING) queries with the first ``samples`` of some tiles.

    Of equal poses the earlier wins.
    """
    shape = (len(queries), len(tiles) * _TILE)
    found = Scan(np.empty(shape, np.float32), np.empty(shape, np.int16))
    _scan(*_in_blocks(queries), np.ascontiguousarray(tiles), *found)
    return taken(found, np.s_[:, :samples])


def select(
    queries: np.ndarray,
    tiles: np.ndarray,
    palms: np.ndarray,
    quota: Quota,
    first: int = 0,
    earlier: Shortlist | None = None,
) -> Shortlist:
    """A scan that keeps only the best samples, so that it needs no memory for the rest.

    ``palms`` has each sample's number or bytes, and the samples are numbered from ``first``. The
    shortlist of ``earlier`` samples is pooled in, and spares most of the sorting.
    """
    if tiles.shape != (-(-len(palms) // _TILE), _WORDS, _TILE):
        raise ValueError(f"{len(palms)} samples do not fit tiles of {tiles.shape}.")
    entries, products = _empty_lists(len(queries), quota.samples)
    if earlier:
        products[:] = earlier.products[:, -1:]
    _select(*_in_blocks(queries), tiles, id_words(palms), quota.of_a_palm, entries, products)
    listed = Shortlist.of(entries, products, palms, first)
    return pool([earlier, listed], quota) if earlier else listed


def pool(parts: Sequence[Shortlist], quota: Quota) -> Shortlist:
    """The shortlist of a gallery, from those of its parts in order."""
    whole = joined(parts, axis=1)
    places = best_of_palms(whole.products, whole.palms, *quota)
    pooled = taken(whole, (np.arange(len(places))[:, None], places))
    pooled.samples[places < 0], pooled.products[places < 0] = -1, -np.inf
    return pooled


def best_of_palms(
    values: np.ndarray, palms: np.ndarray, count: int, of_a_palm: int = 1
) -> np.ndarray:
    """The (probe, count) places of the best values, best first, with few of any one palm.

    ``values`` is (probe, place), and ``palms`` that or (place,). Of equal values the earlier wins;
    a value of minus infinity is passed over, and -1 stands where palms run out.
    """
    entries, best = _empty_lists(len(values), count)
    values = np.ascontiguousarray(values, np.float32)
    _offer_all(values, id_words(np.atleast_2d(palms)), of_a_palm, entries, best)
    return entries >> POSE_BITS


def _empty_lists(probes: int, places: int) -> tuple[np.ndarray, np.ndarray]:
    """(probe, place) entries and their values, all empty.

    An entry is a sample's number, with its pose in the low bits. float32 holds any product exactly.
    """
    return np.full((probes, places), -1, np.intp), np.full((probes, places), -np.inf, np.float32)


def id_words(palms: np.ndarray) -> np.ndarray:
    """Palms' numbers or ids as (..., word) int64, which compiled code can compare."""
    kind = f"S{-(-palms.itemsize // 8) * 8}" if palms.dtype.kind == "S" else np.int64
    return palms.astype(kind, order="C", copy=False)[..., None].view(np.int64)


def _in_blocks(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queries as (block, word, pose) int32, and (probe, pose) offsets.

    A key is a product, shifted left, plus its offset. That takes out the bias of the tiles'
    unsigned bytes and puts the pose in the low bits, where an earlier one counts higher.
    """
    probes, poses, length = queries.shape
    if queries.dtype != np.int8 or length != EMBEDDING or poses > _LAST_POSE:
        raise ValueError(f"{queries.dtype} {queries.shape} is not a stack of queries.")
    rows = np.zeros((-(-probes * poses // _POSES_AT_ONCE) * _POSES_AT_ONCE, length), np.int8)
    rows[: probes * poses] = queries.reshape(-1, length)
    bias = queries.sum(axis=2, dtype=np.int16).astype(np.int32) * (BYTE_ZERO << POSE_BITS)
    offsets = _LAST_POSE - np.arange(poses, dtype=np.int32) - bias
    return rows.view(np.int32).reshape(-1, _POSES_AT_ONCE, _WORDS).mT.copy(), offsets


@inlined
def _best_keys(
    blocks: np.ndarray, offsets: np.ndarray, tile: np.ndarray, probe: int, work: np.ndarray
) -> None:
    """Put each sample's best key in the last row of ``work``. A tile's probes must come in turn."""
    poses = offsets.shape[1]
    for lane in range(_TILE):
        work[_POSES_AT_ONCE, lane] = _NOTHING
    for pose in range(poses):
        block, within = divmod(np.uintp(probe * poses + pose), np.uintp(_POSES_AT_ONCE))
        if within == 0:
            sums = simd.zero_block(_POSES_AT_ONCE, _TILE, np.int32)
            for word in range(len(tile)):
                asked = simd.spread_row(blocks, (block, word), sums)
                sums = simd.add_byte_dots(sums, simd.load(tile, (word,), _TILE), asked)
            simd.store_block(work, (0,), sums)
        offset = offsets[probe, pose]
        for lane in range(_TILE):
            key = np.int32((work[within, lane] << POSE_BITS) + offset)
            work[_POSES_AT_ONCE, lane] = max(work[_POSES_AT_ONCE, lane], key)


@compiled
def _scan(
    blocks: np.ndarray,
    offsets: np.ndarray,
    tiles: np.ndarray,
    cosines: np.ndarray,
    poses: np.ndarray,
) -> None:
    work = simd.scratch((_POSES_AT_ONCE + 1, _TILE)).view(np.int32)
    keys = work[-1]
    for index in range(len(tiles)):
        for probe in range(len(offsets)):
            _best_keys(blocks, offsets, tiles[index], probe, work)
            for lane in range(_TILE):
                at = probe, np.uintp(index * _TILE + lane)
                product = np.float32(np.int32(keys[lane] >> POSE_BITS))
                cosines[at] = product * np.float32(1 / LENGTH**2)
                poses[at] = ~keys[lane] & _LAST_POSE


@compiled
def _select(
    blocks: np.ndarray,
    offsets: np.ndarray,
    tiles: np.ndarray,
    palms: np.ndarray,
    of_a_palm: int,
    entries: np.ndarray,
    products: np.ndarray,
) -> None:
    work = simd.scratch((_POSES_AT_ONCE + 1, _TILE)).view(np.int32)
    keys = work[-1]
    for index in range(len(tiles)):
        for probe in range(len(offsets)):
            _best_keys(blocks, offsets, tiles[index], probe, work)
            top = np.int32(_NOTHING)
            for lane in range(_TILE):
                top = max(top, keys[lane])
            if top >> POSE_BITS <= products[probe, -1]:
                continue
            for lane in range(min(_TILE, len(palms) - index * _TILE)):
                product = np.float32(keys[lane] >> POSE_BITS)
                if product > products[probe, -1]:
                    entry = (index * _TILE + lane) << POSE_BITS | ~keys[lane] & _LAST_POSE
                    offer(entry, product, palms, of_a_palm, entries[probe], products[probe])


@compiled
def _offer_all(
    values: np.ndarray, palms: np.ndarray, of_a_palm: int, entries: np.ndarray, best: np.ndarray
) -> None:
    for probe in range(len(values)):
        owners = palms[probe % len(palms)]
        for place, value in enumerate(values[probe]):
            if value > best[probe, -1]:
                offer(place << POSE_BITS, value, owners, of_a_palm, entries[probe], best[probe])


@compiled
def offer(
    entry: int, value: float, palms: np.ndarray, most: int, entries: np.ndarray, values: np.ndarray
) -> None:
    """Put an entry on one probe's list, in place of the worst, or of its own palm's worst."""
    slot = own = 0
    while slot < len(entries) - 1 and entries[slot] >= 0:
        ours, theirs = np.uintp(entry >> POSE_BITS), np.uintp(entries[slot] >> POSE_BITS)
        word = 0
        while word < palms.shape[1] and palms[ours, word] == palms[theirs, word]:
            word += 1
        own += word == palms.shape[1]
        if own == most:
            break
        slot += 1
    if value <= values[slot]:
        return
    while slot and value > values[slot - 1]:
        entries[slot], values[slot] = entries[slot - 1], values[slot - 1]
        slot -= 1
    entries[slot], values[slot] = entry, value
