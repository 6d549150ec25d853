"""The codes' similarities in batched NumPy, as fast as we could make them: the benchmark's peer.

It works on the same packed words, with hardware bit counts and the gallery on the last axis.
Arrays are (plane, word, probe, sample).
"""

import itertools
from collections.abc import Callable

import numpy as np

from rsmdask.methods.codes import matching
from rsmdask.methods.codes.definitions import Code


def count(words: np.ndarray) -> np.ndarray:
    ones = np.bitwise_count(words).reshape(-1, *words.shape[-2:])
    return ones.sum(axis=0, dtype=np.uint16).astype(np.float32)


def hamming(a: np.ndarray, b: np.ndarray, overlap: np.ndarray, cells: int) -> np.ndarray:
    differing = a ^ b
    differing &= overlap
    return 1 - count(differing) / (len(a) * cells)


def fragile_hamming(a: np.ndarray, b: np.ndarray, overlap: np.ndarray, cells: int) -> np.ndarray:
    stable = a[6:] & b[6:]
    bits = count((~a[:6] ^ b[:6]) & stable) / np.maximum(count(stable), 1)
    weight = matching.HAMMING_WEIGHT
    return weight * bits + (1 - weight) * hamming(a[6:], b[6:], overlap, cells)


def pixel_to_area(a: np.ndarray, b: np.ndarray, overlap: np.ndarray, cells: int) -> np.ndarray:
    forward, backward = np.bitwise_or.reduce(a[:6] & b[6:]), np.bitwise_or.reduce(a[6:] & b[:6])
    return np.maximum(count(forward), count(backward)) / cells


def shared_halves(a: np.ndarray, b: np.ndarray, overlap: np.ndarray, cells: int) -> np.ndarray:
    some = np.bitwise_or.reduce(a & b)
    return (count(some) + count(some & ~np.bitwise_or.reduce(a ^ b))) / (2 * cells)


def double_angular(a: np.ndarray, b: np.ndarray, overlap: np.ndarray, cells: int) -> np.ndarray:
    def levels(ours: int, theirs: int) -> list[np.ndarray]:
        x, y, z = a[ours : ours + 3] ^ b[theirs : theirs + 3]
        either, both = x | y, x & y
        return [either | z, both | either & z, both & z]

    straight = list(zip(levels(0, 0), levels(3, 3), strict=True))
    crossed = list(zip(levels(0, 3), levels(3, 0), strict=True))
    near, crossed_near = ([x & y for x, y in pairing[:2]] for pairing in (straight, crossed))
    loses = near[0] & ~crossed_near[0] | near[1] & ~crossed_near[1]
    wins = crossed_near[0] & ~near[0] | crossed_near[1] & ~near[1]
    loss = np.float32(0)
    for level, step in enumerate(-np.diff(np.exp(-matching.DECAY * np.arange(4)))):
        far, crossed_far = np.bitwise_or(*straight[level]), np.bitwise_or(*crossed[level])
        loss = loss + step * count((far | loses) & (crossed_far | wins) & overlap)
        if level < 2:
            loss = loss + step * count(near[level] & crossed_near[level] & overlap)
    return 1 - loss / (2 * cells)


def score(code: Code, probes: np.ndarray, gallery: np.ndarray, batch: int) -> np.ndarray:
    """What ``code.score`` gives, ``batch`` probes at a time."""
    similarity: Callable = globals()[code.kernel.__name__]
    theirs = np.ascontiguousarray(gallery.transpose(1, 2, 0))[:, :, None]
    bits = np.unpackbits(probes.view(np.uint8), axis=2, bitorder="little")
    marked = np.concatenate([bits, np.ones_like(bits[:, :1])], axis=1)
    margin = (code.shift, code.shift)
    padded = np.pad(marked.reshape(len(probes), -1, 32, 32), ((0, 0), (0, 0), margin, margin))
    best = np.zeros((len(probes), len(gallery)), np.float32)
    for row, col in itertools.product(range(2 * code.shift + 1), repeat=2):
        shifted = matching.pack(padded[:, :, row : row + 32, col : col + 32])
        ours = shifted.transpose(1, 2, 0)[..., None]
        overlap = ours[-1, :, :1]
        cells = int(np.bitwise_count(overlap).sum())
        for start in range(0, len(probes), batch):
            some = slice(start, start + batch)
            found = similarity(ours[:-1, :, some], theirs, overlap, cells)
            np.maximum(best[some], found, out=best[some])
    return best
