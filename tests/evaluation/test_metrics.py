"""The result's figures against scikit-learn, SciPy and literal counts on all the scores."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numba
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sklearn.metrics import roc_curve, top_k_accuracy_score

import rsmdask
from rsmdask.evaluation.metrics import rates, uncertainty
from rsmdask.evaluation.metrics.rates import Tradeoff
from rsmdask.evaluation.metrics.selection import sorted_at
from rsmdask.evaluation.tasks.stopwatch import Stopwatch

PALMS, SAMPLES, TRAIN = 30, 6, 2


class Nearest(rsmdask.Method, rsmdask.Matcher):
    def __init__(self, name="nearest", decimals=12, pixels=16):
        self.name, self.decimals, self.pixels = name, decimals, pixels

    def prepare(self, images):
        return images.reshape(len(images), -1)[:, : self.pixels]

    def score(self, probes, gallery):
        return -np.linalg.norm(probes[:, None] - gallery, axis=2).round(self.decimals)


def noisy_palms(palms=PALMS, samples=SAMPLES, seed=0):
    random = np.random.default_rng(seed)
    images = random.normal(size=(palms, 1, 4, 4)) + random.normal(0, 0.8, (palms, samples, 4, 4))
    return rsmdask.from_arrays(images.reshape(-1, 4, 4), np.arange(palms).repeat(samples))


def all_scores(dataset, method):
    """(probe, palm, enrolled sample) scores, and each probe's palm."""
    features, palms = method.prepare(dataset.image.values), dataset.palm.values
    enrolled = np.arange(len(palms)) % np.sum(palms == 0) < TRAIN
    pairs = method.score(features[~enrolled], features[enrolled])
    return pairs.reshape(len(pairs), -1, TRAIN), palms[~enrolled]


def roc(is_genuine, scores):
    fmr, matched, _ = roc_curve(is_genuine.ravel(), scores.ravel(), drop_intermediate=False)
    return fmr, 1 - matched


def eer_of(fmr, fnmr):
    closest = np.abs(fmr - fnmr)[::-1].round(12).argmin()
    return (fmr + fnmr)[::-1][closest] / 2


def one_cell(dataset, method, **options):
    return rsmdask.evaluate(dataset, method, repeats=1, **options).squeeze(
        ["method", "band", "train", "repeat"]
    )


@pytest.mark.parametrize("decimals", [12, 0], ids=["distinct", "tied"])
@pytest.mark.parametrize("prefix", ["", "pair_"])
def test_eer_and_det_are_those_of_scikit_learns_roc(decimals, prefix):
    dataset, method = noisy_palms(palms=20), Nearest(decimals=decimals)
    pairs, truth = all_scores(dataset, method)
    scores = pairs if prefix else pairs.max(axis=2, keepdims=True)
    is_genuine = np.broadcast_to((truth[:, None] == np.arange(20))[..., None], scores.shape)
    fmr, fnmr = roc(is_genuine, scores)
    cell = one_cell(dataset, method)

    assert 0.02 < cell[f"{prefix}eer"] == pytest.approx(eer_of(fmr, fnmr), abs=1e-12)
    measurable = rates.FMR * np.sum(~is_genuine) >= 1
    wanted = [fnmr[fmr <= rate + 1e-12].min() for rate in rates.FMR]
    np.testing.assert_allclose(
        cell[f"{prefix}fnmr"], np.where(measurable, wanted, np.nan), 0, 1e-12
    )


