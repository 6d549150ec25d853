import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rsmdask import InputError, RSMClassifier
from tests.samples import first_split, noisy_palms

IMAGES, PALMS = noisy_palms(palms=12, samples=6, noise=0.3)


@parametrize_with_checks([RSMClassifier(L=20)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_scikit_learns_tools():
    pipeline = make_pipeline(StandardScaler(), RSMClassifier(N=3, m=4, L=15))
    assert cross_val_score(pipeline, IMAGES.reshape(72, -1), PALMS, cv=3).min() > 0.9
    grid = {"m": [1, 8], "L": [1, 15]}
    found = GridSearchCV(RSMClassifier(N=3), grid, cv=2).fit(IMAGES, PALMS)
    assert found.best_params_ != {"m": 1, "L": 1}
    assert found.score(IMAGES, PALMS) == 1


@pytest.mark.parametrize(("cols", "image_shape"), [(12, None), (9, (12, 9)), (3, (12, 3))])
def test_a_table_of_pixels_gives_the_votes_of_its_images(cols, image_shape):
    images = IMAGES[:, :, :cols]
    table = images.reshape(72, -1)
    expected = RSMClassifier(N=2, m=4, L=9).fit(images[::2], PALMS[::2]).votes(images[1::2])
    classifier = RSMClassifier(N=2, m=4, L=9, image_shape=image_shape).fit(table[::2], PALMS[::2])
    assert classifier.n_features_in_ == 12 * cols
    for probes in (table, images):
        np.testing.assert_array_equal(classifier.votes(probes[1::2]), expected)


def test_with_every_feature_in_the_subspace_it_is_the_nearest_neighbour():
    table = IMAGES[:, 0, :7]
    classifier = RSMClassifier(L=3).fit(table[::2], PALMS[::2])
    assert classifier.subspaces_.shape == (3, 7) and classifier.directions_.shape == (3, 1, 1)
    expected = KNeighborsClassifier(1).fit(table[::2], PALMS[::2]).predict(table[1::2])
    np.testing.assert_array_equal(classifier.predict(table[1::2]), expected)


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()])
def test_the_labels_of_a_data_set_serve_even_with_one_sample_a_palm(dtype):
    palms = np.array([f"p{sample}" for sample in range(72)], dtype)
    assert RSMClassifier(L=3).fit(IMAGES, palms).predict(IMAGES[5:7]).tolist() == ["p5", "p6"]


def test_batches_threads_and_pickling_change_no_vote():
    gallery, palms, probes, _ = first_split(*noisy_palms(palms=100, samples=7))
    classifier = RSMClassifier(N=3, m=5, L=12, n_jobs=1).fit(gallery, palms)
    whole = classifier.votes(probes)
    again = pickle.loads(pickle.dumps(classifier)).set_params(n_jobs=2)
    np.testing.assert_array_equal(again.votes(probes), whole)
    pieces = [classifier.votes(batch) for batch in np.split(probes, [0, 1, 8, 57])]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)


def test_fitted_state_has_the_stated_shapes_and_owns_its_gallery():
    images = IMAGES[:, :, :9].copy()
    classifier = RSMClassifier(N=3, m=4, L=5).fit(images, [f"é{palm}" for palm in PALMS])
    images[:] = 0
    assert classifier.predict(IMAGES[:1, :, :9]).tolist() == ["é0"]
    fitted = (classifier.mean_, classifier.basis_, classifier.subspaces_, classifier.directions_)
    assert [array.shape for array in fitted] == [(12, 9), (9, 9), (5, 3), (5, 12, 4)]


@pytest.mark.parametrize("dtype", ["uint8", ">u2", "int64", "float16", "float32"])
def test_the_pixels_type_changes_no_vote(dtype):
    images = (IMAGES * 20 + 128).round().clip(0, 255)
    votes = [
        RSMClassifier(N=3, m=4, L=9).fit(each[::2], PALMS[::2]).votes(each[1::2, ::-1])
        for each in (images, np.asfortranarray(images.astype(dtype)))
    ]
    np.testing.assert_array_equal(*votes)


@pytest.mark.parametrize(
    ("sizes", "images", "palms", "cause"),
    [
        ({"N": 13}, IMAGES, PALMS, "N=13 is too large"),
        ({"m": 13}, IMAGES, PALMS, "m=13 is too large"),
        ({"L": 0}, IMAGES, PALMS, "L must be a whole number"),
        ({"L": 10**9}, IMAGES, PALMS, "limit"),
        ({"N": 2.5}, IMAGES, PALMS, "N must be a whole number"),
        ({}, IMAGES[:, None], PALMS, r"shape \(sample, row, col\)"),
        ({}, IMAGES[:, 0, 0], PALMS, "Expected 2D array"),
        ({}, np.ones((72, 600)), PALMS, "Give image_shape"),
        ({"image_shape": 12}, IMAGES, PALMS, r"must be \(rows, cols\)"),
        ({"image_shape": (9, 16)}, IMAGES, PALMS, r"shape \(12, 12\), not \(9, 16\)"),
        ({"image_shape": (24, 6)}, IMAGES.reshape(72, -1), PALMS, "N=8 is too large"),
        ({}, IMAGES, PALMS[1:], "as many palms"),
        ({}, IMAGES[:3], ["a", np.nan, "b"], "Sample 1 has nan"),
        ({}, IMAGES[:3], [1, "1", 2], "mixes text and numbers"),
        ({}, IMAGES[:0], PALMS[:0], "two images or more"),
        (
            {},
            np.where(np.arange(72)[:, None, None] == 5, np.nan, IMAGES),
            PALMS,
            "Sample 5 has NaN",
        ),
        ({}, [IMAGES[0], IMAGES[1, :5]], [0, 1], "differ in size"),
    ],
)
def test_bad_input_names_its_cause(sizes, images, palms, cause):
    with pytest.raises(InputError, match=cause):
        RSMClassifier(**sizes).fit(images, palms)


def test_bad_probes_are_refused():
    with pytest.raises(NotFittedError):
        RSMClassifier().predict(IMAGES)
    classifier = RSMClassifier(L=3).fit(IMAGES, PALMS)
    with pytest.raises(InputError, match="Resize them alike"):
        classifier.predict(IMAGES[:, :8])
    with pytest.raises(InputError, match="out of all scale"):
        classifier.predict(IMAGES * 1e50)
