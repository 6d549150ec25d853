import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsmdask import InputError, RSMClassifier
from tests import literal
from tests.samples import at_32, first_split, noisy_palms


def assert_literal(gallery, palms, probes, **sizes):
    classifier = RSMClassifier(**sizes).fit(gallery, palms)
    cast = literal.ballots(gallery, palms, probes, classifier.subspaces_, classifier.m)
    np.testing.assert_array_equal(
        classifier.votes(probes), literal.votes(cast, classifier.classes_)
    )
    np.testing.assert_array_equal(classifier.predict(probes), literal.winners(cast))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_votes_equal_the_literal_reading_on_generated_inputs(data):
    rows, cols = data.draw(st.integers(1, 40)), data.draw(st.integers(1, 20))
    images, palms = noisy_palms(
        palms=data.draw(st.integers(22, 70)),
        samples=data.draw(st.integers(3, 5)),
        shape=(rows, cols),
        noise=data.draw(st.sampled_from([0.1, 1, 30])),
        seed=data.draw(st.integers(0, 1000)),
    )
    gallery, palms, probes, _ = first_split(images, palms)
    N, m = data.draw(st.integers(1, cols)), data.draw(st.integers(1, rows))
    assert_literal(gallery, palms, probes, N=N, m=m, L=data.draw(st.integers(1, 9)))


@pytest.mark.parametrize("name", ["nir", "tongji"])
@pytest.mark.parametrize(("N", "m"), [(8, 10), (2, 2), (30, 30)])
def test_votes_equal_the_literal_reading_on_real_palms(name, N, m, request):
    gallery, palms, probes, _ = first_split(*at_32(request.getfixturevalue(name)))
    assert_literal(gallery, palms, probes[::7], N=N, m=m, L=4 if N == 30 else 12)


def test_samples_closer_than_float32_can_tell_are_told_apart():
    gallery, palms, probes, _ = first_split(*noisy_palms(30, 4, noise=0.5))
    twins = gallery + 1e-9 * np.random.default_rng(0).normal(size=gallery.shape)
    assert_literal(np.r_[gallery, twins], np.r_[palms, palms + 30], probes, N=4, m=6, L=15)


def test_equal_distances_go_to_the_sample_enrolled_first():
    gallery, palms, probes, _ = first_split(*noisy_palms(40, 4, noise=0.3))
    classifier = RSMClassifier(N=4, m=6, L=15).fit(
        np.r_[gallery, gallery], np.r_[palms + 40, palms]
    )
    votes = classifier.votes(np.r_[probes, gallery])
    assert not votes[:, :40].any()
    assert (votes.sum(axis=1) == 15).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-40, 0), (1e40, 0), (1, 1e7)])
def test_any_range_of_pixels_is_exact(scale, offset):
    gallery, palms, probes, _ = first_split(*noisy_palms(30, 4))
    assert_literal(gallery * scale + offset, palms, probes * scale + offset, N=4, m=6, L=10)


def test_outlying_probes_and_samples_are_exact():
    gallery, palms, probes, _ = first_split(*noisy_palms(30, 4))
    gallery[5] *= 300
    probes[::3] *= 1e5
    assert_literal(gallery, palms, probes, N=4, m=6, L=10)


@pytest.mark.parametrize(("palms", "train"), [(25, 1), (2, 2), (3, 12)])
def test_degenerate_scatter_follows_the_written_rules(palms, train):
    gallery, palms, probes, _ = first_split(*noisy_palms(palms, train + 6), train)
    assert_literal(gallery, palms, probes, N=2, m=9, L=10)


def test_shuffled_and_uneven_galleries_are_exact():
    images, palms = noisy_palms(150, 4)
    order = np.random.default_rng(0).permutation(len(palms))
    assert_literal(images[order[:450]], palms[order[:450]], images[order[450:]], N=5, m=5, L=6)


def test_one_palm_gets_every_vote():
    images, _ = noisy_palms(1, 6)
    assert (
        RSMClassifier(N=2, m=2, L=7).fit(images[:3], ["a"] * 3).votes(images).tolist() == [[7]] * 6
    )


@pytest.mark.parametrize("value", [0, 0.1, 255])
def test_constant_images_are_refused(value):
    with pytest.raises(InputError, match="all the same"):
        RSMClassifier(N=2, m=2).fit(np.full((7, 8, 8), value), [0, 0, 1, 1, 2, 2, 2])


def test_N_above_the_rank_is_refused():
    images, palms = noisy_palms()
    images[:, :, 3:] = 1
    with pytest.raises(InputError, match=r"N=4 .* d=3"):
        RSMClassifier(N=4, m=2).fit(images, palms)


def test_the_model_is_the_papers():
    gallery, palms, *_ = first_split(*noisy_palms(200, 3))
    classifier = RSMClassifier(N=3, m=4, L=5).fit(gallery, palms)
    mean, basis = literal.two_d_pca(gallery)
    np.testing.assert_allclose(classifier.mean_, mean, atol=1e-12)
    np.testing.assert_allclose(abs(classifier.basis_.T @ basis), np.eye(12), atol=1e-9)
    assert (classifier.basis_.max(axis=0) > -classifier.basis_.min(axis=0)).all()
    for columns, ours in zip(classifier.subspaces_, classifier.directions_, strict=True):
        theirs = literal.two_d_lda((gallery - mean) @ basis[:, columns], palms, 4)
        np.testing.assert_allclose(abs((ours * theirs).sum(axis=0)), 1, atol=1e-9)
