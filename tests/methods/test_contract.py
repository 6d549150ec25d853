"""What holds for every built-in method. A line in the registry adds a method to these tests."""

import dataclasses
import pickle
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import rsmdask
from rsmdask.cli import app
from rsmdask.methods import load_method
from rsmdask.methods.built_in import BUILT_IN
from rsmdask.methods.contract import Draw, Matcher

PALMS, OPTIONS = 10, {"L": 5}
ENROLLED = np.arange(3 * PALMS) % 3 < 2

every_method = pytest.mark.parametrize("name", BUILT_IN)


@pytest.fixture(scope="module")
def dataset():
    return rsmdask.synth(palms=PALMS, samples=3, size=48).compute()


@pytest.fixture(scope="module")
def table(dataset):
    return rsmdask.evaluate(dataset, list(BUILT_IN), repeats=1, **OPTIONS)


def options_of(name):
    return OPTIONS if OPTIONS.keys() <= load_method(name).options.keys() else {}


def fitted(name, dataset):
    """The method, its matcher after a trip to a worker, and every sample's template."""
    images, method = dataset.image.values[:, 0], load_method(name, **options_of(name)).method
    method = method.adapt(images[::3][: method.adapts_to], 0)
    prepared = method.prepare(images)
    matcher = method.fit(prepared[ENROLLED], np.arange(PALMS).repeat(2), Draw())
    return method, pickle.loads(pickle.dumps(matcher)), matcher.encode(prepared)


@every_method
def test_an_image_and_a_pair_need_no_others(name, dataset):
    method, matcher, templates = fitted(name, dataset)
    assert dataclasses.is_dataclass(method) and dataclasses.is_dataclass(matcher)
    images = dataset.image.values[:, 0]
    before, prepared = images.copy(), method.prepare(images)
    np.testing.assert_array_equal(images, before)
    np.testing.assert_array_equal(method.prepare(images[4:5]), prepared[4:5])
    assert method.prepared_shape(np.zeros_like(images[:1])) == prepared.shape[1:]

    scores = matcher.score(templates, templates)
    close = {"rtol": 0, "atol": 1e-4 * np.ptp(scores)}
    np.testing.assert_allclose(
        matcher.score(templates[4:5], templates[7:9]), scores[4:5, 7:9], **close
    )
    if matcher.is_symmetric:
        np.testing.assert_allclose(scores, scores.T, **close)
    # A gallery measures each score from this one.
    np.testing.assert_allclose(scores.diagonal(), scores.max(), rtol=0, atol=0.01 * np.ptp(scores))


@every_method
def test_evaluate_and_a_gallery_name_the_same_palms(name, dataset, table, tmp_path):
    run = table.sel({"method": name}).squeeze()
    assert run.accuracy >= 3 / PALMS
    creation = (tmp_path / "g", dataset.isel(sample=ENROLLED), name)
    if type(fitted(name, dataset)[1]).score_palms is not Matcher.score_palms:
        with pytest.raises(rsmdask.InputError, match="scores each sample by itself"):
            rsmdask.Gallery.create(*creation)
        return
    options = options_of(name)
    if (spec := load_method(name, **options)).method.adapts_to:
        # A gallery adapts to synthetic palms, so both sides are given the same filters.
        options = spec.adapt(dataset.image.values[ENROLLED, 0], 0).options
        run = rsmdask.evaluate(dataset, load_method(name, **options).method, repeats=1).squeeze()
    rsmdask.Gallery.create(*creation, **options)
    gallery, probes = rsmdask.Gallery.open(tmp_path / "g"), dataset.isel(sample=~ENROLLED)
    found = gallery.identify(probes, exhaustive=True)
    np.testing.assert_array_equal(found.candidate[:, 0], run.predicted[~ENROLLED])

    palm, image = dataset.palm.values[0], dataset.image.values[0, 0]
    assert gallery.verify(palm, image).accepted and not gallery.verify(palm, image * 0).accepted


def test_the_report_and_the_help_name_every_method(table, tmp_path):
    rsmdask.write_report(table, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert [name for name in BUILT_IN if f">{name}<" not in page] == []
    printed = re.sub(r"-\n +", "-", CliRunner().invoke(app, ["evaluate", "--help"]).stdout)
    assert set(BUILT_IN) <= set(re.split(r"[\s,;]+", printed))
