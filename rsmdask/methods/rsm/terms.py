"""Which features the bounds of a subspace use. This steers speed, not answers.

2DPCA and 2DLDA leave the features nearly uncorrelated, so those of most variance are as good as
principal directions, and need no rotation. The distance over these *terms* alone is a lower bound
for the m that holds them, and for every larger m. It is looked at in a few *checks*, each of which
serves a run of stages.
"""

from typing import NamedTuple

import numpy as np

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.rsm.features import TILE, Layout, Projection, project
from rsmdask.methods.simd import TERMS_PER_WORD

NO_TERM = -1  # fills a word
MOST_TERMS = 16_384
FARTHEST = 2**30  # of a squared distance between terms

_LARGEST = 127 if TERMS_PER_WORD == 4 else 2047
_FEWEST_TERMS = 8  # worth a check of their own, and a quarter more than the last check had
_DEVIATIONS = 2.6  # of the third strongest term, that fit without clipping


class Plan(NamedTuple):
    terms: np.ndarray  # (row, TERMS_PER_WORD) slots
    ends: np.ndarray  # (check,) the row after its last
    check_of: np.ndarray  # (stage,) the check that serves it
    scale: float  # from features to integers
    largest: float  # integer, such that no sum overflows


@compiled
def make_plan(
    survey: np.ndarray,
    projection: Projection,
    layout: Layout,
    unexplained: float,
    by_slot: np.ndarray,
) -> Plan:
    """Choose terms that leave out at most this share of the variance at each m.

    ``survey`` is full tiles of gallery samples, and ``by_slot`` room for their features.
    """
    variance = np.zeros(len(layout.stage_of))
    for tile in range(survey.shape[1]):
        project(survey, tile, projection, layout.slots, layout.m_values[-1], by_slot)
        for slot in range(len(variance)):
            features = simd.load(by_slot, (slot,), TILE)
            variance[slot] += simd.total(features * features) / (survey.shape[1] * TILE)
    strongest = _falling_order(variance)
    terms, ends, check_of = _choose_terms(variance, strongest, layout, unexplained)

    largest = np.floor(min(_LARGEST, np.sqrt(FARTHEST / (4 * len(terms)))))
    # Not the strongest term: one that only tells two kinds of image apart would blunt all others.
    strong = variance[strongest[2]] or variance[strongest[0]]
    scale = largest / (_DEVIATIONS * np.sqrt(strong) + 1e-12)
    return Plan(terms.reshape(-1, TERMS_PER_WORD), ends, check_of, scale, largest)


@compiled
def _falling_order(variance: np.ndarray) -> np.ndarray:
    """By a counting sort on the leading bits, which is far quicker to compile than `argsort`."""
    keys, top = variance.view(np.int64), 0
    for key in keys:
        top = max(top, key)
    bins = np.empty(len(keys), np.intp)
    starts = np.zeros(257, np.intp)
    for slot, key in enumerate(keys):
        bins[slot] = min((top - key) >> 49, 255)  # eight to each power of two
        starts[bins[slot] + 1] += 1
    for place in range(1, len(starts)):
        starts[place] += starts[place - 1]
    order = np.empty(len(keys), np.intp)
    for slot, own in enumerate(bins):
        order[starts[own]] = slot
        starts[own] += 1
    return order


@compiled
def _choose_terms(
    variance: np.ndarray, strongest: np.ndarray, layout: Layout, unexplained: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    stage_of, stages = layout.stage_of, len(layout.m_values)
    added = np.zeros(stages + 1)
    for slot, stage in enumerate(stage_of):
        added[stage] += variance[slot]
    terms = np.full(len(variance) + stages * TERMS_PER_WORD, NO_TERM)
    ends, check_of = np.zeros(stages, np.intp), np.zeros(stages, np.intp)
    is_taken = np.zeros(len(variance), np.bool_)
    count, checks, missing = 0, 0, 0.0
    for stage in range(stages):
        missing += added[stage] * (1 - unexplained)
        before, enough = count, count + max(_FEWEST_TERMS, count // 4)
        for slot in strongest[: len(strongest) if missing > 0 or not checks else 0]:
            is_done = missing <= 0 and count >= enough and count % TERMS_PER_WORD == 0
            if is_done or count == MOST_TERMS:
                break
            if stage_of[slot] <= stage and not is_taken[slot]:
                terms[count], is_taken[slot] = slot, True
                missing -= variance[slot]
                count += 1
        if count > before:
            count += -count % TERMS_PER_WORD
            ends[checks] = count // TERMS_PER_WORD
            checks += 1
        check_of[stage] = checks - 1
    return terms[:count], ends[:checks], check_of
