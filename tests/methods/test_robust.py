import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import rsmdask
from rsmdask.errors import InputError
from rsmdask.methods.contract import Draw
from rsmdask.methods.robust.ballots import FINALISTS
from rsmdask.methods.robust.matcher import RobustMatcher
from rsmdask.methods.robust.method import RobustRSM
from rsmdask.methods.rsm.method import RSM

PALMS = np.repeat(np.arange(20), 2)
TRUTH = np.arange(20)


def skin(seed, count=20):
    """Random textures, wider than an ROI."""
    noise = np.random.default_rng(seed).normal(size=(count, 150, 150))
    return 120 + 90 * ndimage.gaussian_filter(noise, (0, 2, 2))


def capture(textures, seed=0, shift=0j, degrees=0, scale=1, noise=3):
    """96x96 ROIs under uneven light."""
    random = np.random.default_rng(seed)
    rows, cols = np.indices((96, 96)) - 47.5
    points = (cols + 1j * rows) * scale * np.exp(1j * np.radians(degrees)) + shift + 74.5 + 74.5j
    cuts = [ndimage.map_coordinates(one, [points.imag, points.real], order=1) for one in textures]
    light = 1 + random.uniform(-0.004, 0.004, (len(cuts), 1, 1)) * cols
    return cuts * light + random.normal(0, noise, (len(cuts), 96, 96))


SKIN = skin(0)
GALLERY = capture(SKIN[PALMS], seed=1)


def fitted(method, gallery=GALLERY, palms=PALMS):
    matcher = method.fit(method.prepare(gallery), palms, Draw())

    def encode(images):
        return matcher.encode(method.prepare(images))

    return matcher, encode


@pytest.fixture(scope="module")
def model():
    matcher, encode = fitted(RobustRSM())
    return matcher, encode, encode(GALLERY)


@pytest.fixture(scope="module")
def strangers():
    """No palm leads for these, so their votes are split."""
    return capture(skin(5, 30), seed=2)


@pytest.mark.parametrize(
    "pose",
    [
        {"shift": 2.3 - 4j},
        {"shift": -16 + 16j},
        {"shift": 25},
        {"degrees": 12},
        {"scale": 1.18},
        {"degrees": -6, "scale": 0.95, "shift": 11j},
    ],
)
def test_a_moved_palm_is_found_and_scores_above_every_other(model, pose):
    matcher, encode, gallery = model
    probes = encode(capture(SKIN, **pose))
    winners, votes = matcher.decide(probes, gallery, PALMS)
    assert (winners == TRUTH).all()
    assert (votes.sum(axis=1) == RobustRSM.L).all()
    scores = matcher.score_palms(probes, gallery, PALMS)
    assert scores.diagonal().min() > scores[~np.eye(20, dtype=bool)].max() + 0.15


def test_alignment_finds_the_true_warp(model):
    matcher, encode, gallery = model
    probes = encode(capture(SKIN, shift=5 - 3j, degrees=4, scale=1.03))
    x, y = matcher.search(probes, gallery, PALMS).warps[:, 0].swapaxes(0, 1)
    assert x[:, 0] + 1j * y[:, 0] == pytest.approx([23.5 + 23.5j + (5 - 3j) / 2] * 20, abs=0.2)
    turn = 1.03 * np.exp(1j * np.radians(4))
    assert (x[:, 1] + 1j * y[:, 1]) / 24 == pytest.approx([turn] * 20, abs=0.01)


def features_by_scipy(matcher, template, warp):
    frame, size = matcher.frame, matcher.size
    v, u = (np.indices((size, size)) - (size - 1) / 2) / (size / 2)
    terms = np.stack([u**0, u, v, 1.5 * u * u - 0.5, u * v, 1.5 * v * v - 0.5])
    places = np.tensordot(warp[::-1], terms, 1)
    centred = 8.0 * matcher.decode(template[None])[0] - frame.mean
    image = ndimage.map_coordinates(centred, places, order=1, mode="nearest")
    image *= (abs(places - (size - 1) / 2) < size / 2).all(axis=0)
    features = frame.rows @ image @ frame.cols[:size] * frame.weights
    return features / np.linalg.norm(features)


