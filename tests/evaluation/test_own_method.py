import logging
import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import rsmdask
from rsmdask.errors import ClusterError
from rsmdask.methods import load_method
from tests.samples import noisy_dataset

MODULE = """
import functools
import pathlib

import rsmdask
from own_helper import SIGN


@functools.cache
def weight():
    return float(pathlib.Path(__file__).with_name("weight.txt").read_text())


class Mine(rsmdask.Method, rsmdask.Matcher):
    {line}

    def score(self, probes, gallery):
        return -abs(probes[:, None] - gallery).sum(axis=(2, 3)) * SIGN * weight() * {factor}
"""


@pytest.fixture
def dataset():
    random = np.random.default_rng(0)
    images = random.normal(size=(8, 1, 6, 6)) + random.normal(0, 0.1, (8, 5, 6, 6))
    return rsmdask.from_arrays(images.reshape(-1, 6, 6), np.arange(8).repeat(5))


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a method in the current folder. It is right when its three factors' product is 1."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("rsmdask.methods.user_code._added_folders", [])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def write(factor=1, sign=1, weight=1, line=""):
        Path("own_module.py").write_text(MODULE.format(line=line, factor=f"{factor:+}"))
        Path("own_helper.py").write_text(f"SIGN = {sign:+}")
        Path("weight.txt").write_text(str(weight))
        for file in Path().glob("*.py"):  # as if every edit came within one second
            os.utime(file, (1e9, 1e9))

    yield write
    for name in ("own_module", "own_helper", "own_tools", "own_tools.signs"):
        sys.modules.pop(name, None)


def accuracy(dataset, out=None):
    return rsmdask.evaluate(dataset, "own_module:Mine", repeats=1, out=out).accuracy.item()


class Pixels(rsmdask.Method, rsmdask.Matcher):
    def score(self, probes, gallery):
        return -np.abs(probes[:, None] - gallery).sum(axis=(2, 3))


def test_an_edit_to_the_module_its_helper_or_its_weights_never_returns_old_figures(dataset, write):
    for edits in range(4):  # each one turns the scores over
        write(**dict.fromkeys(["factor", "sign", "weight"][:edits], -1))
        assert accuracy(dataset, "out.zarr") == (edits % 2 == 0)


def test_a_module_of_the_same_name_in_another_folder_is_another(dataset, write, monkeypatch):
    write()
    assert accuracy(dataset) == 1
    Path("next").mkdir()
    monkeypatch.chdir("next")
    write(sign=-1)
    assert accuracy(dataset) == 0


def test_a_version_lets_work_be_reused_until_the_code_changes(dataset, write, caplog):
    caplog.set_level(logging.INFO, "rsmdask")
    write(line="version = 1")
    assert accuracy(dataset, "out.zarr") == accuracy(dataset, "out.zarr") == 1
    assert caplog.text.count("Reusing stored work: 100%") == 1
    write(line="version = 1", sign=-1)
    assert accuracy(dataset, "out.zarr") == 0


def test_a_helper_in_a_folder_without_an_init_file_counts_as_code(dataset, write):
    Path("own_tools").mkdir()
    for sign in (1, -1):
        write(line="version = 1")
        Path("own_helper.py").write_text("from own_tools.signs import SIGN")
        Path("own_tools/signs.py").write_text(f"SIGN = {sign:+}")
        assert accuracy(dataset, "out.zarr") == (sign == 1)


def test_running_workers_load_new_weights_and_refuse_edited_code(dataset, write):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, **options, scheduler_kwargs={"dashboard": False}):
        write()
        assert accuracy(dataset) == 1
        Path("weight.txt").write_text("-1")
        assert accuracy(dataset) == 0
        write(sign=-1)
        with pytest.raises(ClusterError, match=r"own_helper.py has changed .* Restart the workers"):
            accuracy(dataset)


def test_a_machine_with_other_code_or_none_is_named(write, monkeypatch):
    write()
    sent = pickle.dumps(load_method("own_module:Mine"))
    monkeypatch.setattr(os, "getpid", lambda: 0)  # from here on, this is that machine
    for change, fault in [
        (lambda: write(factor=-1), "another"),
        (Path("own_module.py").unlink, "no"),
    ]:
        del sys.modules["own_module"]
        change()
        shutil.rmtree("__pycache__")
        with pytest.raises(ClusterError, match=f"has {fault} own_module"):
            _ = pickle.loads(sent).method


def test_a_failed_sample_never_reaches_prepare(dataset):
    class Strict(rsmdask.SubspaceMethod):
        def prepare(self, images):
            assert images.any(axis=(1, 2)).all()
            return images

    failed = np.isin(np.arange(40), [0, 7])[:, None]
    holed = dataset.assign(image=dataset.image * ~failed[..., None, None])
    holed = holed.assign_coords(failure=(("sample", "band"), np.where(failed, "no ROI", "")))
    method, other = Strict(N=2, m=2, L=3), noisy_dataset(shape=(6, 6))
    assert rsmdask.sweep(holed, method=method, probe_blur=[0, 1]).accuracy.notnull().all()
    for how in ({"tune": True}, {"fit_on": other}, {"protocol": "all-pairs"}):
        assert rsmdask.evaluate(holed, method, repeats=1, **how).pair_eer.notnull().all()


def test_a_method_may_write_to_itself_and_to_its_arguments(dataset):
    class Careless(Pixels):
        def prepare(self, images):
            images *= 2
            return images

        def fit(self, prepared, palms, draw):
            self.samples = len(palms)
            prepared[:], palms[:] = 0, 0
            return self

        def score(self, probes, gallery):
            assert len(gallery) == self.samples
            scores = super().score(probes, gallery)
            probes[:], gallery[:] = 0, 0
            return scores

    before, careless = dataset.copy(deep=True), Careless()
    table = rsmdask.evaluate(dataset, [careless, Pixels()], train=[1, 2, 3], repeats=1)
    np.testing.assert_array_equal(table.genuine[0], 2 * table.genuine[1])
    xr.testing.assert_identical(dataset, before)
    assert not vars(careless)


def broken(**members):
    return type("Broken", (Pixels,), members)()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (broken(score=lambda self, a, b: np.ones((len(b), len(a)))), r"not \(probe, sample\)"),
        (broken(score=lambda self, a, b: np.full((len(a), len(b)), np.nan)), "NaN"),
        (broken(prepare=lambda self, images: images.repeat(2, 0)), "one row for each image"),
        (broken(fit=lambda self, *_: None), "must return an rsmdask.Matcher"),
        (broken(lock=threading.Lock()), "cannot be sent to a worker"),
        (type("Idle", (rsmdask.Method,), {})(), "Idle cannot score"),
        ("no_such_module:Mine", "No module named 'no_such_module'"),
        ("pathlib:Path", "not a subclass"),
    ],
)
def test_a_broken_method_is_named(dataset, method, message):
    with pytest.raises(rsmdask.InputError, match=message):
        rsmdask.evaluate(dataset, method, repeats=1)


@pytest.mark.parametrize(
    ("line", "message"), [("def (", r"own_module.py, line 15"), ("def __init__(s, x): ...", "'x'")]
)
def test_a_class_that_cannot_be_made_is_named(dataset, write, line, message):
    write(line=line)
    with pytest.raises(rsmdask.InputError, match=message):
        accuracy(dataset)
