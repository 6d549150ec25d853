"""Embeddings and scores from a file."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import rsmdask
from rsmdask import InputError
from tests.samples import noisy_palms, places

IMAGES, PALMS = noisy_palms(palms=12, samples=4, shape=(4, 4), noise=0.9)
VECTORS = IMAGES.reshape(48, -1).astype(float)
MATRIX = cosine_similarity(VECTORS)
FILES = np.array([f"set/{palm}/{nth}.png" for palm, nth in zip(PALMS, places(PALMS), strict=True)])
IS_PROBE, ORDER = places(PALMS) >= 2, np.random.default_rng(0).permutation(48)
DATASET = rsmdask.from_arrays(IMAGES[::-1], PALMS, split=np.where(IS_PROBE, "test", "train"))
DATASET = DATASET.assign_coords(file=(("sample", "band"), FILES[:, None]))
GENUINE = MATRIX[IS_PROBE][:, ~IS_PROBE].reshape(24, 12, 2).max(axis=2)[range(24), PALMS[IS_PROBE]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate(method, dataset=DATASET, **keywords):
    return rsmdask.evaluate(dataset, method, repeats=1, **keywords)


def save_csv(heading, names, values):
    rows = [heading, *([name, *row] for name, row in zip(names, values.tolist(), strict=True))]
    np.savetxt("f.csv", np.array(rows, str), "%s", ",")


@pytest.mark.parametrize(
    ("method", "save"),
    [
        ("embeddings(file=f.npy)", lambda: np.save("f", VECTORS * 1e200)),
        ("embeddings(file=f.npz)", lambda: np.savez("f", files=FILES[ORDER], x=VECTORS[ORDER])),
        (
            "embeddings(file=f.npz)",
            lambda: np.savez("f", **{f"D:\\all\\{FILES[i]}": VECTORS[i] for i in ORDER}),
        ),
        (
            "embeddings(file=f.csv)",
            lambda: save_csv(["", *range(16)], [f[4:] for f in FILES[ORDER]], VECTORS[ORDER]),
        ),
        ("embeddings(file=f.csv)", lambda: np.savetxt("f.csv", VECTORS, delimiter=",")),
        ("scores(file=f.npy)", lambda: np.save("f", np.where(np.eye(48), np.nan, MATRIX))),
        ("scores(file=f.npy)", lambda: np.save("f", MATRIX[IS_PROBE][:, ~IS_PROBE])),
        ("scores(file=f.npy,distances=True)", lambda: np.save("f", -MATRIX)),
        (
            "scores(file=f.npz)",
            lambda: np.savez("f", files=FILES[ORDER], s=MATRIX[ORDER][:, ORDER]),
        ),
        (
            "scores(file=f.csv)",
            lambda: save_csv(["probe", *FILES[ORDER]], FILES[IS_PROBE], MATRIX[IS_PROBE][:, ORDER]),
        ),
    ],
)
def test_each_form_of_file_gives_the_cosines(method, save):
    save()
    table = evaluate(method).squeeze()
    np.testing.assert_allclose(table.genuine[IS_PROBE], GENUINE, atol=1e-12)
    assert np.isnan(table.seconds_per_probe)


def test_both_agree_under_all_pairs_and_a_new_file_gives_new_figures():
    np.save("e", VECTORS.astype(np.float32))
    np.save("s", MATRIX)
    how = {"protocol": "all-pairs", "out": "out.zarr"}
    table = evaluate("embeddings(file=e.npy),scores(file=s.npy)", **how).squeeze()
    assert table.pair_eer[0] == table.pair_eer[1] > 0
    np.testing.assert_array_equal(table.template_bytes, [64, np.nan])
    np.save("e", np.eye(12)[PALMS])
    assert evaluate("embeddings(file=e.npy)", **how).pair_eer.item() == 0


def test_failed_samples_need_no_row():
    failed = DATASET.assign_coords(failure=(("sample", "band"), np.c_[["no ROI", *[""] * 47]]))
    np.save("short", VECTORS[1:])
    np.save("holed", np.r_[np.full((1, 16), np.nan), VECTORS[1:]])
    cube = rsmdask.sweep(
        failed, method="embeddings", file=["short.npy", "holed.npy"], metrics="eer"
    )
    np.testing.assert_array_equal(*cube.eer.squeeze())


def test_each_data_set_needs_its_own_rows():
    sets = {"a": DATASET, "b": DATASET.assign(image=-DATASET.image)}
    np.save("a", VECTORS)
    np.save("b", np.eye(12)[PALMS])
    eers = evaluate("embeddings(file={dataset}.npy)", sets).eer.squeeze()
    assert eers[0] > eers[1] == 0
    with pytest.raises(InputError, match="same rows to a gray and b gray"):
        evaluate("embeddings(file=a.npy)", sets)


@pytest.mark.parametrize(
    ("method", "values", "cause"),
    [
        ("embeddings", VECTORS[1:], "47 rows, and the data set has 48 samples"),
        (
            "embeddings",
            VECTORS + np.where(np.arange(48) == 5, np.nan, 0)[:, None],
            r"NaN .* sample 5 \(set/1/1.png",
        ),
        ("embeddings", VECTORS * (PALMS != 1)[:, None], "only zeros .* sample 4 .* 3 more"),
        ("embeddings", IMAGES, r"a row for each sample. It holds float\d+ of shape \(48, 4, 4\)"),
        ("embeddings", np.array([{}], object), "Cannot read f.npy"),
        ("scores", MATRIX[:, 1:], "47 columns"),
        (
            "scores",
            MATRIX + np.where(np.eye(48, k=45), np.inf, 0),
            "infinity in the row for sample 0",
        ),
        ("scores", 1 - MATRIX, "seems to hold distances"),
    ],
)
def test_a_faulty_file_is_named(method, values, cause):
    np.save("f", values)
    with pytest.raises(InputError, match=cause):
        evaluate(f"{method}(file=f.npy)")


@pytest.mark.parametrize(
    ("method", "keywords", "cause"),
    [
        ("embeddings", {}, "needs its option 'file'"),
        ("embeddings(file=none.npy)", {}, "Cannot read none.npy"),
        ("embeddings(file=short.npz)", {}, r"no row for sample 0 \(set/0/0.png\)"),
        ("embeddings(file=bare.npz)", {}, "fits several samples"),
        ("embeddings(file=f.npy)", {"probe_blur": [0, 1]}, "probe_blur cannot apply"),
        ("scores(file=part.npy)", {"protocol": "all-pairs"}, "lacks the scores of some pairs"),
    ],
)
def test_what_a_file_cannot_answer_is_refused(method, keywords, cause):
    np.save("f", VECTORS)
    np.save("part", MATRIX[IS_PROBE][:, ~IS_PROBE])
    np.savez("short", files=FILES[1:], x=VECTORS[1:])
    np.savez("bare", files=["0.png", "1.png"], x=VECTORS[:2])
    with pytest.raises(InputError, match=cause):
        evaluate(method, **keywords)


def test_a_gallery_cannot_be_made_from_a_file():
    with pytest.raises(InputError, match="cannot take new images"):
        rsmdask.Gallery.create(
            "g", rsmdask.synth(palms=12, samples=2, size=32), "embeddings(file=f.npy)"
        )
