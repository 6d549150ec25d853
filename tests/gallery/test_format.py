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
    listed = gallery.list_palms()
    assert [(one.quality, one.date) for palm in listed for one in palm.samples] == [
        (None, None)
    ] * 16
    gallery.enroll(drawn(8, 0), 8)
    gallery.update_metadata(0, {"age": 30})
    gallery.rename(1, "one")
    *old, new = gallery.list_palms()
    assert [palm.samples for palm in old] == [palm.samples for palm in listed]
    assert (old[0].metadata, old[1].id) == ({"age": 30}, "one") and new.samples[0].date
    assert gallery.identify(drawn(8, 1)).candidate[0, 0] == 8

    for removal in (
        lambda: gallery.remove_sample(4, listed[4].samples[1].id),
        lambda: gallery.remove(3),
    ):
        (model,) = gallery.path.glob("model-*")
        removal()
        assert not model.exists()
    assert b"limits" not in (gallery.path / "zarr.json").read_bytes()
    assert gallery.identify([drawn(2, 0), drawn(3, 0)]).accepted.values.tolist() == [True, False]
