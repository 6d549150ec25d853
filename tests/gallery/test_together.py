"""One decision from several images."""

import numpy as np
import pytest
import xarray as xr

from rsmdask import Gallery, InputError


def test_each_image_gets_its_share_of_the_rate(either, palms):
    frames = [palms[0, 0] * 0, palms[50, 0], palms[7, 4], palms[7, 0]]
    found, each = either.identify(frames, together=True), either.identify(frames, fpir=0.01 / 4)
    assert (found.image.item(), found.accepted.item()) == (3, True)
    xr.testing.assert_equal(found.drop_vars(["image", "person"]), each.isel(probe=[3]))
    assert found.threshold > either.identify(frames[3]).threshold

    verified = either.verify("0007", frames, fmr=1e-6, together=True).drop_vars("image")
    xr.testing.assert_equal(verified, either.verify("0007", frames[3], fmr=1e-6 / 4))


def test_groups_are_decided_as_each_would_be_alone(gallery, palms):
    images = palms[[1, 50, 2, 1, 50, 1, 3, 4], [3, 0, 3, 4, 1, 5, 3, 3]]
    labels = np.array(list("zyxzyzww"))
    found = gallery.identify(images, together=labels)
    assert found.accepted.values.tolist() == [True, False, True, False]
    for at, label in enumerate("zyxw"):
        alone = gallery.identify(images[labels == label], together=True)
        alone["image"] = alone.image.copy(data=np.flatnonzero(labels == label)[alone.image])
        xr.testing.assert_equal(found.isel(probe=[at]), alone)
    with pytest.raises(InputError, match="one label for each"):
        gallery.identify(images, together=[0, 1])


def test_two_hands_must_be_one_persons(gallery, palms):
    gallery.update_metadata(["0000", "0001", "0002"], [{"person": name} for name in (0, 0, "0003")])
    pairs = [(0, 1), (0, 50), (1, 2), (2, 3), (3, 4), (50, 51)]
    found = gallery.identify(palms[np.ravel(pairs), 4], together=np.arange(12) // 2)
    assert found.accepted.values.tolist() == [True, True, False, False, False, False]
    assert found.person.values.tolist() == ["0", "0", "", "", "", ""]
    assert all("different palms" in failure for failure in found.failure.values[2:5])

    either_hand = gallery.verify(["0000", "0001"], palms[:3, 4], fmr=1e-6)
    assert either_hand.accepted.values.tolist() == [True, True, False]
    assert either_hand.threshold[0] == gallery.verify("0000", palms[0, 4], fmr=1e-6 / 2).threshold


def test_nothing_to_decide_from(gallery, palms):
    assert gallery.identify([], together=True).sizes["probe"] == 0
    assert gallery.identify(palms[0, :2] * 0, together=True).failure.item() == "blank"
    gallery.remove(gallery.palms)
    assert not gallery.identify(palms[0, :2], together=True).accepted.item()


def test_real_frames_are_missed_no_more_often_and_let_no_stranger_in(tongji, tmp_path):
    palm = np.unique(tongji.palm, return_inverse=True)[1]
    first, later = (np.flatnonzero((tongji.session == s).values & (palm < 80)) for s in (1, 2))
    gallery = Gallery.create(tmp_path / "g", tongji.isel(sample=first[palm[first] < 40][::5]))
    probes = tongji.isel(sample=later[::3])
    is_known, labels = np.arange(80) < 40, probes.palm.values
    alone = gallery.identify(probes, top=1).accepted.values[palm[later[::3]] < 40]
    fused = gallery.identify(probes, top=1, together=labels)
    right = fused.accepted.values & (fused.candidate.values[:, 0] == np.unique(labels))
    assert right[is_known].mean() >= max(alone.mean(), 0.95)
    assert fused.accepted.values[~is_known].sum() == 0
