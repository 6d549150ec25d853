"""Fixed splits, failures, other bands, other data sets, and results that are combined."""

import json

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import InputError
from tests.samples import at_32, noisy_dataset, noisy_palms, places

IMAGES, PALMS = noisy_palms(palms=30, samples=6)
LATE = places(PALMS) >= 3
A = rsmdask.from_arrays(IMAGES, PALMS, 1 + LATE)
B = noisy_dataset(palms=21, samples=5, seed=7).assign_coords(band=["NIR"])


def evaluate(dataset=A, methods="pca", **keywords):
    return rsmdask.evaluate(dataset, methods, **{"repeats": 1} | keywords)


def failing(dataset, samples, reason="no ROI: blurred"):
    failure = np.where(np.isin(np.arange(dataset.sizes["sample"]), samples), reason, "")
    return dataset.assign_coords(failure=(("sample", "band"), failure[:, None]))


def test_a_fixed_split_is_used_whole_by_default():
    is_test = np.isin(places(PALMS), [0, 4]) | (np.arange(180) == 1)
    given = rsmdask.from_arrays(IMAGES, PALMS, split=np.where(is_test, "test", "train"))
    table = evaluate(given)
    assert table.protocol == "given" and table.train.values.tolist() == ["all"]
    np.testing.assert_array_equal(table.is_probe.squeeze(), is_test)
    np.testing.assert_array_equal(table.is_enrolled.squeeze(), ~is_test)
    some = evaluate(given, train=2)
    assert (some.is_enrolled.sum(), some.probes.item()) == (60, is_test.sum())
    np.testing.assert_array_equal(evaluate(given, protocol="first").genuine, evaluate().genuine)
    with pytest.raises(InputError, match="needs a data set with a fixed split"):
        evaluate(protocol="given")


@pytest.mark.parametrize("protocol", ["first", "session", "unseen"])
def test_train_all_enrols_the_first_capture_session(protocol):
    table = evaluate(train=[3, "all"], protocol=protocol)
    assert table.train.values.tolist() == ["3", "all"]
    np.testing.assert_array_equal(*table.genuine.squeeze())


def test_refusing_hard_samples_cannot_raise_overall_accuracy(caplog):
    plain = evaluate()
    missed = np.flatnonzero(plain.true_rank.squeeze() > 1)
    assert plain.overall_accuracy.equals(plain.accuracy.rename("overall_accuracy")) and len(missed)
    for study in (evaluate, lambda dataset: rsmdask.sweep(dataset, method="pca", repeats=1)):
        picky = study(failing(A, missed))
        assert picky.accuracy.item() == 1
        assert picky.overall_accuracy.item() == pytest.approx(plain.accuracy.item())

    lost = evaluate(failing(A, [*range(6), *range(7, 12)]), drop_short=True)
    assert (lost.probes.item(), lost.attempts.item()) == (112, 120)
    assert json.loads(lost.dropped_palms) == [0, 1] and "Palms left out" in caplog.text
    assert evaluate(failing(A, [5], "duplicate of 4.png")).attempts.item() == 119


