"""Bit-packed codes, and their similarity at the best shift.

A code is (plane, 16) words, each of which holds two rows of 32 cells. The probe is shifted, and
a word of it meets that word of `LANES` gallery samples at once. Only the cells that overlap
count. Every similarity is one minus the method's distance, so it lies in [0, 1]. Its float
operations are never fused, and so round alike on every processor.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.codes.filtering import CELLS, LANES
from rsmdask.methods.simd import as_floats, count_ones, greatest, without

LARGEST_SHIFT = 8
HAMMING_WEIGHT = 0.45  # in E-BOCV; the rest goes to where the fragile bits lie
DECAY = 1.6  # in DOC, orientations d steps apart score exp(-DECAY * d)

_WORDS = CELLS // 2
_SHIFTED_PLANE = (2 * LARGEST_SHIFT + 1) * (CELLS + 2 * LARGEST_SHIFT)  # words, at most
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
    kernel(marked.view(np.uint32), tiles.reshape(count, planes * _WORDS * LANES), shift, scores)
    return scores[:, : len(gallery)]


@compiled
def _shift(rows: np.ndarray, shift: int, shifted: np.ndarray) -> None:
    """Lay (plane, 32) rows out as the words that start at each row, for each sideways shift."""
    height = CELLS + 2 * shift
    for plane in range(len(rows)):
        for across in range(2 * shift + 1):
            word = np.uint64(0)
            for row in range(height - 1, -1, -1):
                inside = shift <= row < shift + CELLS
                cells = np.uint64(rows[plane, row - shift] if inside else 0)
                cells = np.uint64(np.uint32(cells << np.uint64(across) >> np.uint64(shift)))
                word = word << np.uint64(CELLS) | cells
                shifted[plane * _SHIFTED_PLANE + across * height + row] = word


@inlined
def _best_shift(
    compare: Callable, probes: np.ndarray, tiles: np.ndarray, shift: int, scores: np.ndarray
) -> None:
    """Keep the largest ``compare(pair, cells)``; the pair is a shifted probe and a tile."""
    shifted = np.empty(probes.shape[1] * _SHIFTED_PLANE, np.uint64)
    for probe in range(len(probes)):
        _shift(probes[probe], shift, shifted)
        for tile in range(len(tiles)):
            best = simd.full(0, LANES)
            for across in range(2 * shift + 1):
                for down in range(2 * shift + 1):
                    cells = (CELLS - abs(across - shift)) * (CELLS - abs(down - shift))
                    start = across * (CELLS + 2 * shift) + down
                    best = greatest(best, compare((shifted, start, tiles, tile), cells))
            simd.store(scores, (probe, tile * LANES), best)


@inlined
def _zeros() -> Any:
    return simd.zero_block(1, LANES, np.uint64)[0]


@inlined
def _ours(pair: tuple, plane: int, word: int) -> Any:
    return pair[0][np.uintp(pair[1] + plane * _SHIFTED_PLANE + 2 * word)]


@inlined
def _theirs(pair: tuple, plane: int, word: int) -> Any:
    return simd.load(pair[2], (pair[3], (plane * _WORDS + word) * LANES), LANES)


@inlined
def _hamming(pair: tuple, cells: int) -> Any:
    planes = pair[2].shape[1] // (_WORDS * LANES)
    even = odd = _zeros()  # two sums, so that no addition waits for the last
    for plane in range(planes):
        for word in range(_WORDS):
            differing = _ours(pair, plane, word) ^ _theirs(pair, plane, word)
            even, odd = odd + count_ones(differing & _ours(pair, planes, word)), even
    return 1 - as_floats(even + odd) / (planes * cells)


@inlined
def _fragile(pair: tuple, cells: int) -> Any:
    stable = agreeing = unlike = _zeros()
    for word in range(_WORDS):
        for plane in range(6):
            ours, theirs = _ours(pair, 6 + plane, word), _theirs(pair, 6 + plane, word)
            differing = _ours(pair, plane, word) ^ _theirs(pair, plane, word)
            stable = stable + count_ones(ours & theirs)
            agreeing = agreeing + count_ones(without(ours & theirs, differing))
            unlike = unlike + count_ones((ours ^ theirs) & _ours(pair, 12, word))
    bits = as_floats(agreeing) / greatest(as_floats(stable), 1)
    return HAMMING_WEIGHT * bits + (1 - HAMMING_WEIGHT) * (1 - as_floats(unlike) / (6 * cells))


@inlined
def _pixel_to_area(pair: tuple, cells: int) -> Any:
    forward = backward = _zeros()
    for word in range(_WORDS):
        ours_met = theirs_met = _zeros()
        for plane in range(6):
            ours_met = ours_met | _ours(pair, plane, word) & _theirs(pair, 6 + plane, word)
            theirs_met = theirs_met | _ours(pair, 6 + plane, word) & _theirs(pair, plane, word)
        forward, backward = forward + count_ones(ours_met), backward + count_ones(theirs_met)
    return greatest(as_floats(forward), as_floats(backward)) / cells


@inlined
def _shared(pair: tuple, cells: int) -> Any:
    shared = _zeros()
    for word in range(_WORDS):
        some = differing = _zeros()
        for plane in range(6):
            ours, theirs = _ours(pair, plane, word), _theirs(pair, plane, word)
            some, differing = some | ours & theirs, differing | ours ^ theirs
        shared = shared + count_ones(some) + count_ones(without(some, differing))
    return as_floats(shared) / (2 * cells)


@inlined
def _apart(pair: tuple, ours: int, theirs: int, word: int) -> tuple:
    """The cells where the orientations at these planes are at least 1, 2 and 3 steps apart."""
    a = _ours(pair, ours, word) ^ _theirs(pair, theirs, word)
    b = _ours(pair, ours + 1, word) ^ _theirs(pair, theirs + 1, word)
    c = _ours(pair, ours + 2, word) ^ _theirs(pair, theirs + 2, word)
    return a | b | c, a & b | c & (a | b), a & b & c


@inlined
def _in_order(first: tuple, second: tuple) -> tuple:
    """Two such distances as the nearer's levels 1 and 2, and the farther's 1 to 3."""
    nearer = first[0] & second[0], first[1] & second[1]
    return nearer, (first[0] | second[0], first[1] | second[1], first[2] | second[2])


@inlined
def _angular(pair: tuple, cells: int) -> Any:
    one = two = three = _zeros()
    for word in range(_WORDS):
        near, far = _in_order(_apart(pair, 0, 0, word), _apart(pair, 3, 3, word))
        crossed_near, crossed_far = _in_order(_apart(pair, 0, 3, word), _apart(pair, 3, 0, word))
        # The score falls so steeply that the pairing with the nearest match always wins. As a
        # cell's two orientations differ, that match is never 3 steps apart.
        loses = without(near[0], crossed_near[0]) | without(near[1], crossed_near[1])
        wins = without(crossed_near[0], near[0]) | without(crossed_near[1], near[1])
        overlap = _ours(pair, 6, word)
        one = one + count_ones(near[0] & crossed_near[0] & overlap)
        two = two + count_ones(near[1] & crossed_near[1] & overlap)
        one = one + count_ones((far[0] | loses) & (crossed_far[0] | wins) & overlap)
        two = two + count_ones((far[1] | loses) & (crossed_far[1] | wins) & overlap)
        three = three + count_ones((far[2] | loses) & (crossed_far[2] | wins) & overlap)
    loss = _LOSS_1 * as_floats(one) + _LOSS_2 * as_floats(two) + _LOSS_3 * as_floats(three)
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
