import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LassoLars
from sklearn.neighbors import kneighbors_graph

from rsmdask.errors import InputError
from rsmdask.methods import load_method
from rsmdask.methods.contract import Draw
from rsmdask.methods.holistic import lasso


def method(name, **options):
    return load_method(name, **options).method


def split(palm_count=12, shape=(9, 7), seed=0):
    """A shuffled gallery with 2 to 4 samples of each palm, its palms, and 10 probes."""
    random = np.random.default_rng(seed)
    faces = 100 + 10 * random.normal(size=(palm_count, *shape))
    palms = random.permutation(np.arange(palm_count).repeat(2 + np.arange(palm_count) % 3))
    noise = 3 * random.normal(size=(len(palms) + 10, *shape))
    return faces[palms] + noise[10:], palms, faces[:10] + noise[:10]


def flat(images):
    return images.reshape(len(images), -1)


def unit(vectors, axis):
    return vectors / np.linalg.norm(vectors, axis=axis, keepdims=True)


def assert_distances(chosen, gallery, palms, probes, features):
    """Scores are minus the features' distances, in units of the gallery's RMS spread."""
    matcher = chosen.fit(gallery, palms, Draw())
    enrolled = flat(features(gallery))
    expected = cdist(flat(features(probes)), enrolled) / np.sqrt(enrolled.var(axis=0).sum())
    found = matcher.score(matcher.encode(probes), matcher.encode(gallery))
    np.testing.assert_allclose(found, -expected, rtol=1e-6)


@pytest.mark.parametrize("palm_count", [12, 400])  # fewer samples than pixels, and two blocks
def test_pca_equals_scikit_learns(palm_count):
    gallery, palms, probes = split(palm_count)
    pca = PCA(8, svd_solver="full").fit(flat(gallery))
    chosen = method("pca", components=8)
    assert_distances(chosen, gallery, palms, probes, lambda x: pca.transform(flat(x)))


def test_lda_has_scikit_learns_directions_at_unit_length():
    gallery, palms, probes = split()
    pca = PCA(15, svd_solver="full").fit(flat(gallery))
    lda = LinearDiscriminantAnalysis().fit(pca.transform(flat(gallery)), palms)
    vectors = pca.components_.T @ unit(lda.scalings_, 0)
    chosen = method("lda", components=15)
    assert_distances(chosen, gallery, palms, probes, lambda x: flat(x) @ vectors)


def test_2dpca_equals_its_definition():
    gallery, palms, probes = split()
    covariance = sum(image.T @ image for image in gallery - gallery.mean(axis=0))
    vectors = linalg.eigh(covariance)[1][:, -3:]
    assert_distances(method("2dpca", components=3), gallery, palms, probes, lambda x: x @ vectors)


def test_2dlda_equals_its_definition():
    gallery, palms, probes = split()
    means = np.stack([gallery[palms == palm].mean(axis=0) for palm in palms])
    within = sum(image @ image.T for image in gallery - means)
    between = sum(image @ image.T for image in means - gallery.mean(axis=0))
    vectors = unit(linalg.eigh(between, within)[1][:, -3:], 0)
    assert_distances(method("2dlda", components=3), gallery, palms, probes, lambda x: vectors.T @ x)


@pytest.mark.parametrize(("palm_count", "neighbours"), [(12, 4), (400, 1)])
def test_2dlpp_equals_its_definition(palm_count, neighbours):
    gallery, palms, probes = split(palm_count)
    links = kneighbors_graph(flat(gallery), neighbours, mode="distance")
    links.data = np.exp(-(links.data**2) / np.mean(links.data**2))
    links, centred = links.maximum(links.T).tocoo(), gallery - gallery.mean(axis=0)
    gaps = centred[links.row] - centred[links.col]
    laplacian = np.einsum("l,lri,lrj->ij", links.data, gaps, gaps) / 2
    degree = np.einsum("l,lri,lrj->ij", links.data, centred[links.row], centred[links.row])
    vectors = unit(linalg.eigh(laplacian, degree)[1][:, :3], 0)
    chosen = method("2dlpp", components=3, neighbours=neighbours)
    assert_distances(chosen, gallery, palms, probes, lambda x: x @ vectors)


def palm_scores(name, gallery, palms, probes, **options):
    matcher = method(name, **options)
    return matcher.score_palms(matcher.encode(probes), matcher.encode(gallery), palms)


