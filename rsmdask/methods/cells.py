"""An inverted index of embeddings, so that a pose is compared with few of a large gallery's.

An embedding's *cell* is the one of 1,024 fixed directions that it lies nearest, and a pose visits
the cells that lie near it. There, half of each product is taken first, in 5 bits, and only a
promising one is finished. All of it is arithmetic on whole numbers about one pair, and the
directions are learnt from nothing. So how a gallery is cut into parts cannot change a shortlist.
"""

import functools
import hashlib
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rsmdask.batches import batches
from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.shortlist import (
    EMBEDDING,
    LENGTH,
    POSE_BITS,
    Quota,
    Shortlist,
    id_words,
    offer,
)

CELLS = 1024

_HALF = EMBEDDING // 2  # the stronger features come first
_HALF_WORDS = _HALF // 4
_STEP, _ZERO = 8, 16  # of the first half, which is rounded to -16..16 and stored from 0 up
_PROMISING = round(0.17 * (LENGTH / _STEP) ** 2)  # a weak match has 0.27, and chance about 0.06
_TILE, _POSES_AT_ONCE = (32, 8) if simd.HAS_AVX512 else (16, 4)  # whose sums fit the registers
_ROWS_AT_ONCE = 512
_PLACE = 2.0**-32  # by which a later sample or pose loses a tie


