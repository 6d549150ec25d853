import pickle

import numpy as np
import pytest
from scipy.io import savemat
from scipy.spatial.distance import cdist
from skimage.feature import local_binary_pattern

import rsmdask
from rsmdask import InputError
from rsmdask.methods import load_method
from rsmdask.methods.textures import BSIF, LBP, SubspaceBSIF, SubspaceLBP

NAMES = ["lbp", "bsif", "rsm-lbp", "rsm-bsif"]


@pytest.fixture(scope="module")
def palms():
    return rsmdask.synth(palms=12, samples=4, size=64).load()


@pytest.fixture(scope="module")
def images(palms):
    return palms.image[:, 0].values


def bank(seed=0, bits=8):
    return np.random.default_rng(seed).normal(size=(5, 5, bits))


def test_lbp_scores_are_hellinger_distances_of_scikit_image_histograms(images):
    def roots(image):
        codes = local_binary_pattern(image, 16, 7, "nri_uniform").astype(int)
        blocks = codes.reshape(4, 16, 4, 16).swapaxes(1, 2).reshape(16, 256)
        return np.sqrt([np.bincount(block, minlength=243) / 256 for block in blocks]).ravel()

    method, theirs = LBP(lbp_radius=7, equalize=False), [roots(image) for image in images[:9]]
    ours = method.prepare(images[:9])
    expected = -cdist(theirs[:3], theirs) / np.sqrt(32)
    np.testing.assert_allclose(method.score(ours[:3], ours), expected, atol=1e-6)


def test_a_column_is_a_run_of_one_blocks_bins(images):
    roots, matrix = LBP().prepare(images[:1])[0], SubspaceLBP().prepare(images[:1])[0]
    assert matrix.shape == (32, 128)
    np.testing.assert_array_equal(matrix[:, 5 * 8 + 2], roots[5, 64:96])
    np.testing.assert_array_equal(matrix[:, -1], np.r_[roots[15, 224:], np.zeros(13)])


@pytest.mark.parametrize("name", NAMES)
def test_depth_lighting_batch_and_sizes_change_nothing(images, name):
    def prepared(stack, **options):
        method = load_method(name, **options).method
        assert method.prepared_shape(stack) == method.adapt(stack, 0).prepare(stack).shape[1:]
        return pickle.loads(pickle.dumps(method.adapt(stack, 0))).prepare

    many = np.concatenate([images, images[::-1]])
    expected = prepared(images)(many)
    np.testing.assert_array_equal(expected[:48], expected[:47:-1])
    sizes = {"N": 3, "m": 2, "L": 7} if name.startswith("rsm") else {}
    np.testing.assert_array_equal(prepared(images, **sizes)(images[5:6])[0], expected[5])
    for copy in (images * np.uint16(257), np.sqrt(images / 255)):
        np.testing.assert_array_equal(prepared(copy)(copy), expected[:48])


@pytest.mark.parametrize(("bits", "grid"), [(5, 4), (12, 4), (9, 7), (8, 8), (8, 1)])
def test_any_bank_and_grid_fit_into_rsm_whole(images, bits, grid):
    matrix = SubspaceBSIF(filters=bank(bits=bits), grid=grid).prepare(images[:1])
    assert max(matrix.shape) <= 512
    assert np.square(matrix).sum() == pytest.approx(grid**2, rel=1e-4)


def test_a_bank_travels_with_the_method(images, tmp_path):
    savemat(tmp_path / "bank.mat", {"ICAtextureFilters": bank()})
    method = BSIF(filters=tmp_path / "bank.mat")
    (tmp_path / "bank.mat").unlink()
    assert not method.adapts_to
    travelled = pickle.loads(pickle.dumps(method)).adapt(images, 0)
    np.testing.assert_array_equal(travelled.prepare(images), BSIF(filters=bank()).prepare(images))


def test_stored_work_follows_the_content_of_a_bank(palms, tmp_path):
    scores = []
    for seed in (0, 1):
        savemat(tmp_path / "bank.mat", {"ICAtextureFilters": bank(seed)})
        options = {"filters": tmp_path / "bank.mat", "repeats": 1, "out": tmp_path / "out.zarr"}
        scores.append(np.nansum(rsmdask.evaluate(palms, "bsif", **options).genuine))
    assert scores[0] != scores[1]


def test_probes_do_not_teach_the_filters(palms, images):
    def genuine(stack):
        dataset = rsmdask.from_arrays(stack, palms.palm.values)
        return rsmdask.evaluate(dataset, "bsif", repeats=1).genuine.values.ravel()

    changed = images.copy()
    changed[3::4] = images[3::4].mT
    np.testing.assert_array_equal(genuine(changed)[2::4], genuine(images)[2::4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lbp_radius": 0}, "lbp_radius must be"),
        ({"lbp_radius": float("nan")}, "lbp_radius must be"),
        ({"lbp_radius": "4"}, "lbp_radius must be"),
        ({"lbp_radius": 1e9}, "not 64x64"),
        ({"size": 8}, "at least 9x9, not 8x8"),
        ({"grid": 9}, "the limit is 8"),
        ({"filters": "missing.mat"}, "Cannot read BSIF filters from missing.mat"),
        ({"filters": np.ones((7, 7))}, "has shape"),
        ({"m": 33}, "at most 32"),
    ],
)
def test_bad_options_are_refused(palms, options, message):
    with pytest.raises(InputError, match=message):
        rsmdask.evaluate(palms, NAMES, **options)


@pytest.mark.parametrize("texture", ["lbp", "bsif"])
def test_rsm_beats_the_nearest_histogram_on_real_veins(nir, texture):
    """On the half of the palms that took no part in choosing the matrix."""
    held_out = nir.isel(sample=slice(3000, None))
    table = rsmdask.evaluate(held_out, [texture, f"rsm-{texture}"], repeats=1)
    nearest, rsm = table.accuracy.values.ravel()
    assert 0.97 < nearest < rsm