def test_scores_and_votes_equal_a_plain_implementation(model, strangers):
    matcher, encode, gallery = model
    probes = encode(strangers)
    finalists = matcher.search(probes, gallery, PALMS)
    still = np.array([[23.5, 24, 0, 0, 0, 0], [23.5, 0, 24, 0, 0, 0]])
    expected = np.zeros((len(probes), FINALISTS), int)
    for probe, samples, scores, warps, votes in zip(probes, *finalists, expected, strict=True):
        wanted = features_by_scipy(matcher, probe, still)
        pairs = zip(gallery[samples], warps, strict=True)
        found = np.stack([features_by_scipy(matcher, *pair) for pair in pairs])
        assert scores == pytest.approx((found * wanted).sum(axis=(1, 2)), abs=4e-3)  # an edge pixel
        for subspace, directions in zip(matcher.subspaces, matcher.directions, strict=True):
            own, rivals = (directions.T @ side[..., subspace] for side in (wanted, found))
            votes[np.argmax((own * rivals).sum((1, 2)) / np.linalg.norm(rivals, axis=(1, 2)))] += 1
    assert (expected > 0).sum() > 2 * len(probes)
    assert abs(matcher.vote(probes, gallery, finalists).votes - expected).sum() <= 6  # near ties


def test_a_score_depends_on_its_pair_alone(model, strangers):
    matcher, encode, gallery = model
    probes = encode(np.r_[strangers[:5], capture(SKIN[:5], shift=9)])
    scores = matcher.score(probes, gallery)
    assert (matcher.score(probes[::-1], np.tile(gallery, (3, 1)))[::-1, 80:] == scores).all()
    assert matcher.score(probes[7:8], gallery[4:5]) == scores[7, 4]
    samples = np.random.default_rng(0).integers(-1, len(gallery), (len(probes), 25))
    listed = np.where(samples < 0, -np.inf, np.take_along_axis(scores, samples, axis=1))
    assert (matcher.compare(probes, gallery, samples).scores == listed).all()


def test_every_cell_of_a_sweep_equals_that_cell_alone(strangers):
    method = RobustRSM(N=5, m=20, L=9)
    gallery, probes = method.prepare(GALLERY), method.prepare(strangers)
    search = method.fit_search(method.analyse(gallery, PALMS), Draw())
    cube = np.array(list(search.winners(probes, gallery, PALMS, [2, 16, 20])))
    assert (cube != cube[-1, :, -1:]).any(axis=1).sum() > 20
    for stage, m, L in [(0, 2, 1), (0, 2, 9), (1, 16, 4), (2, 20, 9)]:
        matcher = replace(method, m=m, L=L).fit(gallery, PALMS, Draw())
        enrolled, batches = matcher.encode(gallery), np.split(matcher.encode(probes), [1, 8])
        alone = [matcher.decide(batch, enrolled, PALMS).winners for batch in batches]
        assert (np.concatenate(alone) == cube[L - 1, :, stage]).all()


def test_sweep_equals_evaluate():
    images = np.concatenate([GALLERY.reshape(20, 2, 96, 96), capture(SKIN, noise=190)[:, None]], 1)
    dataset = rsmdask.from_arrays(images.reshape(-1, 96, 96), np.repeat(TRUTH, 3))
    cube = rsmdask.sweep(dataset, method="rsm-robust", N=4, m=[3, 8], L=[2, 7], repeats=2)
    table = rsmdask.evaluate(dataset, "rsm-robust", N=4, m=3, L=2, repeats=2)
    assert 0 < table.accuracy.mean() < 1
    assert cube.accuracy.sel(m=3, L=2).values.ravel() == pytest.approx(
        table.accuracy.values.ravel()
    )


def test_a_matcher_survives_as_plain_arrays(model, strangers, tmp_path):
    matcher, encode, gallery = model
    np.savez(tmp_path / "model.npz", **matcher.arrays())
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        loaded = RobustMatcher.from_arrays(arrays)
    probes = encode(strangers)
    votes = matcher.decide(probes, gallery, PALMS).votes
    for copy in (loaded, pickle.loads(pickle.dumps(matcher))):
        assert (copy.decide(probes, gallery, PALMS).votes == votes).all()
    assert gallery[0].nbytes + matcher.embed(gallery)[0].nbytes < 1500


@pytest.mark.parametrize(
    "saved",
    [
        lambda x: x.clip(0, 255).astype(np.uint8),
        lambda x: (x * 200).astype(np.uint16),
        lambda x: (x / 255 - 3).astype(np.float32),
        lambda x: x * 1e60,
    ],
)
def test_the_pixel_type_and_range_do_not_matter(saved):
    prepare = RobustRSM().prepare
    difference = abs(prepare(saved(GALLERY)) - prepare(GALLERY))
    assert difference.max() <= 1
    assert difference.mean() < 0.05


