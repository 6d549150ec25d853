"""Bit-packed codes, and their similarity at the best shift.

A code is (plane, 16) words, each of which holds two rows of 32 cells. The probe is shifted, and
a word of it meets that word of `LANES` gallery samples at once. Only the cells that overlap
count. Every similarity is one minus the method's distance, so it lies in [0, 1].
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.codes.filtering import CELLS
from rsmdask.methods.codes.lanes import (
    LANES,
    count_ones,
    larger,
    load,
    store,
    to_float,
    without,
    zeros,
)

HAMMING_WEIGHT = 0.45  # in E-BOCV; the rest goes to where the fragile bits lie
DECAY = 1.6  # in DOC, orientations d steps apart score exp(-DECAY * d)

_WORDS = CELLS // 2
_LOSS_1, _LOSS_2, _LOSS_3 = (math.exp(-DECAY * d) - math.exp(-DECAY * (d + 1)) for d in range(3))


def pack(planes: np.ndarray) -> np.ndarray:
    """From (sample, plane, 32, 32) bits to (sample, plane, 16) words."""
    flat = planes.reshape(*planes.shape[:2], CELLS * CELLS)
    return np.ascontiguousarray(np.packbits(flat, axis=2, bitorder="little")).view("<u8")


def match(kernel: Callable, probes: np.ndarray, gallery: np.ndarray, shift: int) -> np.ndarray:
    """(probe, sample) similarities by one of the kernels below, over shifts of up to ``shift``."""
    count, planes = -(-len(gallery) // LANES), gallery.shape[1]
    tiles = simd.aligned_zeros(count, planes, _WORDS, 2 * LANES).view(np.uint64)
    for lane in range(LANES):
        samples = gallery[lane::LANES]
        tiles[: len(samples), :, :, lane] = samples
    # A last plane of ones is shifted with the others, and so marks the overlap.
    marked = np.full((len(probes), planes + 1, _WORDS), ~np.uint64(0))
    marked[:, :planes] = probes
    scores = np.empty((len(probes), count * LANES), np.float32)
    kernel(marked.view(np.uint32), tiles.reshape(count, planes, _WORDS * LANES), shift, scores)
    return scores[:, : len(gallery)]


@compiled
def _shift(rows: np.ndarray, shift: int, shifted: np.ndarray) -> None:
    """Lay (plane, 32) rows out as the words that start at each row, for each sideways shift."""
    height = CELLS + 2 * shift
    shifted[:] = 0
    for across in range(2 * shift + 1):
        for row in range(CELLS):
            at = across * height + shift + row
            for plane in range(len(rows)):
                moved = np.uint64(rows[plane, row]) << np.uint64(across) >> np.uint64(shift)
                moved &= np.uint64(0xFFFFFFFF)
                shifted[plane, at] |= moved
                if at:
                    shifted[plane, at - 1] |= moved << np.uint64(CELLS)


@inlined
def _best_shift(
    compare: Callable, probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray
) -> None:
    height = CELLS + 2 * shift
    shifted = np.empty((probes.shape[1], (2 * shift + 1) * height), np.uint64)
    for probe in range(len(probes)):
        _shift(probes[probe], shift, shifted)
        for tile in range(len(tiles)):
            best = to_float(zeros())
            for across in range(2 * shift + 1):
                for down in range(2 * shift + 1):
                    cells = (CELLS - abs(across - shift)) * (CELLS - abs(down - shift))
                    start = np.uintp(across * height + down)
                    best = larger(best, compare(shifted, start, tiles, tile, cells))
            store(scores, (probe, tile * LANES), best)


@inlined
def _row(start: Any, word: int) -> Any:
    return start + np.uintp(2 * word)


@inlined
def _hamming(probe: np.ndarray, start: int, tiles: np.ndarray, tile: int, cells: int) -> Any:
    planes = tiles.shape[1]
    even = odd = zeros()  # two sums, so that no addition waits for the last
    for plane in range(planes):
        for word in range(_WORDS):
            row = _row(start, word)
            unlike = probe[plane, row] ^ load(tiles, (tile, plane, word * LANES))
            even, odd = odd + count_ones(unlike & probe[np.uintp(planes), row]), even
    return 1 - to_float(even + odd) / (planes * cells)


@inlined
def _fragile(probe: np.ndarray, start: int, tiles: np.ndarray, tile: int, cells: int) -> Any:
    stable = agreeing = unlike = zeros()
    for word in range(_WORDS):
        row = _row(start, word)
        for plane in range(6):
            ours, theirs = probe[6 + plane, row], load(tiles, (tile, 6 + plane, word * LANES))
            differing = probe[plane, row] ^ load(tiles, (tile, plane, word * LANES))
            stable = stable + count_ones(ours & theirs)
            agreeing = agreeing + count_ones(without(ours & theirs, differing))
            unlike = unlike + count_ones((ours ^ theirs) & probe[12, row])
    bits = to_float(agreeing) / larger(to_float(stable), 1)
    return HAMMING_WEIGHT * bits + (1 - HAMMING_WEIGHT) * (1 - to_float(unlike) / (6 * cells))


@inlined
def _pixel_to_area(probe: np.ndarray, start: int, tiles: np.ndarray, tile: int, cells: int) -> Any:
    forward = backward = zeros()
    for word in range(_WORDS):
        row = _row(start, word)
        ours_found = theirs_found = zeros()
        for plane in range(6):
            ours_found = ours_found | probe[plane, row] & load(
                tiles, (tile, 6 + plane, word * LANES)
            )
            theirs_found = theirs_found | probe[6 + plane, row] & load(
                tiles, (tile, plane, word * LANES)
            )
        forward, backward = forward + count_ones(ours_found), backward + count_ones(theirs_found)
    return larger(to_float(forward), to_float(backward)) / cells


@inlined
def _shared(probe: np.ndarray, start: int, tiles: np.ndarray, tile: int, cells: int) -> Any:
    shared = zeros()
    for word in range(_WORDS):
        row = _row(start, word)
        some = differing = zeros()
        for plane in range(6):
            ours, theirs = probe[plane, row], load(tiles, (tile, plane, word * LANES))
            some, differing = some | ours & theirs, differing | ours ^ theirs
        shared = shared + count_ones(some) + count_ones(without(some, differing))
    return to_float(shared) / (2 * cells)


@inlined
def _apart(probe: np.ndarray, row: int, ours: int, tiles: np.ndarray, theirs: tuple) -> tuple:
    """The cells where two orientations are at least 1, 2 and 3 steps apart."""
    tile, word, plane = theirs
    a = probe[ours, row] ^ load(tiles, (tile, plane, word * LANES))
    b = probe[ours + 1, row] ^ load(tiles, (tile, plane + 1, word * LANES))
    c = probe[ours + 2, row] ^ load(tiles, (tile, plane + 2, word * LANES))
    return a | b | c, a & b | c & (a | b), a & b & c


@inlined
def _pairing(first: tuple, second: tuple) -> tuple:
    """Two such distances in order: the nearer's levels 1 and 2, and the farther's 1 to 3."""
    nearer = first[0] & second[0], first[1] & second[1]
    return nearer, (first[0] | second[0], first[1] | second[1], first[2] | second[2])


@inlined
def _angular(probe: np.ndarray, start: int, tiles: np.ndarray, tile: int, cells: int) -> Any:
    one = two = three = zeros()
    for word in range(_WORDS):
        row, first, second = _row(start, word), (tile, word, 0), (tile, word, 3)
        near, far = _pairing(
            _apart(probe, row, 0, tiles, first), _apart(probe, row, 3, tiles, second)
        )
        crossed_near, crossed_far = _pairing(
            _apart(probe, row, 0, tiles, second), _apart(probe, row, 3, tiles, first)
        )
        # The score falls so steeply that the pairing with the nearest match always wins. As a
        # cell's two orientations differ, that match is never 3 steps apart.
        loses = without(near[0], crossed_near[0]) | without(near[1], crossed_near[1])
        wins = without(crossed_near[0], near[0]) | without(crossed_near[1], near[1])
        overlap = probe[6, row]
        one = one + count_ones(near[0] & crossed_near[0] & overlap)
        two = two + count_ones(near[1] & crossed_near[1] & overlap)
        one = one + count_ones((far[0] | loses) & (crossed_far[0] | wins) & overlap)
        two = two + count_ones((far[1] | loses) & (crossed_far[1] | wins) & overlap)
        three = three + count_ones((far[2] | loses) & (crossed_far[2] | wins) & overlap)
    loss = _LOSS_1 * to_float(one) + _LOSS_2 * to_float(two) + _LOSS_3 * to_float(three)
    return 1 - loss / (2 * cells)


@compiled
def hamming(probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray) -> None:
    """The share of equal bits, over any number of planes."""
    _best_shift(_hamming, probes, tiles, shift, scores)


@compiled
def fragile_hamming(probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray) -> None:
    """Six planes of bits, then six of which are stable: how well those bits and planes agree."""
    _best_shift(_fragile, probes, tiles, shift, scores)


@compiled
def pixel_to_area(probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray) -> None:
    """A plane for each orientation, then their dilations: the share of cells met by an area."""
    _best_shift(_pixel_to_area, probes, tiles, shift, scores)


@compiled
def shared_halves(probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray) -> None:
    """A plane for each orientation, one or two set in a cell: the share of halves in common."""
    _best_shift(_shared, probes, tiles, shift, scores)


@compiled
def double_angular(probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray) -> None:
    """Two different orientations of three planes each: the mean score of their better pairing."""
    _best_shift(_angular, probes, tiles, shift, scores)
