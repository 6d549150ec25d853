import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rsmdask import InputError, RSMClassifier
from tests.samples import first_split, noisy_palms

IMAGES, PALMS = noisy_palms(palms=12, samples=6, noise=0.3)


def test_it_works_in_scikit_learns_tools():
    classifier = RSMClassifier(N=3, m=4, L=15)
    assert clone(classifier).get_params() == classifier.get_params()
    from_rows = FunctionTransformer(lambda rows: rows.reshape(-1, 12, 12))
    pipeline = make_pipeline(from_rows, classifier)
    assert cross_val_score(pipeline, IMAGES.reshape(72, -1), PALMS, cv=3).min() > 0.9
    found = GridSearchCV(classifier, {"m": [1, 8], "L": [1, 15]}, cv=2).fit(IMAGES, PALMS)
    assert found.best_params_ != {"m": 1, "L": 1}
    assert found.score(IMAGES, PALMS) == 1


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
        ({}, IMAGES[:, 0], PALMS, r"shape \(sample, row, col\)"),
        ({}, IMAGES, PALMS[1:], "as many palms"),
        ({}, IMAGES[:3], ["a", np.nan, "b"], "Sample 1 has nan"),
        ({}, IMAGES[:3], [1, "1", 2], "mixes text and numbers"),
        ({}, IMAGES[:0], PALMS[:0], "no images"),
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
