import io
import os
import shutil

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy import ndimage
from skimage import data

import rsmdask
from rsmdask.gallery import changes, segment
from rsmdask.gallery.thresholds import Tail
from rsmdask.imaging.resize import resize, shrink
from rsmdask.methods.contract import Draw, best_per_palm
from rsmdask.methods.robust.method import RobustRSM

NAMES = np.array([f"{palm:04d}" for palm in range(60)])


def test_enrolled_palms_are_accepted_and_strangers_refused(gallery, palms):
    found = gallery.identify(palms[:, 4])
    assert dict(found.sizes) == {"probe": 60, "rank": 5}
    assert (found.candidate.values[:40, 0] == NAMES[:40]).all()
    assert found.accepted.values[:40].all()
    assert not found.accepted.values[40:].any()
    assert (np.diff(found.score.values[:, 1:]) <= 0).all()
    assert (found.votes.sum("rank") == gallery.describe()["options"]["L"]).all()
    assert all(len(set(row)) == 5 for row in found.candidate.values)


def test_the_exhaustive_vote_is_the_classifiers(originals, training, palms, tmp_path, monkeypatch):
    images, names = training.image.values[:, 0], training.palm.values
    monkeypatch.setattr(changes, "SEGMENT_SAMPLES", 50)
    gallery = rsmdask.Gallery.create(tmp_path / "g", training, "rsm", L=60)
    classifier = rsmdask.RSMClassifier(L=60).fit(shrink(images, 32), names)
    found, probes = gallery.identify(palms[:, 4], 40, exhaustive=True), shrink(palms[:, 4], 32)
    assert gallery.describe()["segments"] == 3
    assert (found.candidate.values[:, 0] == classifier.predict(probes)).all()
    listed = np.searchsorted(classifier.classes_, found.candidate.values)
    assert (found.votes.values == np.take_along_axis(classifier.votes(probes), listed, 1)).all()


def test_a_shortlist_that_holds_the_gallery_gives_the_full_vote(training, palms, tmp_path):
    gallery = rsmdask.Gallery.create(tmp_path / "g", training.isel(sample=slice(36)), "rsm", m=13)
    xr.testing.assert_equal(
        gallery.identify(palms[:20, 4]), gallery.identify(palms[:20, 4], exhaustive=True)
    )


def test_a_match_has_the_methods_own_score(gallery, training, palms):
    method, numbers = RobustRSM(), np.arange(120) // 3
    prepared = method.prepare(training.image.values[:, 0])
    matcher = method.fit(prepared, numbers, Draw())
    probes, enrolled = matcher.encode(method.prepare(palms[30:50, 4])), matcher.encode(prepared)
    expected = best_per_palm(matcher.score(probes, enrolled), numbers)
    found = gallery.identify(palms[30:40, 4], exhaustive=True)
    np.testing.assert_allclose(found.score[:, 0], expected[:10].max(axis=1), atol=0.01)
    assert np.flatnonzero(gallery.verify("0033", palms[30:50, 4]).accepted).tolist() == [3]


def test_segments_and_batches_change_no_answer(either, palms, tmp_path, monkeypatch):
    split = rsmdask.Gallery.open(shutil.copytree(either.path, tmp_path / "split"))
    images = np.concatenate([palms[40:55, 0], palms[:20, 3], palms[40:55, 1], palms[:5, 0]])
    names = [*NAMES[40:55], *NAMES[:20], *NAMES[40:55], *"vwxyz"]  # the last are exact ties
    either.enroll(images, names)
    expected = either.identify(palms[:, 5])
    monkeypatch.setattr(changes, "SEGMENT_SAMPLES", 7)
    monkeypatch.setattr(segment, "_READ_WHOLE", 0)
    split.enroll(images, names)
    assert split.describe()["segments"] == 9
    xr.testing.assert_identical(split.identify(palms[:, 5]), expected)
    for probe in (0, 17, 59):
        xr.testing.assert_identical(split.identify(palms[probe, 5]), expected.isel(probe=[probe]))
    assert (split.identify(palms[:5, 0]).candidate.values[:, 0] == NAMES[:5]).all()


