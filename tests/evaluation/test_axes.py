"""Any option of any method is an axis, and cells share their work."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import InputError
from rsmdask.imaging.perturbations import OPTIONS, Perturbation
from rsmdask.imaging.resize import shrink
from rsmdask.methods import RSM, SubspaceMethod
from rsmdask.runtime import graph, progress
from tests.samples import noisy_dataset, places

DATASET = noisy_dataset(palms=25, samples=4, shape=(16, 16), noise=2.5)


class Cells(rsmdask.Method, rsmdask.Matcher):
    def __init__(self, cells=4, norm="l1"):
        self.cells, self.norm = cells, norm

    def prepare(self, images):
        return shrink(images, self.cells).reshape(len(images), -1)

    def score(self, probes, gallery):
        return -np.linalg.norm(probes[:, None] - gallery, int(self.norm[1]), axis=2)


@dataclass(frozen=True)
class Copy(SubspaceMethod):
    size: int = 32

    def prepare(self, images):
        return shrink(images, self.size)


@dataclass
class Wrapped(rsmdask.Method):
    """`rsm` again, by declarations alone."""

    is_random, late_options = True, ("width", "depth", "votes")
    nested_option, ensemble_option = "depth", "votes"

    width: int = 8
    depth: int = 10
    votes: int = 500

    def analyse(self, prepared, palms):
        return RSM().analyse(prepared, palms)

    def fit_analysed(self, analysis, draw):
        return RSM(self.width, self.depth, self.votes).fit_analysed(analysis, draw)

    def fit_search(self, analysis, draw):
        return RSM(self.width, self.depth, self.votes).fit_search(analysis, draw)


@pytest.fixture
def tasks(monkeypatch):
    """The names of the tasks that are added to any graph."""
    names, add = [], graph.Graph.add

    def noting(self, name, *args):
        before, task = len(self.tasks), add(self, name, *args)
        names.extend([name] * (len(self.tasks) - before))
        return task

    monkeypatch.setattr(graph.Graph, "add", noting)
    return names


@pytest.mark.parametrize(
    ("method", "axes"),
    [
        ("compcode", {"shift": [0, 2], "equalize": [False, True]}),
        ("pca", {"size": [8, 16], "components": [5, 50]}),
        ("2dlpp", {"neighbours": [1, 3], "components": [2, 6]}),
        ("rsm", {"N": [2, 5], "m": [3, 6], "L": [2, 7], "size": [8, 16]}),
        ("rsm-robust", {"N": [2], "m": [2, 4], "L": [3], "size": [16], "tiers": [0, 1]}),
        (Cells, {"cells": [2, 8], "norm": ["l2", "l1"]}),
        (Wrapped, {"votes": [2, 7], "width": [2, 5], "depth": [3, 4, 6]}),
    ],
)
def test_each_cell_equals_that_setting_evaluated_alone(method, axes):
    whole = method if isinstance(method, str) else method()
    cube = rsmdask.sweep(DATASET, method=whole, repeats=2, **axes)
    scored = rsmdask.sweep(DATASET, method=whole, repeats=2, metrics="eer,cmc", **axes)
    assert set(cube.accuracy.dims) == {"band", "train", "repeat", *axes}
    assert len(np.unique(cube.accuracy)) > 1
    xr.testing.assert_equal(scored.accuracy, cube.accuracy)
    for index in np.ndindex(*map(len, axes.values())):
        cell = {name: values[at] for (name, values), at in zip(axes.items(), index, strict=True)}
        one, options = (method, cell) if isinstance(method, str) else (method(**cell), {})
        alone = rsmdask.evaluate(DATASET, one, repeats=2, **options).isel(method=0)
        for name in ("accuracy", "eer", "cmc"):
            np.testing.assert_array_equal(scored[name].sel(cell), alone[name])


def test_a_copy_of_rsm_gets_the_same_answers_from_the_same_tasks(tasks):
    grid = {"N": [2, 5], "m": [3, 6], "L": [2, 7], "repeats": 2}
    ours, our_tasks = rsmdask.sweep(DATASET, **grid), sorted(tasks)
    tasks.clear()
    xr.testing.assert_equal(rsmdask.sweep(DATASET, method=Copy(), **grid), ours)
    assert sorted(tasks) == our_tasks and tasks.count("search-and-vote") == 4


def test_a_subclass_with_another_fit_does_not_inherit_the_search():
    class FirstDraw(Copy):
        def fit_analysed(self, analysis, draw):
            return super().fit_analysed(analysis, draw._replace(repeat=0))

    cube = rsmdask.sweep(DATASET, method=FirstDraw(), N=2, L=[1, 3], repeats=4)
    assert (cube.accuracy.std("repeat") == 0).all()


@pytest.mark.parametrize(
    ("method", "axes", "counts"),
    [
        ("compcode", {"shift": [0, 1, 2]}, {"prepare-images": 1, "identify-probes": 3}),
        ("lda", {"components": [5, 9]}, {"analyse-training": 1, "fit-method": 2}),
        ("pca", {"probe_blur": [0, 1, 2]}, {"fit-method": 1, "change-probes": 2}),
        ("pca", {"probe_scale": [0, 1]}, {"identify-probes": 1, "change-probes": 0}),
        (
            "rsm-robust",
            {"N": [2, 4], "L": 3, "size": 16, "m": 2, "metrics": "eer"},
            {"score-probes": 1},
        ),
    ],
)
def test_cells_share_what_does_not_vary(method, axes, counts, tasks):
    rsmdask.sweep(DATASET, method=method, repeats=3, **axes)
    assert {name: tasks.count(name) for name in counts} == counts


def test_a_sweep_of_any_option_resumes_and_adds_metrics(tmp_path, tasks):
    def run(**keywords):
        tasks.clear()
        cube = rsmdask.sweep(DATASET, method="pca", out=tmp_path, **keywords)
        xr.testing.assert_identical(cube, rsmdask.open_result(tmp_path))
        return tasks.count("identify-probes")

    assert run(components=[2, 4]) == 2
    assert run(components=[2, 4, 6]) == 1
    assert run(components=[2, 4], metrics="eer") == 2
    assert run(components=range(2, 7, 2), probe_noise=[0]) == 0


def test_a_label_carries_options_and_equal_settings_run_once(tasks):
    table = rsmdask.evaluate(DATASET, "rsm(N=4),rsm(N=8),rsm,compcode(shift=0)", L=5, repeats=1)
    assert table.method.values.tolist() == ["rsm(N=4)", "rsm(N=8)", "rsm", "compcode(shift=0)"]
    np.testing.assert_array_equal(table.N.squeeze(), [4, 8, 8, np.nan])
    assert (tasks.count("identify-probes"), tasks.count("analyse-training")) == (3, 1)
    assert json.loads(table.options_by_method)["compcode(shift=0)"] == []


def test_a_list_is_the_value_itself_where_the_option_takes_one():
    @dataclass
    class Rows(rsmdask.Method, rsmdask.Matcher):
        rows: list = field(default_factory=lambda: [0])

        def score(self, probes, gallery):
            return np.einsum("prc,src->ps", probes[:, self.rows], gallery[:, self.rows])

    cube = rsmdask.sweep(DATASET, method=Rows(), rows=[[0], [0, 1, 2]], repeats=1)
    assert cube.rows.values.tolist() == ["[0]", "[0, 1, 2]"]
    one = rsmdask.sweep(DATASET, method=Rows([0, 1, 2]), rows=[0, 1, 2], repeats=1)
    assert "rows" not in one.dims and one.accuracy.item() == cube.accuracy.values.flat[1]


def test_an_option_may_not_hide_a_variable():
    class Clashing(Cells):
        def __init__(self, probes=1):
            super().__init__()
            self.probes = probes

    with pytest.raises(InputError, match="has a probes of its own"):
        rsmdask.sweep(DATASET, method=Clashing(), probes=[1, 2])


@pytest.mark.parametrize("option", OPTIONS)
def test_a_change_reaches_the_probes_alone_and_zero_is_the_plain_run(option):
    images = (128 + 20 * DATASET.image).clip(0, 255).astype(np.uint8)
    dataset, amount = DATASET.assign(image=images), 0.5 if option == "probe_occlude" else 3
    table = rsmdask.evaluate(dataset, "pca", repeats=1, seed=4, **{option: [0, amount]})
    assert table.accuracy.dims == ("method", "band", "train", option, "repeat")

    probes, changed = np.flatnonzero(places(dataset.palm.values) >= 2), dataset.copy(deep=True)
    change = Perturbation.from_options(**{option: amount})
    changed.image.values[probes, 0] = change.apply(images.values[probes, 0], probes, seed=4)
    for value, expected in [(0, dataset), (amount, changed)]:
        alone = rsmdask.evaluate(expected, "pca", repeats=1, seed=4)
        np.testing.assert_array_equal(table.genuine.sel({option: value}), alone.genuine)
    assert not np.array_equal(*table.genuine.squeeze(), equal_nan=True)


def test_a_run_tells_one_stream_of_events(tmp_path):
    rsmdask.sweep(DATASET, N=2, L=3, repeats=1, out=tmp_path)
    events = []
    with progress.listening(events.append):
        cube = rsmdask.sweep(DATASET, N=[2, 4], L=3, repeats=1, out=tmp_path)
    kinds, job = [event.kind for event in events], events[0].job
    assert kinds == ["started", *["progress"] * (len(kinds) - 2), "finished"]
    assert (job.out, job.reused) == (str(tmp_path), 0.5) and job.result().identical(cube)


def test_an_estimate_counts_the_tasks_of_any_method():
    found = rsmdask.estimate_sweep(
        DATASET, workers=3, method="pca", components=[2, 4], train=[1, 2]
    )
    assert (found.cells, found.searches, found.workers) == (40, 4, 3)
    assert 0 < found.seconds < found.core_seconds
