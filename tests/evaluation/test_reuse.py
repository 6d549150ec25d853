"""What is the same for all repeats is done once, and changes no answer."""

import dask
import numpy as np
import pytest

import rsmdask
from rsmdask.evaluation.metrics import rates
from rsmdask.methods.contract import Draw
from rsmdask.methods.robust.matcher import RobustMatcher
from rsmdask.methods.robust.method import RobustRSM
from rsmdask.methods.rsm import scatter
from rsmdask.methods.rsm.method import RSM, SubspaceMatcher
from tests.samples import first_split, noisy_dataset

DATASET = noisy_dataset(palms=30, samples=5, shape=(24, 24), noise=3)


@pytest.fixture
def calls_of(monkeypatch):
    """Gives the list that the arguments of each later call go to."""

    def watch(owner, name):
        real, calls = getattr(owner, name), []
        monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
        return calls

    return watch


def test_repeats_share_preparation_and_scatter(calls_of):
    prepared, scattered = calls_of(RSM, "prepare"), calls_of(scatter, "block_scatter")
    table = rsmdask.evaluate(DATASET, L=5, repeats=4)
    assert len(np.unique(table.votes.squeeze(), axis=0)) == 4
    assert len(scattered) == 1
    assert sorted(len(images) for _, images in prepared) == [1, 32, 150]  # two are for timing


def test_blocks_of_probes_share_a_vote_if_the_workers_have_enough_to_do(calls_of):
    votes, dataset = calls_of(SubspaceMatcher, "decide"), noisy_dataset(palms=20, samples=70)
    for threads, batches in [(1, [1360] * 4), (2, [680] * 8)]:
        with dask.config.set(num_workers=threads):
            rsmdask.evaluate(dataset, L=2, repeats=4)
        assert [len(probes) for _, probes, *_ in votes] == batches
        votes.clear()


def test_tuning_prepares_the_training_samples_alone(calls_of):
    prepared = calls_of(RSM, "prepare")
    rsmdask.evaluate(DATASET, L=5, repeats=1, tune=True)
    sizes = [len(images) for _, images in prepared]
    assert sizes.count(150) == 1 and 60 in sizes


def test_repeats_and_sizes_share_a_shortlist_and_its_scores(calls_of):
    searched, condensed = calls_of(RobustMatcher, "search"), calls_of(rates, "condense")
    table = rsmdask.evaluate(DATASET, "rsm-robust", N=4, m=3, L=5, repeats=3)
    assert (len(searched), len(condensed)) == (1, 2)
    cube = rsmdask.sweep(DATASET, method="rsm-robust", N=[2, 4], m=3, L=5, repeats=3)
    assert len(searched) == 2
    np.testing.assert_array_equal(cube.accuracy.sel(N=4).squeeze(), table.accuracy.squeeze())

    method, numbers = RobustRSM(N=4, m=3, L=5), np.arange(30).repeat(5)
    gallery, palms, probes, _ = first_split(method.prepare(DATASET.image.values[:, 0]), numbers)
    matcher = method.fit(gallery, palms, Draw(0, 2))
    alone = matcher.decide(matcher.encode(probes), matcher.encode(gallery), palms)
    last = table.isel(method=0, band=0, train=0, repeat=2)
    np.testing.assert_array_equal(last.votes[last.is_probe], np.sort(alone.votes)[:, :-6:-1])
    assert (table.votes.values[0, 0, 0, 0] != last.votes.values).any()
