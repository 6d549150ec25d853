import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsmdask.methods.rsm.draw import draw_subspaces


def mean_squared_overlap(sets, d):
    member = np.zeros((len(sets), d))
    np.put_along_axis(member, sets, 1, axis=1)
    return np.mean((member @ member.T)[np.triu_indices(len(sets), 1)] ** 2)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
def test_sets_are_distinct_until_all_are_used_and_a_longer_draw_starts_alike(data):
    d = data.draw(st.integers(1, 12))
    N, L, seed = (
        data.draw(st.integers(1, d)),
        data.draw(st.integers(1, 150)),
        data.draw(st.integers(0, 9)),
    )
    sets = draw_subspaces(d, N, L, seed)
    assert sets.shape == (L, N)
    assert (np.diff(sets) > 0).all() and sets.min() >= 0 and sets.max() < d
    for start in range(0, L, math.comb(d, N)):
        one_round = sets[start : start + math.comb(d, N)]
        assert len(np.unique(one_round, axis=0)) == len(one_round)
    np.testing.assert_array_equal(draw_subspaces(d, N, L + 7, seed)[:L], sets)


@pytest.mark.parametrize("N", [2, 4, 8, 16, 22, 30])
@pytest.mark.parametrize("L", [20, 100, 500])
def test_use_is_even_and_overlap_is_below_a_uniform_draws(N, L):
    sets = draw_subspaces(32, N, L, seed=3)
    assert np.ptp(np.bincount(sets.ravel(), minlength=32)) <= 2
    uniform = sum(k**2 * math.comb(N, k) * math.comb(32 - N, N - k) for k in range(N + 1))
    assert mean_squared_overlap(sets, 32) < uniform / math.comb(32, N)


def test_seeds_and_repeats_draw_apart():
    draws = [draw_subspaces(32, 8, 5, seed, repeat) for seed, repeat in [(0, 0), (0, 1), (1, 0)]]
    assert len({draw.tobytes() for draw in draws}) == 3
