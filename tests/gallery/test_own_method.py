"""Galleries of a user's method, from a file of their own."""

import json
import os
import sys

import pytest
import xarray as xr
from PIL import Image

from rsmdask import Gallery, InputError

SOURCE = """
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

import rsmdask
from rsmdask.methods import ShortlistMatcher

Path("imported").touch()


def cells_of(images, cells):
    side = images.shape[1] // cells
    return images.reshape(len(images), cells, side, cells, side).mean(axis=(2, 4), dtype="f4")


@dataclass
class Cells(rsmdask.Method, rsmdask.Matcher):
    cells: int = 8

    def prepare(self, images):
        slopes = np.diff(cells_of(images, self.cells), axis=1).reshape(len(images), -1)
        return slopes / np.linalg.norm(slopes, axis=1, keepdims=True)

    def score(self, probes, gallery):
        return probes @ gallery.T


class Learnt(Cells, ShortlistMatcher):
    def fit(self, prepared, palms, draw):
        self.pca = PCA(20, random_state=draw.seed).fit(prepared)
        return self

    def embed(self, templates):
        return np.pad(127 * self.pca.transform(templates), ((0, 0), (0, 172))).astype(np.int8)


@dataclass(frozen=True)
class Copy(rsmdask.SubspaceMethod):
    def prepare(self, images):
        return cells_of(images, 32)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "mine.py"
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("method", ["mine:Cells", "mine:Learnt"])
def test_it_serves_a_gallery_and_is_named_again_to_open_it(mine, method, training, palms):
    gallery = Gallery.create("g", training, method, cells=16)
    gallery.enroll(palms[40, :2], "new")
    gallery.remove("0003")
    found = gallery.identify(palms[[0, 40, 3, 50], 0])
    assert found.candidate.values[:2, 0].tolist() == ["0000", "new"]
    assert found.accepted.values.tolist() == [True, True, False, False]
    kind = getattr(sys.modules["mine"], method.partition(":")[2])
    for again in (method, kind(cells=16)):
        xr.testing.assert_identical(
            Gallery.open("g", again).identify(palms[[0, 40, 3, 50], 0]), found
        )
    for wrong, message in (("mine:Copy", "uses the method"), (kind(), "has cells=16, not 8")):
        with pytest.raises(InputError, match=message):
            Gallery.open("g", wrong)


def test_a_copy_of_rsm_gives_its_answers_by_its_shortcuts(mine, originals, training, palms):
    copy = Gallery.create("g", training, "mine:Copy", L=60)
    xr.testing.assert_identical(copy.identify(palms[:, 4]), originals["rsm"].identify(palms[:, 4]))
    parts = [{path.name for path in g.path.glob("*-*")} for g in (copy, originals["rsm"])]
    assert parts[0] == parts[1]  # the same model, templates and embeddings


def test_opening_imports_nothing_that_the_store_names(mine, training, palms, cli, tmp_path):
    Gallery.create("g", training, "mine:Cells", cells=16)
    (tmp_path / "imported").unlink()
    Image.fromarray(palms[7, 0]).save("probe.png")
    assert json.loads(cli("info", "g", "--json").stdout)["method"] == "mine:Cells"
    assert "--method" in cli("gallery", "identify", "g", "probe.png", status=2).stderr
    assert not (tmp_path / "imported").exists()

    (package := tmp_path / "site" / "mine-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[rsmdask.methods]\ncells = mine:Cells\n")
    paths = os.pathsep.join([str(package.parent), *sys.path])
    installed = os.environ | {"PYTHONPATH": paths}
    assert "accepted 0007" in cli("gallery", "identify", "g", "probe.png", env=installed).stdout


def test_templates_of_an_edited_method_are_not_searched(mine, training):
    Gallery.create("g", training, "mine:Cells")
    mine.write_text(SOURCE.replace("axis=1).reshape(len", "axis=2, n=1).reshape(len"))
    with pytest.raises(InputError, match="another version of mine:Cells"):
        Gallery.open("g", "mine:Cells")