@pytest.mark.parametrize("seed", range(6))
def test_condensed_blocks_count_false_matches_to_a_thousandth(seed):
    random = np.random.default_rng(seed)
    is_genuine = np.eye(300, dtype=bool)
    blocks = [random.normal(random.random(), 1, (300, 300)) + is_genuine for _ in range(3)]
    blocks = [block.round([12, 1][seed % 2]) for block in blocks]
    condensed = [rates.condense(block, is_genuine) for block in blocks]
    assert len(condensed[0]["impostor_strata"]) < 6000

    impostors = np.sort(np.concatenate([block[~is_genuine] for block in blocks]))
    thresholds = impostors[::37]
    exact = len(impostors) - np.searchsorted(impostors, thresholds)
    counted = Tradeoff.of_blocks(condensed).alarm_rates(thresholds) * len(impostors)
    np.testing.assert_allclose(counted, exact, rtol=1e-3)
    few = exact <= rates.EXACT_IMPOSTORS
    np.testing.assert_array_equal(counted[few].round(), exact[few])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_selection_equals_a_full_sort(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    normal = random.normal(size=300_000)
    kinds = [normal, normal.round(), normal * 0, normal**9, normal + 1e7, normal.clip(min=0)]
    kinds += [np.tanh(normal) * scale for scale in (limits.max, limits.smallest_subnormal * 9)]
    places = np.r_[0, len(normal) - 1, random.integers(len(normal), size=500)]
    for values in (kind.astype(dtype) for kind in kinds):
        np.testing.assert_array_equal(sorted_at(values, places), np.sort(values)[places])


def test_cmc_is_scikit_learns_top_k():
    dataset = noisy_palms()
    pairs, truth = all_scores(dataset, Nearest())
    wanted = [top_k_accuracy_score(truth, pairs.max(axis=2), k=k) for k in range(1, PALMS)]
    cell = one_cell(dataset, Nearest())
    np.testing.assert_allclose(cell.cmc, [*wanted, 1])
    assert cell.accuracy == wanted[0] < 0.9
    assert (cell.probes, cell.enrolled_palms, cell.is_enrolled.sum()) == (120, PALMS, 60)


def test_a_method_that_cannot_tell_palms_apart_gets_no_credit():
    cell = one_cell(noisy_palms(), Nearest(decimals=-3))
    assert (cell.accuracy, cell.eer) == (0, 0.5)
    assert cell.cmc.values.tolist() == [0] * (PALMS - 1) + [1]
    assert (cell.fnir.sel(fpir=slice(0.01, 1)) == 1).all()


def test_fnir_is_that_of_searching_with_and_without_the_probes_palm():
    dataset = noisy_palms()
    pairs, truth = all_scores(dataset, Nearest())
    scores = pairs.max(axis=2)
    strangers = np.array(
        [np.delete(row, own).max() for row, own in zip(scores, truth, strict=True)]
    )
    cell = one_cell(dataset, Nearest())
    for fpir in (0.01, 0.1, 1):
        thresholds = [t for t in [*scores.max(axis=1), np.inf] if np.mean(strangers >= t) <= fpir]
        hits = (scores.argmax(axis=1) == truth) & (scores.max(axis=1) >= min(thresholds))
        assert cell.fnir.sel(fpir=fpir) == pytest.approx(1 - hits.mean())
    assert np.isnan(cell.fnir.sel(fpir=0.001))


def test_scores_that_depend_on_the_gallery_give_no_fnir_and_no_pairs():
    class Normalised(Nearest):
        is_one_to_one = False

        def score_palms(self, probes, gallery, palms):
            return stats.zscore(super().score_palms(probes, gallery, palms), axis=1)

    cell = one_cell(noisy_palms(), Normalised())
    assert cell.fnir.isnull().all() and np.isnan(cell.pair_eer) and not cell.one_to_one
    assert cell.accuracy == one_cell(noisy_palms(), Nearest()).accuracy


def test_a_gallery_of_one_palm_has_no_error_rates():
    cell = one_cell(noisy_palms(palms=1), Nearest())
    assert cell.accuracy == 1
    assert cell[["eer", "fnmr", "fnir", "eer_interval"]].isnull().all().to_array().all()


def test_intervals_are_scipys_bootstrap_over_palms():
    dataset = noisy_palms(palms=120, samples=8)
    cell = one_cell(dataset, Nearest(), keep_scores=True)
    right = (cell.true_rank == 1).values.reshape(120, -1)[:, TRAIN:].mean(axis=1)
    wanted = stats.bootstrap([right], np.mean, method="percentile", random_state=0)
    np.testing.assert_allclose(cell.accuracy_interval, wanted.confidence_interval, atol=0.005)

    scores = cell.scores.values[cell.is_probe.values]
    is_genuine = cell.palm.values[cell.is_probe.values, None] == np.arange(120)
    genuine, impostors = scores[is_genuine].reshape(120, -1), np.sort(scores[~is_genuine])

    def eer(palms):
        drawn = np.sort(genuine[palms], axis=None)
        fmr = 1 - np.searchsorted(impostors, drawn) / len(impostors)
        return np.maximum(fmr, np.arange(len(drawn)) / len(drawn)).min()

    eers = list(map(eer, np.random.default_rng(0).integers(120, size=(2000, 120))))
    np.testing.assert_allclose(cell.eer_interval, np.quantile(eers, [0.025, 0.975]), atol=0.003)


def test_errors_in_one_palm_leave_more_doubt_than_the_same_errors_spread_out():
    probes = np.full(100, 10)
    together = uncertainty.accuracy_interval(np.r_[10, [0] * 99], probes, 1)
    apart = uncertainty.accuracy_interval(np.r_[[1] * 10, [0] * 90], probes, 1)
    assert together[0] < apart[0] < 0.99 < apart[1] < together[1]
    flawless = uncertainty.accuracy_interval(np.zeros(100, int), 3 * probes, 3)
    np.testing.assert_allclose(flawless, stats.binomtest(1000, 1000).proportion_ci())


@pytest.mark.parametrize("seed", range(8))
def test_the_paired_test_counts_every_reversal(seed):
    differences = np.random.default_rng(seed).integers(-2, 5, 10) * (1 + seed % 3)
    totals = np.array(list(itertools.product([-1, 1], repeat=10))) @ differences
    wanted = np.mean(np.abs(totals) >= abs(differences.sum()))
    assert uncertainty.paired_p_value(differences) == pytest.approx(wanted)


def test_the_paired_test_of_many_palms_is_near_the_exact_one():
    differences = np.r_[[10] * 60, [-10] * 40, [0] * 400]
    wanted = stats.binomtest(60, 100).pvalue
    assert uncertainty.paired_p_value(differences) == pytest.approx(wanted, rel=0.02)


def test_holm():
    corrected = uncertainty.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.6])


