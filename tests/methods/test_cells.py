"""The index against its definition, pair by pair."""

import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rsmdask.methods import cells
from rsmdask.methods.cells import CELLS, CellIndex, Visits, cells_of
from rsmdask.methods.shortlist import LENGTH, Quota, pool


def embedded(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.rint(LENGTH * unit).clip(-127, 127).astype(np.int8)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.integers(0, 99), st.sampled_from([(0, 8), (0, 200), (30, 700), (0, CELLS)]))
def test_a_shortlist_is_the_best_of_the_visited_and_promising_pairs(seed, visited):
    random, quota = np.random.default_rng(seed), Quota(6, 1)
    centres = random.normal(size=(4, 192))
    distinct = embedded(centres[random.integers(4, size=150)] + random.normal(size=(150, 192)))
    gallery = distinct[random.integers(150, size=400)]  # so that there are ties
    queries = embedded(centres[:3, None] + random.normal(size=(3, 7, 192)))
    palms = np.array([b"palm %d" % n for n in random.integers(40, size=400)])
    visits, cuts = Visits.of(queries, *visited), np.unique([0, 400, *random.integers(400, size=3)])
    parts = [
        cells.select(
            visits, CellIndex.of(gallery[a:b], cells_of(gallery[a:b]), palms[a:b]), quota, a
        )
        for a, b in pairwise(cuts)
    ]
    listed = pool(parts, quota)

    directions = np.stack([cells._directions(), -cells._directions()], axis=2).reshape(192, CELLS)
    nearness = (queries @ directions)[:, :, (gallery @ directions).argmax(axis=1)]
    counts = (cells._nearness(visited[1]) <= nearness) & (nearness < cells._nearness(visited[0]))
    asked, stored = ((side[..., :96].astype(int) + 4) // 8 for side in (queries, gallery))
    halves = 64 * asked @ stored.T
    counts &= halves >= 0.17 * LENGTH**2 - 1
    products = np.where(counts, halves + queries[..., 96:].astype(int) @ gallery[:, 96:].T, -np.inf)
    for probe, own in enumerate(products):
        best = {}
        for sample in np.argsort(-own.max(axis=0), kind="stable"):
            if np.isfinite(own[:, sample].max()):
                best.setdefault(palms[sample], sample)
        expected = list(best.values())[:6]
        assert listed.samples[probe].tolist() == expected + [-1] * (6 - len(expected))
        assert listed.poses[probe, : len(expected)].tolist() == own.argmax(0)[expected].tolist()


def test_a_pose_visits_about_as_many_cells_as_were_asked_for():
    queries = embedded(np.random.default_rng(0).normal(size=(20, 10, 192)))
    assert abs(len(Visits.of(queries, 16, 48).rows) / 200 - 32) < 2


def test_a_processor_without_wide_instructions_lists_the_same():
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", __file__, "-k", "best_of"]
    done = subprocess.run(command, env=plain, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
