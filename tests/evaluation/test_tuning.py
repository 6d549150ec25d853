import numpy as np
import pytest
from scipy.stats import binomtest

import rsmdask
from rsmdask.evaluation.tuning import chance_of_lead
from tests.samples import noisy_dataset, places

DATASET = noisy_dataset(palms=120, samples=6, shape=(8, 8), noise=0.4)


@pytest.mark.parametrize("train", [2, 4])
def test_a_poor_cell_gives_way_and_probes_have_no_say(train):
    arguments = {"N": 1, "m": 1, "L": 9, "train": train, "repeats": 1}
    tuned = rsmdask.evaluate(DATASET, **arguments, tune=True)
    assert tuned.accuracy.item() > rsmdask.evaluate(DATASET, **arguments).accuracy.item() + 0.3
    chosen = {"N": int(tuned.N.item()), "m": int(tuned.m.item())}
    assert tuned.predicted.equals(rsmdask.evaluate(DATASET, **arguments | chosen).predicted)

    scrambled = DATASET.copy(deep=True)
    probes = places(DATASET.palm.values) >= train
    scrambled.image.values[probes] = np.random.default_rng(0).normal(size=(probes.sum(), 1, 8, 8))
    again = rsmdask.evaluate(scrambled, **arguments, tune=True)
    assert {"N": again.N.item(), "m": again.m.item()} == chosen


def test_the_default_stays_when_all_cells_are_equally_poor():
    noise = noisy_dataset(palms=80, samples=3, noise=1000)
    tuned = rsmdask.evaluate(noise, L=9, repeats=1, tune=True)
    assert (tuned.N.item(), tuned.m.item()) == (8, 10)


@pytest.mark.parametrize(("wins", "losses"), [(13, 0), (20, 5), (3, 9), (0, 4)])
def test_the_paired_test_is_the_sign_test(wins, losses):
    gains = np.r_[np.full(wins, 2), np.zeros(7), np.full(losses, -1)]
    expected = binomtest(wins, wins + losses, alternative="greater").pvalue
    assert chance_of_lead(gains) == pytest.approx(expected)


@pytest.mark.parametrize(
    "how", [{"tune": True, "components": [1, 2, 40]}, {"tune": {"components": range(1, 41, 39)}}]
)
def test_any_option_of_any_method_can_be_tuned(how):
    tuned = rsmdask.evaluate(DATASET, ["pca", "lrc", "lda(components=3)"], repeats=1, **how)
    np.testing.assert_array_equal(tuned.components.squeeze(), [40, np.nan, 3])
    alone = rsmdask.evaluate(DATASET, "pca", components=40, repeats=1)
    np.testing.assert_array_equal(tuned.genuine[0], alone.genuine[0])


def test_a_listed_default_stays_unless_it_is_beaten():
    tuned = rsmdask.evaluate(DATASET, "pca", tune={"components": [60, 400]}, repeats=1)
    assert tuned.components.item() == 400