def test_methods_are_tested_in_pairs_and_equal_repeats_add_no_evidence():
    methods = [Nearest("a"), Nearest("b", pixels=13), Nearest("c")]
    once, often = (rsmdask.evaluate(noisy_palms(12), methods, repeats=r) for r in (1, 5))
    wrong = (once.true_rank > 1).values.reshape(3, 12, -1).sum(axis=2)
    exact = stats.permutation_test([wrong[0] - wrong[1]], np.sum, permutation_type="samples")
    p = exact.pvalue
    assert p < 1
    np.testing.assert_allclose(once.p_value.squeeze(), [[1, p, 1], [p, 1, p], [1, p, 1]])
    pooled = ["p_value", "accuracy_interval", "eer_interval"]
    xr.testing.assert_allclose(once[pooled], often[pooled])


def test_only_time_depends_on_the_workers_or_the_other_methods():
    dataset = noisy_palms(palms=40, samples=40)  # two blocks of probes
    with dask.config.set(num_workers=1):
        alone = rsmdask.evaluate(dataset, [Nearest()], repeats=2, protocol="random")
    with dask.config.set(num_workers=3):
        both = [Nearest("other", pixels=5), Nearest()]
        beside = rsmdask.evaluate(dataset.chunk(sample=77), both, repeats=2, protocol="random")
    beside = beside.isel(method=[1], rival=[1])
    xr.testing.assert_equal(*(t.drop_vars("seconds_per_probe") for t in (alone, beside)))


def test_kept_scores_are_exact_and_are_added_to_stored_work(tmp_path):
    class Versioned(Nearest):
        version = 1

    dataset, out = noisy_palms(), tmp_path / "out.zarr"
    assert "scores" not in rsmdask.evaluate(dataset, Versioned(), repeats=2, out=out)
    rsmdask.evaluate(dataset, Versioned(), repeats=2, keep_scores=True, out=out)
    cell = rsmdask.open_result(out).isel(method=0, band=0, train=0, repeat=0)
    wanted = all_scores(dataset, Nearest())[0].max(axis=2)
    np.testing.assert_array_equal(cell.scores[cell.is_probe], wanted)
    assert cell.scores[cell.is_enrolled].isnull().all()


def test_too_many_scores_are_refused():
    dataset = noisy_palms(palms=6000, samples=3)
    with pytest.raises(rsmdask.InputError, match="108,000,000 scores"):
        rsmdask.evaluate(dataset, Nearest(), repeats=1, keep_scores=True)


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_time_per_probe_counts_preparation_and_search_in_any_thread(in_a_thread):
    def spin(seconds):
        until = time.thread_time() + seconds
        while time.thread_time() < until:
            pass

    def burn(seconds):
        if not in_a_thread:
            return spin(seconds)
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(spin, [seconds / 2] * 2))

    class Slow(Nearest):
        def prepare(self, images):
            burn(0.0002 * len(images))
            return super().prepare(images)

        def score(self, probes, gallery):
            burn(0.0003 * len(probes))
            return super().score(probes, gallery)

    with dask.config.set(num_workers=1):
        assert 0.0005 <= one_cell(noisy_palms(), Slow()).seconds_per_probe < 0.005


def test_compiling_is_not_work():
    stopwatch, whole = Stopwatch(), time.thread_time()
    numba.njit(lambda x: x + 1)(1)
    assert 0 <= stopwatch.seconds() < (time.thread_time() - whole) / 2
