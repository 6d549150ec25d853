"""The protocol all-pairs, against scikit-learn on the full matrix of scores."""

import dask
import numpy as np
import pytest
import xarray as xr
from sklearn.metrics import roc_curve

import rsmdask
from rsmdask import InputError
from rsmdask.evaluation.metrics import rates
from tests.samples import noisy_dataset

OTHER = noisy_dataset(palms=5, samples=2, shape=(4, 4), seed=99)


class Lopsided(rsmdask.Method, rsmdask.Matcher):
    """Its scores are exact in any batch, and differ by direction."""

    version = 1

    def __init__(self, step=1):
        self.step = step

    def prepare(self, images):
        return np.rint(images.reshape(len(images), -1) * 2**14)

    def score(self, probes, gallery):
        return (probes @ gallery.T + 5000 * probes[:, :1]) // self.step


def shuffled(palms, samples):
    dataset = noisy_dataset(palms=palms, samples=samples, shape=(4, 4), noise=0.6)
    return dataset.isel(sample=np.random.default_rng(0).permutation(palms * samples)[7:])


@pytest.mark.parametrize("step", [1, 2**28], ids=["distinct", "tied"])
def test_every_figure_is_that_of_the_full_matrix(step):
    dataset, method = shuffled(300, 5), Lopsided(step)
    cell = rsmdask.evaluate(dataset, method, protocol="all-pairs", fit_on=OTHER, repeats=2)
    cell = cell.isel(method=0, band=0, train=0, repeat=1)

    templates, palms = method.prepare(dataset.image.values[:, 0]), dataset.palm.values
    matrix, pairs = method.score(templates, templates), np.triu_indices(len(palms), 1)
    scores, is_genuine = np.maximum(matrix, matrix.T)[pairs], palms[pairs[0]] == palms[pairs[1]]
    far, tar, thresholds = roc_curve(is_genuine, scores, drop_intermediate=False)
    genuine, impostor = scores[is_genuine], scores[~is_genuine]

    assert cell.pair_counts.values.tolist() == [len(genuine), len(impostor)]
    assert len(impostor) > 1e6
    wanted = np.array([tar[far <= rate + 1e-13].max() for rate in rates.FMR])
    np.testing.assert_allclose(cell.pair_fnmr, 1 - wanted, 0, 1e-12)
    np.testing.assert_allclose(cell.pair_tar, wanted[[30, 20, 10, 0]], 0, 1e-12)
    closest = np.abs(far - (1 - tar)).argmin()
    assert cell.pair_eer == cell.eer == pytest.approx((far + 1 - tar)[closest] / 2, abs=1e-12)
    assert cell.pair_eer_threshold == pytest.approx(thresholds[closest], abs=1e-4 * np.ptp(scores))
    d_prime = (genuine.mean() - impostor.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2)
    assert cell.pair_d_prime == pytest.approx(d_prime, rel=1e-4)
    for shares, some in zip(cell.pair_histogram, (genuine, impostor), strict=True):
        counts = np.histogram(some.clip(*cell.pair_bin_edges.values[[0, -1]]), cell.pair_bin_edges)[
            0
        ]
        np.testing.assert_allclose(shares, counts / len(some), atol=1e-3)
    assert cell.eer_interval[0] < cell.eer < cell.eer_interval[1]
    assert cell.is_probe.all() and np.isnan(cell.accuracy) and not cell.missing


def test_without_fit_on_the_first_half_of_the_persons_is_learned_from():
    dataset = noisy_dataset(palms=20, samples=4)
    dataset = dataset.assign_coords(person=("sample", np.arange(80) // 8))
    methods, how = ["lda", "rsm(L=5)", "lrc"], {"protocol": "all-pairs", "repeats": 1}
    halved = rsmdask.evaluate(dataset, methods, **how)
    first, second = (dataset.isel(sample=half) for half in (slice(40), slice(40, None)))
    xr.testing.assert_equal(
        halved.pair_fnmr, rsmdask.evaluate(second, methods, fit_on=first, **how).pair_fnmr
    )
    np.testing.assert_array_equal(halved.is_probe.squeeze(), np.arange(80) >= 40)
    assert halved.pair_tar.sel(far=1e-4).isnull().all()  # less than one false match
    cube = rsmdask.sweep(dataset, method="lda", components=[5, 60], **how)
    assert cube.pair_eer.sel(components=60).item() == halved.pair_eer[0].item()


def test_lost_checkpoints_are_computed_again_and_workers_change_nothing(tmp_path):
    def run(**keywords):
        table = rsmdask.evaluate(
            shuffled(200, 4), Lopsided(), protocol="all-pairs", fit_on=OTHER, **keywords
        )
        return table.drop_vars("seconds_per_probe")

    whole = run(out=tmp_path)
    for lost in ("*-0-1-2.npz", "*-genuine.npz"):
        next(tmp_path.glob(f"pieces/{lost}")).unlink()
        with dask.config.set(num_workers=3):
            xr.testing.assert_identical(run(out=tmp_path), whole)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"train": 2}, "train does not apply"),
        ({"probe_blur": 1}, "probe_blur does not apply"),
        ({"keep_scores": True}, "cannot keep them"),
        ({"dataset": OTHER.isel(sample=[0, 1, 2, 3])}, "two palms to compare"),
    ],
)
def test_what_all_pairs_cannot_do_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        rsmdask.evaluate(
            **{"dataset": OTHER, "methods": "pca", "protocol": "all-pairs"} | arguments
        )


def test_all_pairs_results_combine_and_reach_a_report(tmp_path):
    sets = {"a": shuffled(12, 4), "b": shuffled(9, 5)}
    tables = [rsmdask.evaluate(sets, method, protocol="all-pairs") for method in ("pca", "lrc")]
    combined = rsmdask.combine_results(tables)
    assert combined.pair_eer.notnull().all() and "predicted" not in combined
    rsmdask.write_report(combined, tmp_path / "report.html", export=tmp_path / "export")
