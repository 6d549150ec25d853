"""Searches by cells, in a gallery that is made to count as large."""

import shutil

import numpy as np
import pytest
import xarray as xr

from rsmdask import Gallery
from rsmdask.gallery import changes, index

NAMES = [f"{palm:04d}" for palm in range(60)]


@pytest.fixture(autouse=True)
def as_if_a_million(monkeypatch):
    monkeypatch.setattr(index, "LARGEST_SCANNED_WHOLE", 0)
    monkeypatch.setattr(index, "_MILLION", 120)


def test_enrolled_palms_are_found_with_their_one_score(gallery, palms):
    assert gallery.read(lambda state: index.scans_of(state, None))[-1].visited == (0, 4)
    found, whole = gallery.identify(palms[:, 4]), gallery.identify(palms[:, 4], exhaustive=True)
    assert found.accepted.values.tolist() == [True] * 40 + [False] * 20
    assert found.candidate.values[:40, 0].tolist() == NAMES[:40]
    assert (found.score[:40, 0] == whole.score[:40, 0]).all()


def test_segments_and_batches_change_no_answer(gallery, palms, tmp_path, monkeypatch):
    split = Gallery.open(shutil.copytree(gallery.path, tmp_path / "split"))
    images = np.concatenate([palms[40:55, 0], palms[:5, 0]])
    gallery.enroll(images, [*NAMES[40:55], *"vwxyz"])  # the last are exact ties
    expected = gallery.identify(palms[::2, 5])
    monkeypatch.setattr(changes, "SEGMENT_SAMPLES", 3)
    monkeypatch.setattr(index, "_SETTLED", 3)
    monkeypatch.setattr(index, "_INDEXED_TOGETHER", 7)
    split.enroll(images, [*NAMES[40:55], *"vwxyz"])
    xr.testing.assert_identical(split.identify(palms[::2, 5]), expected)
    xr.testing.assert_identical(split.identify(palms[58, 5]), expected.isel(probe=[29]))

    split.remove(NAMES[44])
    assert NAMES[44] not in split.identify(palms[44, 5]).candidate
