"""What an enrolment refuses, and that `force` takes it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rsmdask
from rsmdask import Gallery, InputError
from rsmdask.gallery.admission import NOT_ONE_PALM, NOT_THIS_PALM, mismatches


def test_a_stranger_cannot_join_an_enrolled_palm(either, palms):
    with pytest.raises(InputError, match="does not match the palm's enrolled samples"):
        either.enroll(palms[50, :2], "0007")
    done = either.enroll(np.array([palms[50, 0], palms[7, 4]]), "0007")
    assert done.samples == 1
    assert done.failures == [{"image": "image 0", "palm": "0007", "reason": NOT_THIS_PALM}]
    assert not either.verify("0007", palms[50, 3]).accepted
    assert either.enroll(palms[50, 0], "0007", force=True).samples == 1
    assert either.verify("0007", palms[50, 3]).accepted


def test_a_new_palms_samples_must_match_each_other(gallery, palms):
    images = np.array([palms[51, 0], palms[50, 0], palms[50, 1], palms[52, 0], palms[53, 0]])
    done = gallery.enroll(images, ["most", "most", "most", "split", "split"])
    assert [fault["image"] for fault in done.failures] == ["image 0", "image 3", "image 4"]
    assert {fault["reason"] for fault in done.failures} == {NOT_ONE_PALM}
    assert gallery.palms[40:] == ["most"]


def test_creating_refuses_a_mislabelled_sample_too(training, palms, tmp_path):
    images = training.image.values[:60, 0].copy()
    images[4] = palms[50, 0]
    mislabelled, reports = rsmdask.from_arrays(images, training.palm.values[:60]), []
    gallery = Gallery.create(tmp_path / "g", mislabelled, on_enrolment=reports.append)
    assert [fault["image"] for fault in reports[0].failures] == ["image 4"]
    assert gallery.describe()["training"]["samples"] == gallery.describe()["samples"] == 59
    assert not gallery.identify(palms[50, 3]).accepted
    assert Gallery.create(tmp_path / "forced", mislabelled, force=True).describe()["samples"] == 60


@settings(derandomize=True, database=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=8), st.data())
def test_samples_are_taken_as_the_rule_says(samples, data):
    """Each sample has an id and a true palm, and matches exactly those of its true palm."""
    enrolled = data.draw(st.integers(0, len(samples) - 1))
    ids, truth = np.array(samples).T
    reasons = mismatches(ids, enrolled, lambda some, others: truth[some] == truth[others])
    for sample, reason in enumerate(reasons, enrolled):
        fellows = np.flatnonzero(ids == ids[sample])
        alike = fellows[truth[fellows] == truth[sample]]
        if fellows[0] < enrolled:
            assert reason == ("" if alike[0] < enrolled else NOT_THIS_PALM)
        else:
            assert reason == ("" if 2 * len(alike) > len(fellows) else NOT_ONE_PALM)
