"""What holds for all 16 comparators."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

import rsmdask
from rsmdask.errors import InputError
from rsmdask.methods import load_method
from rsmdask.methods.built_in import BUILT_IN
from rsmdask.methods.contract import Draw

PAPER_NIR = {  # rank-1 % at train=2, table 6
    "pca": 88.48, "2dpca": 88.70, "lda": 97.60, "2dlda": 96.38, "2dlpp": 92.02, "lrc": 95.46,
    "src": 93.98, "compcode": 98.54, "ordinal": 97.96, "fusioncode": 97.28, "palmcode": 95.88,
    "bocv": 96.56, "ebocv": 96.30, "rloc": 96.50, "hoc": 98.54, "doc": 98.94,
}  # fmt: skip
NAMES = list(PAPER_NIR)
LEARNERS = ["pca", "2dpca", "lda", "2dlda", "2dlpp"]


def captures(palm_count=5, shape=(40, 40)):
    """(palm, 3, row, col) synthetic images between 0 and 255."""
    random = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(random.normal(size=(palm_count, 1, *shape)), (0, 0, 1, 1))
    return (128 + 80 * smooth + random.normal(size=(palm_count, 3, *shape))).clip(0, 255)


def scores_of(name, images, train=2):
    """(probe, palm) scores of each palm's last image, by a matcher that has been to a worker."""
    method = load_method(name).method
    gallery = method.prepare(images[:, :train].reshape(-1, *images.shape[2:]))
    palms = np.arange(len(images)).repeat(train)
    matcher = pickle.loads(pickle.dumps(method.fit(gallery, palms, Draw())))
    probes, enrolled = matcher.encode(method.prepare(images[:, -1])), matcher.encode(gallery)
    scores = matcher.score_palms(probes, enrolled, palms)
    assert scores.shape == (len(images), len(images))
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(matcher.score_palms(probes[-1:], enrolled, palms), scores[-1:])
    return scores


def with_blank_samples():
    images = captures()
    images[0, 0], images[1, 1] = 0, 255
    return images


AWKWARD = {
    "8-bit": lambda: captures().astype(np.uint8),
    "16-bit": lambda: (captures() * 257).astype(np.uint16),
    "big-endian": lambda: (captures() * 257).astype(">u2"),
    "half floats": lambda: captures().astype(np.float16),
    "binary": lambda: captures() > 128,
    "signed": lambda: captures() - 128,
    "huge": lambda: captures() * 1e95,
    "huge float32": lambda: ((captures() - 128) * 2e36).astype(np.float32),
    "faint": lambda: captures() * 1e-100,
    "two palms": lambda: captures(2),
    "tiny": lambda: captures(shape=(4, 4)),
    "wide": lambda: captures(shape=(12, 200)),
    "duplicates": lambda: captures()[:, [0, 0, 0]],
    "blank samples": with_blank_samples,
}


@pytest.mark.parametrize("name", NAMES)
def test_awkward_images_are_still_identified(name):
    for case, make in AWKWARD.items():
        if case == "duplicates" and name in ("lda", "2dlda"):
            continue  # refused, as one sample of each palm is
        scores = scores_of(name, make())
        assert scores.argmax(axis=1).tolist() == list(range(len(scores))), case


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(1, 30), (30, 1)])
def test_a_single_line_of_pixels_finds_itself(name, shape):
    scores = scores_of(name, captures(shape=shape), train=3)
    np.testing.assert_array_equal(scores.diagonal(), scores.max(axis=1))


@pytest.mark.parametrize("name", NAMES)
def test_one_sample_of_each_palm_is_enough_for_all_but_lda(name):
    if name in ("lda", "2dlda"):  # they would be plain PCA
        for images, train in [(captures(), 1), (captures()[:, [0, 0, 1]], 2)]:
            with pytest.raises(InputError, match="no palm has two different training samples"):
                scores_of(name, images, train=train)
    else:
        assert scores_of(name, captures(), train=1).argmax(axis=1).tolist() == list(range(5))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [0, 0.1])
def test_constant_images_are_refused_or_go_to_the_first_palm(name, value):
    images = np.full((3, 3, 20, 20), value)
    if name in LEARNERS:
        with pytest.raises(InputError, match="all the same"):
            scores_of(name, images)
    else:
        assert not scores_of(name, images).argmax(axis=1).any()


@pytest.mark.parametrize("name", NAMES)
def test_a_palm_enrolled_twice_goes_to_its_first_name(name):
    assert scores_of(name, captures()[[0, 1, 2, 3, 1]]).argmax(axis=1).tolist() == [0, 1, 2, 3, 1]


@pytest.mark.parametrize("name", NAMES)
def test_one_palm_is_scored_or_refused(name):
    if name in ("lda", "2dlda"):
        with pytest.raises(InputError, match="tells their palms apart"):
            scores_of(name, captures(1))
    else:
        assert scores_of(name, captures(1)).shape == (1, 1)


@pytest.mark.parametrize("family", ["holistic", "codes"])
def test_nir_accuracy_reaches_the_papers(nir, family):
    names = [name for name in NAMES if BUILT_IN[name].startswith(family)]
    if family == "codes":  # one probe of each palm, from the harder session, is much quicker
        nir = nir.isel(sample=np.isin(np.arange(nir.sizes["sample"]) % 12, [0, 1, 8]))
    accuracy = 100 * rsmdask.evaluate(nir, names, train=2, repeats=1).accuracy
    for name in names:
        assert accuracy.sel({"method": name}).item() >= PAPER_NIR[name] - 1.5, name
