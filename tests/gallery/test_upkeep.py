"""Listing, metadata, the forms that images come in, and testing a gallery."""

import datetime
import io

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy.ndimage import gaussian_filter

from rsmdask import InputError
from rsmdask.gallery import changes, listing
from rsmdask.imaging.quality import roi_quality


def test_samples_are_listed_with_their_quality_and_date(gallery, palms, monkeypatch):
    images = [palms[50, 0], gaussian_filter(palms[50, 1], 1.5)]
    with monkeypatch.context() as patch:
        patch.setattr(changes, "today", lambda: 365)
        gallery.enroll(images[0], "zoe")
    days = [datetime.datetime.now(datetime.UTC).date()]
    gallery.enroll(images[1], "zoe", force=True)
    days.append(datetime.datetime.now(datetime.UTC).date())

    *others, zoe = gallery.list_palms()
    assert [palm.id for palm in [*others, zoe]] == gallery.palms
    assert gallery.list_palms(["zoe", "0003"]) == [zoe, others[3]]
    assert zoe.samples[0].date == datetime.date(1971, 1, 1) and zoe.samples[1].date in days
    qualities = [sample.quality for sample in zoe.samples]
    assert qualities == pytest.approx(roi_quality(np.stack(images)), abs=0.0051)
    assert qualities == gallery.identify(images).quality.values.tolist()
    assert qualities[0] > qualities[1]
    with pytest.raises(InputError, match="no palm 'nobody'"):
        gallery.list_palms("nobody")


def test_a_template_takes_at_most_1600_bytes(gallery, palms):
    before = gallery.describe()["bytes"]
    gallery.enroll(palms[40:].reshape(-1, 64, 64), np.arange(120) // 6, metadata={"a": 1})
    assert (gallery.describe()["bytes"] - before) / 120 <= 1600


def test_pages_of_ids_hold_each_palm_once(gallery, palms):
    gallery.enroll(palms[[50, 1, 51], 4], ["é", "0001", "0001x"])
    paged, contents = [], gallery.read(lambda snapshot: snapshot)
    while page := listing.page_of_ids(contents, "".join(paged[-1:]).encode(), 7):
        paged += page
    assert paged == sorted(gallery.palms)


def test_metadata_stays_with_its_palm(gallery, palms):
    facts = {"name": "Zoë\n\r\u2028", "doors": [1, {"floor": None}], "age": np.int64(30)}
    gallery.enroll([palms[50, 0], palms[0, 0] * 0], ["zoe", "0000"], metadata=facts)
    gallery.update_metadata(["0001", "0002"], [{"a": 1}, {"b": 2}])
    for palm in range(51, 55):  # which merges segments
        gallery.enroll(palms[[palm, 50], palm - 50], [palm, "zoe"])
    assert gallery.enroll(palms[50, 0], "zoe", metadata={"age": None, "badge": 7}).samples == 0
    gallery.rename("zoe", "zoë")
    gallery.remove_sample("zoë", gallery.list_palms("zoë")[0].samples[0].id)
    gallery.remove("0001")
    assert {palm.id: palm.metadata for palm in gallery.list_palms() if palm.metadata} == {
        "0002": {"b": 2},
        "zoë": {"name": facts["name"], "doors": facts["doors"], "badge": 7},
    }


def test_unfit_metadata_changes_nothing(gallery, palms):
    gallery.update_metadata("0001", {"long": "x" * 4000})
    before = gallery.store.manifest(), sorted(gallery.path.iterdir())
    (loop := {}).update(again=loop)
    for metadata, cause in [
        ("Zoe", "must be a dict"),
        ({"a": {1: 2}}, "keys of metadata must be text"),
        ({"a": float("nan")}, "only JSON values"),
        ({"a": datetime.date.min}, "it has a date"),
        ({"a": "\ud800"}, "only JSON values"),
        ({"person": ["Zoe"]}, "a name or a whole number"),
        (loop, "nested"),
        ({"more": "x" * 100}, "limit is 4,096"),
    ]:
        with pytest.raises(InputError, match=cause):
            gallery.update_metadata(["0000", "0001"], metadata)
        with pytest.raises(InputError, match=cause):
            gallery.enroll(palms[1, 4], "0001", metadata=metadata)
    with pytest.raises(InputError, match="no palm 'nobody', so nothing was changed"):
        gallery.update_metadata(["0000", "nobody"], {"a": 1})
    assert (gallery.store.manifest(), sorted(gallery.path.iterdir())) == before


def test_bytes_pillow_images_and_rgb_arrays_are_the_same_image(gallery, palms):
    grey = palms[50, 0]
    rgb = np.dstack([grey, grey // 2 + 60, grey // 3])
    Image.fromarray(rgb).save(file := io.BytesIO(), "PNG")
    forms = [rgb, rgb[None], file.getvalue(), Image.open(file), Image.fromarray(rgb)]
    grey = np.asarray(Image.fromarray(rgb).convert("L"))
    assert gallery.enroll(grey, "zoe").samples == 1
    for form in forms:
        xr.testing.assert_identical(gallery.identify(form), gallery.identify(grey))
    assert gallery.enroll(forms, "zoe").repeated == len(forms)
    assert gallery.verify("zoe", forms).accepted.all()


def test_a_test_tells_each_probes_outcome(gallery, palms):
    blank = palms[0, 0] * 0
    probes = [
        (palms[0, 4], "0000", "correct"),
        (palms[1, 4], "0001", "correct"),
        (palms[50, 4], "0001", "missed"),
        (palms[3, 4], "0002", "misidentified"),
        (blank, "0004", "missed"),
        (palms[5, 0], "0005", "enrolled image"),
        (palms[51, 0], "visitor", "refused"),
        (palms[6, 4], "twin", "false accept"),
    ]
    images, labels, outcomes = map(list, zip(*probes, strict=True))
    result = gallery.test(images, labels, strangers=[palms[52, 0], blank])
    assert [probe["outcome"] for probe in result.probes] == [*outcomes, "refused", "unusable"]
    counts = {name: (rate["count"], rate["of"]) for name, rate in result.rates().items()}
    assert counts == {"misses": (3, 5), "misidentified": (1, 5), "false_accepts": (1, 3)}
    assert [(one["palm"], one["candidate"]) for one in result.false_accepts] == [("twin", "0006")]
    assert [(one["palm"], one["misses"]) for one in result.enrolments] == [
        ("0002", 1),
        ("0001", 1),
        ("0000", 0),
    ]
    assert result.probes[3]["own_score"] == gallery.verify("0002", palms[3, 4]).score.item()
    with pytest.raises(InputError, match="no images"):
        gallery.test([])
