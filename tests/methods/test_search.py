"""The search kernel at the edges of its tiles, lanes and integers."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

from rsmdask.methods.rsm import model
from rsmdask.methods.rsm.search import search
from tests import literal
from tests.samples import first_split, noisy_palms


def assert_exact(gallery, palms, probes, N, m_values, L, winners_only=False):
    ensemble = model.fit(gallery, palms, N, m_values[-1], L, seed=1)
    tallies = search(ensemble, gallery, palms, probes, m_values, winners_only=winners_only)
    seen = [(tally.leaders.copy(), tally.votes().copy()) for tally in tallies]
    for stage, m in enumerate(m_values):
        cast = literal.ballots(gallery, palms, probes, ensemble.subspaces, m)
        for count, (leaders, _) in enumerate(seen, 1):
            np.testing.assert_array_equal(leaders[:, stage], literal.winners(cast[:count]))
        if not winners_only:
            expected = literal.votes(cast, np.unique(palms))
            np.testing.assert_array_equal(seen[-1][1][:, stage], expected)


@pytest.mark.parametrize("winners_only", [False, True])
@pytest.mark.parametrize("m_values", [[1, 2, 7, 16, 17, 35], [*range(1, 36)]], ids=["few", "all"])
def test_one_pass_gives_every_m_and_L(m_values, winners_only):
    gallery, palms, probes, _ = first_split(*noisy_palms(60, 4, (36, 10), noise=0.9))
    assert_exact(gallery, palms, probes, 3, m_values, 15, winners_only)


@pytest.mark.parametrize(("N", "m_values"), [(1, [1, 2]), (2, [2])])
def test_neighbours_closer_than_a_step_of_the_bounds(N, m_values):
    gallery, palms, probes, _ = first_split(*noisy_palms(1700, 3, (4, 4)))
    assert_exact(gallery, palms, probes[:200], N, m_values, 4)


def test_more_features_than_the_bounds_take():
    gallery, palms, probes, _ = first_split(*noisy_palms(12, 21, (140, 140), noise=9), train=20)
    assert_exact(gallery, palms, probes, 139, [1, 11, 140], 1)


def test_every_sample_in_reach_of_every_probe():
    """Two kinds of image, a thousand times further apart than palms are."""
    images, palms = noisy_palms(1100, 3, (6, 6))
    images[palms % 2 == 0] += 1e3 * np.random.default_rng(0).normal(size=(6, 6))
    gallery, palms, probes, _ = first_split(images, palms)
    assert_exact(gallery, palms, np.r_[probes[:40], 1e3 * probes[:40]], 3, [2, 5], 3)


@pytest.mark.parametrize("samples", [31, 32, 33, 64])
def test_the_empty_lanes_of_a_tile_never_win(samples):
    images, palms = noisy_palms(64, 2)
    gallery, mean = images[:samples], images[:samples].mean(axis=0)
    assert_exact(gallery, palms[:samples], mean + 1e-3 * images[-samples:], 2, [3], 5)


@pytest.mark.parametrize("features", ["", "avx,avx2,fma,bmi"], ids=["baseline", "avx2"])
def test_other_vector_instructions_give_the_same_ballots(features):
    wanted = list(filter(None, features.split(",")))
    if not all(map(binding.get_host_cpu_features().get, wanted)):
        pytest.skip(f"needs a processor with {features}")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ",".join(f"+{f}" for f in wanted)}
    tests = [__file__, "-q", "-k", "not other_vector"]
    subprocess.run([sys.executable, "-m", "pytest", *tests], env=os.environ | target, check=True)