def test_a_palm_that_is_listed_under_two_persons_stays_on_one_side():
    persons = np.where(LATE, (PALMS + 1) // 2, PALMS // 2) + PALMS // 6 * 100
    table = evaluate(
        A.assign_coords(person=("sample", persons)), protocol="unseen", repeats=6, train=4
    )
    for enrolled in table.is_enrolled.squeeze().values:
        assert set(np.bincount(PALMS[enrolled] // 6, minlength=5)) == {0, 24}


def test_probe_band_is_a_matrix_whose_diagonal_is_the_plain_run():
    other = IMAGES + np.random.default_rng(1).normal(size=IMAGES.shape)
    both = rsmdask.from_arrays(np.stack([IMAGES, other], 1), PALMS, bands=["Red", "NIR"])
    table = evaluate(both, probe_band=["Red", "NIR"])
    assert table.accuracy.dims == ("method", "band", "probe_band", "train", "repeat")
    mixed = np.where((places(PALMS) < 2)[:, None, None], IMAGES, other)
    for probed, images in [("Red", IMAGES), ("NIR", mixed)]:
        expected = evaluate(rsmdask.from_arrays(images, PALMS)).genuine.squeeze()
        np.testing.assert_array_equal(
            table.genuine.sel(band="Red", probe_band=probed).squeeze(), expected
        )


def test_several_data_sets_are_one_table_of_each_ones_figures(tmp_path):
    table = evaluate({"a": A, "b": B}, ["pca", "lrc"], out=tmp_path)
    xr.testing.assert_identical(rsmdask.open_result(tmp_path), table)
    assert table.accuracy.dims == ("dataset", "method", "band", "train", "repeat")
    assert table.probes.squeeze().values.tolist() == [[120, 0], [0, 63]] and not table.missing
    own, alone = table.sel(dataset="b", band=["NIR"]), evaluate(B, ["pca", "lrc"])
    for name in ("accuracy", "fnmr", "p_value", "eer_interval"):
        np.testing.assert_array_equal(own[name], alone[name])
    np.testing.assert_array_equal(own.predicted[..., :105], alone.predicted)
    assert own.data_hash.item() == alone.data_hash


def test_fit_on_by_name_is_a_matrix_whose_diagonal_is_the_plain_run():
    sets = {"a": A, "b": B.assign_coords(band=["gray"])}
    table = evaluate(sets, "lda", fit_on=sets).eer.squeeze()
    assert table.dims == ("dataset", "fit_on")
    assert table[0, 0] == evaluate(A, "lda").eer.item()
    assert table[0, 1] == evaluate(A, "lda", fit_on=B).eer.item() != table[0, 0]
    for namesake, expected in [(A.copy(deep=True), table[0, 0]), (B, table[0, 1])]:
        assert evaluate({"a": A}, "lda", fit_on={"a": namesake}).eer.item() == expected


@pytest.mark.parametrize("convert", [np.float32, lambda x: x / 255, lambda x: x * np.uint16(257)])
def test_fit_on_may_not_hold_the_probes_in_any_pixel_type(convert):
    pixels = (128 + 25 * IMAGES).clip(0, 255).astype(np.uint8)
    other = rsmdask.from_arrays(convert(pixels[2::36]), list("vwxyz"))
    with pytest.raises(InputError, match="fit_on holds 5 of the probes"):
        evaluate(rsmdask.from_arrays(pixels, PALMS), fit_on=other)


@pytest.mark.parametrize("names", [PALMS, PALMS + 1000], ids=["same names", "renamed"])
def test_fit_on_may_not_hold_other_samples_of_the_same_palms(names):
    with pytest.raises(InputError, match="other samples of the palms"):
        evaluate(A.isel(sample=LATE), fit_on=rsmdask.from_arrays(IMAGES[~LATE], names[~LATE]))


def test_fit_on_may_hold_other_palms_of_the_same_names_or_the_enrolled_samples():
    assert not evaluate(fit_on=rsmdask.from_arrays(*noisy_palms(palms=30, seed=3))).seen_palms
    assert evaluate(fit_on=A.isel(sample=places(PALMS) < 2)).seen_palms == 30


def test_separate_runs_combine_into_the_result_of_one():
    whole = evaluate({"a": A, "b": B}, ["pca", "lrc"])
    parts = [evaluate({"a": A}, "pca"), evaluate(A, "lrc"), evaluate({"b": B}, ["pca", "lrc"])]
    combined = rsmdask.combine_results(parts)
    xr.testing.assert_equal(*(t.drop_vars("seconds_per_probe") for t in (combined, whole)))
    assert json.loads(combined.parameters)["methods"] == ["pca", "lrc"]


def test_options_in_which_runs_differ_move_into_the_labels():
    combined = rsmdask.combine_results([evaluate(components=5), evaluate(A, ["pca", "lrc"])])
    assert combined.method.values.tolist() == ["pca(components=5)", "pca", "lrc"]
    again = rsmdask.evaluate(A, **json.loads(combined.parameters))
    xr.testing.assert_equal(again.p_value, combined.p_value)


def test_sweeps_combine_along_their_axes():
    low, high, whole = (rsmdask.sweep(A, N=N, L=3, repeats=2) for N in ([2, 6], [4], [2, 4, 6]))
    xr.testing.assert_equal(rsmdask.combine_results([low, high]), whole)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: evaluate(protocol="session"), "protocol: 'first' and 'session'"),
        (lambda: evaluate(seed=1), "seed: 0 and 1"),
        (lambda: evaluate(repeats=2), "repeats: 1 and 2"),
        (lambda: evaluate(fit_on=B), "fit_on"),
        (lambda: evaluate(probe_blur=1), "probe_blur"),
        (lambda: rsmdask.sweep(A, L=2), "kind"),
        (lambda: evaluate().assign(accuracy=evaluate().accuracy / 2), "same cell another accuracy"),
        (lambda: A, "Give a list of results"),
    ],
)
def test_results_that_cannot_be_compared_are_refused(other, cause):
    with pytest.raises(InputError, match=cause):
        rsmdask.combine_results([evaluate(), other()])


def test_two_halves_of_a_real_data_set_share_no_palm_even_under_the_same_names(tongji):
    (images, names), is_early = at_32(tongji), tongji.session.values == 1
    palms = np.unique(names, return_inverse=True)[1]
    low, high = (
        rsmdask.from_arrays(images[half], palms[half] % 150) for half in (palms < 150, palms >= 150)
    )
    assert not evaluate(high, "2dpca", fit_on=low).seen_palms
    early, late = (rsmdask.from_arrays(images[some], palms[some]) for some in (is_early, ~is_early))
    with pytest.raises(InputError, match="other samples of the palms"):
        evaluate(late, "2dpca", fit_on=early)


def test_within_one_store_a_single_shared_palm_is_found(tmp_path):
    stored = rsmdask.synth(tmp_path, palms=6, samples=4, size=16)
    assert not evaluate(
        stored.isel(sample=slice(8, None)), fit_on=stored.isel(sample=slice(8))
    ).seen_palms
    with pytest.raises(InputError, match="its 0003 is 0003 here"):
        evaluate(stored.isel(sample=slice(9, None)), fit_on=stored.isel(sample=slice(9)))