def test_lrc_equals_least_squares_on_each_palm():
    gallery, palms, probes = split()
    first, second = np.flatnonzero(palms == 2)[:2]
    gallery[first], gallery[palms == 3] = 2 * gallery[second], 0
    targets = unit(flat(probes), 1).T
    spans = (flat(gallery[palms == palm]).T for palm in range(12))
    left = [np.linalg.norm(targets - x @ np.linalg.lstsq(x, targets)[0], axis=0) for x in spans]
    found = palm_scores("lrc", gallery, palms, probes)
    np.testing.assert_allclose(found, 1 - np.transpose(left), atol=1e-7)


@pytest.mark.parametrize("name", ["lrc", "src"])
def test_a_pair_scores_as_a_palm_of_one_sample_in_lrc(name):
    gallery, _, probes = split()
    matcher = method(name)
    found = matcher.score(matcher.encode(probes), matcher.encode(gallery))
    expected = palm_scores("lrc", gallery, np.arange(len(gallery)), probes)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(("penalty", "offset"), [(0.01, 0), (0.0005, 0), (0.05, 100)])
def test_src_equals_scikit_learns_lasso(penalty, offset):
    gallery, palms, probes = split(40)
    atoms, targets = unit(flat(gallery - offset), 1), unit(flat(probes - offset), 1)
    lars = LassoLars(penalty / atoms.shape[1] * 1e6, fit_intercept=False)
    weights = lars.fit(atoms.T, targets.T * 1e6).coef_ / 1e6  # its stopping rule is absolute
    left = [targets - weights[:, palms == palm] @ atoms[palms == palm] for palm in range(40)]
    found = palm_scores("src", gallery - offset, palms, probes - offset, penalty=penalty)
    np.testing.assert_allclose(found, 1 - np.linalg.norm(left, axis=2).T, atol=1e-6)


def dense_weights(probes, gallery, penalty):
    samples, weights = lasso.solve(probes, gallery, penalty)
    dense = np.zeros((len(probes), len(gallery)))
    np.add.at(dense, (np.arange(len(probes))[:, None], samples), weights)
    return dense


@pytest.mark.parametrize("seed", range(30))
def test_the_lasso_is_optimal_on_degenerate_galleries(seed):
    random = np.random.default_rng(seed)
    pixels, penalty = random.choice([1, 2, 5, 40]), random.choice([1e-6, 1e-3, 0.3])
    vectors = random.normal(size=(90, pixels)) + random.choice([0, 3, 300])
    vectors[40:] = vectors[random.integers(0, 40, 50)]
    vectors[70:] += random.choice([0, 1e-8, 1e-5]) * random.normal(size=(20, pixels))
    probes, gallery = unit(vectors[:10], 1), unit(vectors[10:], 1)
    weights = dense_weights(probes, gallery, penalty)
    correlations = (probes - weights @ gallery) @ gallery.T
    assert np.abs(correlations).max() < penalty + 1e-8
    used = weights != 0
    np.testing.assert_allclose(correlations[used], penalty * np.sign(weights[used]), atol=1e-8)


def test_a_fit_that_is_not_sparse_stops_at_the_limit_with_the_right_palm():
    random = np.random.default_rng(0)
    gallery = unit(random.normal(size=(600, 400)), 1)
    weights = dense_weights(unit(gallery[:3] + random.normal(size=(3, 400)) / 10, 1), gallery, 0.01)
    assert np.count_nonzero(weights, axis=1).tolist() == [lasso.MOST_SAMPLES] * 3
    assert weights.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pca", {"components": 0}, "components must be a whole number"),
        ("2dlpp", {"neighbours": 1.5}, "neighbours must be a whole number"),
        ("lrc", {"size": -1}, "size must be a whole number"),
        ("src", {"penalty": 0.0}, "penalty must lie between"),
        ("src", {"penalty": float("nan")}, "penalty must lie between"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        method(name, **options)


def test_work_past_the_limits_is_refused():
    images = np.broadcast_to(np.float32(0), (5000, 200, 200))
    with pytest.raises(InputError, match="up to 128 pixels a side"):
        method("2dlda", size=200).prepare(images)
    with pytest.raises(InputError, match="Use size=64 or less"):
        method("pca").fit(images[:, :65, :65], np.arange(5000), Draw())


def test_lrc_refuses_palms_that_span_every_image():
    with pytest.raises(InputError, match="LRC needs more pixels"):
        palm_scores("lrc", *split(shape=(2, 2)))


def test_probes_unlike_the_gallery_are_refused():
    gallery, palms, probes = split()
    matcher = method("pca").fit(gallery, palms, Draw())
    with pytest.raises(InputError, match="out of all scale"):
        matcher.encode(probes * 1e90)
    with pytest.raises(InputError, match="Resize them alike"):
        matcher.encode(probes[:, :1])