class CellIndex(NamedTuple):
    """Some samples' embeddings by cell. Each cell fills whole tiles of *slots*."""

    first_tiles: np.ndarray  # (CELLS + 1,)
    heads: np.ndarray  # (tile, word, slot) the first half of each embedding
    tails: np.ndarray  # (slot, _HALF) the second half
    samples: np.ndarray  # (slot,) or -1
    palms: np.ndarray  # (sample,) ids

    @classmethod
    def of(cls, embeddings: np.ndarray, cells: np.ndarray, palms: np.ndarray) -> "CellIndex":
        counts = np.bincount(cells, minlength=CELLS)
        first_tiles = np.r_[0, np.cumsum(-(-counts // _TILE))]
        heads = simd.aligned_zeros(first_tiles[-1], _HALF_WORDS, _TILE).view(np.int32)
        heads.view(np.int8)[:] = _ZERO  # so that an empty slot is never promising
        tails = np.zeros((len(heads) * _TILE, _HALF), np.int8)
        samples = np.full(len(tails), -1, np.int32)
        _fill(embeddings, cells, first_tiles * _TILE, heads.view(np.int8), tails, samples)
        return cls(
            first_tiles, heads, tails, samples, palms.astype(f"S{-(-palms.itemsize // 8) * 8}")
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


class Visits(NamedTuple):
    """Which of some probes' poses look into each cell."""

    queries: np.ndarray  # (probe, pose, EMBEDDING)
    heads: np.ndarray  # (probe * pose, _HALF) their first halves, rounded
    starts: np.ndarray  # (CELLS + 1,) in ``rows``
    rows: np.ndarray  # probe * poses + pose, cell by cell

    @classmethod
    def of(cls, queries: np.ndarray, skipped: float, wanted: float) -> "Visits":
        """Each pose visits about its ``wanted`` nearest cells, but for the ``skipped`` nearest."""
        flat, (far, near) = queries.reshape(-1, EMBEDDING), map(_nearness, (wanted, skipped))
        found = []
        for batch in batches(len(flat), _ROWS_AT_ONCE):
            nearness = flat[batch].astype(np.float32) @ _directions()
            found.append(_within(nearness, far, near) + batch.start * CELLS)
        rows, cells = np.divmod(np.concatenate(found), CELLS)
        starts = np.r_[0, np.cumsum(np.bincount(cells, minlength=CELLS))]
        heads = ((flat[:, :_HALF].astype(np.int16) + _STEP // 2) // _STEP).astype(np.int8)
        return cls(queries, heads, starts, rows[np.argsort(cells.astype(np.uint16), kind="stable")])


def cells_of(embeddings: np.ndarray) -> np.ndarray:
    """uint16 (sample,) from int8 (sample, EMBEDDING). An odd cell is its neighbour's opposite."""
    cells = np.empty(len(embeddings), "<u2")
    for batch in batches(len(embeddings), _ROWS_AT_ONCE):
        nearness = embeddings[batch].astype(np.float32) @ _directions()
        nearest = abs(nearness).argmax(axis=1)
        cells[batch] = 2 * nearest + (nearness[np.arange(len(nearest)), nearest] < 0)
    return cells


def select(visits: Visits, index: CellIndex, quota: Quota, first: int) -> Shortlist:
    """As `shortlist.select`, among the visited cells. Samples are numbered from ``first``."""
    queries = np.ascontiguousarray(visits.queries)
    shape = (len(queries), quota.samples)
    entries, values = np.full(shape, -1, np.intp), np.full(shape, -np.inf)
    _select(
        queries.reshape(-1, EMBEDDING), queries.shape[1],
        visits.heads.view(np.int32), -_PROMISING - _ZERO * visits.heads.sum(axis=1, dtype=np.int32),
        visits.starts, visits.rows,
        index.first_tiles, index.heads, index.tails, index.samples, id_words(index.palms),
        quota.of_a_palm, entries, values,
    )  # fmt: skip
    return Shortlist.of(entries, np.ceil(values).astype(np.float32), index.palms, first)


@functools.cache
def _directions() -> np.ndarray:
    """(EMBEDDING, CELLS / 2) random signs, from a generator that no library's version changes."""
    random = hashlib.shake_128(b"rsmdask cells").digest(EMBEDDING * CELLS // 16)
    bits = np.unpackbits(np.frombuffer(random, np.uint8)).reshape(EMBEDDING, -1)
    return 2 * bits.astype(np.float32) - 1


def _nearness(cells: float) -> float:
    """The product with a direction that about so many cells reach."""
    if not 0 < cells < CELLS:
        return -np.inf if cells else np.inf
    return round(LENGTH * NormalDist().inv_cdf(1 - cells / CELLS))


@compiled
def _within(nearness: np.ndarray, far: float, near: float) -> np.ndarray:
    """``row * CELLS + cell`` of every cell whose nearness is from ``far`` up to ``near``."""
    found, count = np.empty(2 * nearness.size, np.intp), 0
    for place, value in enumerate(nearness.ravel()):
        if abs(value) >= far:
            for side in range(2):
                found[count] = 2 * place + side
                count += far <= (-value if side else value) < near
    return found[:count]


@inlined
def _rounded(value: int) -> int:
    return (value + _STEP // 2) // _STEP


@compiled
def _fill(
    embeddings: np.ndarray,
    cells: np.ndarray,
    free: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Put each sample in the next ``free`` slot of its cell."""
    for sample, cell in enumerate(cells):
        slot = np.uintp(free[cell])
        free[cell] += 1
        samples[slot] = sample
        tile, lane = heads[slot // np.uintp(_TILE)], slot % np.uintp(_TILE) * np.uintp(4)
        for word in range(_HALF_WORDS):
            for byte in range(4):
                value = _rounded(embeddings[sample, 4 * word + byte])
                tile[word, lane + np.uintp(byte)] = value + _ZERO
        for place in range(_HALF):
            tails[slot, place] = embeddings[sample, _HALF + place]


@compiled
def _select(
    queries: np.ndarray,
    poses: int,
    words: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    first_tiles: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    samples: np.ndarray,
    palms: np.ndarray,
    of_a_palm: int,
    entries: np.ndarray,
    values: np.ndarray,
) -> None:
    """A pose's ``offsets`` leave its sum at zero or more where the half product is promising."""
    memory = (
        simd.scratch((_HALF_WORDS + 1, _POSES_AT_ONCE)).view(np.int32),
        simd.scratch((_POSES_AT_ONCE, _TILE)).view(np.int32),
    )
    queries, words, heads, tails, palms, entries, values, (block, margins) = simd.borrowed(
        (queries, words, heads, tails, palms, entries, values, memory)
    )
    zeros = simd.zero_block(_POSES_AT_ONCE, _TILE, np.int32)
    for cell in range(CELLS):
        if first_tiles[cell] == first_tiles[cell + 1]:
            continue
        for start in range(starts[cell], starts[cell + 1], _POSES_AT_ONCE):
            count = min(_POSES_AT_ONCE, starts[cell + 1] - start)
            for visit in range(count):
                row = np.uintp(rows[start + visit])
                block[_HALF_WORDS, visit] = offsets[row]
                for word in range(_HALF_WORDS):
                    block[word, visit] = words[row, word]
            for tile in range(first_tiles[cell], first_tiles[cell + 1]):
                sums = zeros
                for word in range(_HALF_WORDS):
                    asked = simd.spread_row(block, (word,), zeros)
                    sums = simd.add_small_dots(sums, simd.load(heads, (tile, word), _TILE), asked)
                sums = simd.add(
                    simd.small_sums(sums), simd.spread_row(block, (_HALF_WORDS,), zeros)
                )
                simd.store_block(margins, (0,), sums)
                for visit in range(count):
                    negative = simd.load(margins, (visit,), _TILE) >> 31
                    lanes = simd.nonzero_lanes(negative) ^ (1 << _TILE) - 1
                    while lanes:
                        lane = simd.lowest_bit(lanes)
                        lanes &= lanes - 1
                        slot, asker = tile * _TILE + lane, rows[start + visit]
                        head = (margins[visit, lane] + _PROMISING) * _STEP**2
                        product = head + _tail_product(queries[asker], tails[slot])
                        probe = asker // poses
                        entry = np.intp(samples[slot]) << POSE_BITS | asker % poses
                        value = product - entry * _PLACE
                        if value > values[probe, -1]:
                            offer(entry, value, palms, of_a_palm, entries[probe], values[probe])
    simd.keep_alive(memory)


@inlined
def _tail_product(query: np.ndarray, tail: np.ndarray) -> np.int32:
    total = np.int32(0)
    for place in range(_HALF):
        total = np.int32(total + np.int32(query[_HALF + place]) * np.int32(tail[place]))
    return total
