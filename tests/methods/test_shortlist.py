from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsmdask.methods.packing import pack_levels, unpack_levels
from rsmdask.methods.rsm.listed import listed_ballots
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.scatter import Basis
from rsmdask.methods.shortlist import EMBEDDING, Quota, pool, select, tile


def by_sorting(products, palms, quota):
    taken, chosen = Counter(), []
    for sample in np.argsort(-products, kind="stable"):
        taken[palms[sample]] += 1
        if taken[palms[sample]] <= quota.of_a_palm:
            chosen.append(sample)
    return (chosen + [-1] * quota.samples)[: quota.samples]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 1000),
    st.integers(1, 200),
    st.integers(1, 7),
    st.builds(Quota, st.integers(1, 12), st.integers(1, 3)),
    st.sampled_from([1, 50]),
)
def test_any_split_gives_the_shortlist_of_a_sort(seed, samples, poses, quota, reach):
    random = np.random.default_rng(seed)
    distinct = random.integers(
        -reach, reach + 1, (20, EMBEDDING), np.int8
    )  # so that there are ties
    embeddings = distinct[random.integers(20, size=samples)]
    queries = random.integers(-reach, reach + 1, (3, poses, EMBEDDING), np.int8)
    names = [b"a long name that ends in %d" % n if n % 2 else b"%d" % n for n in range(15)]
    palms = [names[n] for n in random.integers(15, size=samples)]
    cuts = np.unique([0, samples, *random.integers(samples, size=3)])
    parts = []
    for start, stop in pairwise(cuts):
        earlier = parts.pop() if parts and random.random() < 0.5 else None
        own = (tile(embeddings[start:stop]), np.array(palms[start:stop]))
        parts.append(select(queries, *own, quota, start, earlier))
    listed = pool(parts, quota)

    products = queries.astype(int) @ embeddings.T.astype(int)
    for probe, own in enumerate(products):
        expected = np.array(by_sorting(own.max(axis=0), palms, quota))
        found = expected >= 0
        assert listed.samples[probe].tolist() == expected.tolist()
        assert (listed.poses[probe][found] == own.argmax(axis=0)[expected[found]]).all()


@pytest.mark.parametrize(("rows", "N", "m"), [(32, 8, 10), (7, 1, 1), (25, 3, 23)])
def test_each_subspace_picks_the_nearest_listed_sample(rows, N, m):
    random = np.random.default_rng(rows)
    columns = random.normal(size=(9, 37 + 40, rows))
    columns[:, 20:37] = columns[:, :17]  # a tie goes to the earlier sample
    subspaces = np.array([random.permutation(9)[:N] for _ in range(30)])
    directions = random.normal(size=(30, rows, m))
    listed = np.array([random.permutation(np.arange(-1, 37))[:25] for _ in range(40)])
    basis, images = Basis(np.zeros((rows, 9)), np.eye(9)), columns.transpose(1, 2, 0)
    ensemble = Ensemble(basis, subspaces, directions)
    places = listed_ballots(ensemble, basis, images[37:], images[:37], listed)
    for subspace, own, chosen in zip(subspaces, directions, places, strict=True):
        for probe, samples in enumerate(listed):
            rising = np.sort(samples[samples >= 0])
            apart = columns[subspace][:, rising] - columns[subspace][:, 37 + probe, None]
            distances = np.square(apart @ own).sum(axis=(0, 2)).round(9)
            assert samples[chosen[probe]] == rising[distances.argmin()]


def test_plain_templates_keep_eight_bit_means_exactly_and_any_range_closely():
    random = np.random.default_rng(0)
    means = random.integers(0, 255 * 16 + 1, (5, 32, 32)) / 16
    assert (unpack_levels(pack_levels(means), (32, 32)) == means).all()
    for scale, offset in ((1e-9, 0), (1e30, 0), (1, -1e6), (0, 3)):
        images = random.normal(size=(4, 5, 7)) * scale + offset
        again = unpack_levels(pack_levels(images), (5, 7))
        assert np.abs(again - images).max() <= np.ptp(images) / 60_000