@pytest.mark.parametrize(
    ("cut", "method"),
    [
        (np.s_[:, 10:-15, :], RobustRSM()),
        (np.s_[:, ::3, ::3], RobustRSM()),
        (np.s_[:, ::4, :], RobustRSM()),
        (np.s_[:], RobustRSM(size=25)),
        (np.s_[:], RobustRSM(size=70, N=32, m=32)),
    ],
)
def test_any_shape_of_roi_and_working_size(cut, method):
    matcher, encode = fitted(method, GALLERY[cut])
    probes = encode(capture(SKIN, shift=4 + 5j)[cut])
    assert (matcher.decide(probes, encode(GALLERY[cut]), PALMS).winners == TRUTH).all()


def test_strangers_do_not_match_on_black_borders(model, strangers):
    matcher, encode, _ = model
    framed = np.pad(strangers[:, 12:, 9:], ((0, 0), (12, 0), (9, 0)))
    assert matcher.score(encode(framed[:15]), encode(framed[15:])).max() < 0.25


def test_a_blank_image_matches_nothing(model):
    matcher, encode, gallery = model
    blank = encode(np.full((1, 96, 96), 77, np.uint8))
    assert not matcher.score(blank, np.r_[gallery, blank]).any()
    assert not matcher.score(gallery, blank).any()
    assert matcher.decide(blank, gallery, PALMS).votes.sum() == RobustRSM.L


@pytest.mark.parametrize("samples", [[0, 1], [0, 2], [0, 2, 4, 5]])
def test_the_smallest_galleries(samples):
    palms = PALMS[samples]
    matcher, encode = fitted(RobustRSM(), GALLERY[samples], palms)
    gallery, probes = encode(GALLERY[samples]), encode(capture(SKIN[palms], shift=3))
    assert (matcher.decide(probes, gallery, palms).winners == palms).all()
    assert matcher.decide(probes[:0], gallery, palms).votes.shape == (0, palms.max() + 1)
    assert matcher.score(probes[:0], gallery).shape == (0, len(samples))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"N": 33}, "N is at most 32"),
        ({"m": 50}, "m is at most 32"),
        ({"size": 20}, "m is at most 20"),
        ({"N": 0}, "N must be a whole number"),
        ({"m": 2.5}, "m must be a whole number"),
        ({"L": 10**6}, "L=1000000 is too large"),
        ({"size": 8}, "size must be a whole number from 16 up"),
        ({"tiers": 4}, "tiers=4 is too large: the limit is 3"),
        ({"whiten": "no"}, "True or False"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fitted(RobustRSM(**options))


def test_foreign_templates_and_candidates_are_refused(model):
    matcher, _, gallery = model
    with pytest.raises(InputError, match="not prepared"):
        matcher.encode(GALLERY)
    with pytest.raises(InputError, match="not encoded"):
        matcher.score(gallery[:, :-1], gallery)
    with pytest.raises(IndexError):
        matcher.vote(gallery, gallery[:5], matcher.search(gallery, gallery, PALMS))


def errors(method, images, train=2):
    """Of (palm, sample, row, col) images."""
    palms = np.arange(len(images))
    gallery, probes = (np.concatenate(side) for side in np.split(images, [train], axis=1))
    matcher, encode = fitted(method, gallery, palms.repeat(train))
    winners = matcher.decide(encode(probes), encode(gallery), palms.repeat(train)).winners
    return np.count_nonzero(winners != palms.repeat(images.shape[1] - train))


def by_palm(dataset):
    order = np.argsort(dataset.palm.values, kind="stable")
    palms = len(np.unique(dataset.palm.values))
    return dataset.image.values[order, 0].reshape(palms, -1, *dataset.image.shape[2:])


def test_real_palms(nir, tongji):
    assert errors(RobustRSM(), by_palm(nir)) <= 5  # 99.9%
    assert errors(RobustRSM(), by_palm(tongji)) <= 16  # 99.7%
    assert errors(RobustRSM(), by_palm(tongji), train=10) <= 3  # 99.9%


def test_real_loose_crops_and_noise(tongji):
    images, random = by_palm(tongji)[200:, ::2], np.random.default_rng(0)
    corners = random.integers(0, 33, (1000, 2))
    pairs = zip(np.concatenate(images), corners, strict=True)
    loose = np.reshape([one[r : r + 96, c : c + 96] for one, (r, c) in pairs], (100, 10, 96, 96))
    assert errors(RobustRSM(), loose) <= 8  # 99%
    noisy = images + random.normal(0, 15, images.shape)
    assert errors(RobustRSM(), noisy) <= errors(RSM(L=50), noisy) / 4