def test_a_probe_alone_is_searched_without_dask_or_xarray(gallery, palms, tmp_path, cli):
    Image.fromarray(palms[7, 4]).save(tmp_path / "probe.png")
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = cli("gallery", "identify", gallery.path, tmp_path / "probe.png", env=listing)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "accepted 0007" in done.stdout and "numba" in loaded
    assert not loaded & {"dask", "xarray", "pandas", "zarr", "sklearn", "scipy.interpolate"}


def test_top_changes_only_how_many_are_listed(either, palms):
    few, usual, many = (either.identify(palms[30:, 4], top) for top in (1, 10, 99))
    xr.testing.assert_identical(few, usual.isel(rank=[0]))
    xr.testing.assert_identical(few, many.isel(rank=[0]))
    assert (np.sort(many.candidate.values) == NAMES[:40]).all()


def non_palms(size):
    random, (y, x) = np.random.default_rng(0), np.mgrid[:size, :size] * 128 / size
    noise = random.normal(size=(8, size, size))
    drawn = [x, x + y, np.sin(x / 3), (x // 16 + y // 16) % 2, -np.hypot(x - 64, y - 64), x > 60]
    drawn += [ndimage.gaussian_filter(n, sigma) for n in noise for sigma in (0, 1, 3, 8)]
    drawn += [resize(data.camera()[None], size, size)[0]]
    spread = [(image - image.min()) / np.ptp(image) for image in np.array(drawn, float)]
    shown = [128 + (image - 0.5) * gain for image in spread for gain in (255, 60, 12)]
    return np.array(shown + [np.full((size, size), level) for level in (0, 90, 255)], np.uint8)


def test_no_image_but_a_palms_is_accepted(either):
    images = non_palms(64)
    assert not either.identify(images).accepted.any()
    assert not any(either.verify(name, images).accepted.any() for name in NAMES[:5])


def test_an_image_of_a_wild_scale_disturbs_no_other_probe(either, palms):
    wild = palms[50:52, 0] * 1e40
    either.enroll(wild[0], "wild", force=True)
    found = either.identify([wild[1], *palms[:20, 4]])
    xr.testing.assert_identical(found.isel(probe=slice(1, None)), either.identify(palms[:20, 4]))
    assert (found.candidate.values[1:, 0] == NAMES[:20]).all()


def test_noise_is_refused_even_when_it_is_enrolled(either):
    noise = np.random.default_rng(0).integers(0, 256, (2, 64, 64), np.uint8)
    with pytest.raises(rsmdask.InputError, match=r"noise.*--force"):
        either.enroll(noise, ["a", "b"])
    forced = either.enroll(noise, ["a", "b"], force=True)
    assert [fault["reason"] for fault in forced.doubtful] == ["noise"] * 2
    assert either.palms[-2:] == ["a", "b"]
    assert not either.identify(noise).accepted.any()


def test_a_probe_that_failed_has_no_candidates_and_disturbs_no_other(either, palms):
    Image.fromarray(palms[7, 4]).save(file := io.BytesIO(), "JPEG", quality=95)
    whole, blank = file.getvalue(), np.zeros((64, 64), np.uint8)
    found = either.identify([whole[:900], blank, whole])
    assert [reason.split(":")[0] for reason in found.failure.values] == ["unreadable", "blank", ""]
    assert (found.candidate[:2] == "").all() and found.score[:2].isnull().all()
    assert not found.votes[:2].any()
    assert found.accepted.values.tolist() == [False, False, True]
    xr.testing.assert_identical(found.isel(probe=[2]), either.identify(whole))
    assert np.isnan(either.verify("0007", blank).score.item())


def test_a_pair_has_one_score(either, palms):
    either.enroll(palms[:10, 3:5].reshape(-1, 64, 64), NAMES[:10].repeat(2))
    turned = ndimage.rotate(palms[:6, 5], 12, axes=(1, 2), reshape=False, mode="mirror")
    twin = ndimage.rotate(palms[0, 4], 22, reshape=False, mode="mirror")
    either.enroll(twin, "twin")  # it matches only at a rare pose, beside a clear leader
    probes = np.concatenate([palms[:6, 5], turned, palms[50:56, 5]])
    for found in (either.identify(probes, 41), either.identify(probes, 7, exhaustive=True)):
        for name in np.unique(found.candidate):
            probe, rank = np.nonzero(found.candidate.values == name)
            verified = either.verify(name, probes[probe]).score.values
            assert verified.tolist() == found.score.values[probe, rank].tolist()


def test_the_threshold_follows_the_rate_and_the_size(gallery, palms):
    loose, strict = (gallery.identify(palms[:, 4], fpir=rate).threshold for rate in (0.1, 0.001))
    assert (loose < strict).all()
    before = gallery.describe()["threshold"]
    gallery.enroll(palms[40:, 0], NAMES[40:])
    assert gallery.describe()["threshold"] > before


@pytest.mark.parametrize("draw", ["normal", "exponential"])
def test_a_fitted_tail_holds_beyond_its_sample(draw):
    scores = np.tanh(0.05 * getattr(np.random.default_rng(0), draw)(size=4_000_000))
    tail = Tail.fit(scores[:100_000])
    passing = np.mean(scores >= tail.threshold(0.01, samples=1000))
    assert passing <= 2e-5
    assert draw == "normal" or passing >= 0.4e-5


def test_palms_more_alike_than_the_training_ones_do_not_let_strangers_in(gallery, palms):
    shared = palms[59, 0].astype(float)  # as a mark on a sensor's glass would be
    marked = (0.5 * palms[:59, 0] + 0.5 * shared).astype(np.uint8)
    gallery.enroll(marked[:10], [f"marked-{n}" for n in range(10)], check_duplicates=False)
    found = gallery.identify(marked[40:])
    assert (found.score[:, 0] > gallery.describe()["threshold"]).mean() > 0.5
    assert found.accepted.sum() <= 1


def test_a_model_of_synthetic_palms_lets_no_real_strangers_in(tongji, tmp_path):
    synthetic = rsmdask.synth(tmp_path / "data.zarr", palms=40, samples=3)
    real = tongji.image[:2000, 0].values.reshape(100, 20, 128, 128)
    gallery = rsmdask.Gallery.create(tmp_path / "g", synthetic)
    gallery.enroll(real[:40, :2].reshape(-1, 128, 128), np.arange(80) // 2)
    assert gallery.identify(real[:40, 10]).accepted.mean() >= 0.9
    assert gallery.identify(real[40:, 10:13].reshape(-1, 128, 128)).accepted.mean() <= 0.02
    assert np.mean([gallery.verify(n, real[40:, 10], fmr=0.01).accepted for n in range(10)]) <= 0.02


def test_a_palm_with_two_ids_is_pointed_out_and_leaves_the_threshold(gallery, training, tmp_path):
    names = training.palm.values.astype(object)
    names[2] = "twin"  # palm 0 again
    names[8] = "other twin"
    order = np.r_[0:2, 6:8, 2, 8, 9:120]
    dataset = rsmdask.from_arrays(training.image.values[order, 0], names[order])
    doubled = rsmdask.Gallery.create(tmp_path / "doubled", dataset)
    assert doubled.describe()["threshold"] < gallery.describe()["threshold"] + 0.05
    found = doubled.enroll(dataset).duplicates
    pairs = {frozenset((pair["palm"], pair["other"])) for pair in found}
    assert pairs == {frozenset(("0000", "twin")), frozenset(("0002", "other twin"))}


@pytest.mark.parametrize(("name", "most_missed"), [("nir", 0.01), ("tongji", 0.03)])
def test_real_strangers_are_refused(request, name, most_missed, tmp_path):
    dataset = request.getfixturevalue(name)
    _, first, palms = np.unique(dataset.palm.values, return_index=True, return_inverse=True)
    place, each = np.arange(len(palms)) - first[palms], np.bincount(palms)[0]
    gallery = rsmdask.Gallery.create(
        tmp_path / "g", dataset.isel(sample=(place < 4) & (palms < 150))
    )
    gallery.enroll(dataset.isel(sample=(place < 4) & (palms >= 150) & (palms < 200)))
    probes = dataset.isel(sample=place >= each - 2)
    found, known = gallery.identify(probes), palms[place >= each - 2] < 200
    right = found.accepted.values & (found.candidate.values[:, 0] == probes.palm.values)
    assert found.accepted.values[~known].mean() <= 0.02
    assert 1 - right[known].mean() <= most_missed
    assert not gallery.identify(non_palms(128)).accepted.any()
