"""format-1.zip holds two tiny galleries of `drawn` palms, as rsmdask 0.1.0 wrote them.

Never write it again: if this fails, users' galleries would be misread too.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from rsmdask import Gallery


def drawn(palm, sample):
    """A synthetic 32x32 image, by a formula that no library's version can change."""
    y, x = np.mgrid[:32, :32]
    waves = (
        np.sin(x * np.sin(k * (palm + 1.3)) + y * np.cos(k * k * (palm + 0.7)) + k * palm)
        * (1 + 0.3 * np.sin(k * (sample + 1) * (palm + 2)))
        for k in range(1, 13)
    )
    return np.rint(128 + 8 * sum(waves)).astype(np.uint8)


@pytest.mark.parametrize("method", ["rsm-robust", "rsm"])
def test_the_first_format_is_still_read(method, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    gallery = Gallery.open(tmp_path / method)
    assert gallery.describe(check=True)["samples"] == 16
    found = gallery.identify([drawn(palm, 0) for palm in range(8)])
    assert found.candidate.values[:, 0].tolist() == gallery.palms == list(range(8))
    assert found.accepted.all() and (found.score[:, 0] > 0.99).all()

    rows, model = gallery.read(lambda state: (state.segments[0].read(), state.model))
    assert np.abs(model.embed(rows.template).astype(int) - rows.embedding).max() <= 1
    gallery.enroll(drawn(8, 0), 8)
    assert gallery.identify(drawn(8, 1)).candidate[0, 0] == 8

    (old,) = gallery.path.glob("model-*")
    gallery.remove(3)
    assert not old.exists()
    assert b"limits" not in (gallery.path / "zarr.json").read_bytes()
    assert gallery.identify([drawn(2, 0), drawn(3, 0)]).accepted.values.tolist() == [True, False]
