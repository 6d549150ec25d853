"""Lower bounds that rule out most of the gallery at a fraction of a distance's cost.

A bound is ``|g|^2 / 2 - x.g`` over the terms, in the narrowest integers that the processor
multiplies. Clipping the terms can only shorten a distance. Rounding them lengthens it by no more
than the norms of the two samples' rounding errors.
"""

from typing import Any, NamedTuple

import numpy as np

from rsmdask.compiled import compiled, inlined
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import TILE, Layout
from rsmdask.methods.rsm.terms import FARTHEST, MOST_TERMS, NO_TERM, Plan
from rsmdask.methods.simd import TERMS_PER_WORD

_BITS = 32 // TERMS_PER_WORD
_PROBE_ZERO = 128 if _BITS == 8 else 0  # a probe's bytes are unsigned
_SAMPLES = 8 if simd.HAS_AVX512 else 2  # whose bounds for a tile of probes fit in the registers
_MARGIN = 1.001  # for the float32 that errors and reaches are worked out in


class Packed(NamedTuple):
    """The terms of some tiles. Norms and errors run over a check and all before it."""

    words: np.ndarray  # (tile, row, sample)
    norms: np.ndarray  # (tile, check, sample) halves of squared norms
    errors: np.ndarray  # (check, sample) of rounding: the largest norm in any tile

    @classmethod
    def empty(cls, tiles: int, layout: Layout) -> "Packed":
        checks = len(layout.m_values)
        rows = min(len(layout.stage_of), MOST_TERMS) // TERMS_PER_WORD + checks
        words, norms = (simd.aligned_zeros(tiles, n, TILE).view(np.int32) for n in (rows, checks))
        return cls(words, norms, simd.aligned_zeros(checks, TILE))


@compiled
def pack(
    by_slot: np.ndarray, plan: Plan, checks: int, packed: Packed, tile: int, is_gallery: bool
) -> None:
    """Round a tile's features to its terms. Tile 0 starts the errors afresh.

    The gallery's terms are negated, and its norms make up for the probes' zero.
    """
    terms, ends, _, scale, largest = plan
    words, norms, errors = packed
    sign, zero, excess = (-1, 0, _PROBE_ZERO) if is_gallery else (1, _PROBE_ZERO, 0)
    error = nothing = simd.full(0, TILE)
    norm = total = simd.as_words(nothing)
    row = 0
    for check in range(checks):
        while row < ends[check]:
            word = simd.as_words(nothing)
            for part in range(TERMS_PER_WORD):
                slot = terms[row, part]
                value = simd.load(by_slot, (slot,), TILE) * scale if slot != NO_TERM else nothing
                value = simd.least(simd.greatest(value, -largest), largest)
                rounded = simd.rint(value)
                error = simd.multiply_add(value - rounded, value - rounded, error)
                term = simd.as_words(rounded)
                norm, total = norm + term * term, total + term
                word |= ((term * sign + zero) & (2**_BITS - 1)) << part * _BITS
            simd.store(words, (tile, row), word)
            row += 1
        simd.store(norms, (tile, check), (norm >> 1) + total * excess)
        before = simd.load(errors, (check,), TILE) if tile else nothing
        simd.store(errors, (check,), simd.greatest(before, simd.sqrt(error)))


@inlined
def offset_for(reach: Any, scale: float, probes: Packed, gallery: Packed, check: int) -> Any:
    """What makes a check's bounds negative for each sample within ``reach`` of a probe."""
    error = simd.highest(simd.load(gallery.errors, (check,), TILE))
    farthest = (reach * scale + simd.load(probes.errors, (check,), TILE) + error) * _MARGIN
    squared = simd.as_words(simd.least(farthest * farthest, FARTHEST))
    return simd.load(probes.norms, (0, check), TILE) - (squared >> 1) - 2


@compiled
def to_steps(values: np.ndarray, checks: int) -> None:
    """From (check, sample) running totals to what each check adds."""
    for check in range(checks - 1, 0, -1):
        step = simd.load(values, (check,), TILE) - simd.load(values, (check - 1,), TILE)
        simd.store(values, (check,), step)


@compiled
def marks_in(
    words: np.ndarray, norms: np.ndarray, terms: np.ndarray, offsets: np.ndarray, ends: np.ndarray
) -> Any:
    """For each probe, a bit for each sample of a tile that some check finds in reach.

    ``words`` and ``norms`` are the tile's, and ``terms`` the probes'. Norms and offsets are steps.
    """
    marks = nothing = simd.as_words(simd.full(0, TILE))
    like = simd.zero_block(_SAMPLES, TILE, np.int32)
    for first in range(0, TILE, _SAMPLES):
        sums = simd.add(simd.spread_row(norms, (0, first), like), simd.load(offsets, (0,), TILE))
        row, check, signs = 0, 0, nothing
        while True:
            samples = simd.spread_row(words, (row, first), like)
            sums = simd.add_dots(sums, simd.load(terms, (row,), TILE), samples)
            row += 1
            if row == ends[np.uintp(check)]:
                signs |= simd.sign_bits(sums)
                check += 1
                if check == len(ends):
                    break
                sums = simd.add(sums, simd.spread_row(norms, (check, first), like))
                sums = simd.add(sums, simd.load(offsets, (check,), TILE))
        marks |= signs << first
    return marks
