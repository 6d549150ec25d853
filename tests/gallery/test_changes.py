import shutil
import stat

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import rsmdask
from rsmdask import Gallery, InputError
from rsmdask.gallery import changes, memory
from rsmdask.imaging.equalize import equalize


def test_a_gallery_behaves_as_a_dict(gallery, palms, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(changes, "SEGMENT_SAMPLES", 5)
    gallery.remove(gallery.palms)
    names = ["7", "007", "é 掌", "a" * 40, "a" * 41, "=x,y"]
    samples = st.tuples(st.integers(0, len(names) - 1), st.integers(0, 5))

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = shutil.copytree(gallery.path, tmp_path_factory.mktemp("machine") / "g")
            self.gallery, self.expected = Gallery.open(self.folder), {}

        @rule(batch=st.lists(samples, min_size=1, max_size=8))
        def enroll(self, batch):
            before = sum(map(len, self.expected.values()))
            for palm, sample in batch:
                self.expected.setdefault(palm, set()).add(sample)
            images = np.array([palms[at] for at in batch])
            done = self.gallery.enroll(images, [names[palm] for palm, _ in batch])
            assert done.samples == sum(map(len, self.expected.values())) - before
            assert done.samples + done.repeated == len(batch)

        @rule(batch=st.sets(st.integers(0, len(names) - 1), max_size=2))
        def remove(self, batch):
            if batch <= self.expected.keys():
                count = sum(len(self.expected.pop(palm)) for palm in batch)
                assert Gallery.open(self.folder).remove([names[palm] for palm in batch]) == count
            else:
                with pytest.raises(InputError, match="nothing was removed"):
                    self.gallery.remove([names[palm] for palm in batch])

        @invariant()
        def holds_the_same(self):
            assert self.gallery.palms == [names[palm] for palm in self.expected]
            assert len(self.gallery) == len(self.expected)
            found = self.gallery.identify(palms[: len(names), 0], top=9)
            assert found.attrs["samples"] == sum(map(len, self.expected.values()))
            for palm, row in enumerate(found.candidate.values):
                assert sorted(row) == sorted(self.gallery.palms)
                if palm not in self.expected:
                    assert not found.accepted[palm]
                elif 0 in self.expected[palm]:
                    assert found.accepted[palm] and row[0] == names[palm]

    limits = {"max_examples": 10, "stateful_step_count": 12, "deadline": None, "database": None}
    run_state_machine_as_test(Machine, settings=settings(derandomize=True, **limits))


def test_removal_erases_the_templates_from_disk_and_memory(either, palms):
    template = either.read(lambda state: state.fetch(state.samples_of({b"0007"})))[0][0].tobytes()

    def stored():
        files = [path.read_bytes() for path in either.path.rglob("*") if path.is_file()]
        return any(template in content for content in files)

    assert stored()
    assert either.remove("0007") == 3
    assert not stored()
    assert "0007" not in either
    here = [folder for folder in memory.held() if folder.startswith(str(either.path))]
    assert set(here) <= set(map(str, either.path.iterdir()))
    assert "0007" not in either.identify(palms[7, 0], top=40).candidate


def test_single_enrolments_leave_few_segments_and_rewrite_no_large_one(gallery, palms):
    (large,) = gallery.path.glob("segment-*")
    for sample in range(30):
        gallery.enroll(palms[40 + sample // 6, sample % 6], sample // 6, check_duplicates=False)
    assert large.exists()
    assert gallery.describe()["segments"] <= 5


def test_files_are_private_and_the_users_own_stay(training, palms, tmp_path):
    (folder := tmp_path / "g").mkdir(0o755)
    gallery = Gallery.create(folder, training)
    gallery.enroll(palms[40, :2], "new")
    assert not any(stat.S_IMODE(p.stat().st_mode) & 0o077 for p in [folder, *folder.rglob("*")])
    (notes := folder / "segment-notes.txt").write_text("mine")
    gallery.remove(["new"])
    assert notes.read_text() == "mine"
    with pytest.raises(InputError, match="a gallery already"):
        Gallery.create(folder, training)
    with pytest.raises(InputError, match="did not write"):
        Gallery.create(tmp_path, training)


def test_numbers_come_back_as_numbers(palms, tmp_path):
    dataset = rsmdask.from_arrays(palms[:8, :2].reshape(-1, 64, 64), np.arange(16) // 2)
    gallery = Gallery.create(tmp_path / "g", dataset)
    gallery.enroll(palms[8:11, 0], [10.0, "11", np.uint8(12)])
    gallery.remove(["3"])
    assert gallery.palms == [0, 1, 2, 4, 5, 6, 7, 10, 11, 12]
    assert gallery.identify(palms[9, 0]).candidate.values[0, 0] == 11
    assert gallery.verify(gallery.identify(palms[9, 0]).candidate[0, 0], palms[9, 1]).accepted
    gallery.enroll(palms[11, 0], "012")
    assert gallery.palms[-2:] == [12, "012"]


def test_refitting_equals_creating_from_that_data_set(either, training, palms, tmp_path):
    first, rest = training.isel(sample=slice(60)), training.isel(sample=slice(60, None))
    fresh = Gallery.create(tmp_path / "fresh", first, either.describe()["method"], L=20, seed=3)
    fresh.enroll(rest)
    either.refit(first, L=20, seed=3)
    xr.testing.assert_identical(either.identify(palms[::3, 4]), fresh.identify(palms[::3, 4]))
    assert len(list(either.path.glob("model-*"))) == len(list(either.path.glob("training-*"))) == 1


def test_every_option_is_used_or_refused(originals, training, palms, tmp_path):
    equalised = Gallery.create(tmp_path / "g", training, "rsm(L=60)", equalize=True)
    by_hand = rsmdask.from_arrays(equalize(training.image.values[:, 0]), training.palm.values)
    expected = Gallery.create(tmp_path / "h", by_hand, "rsm", L=60).identify(equalize(palms[:9, 4]))
    found = Gallery.open(equalised.path).identify(palms[:9, 4])
    np.testing.assert_allclose(found.score[:, 0], expected.score[:, 0], atol=1e-5)
    assert (found.score[:, 0] != originals["rsm"].identify(palms[:9, 4]).score[:, 0]).all()
    with pytest.raises(InputError, match="takes the option N"):
        Gallery.create(tmp_path / "pca", training, "pca", N=4)
    with pytest.raises(InputError, match="cannot set size"):
        equalised.refit(training, size=16)


@pytest.mark.parametrize("scale", [1e33, 1e60])
def test_an_image_that_would_fail_every_search_is_not_enrolled(training, palms, tmp_path, scale):
    gallery = Gallery.create(tmp_path / "pca", training, "pca")
    before = gallery.identify(palms[:3, 4])
    with pytest.raises(InputError, match="out of all scale"):
        gallery.enroll(palms[-1, :1] * scale, "wild", force=True)
    xr.testing.assert_identical(gallery.identify(palms[:3, 4]), before)


def test_duplicates_and_unusable_images_are_reported(gallery, palms, caplog):
    images = np.array([palms[3, 4], palms[50, 0], np.zeros((64, 64), np.uint8), palms[5, 0]])
    done = gallery.enroll(images, ["again", "new", "blank", "copy"])
    assert {(d["palm"], d["other"]) for d in done.duplicates} == {
        ("again", "0003"),
        ("copy", "0005"),
    }
    assert done.failures == [{"image": "image 2", "palm": "blank", "reason": "blank"}]
    assert "again is already enrolled as 0003" in caplog.text
    assert gallery.palms[40:] == ["again", "new", "copy"]
    unsearched = gallery.enroll(palms[6, 0], "unsearched", check_duplicates=False)
    assert unsearched.duplicates == [{"palm": "unsearched", "other": "0006", "score": 1.0}]


def test_every_form_of_an_image_gives_one_answer(either, palms):
    probes = palms[:3, 4]
    expected = either.identify(probes)
    dataset = rsmdask.from_arrays(probes, list("abc"))
    forms = (
        list(probes),
        probes[:, None],
        probes.astype(np.uint16) * 257,
        probes.astype(np.float32),
    )
    for form in (*forms, dataset, dataset.chunk(sample=2), dataset.image, dataset.image[:, 0]):
        xr.testing.assert_identical(either.identify(form), expected)
    assert dict(either.identify(probes[:0]).sizes) == {"probe": 0, "rank": 5}


def test_a_band_must_be_chosen_and_then_matched(palms, tmp_path):
    images = palms[:8, :4].reshape(-1, 2, 64, 64)
    dataset = rsmdask.from_arrays(images, np.arange(16) // 2, bands=["Red", "NIR"])
    with pytest.raises(InputError, match="band from Red, NIR"):
        Gallery.create(tmp_path / "g", dataset)
    gallery = Gallery.create(tmp_path / "g", dataset.sel(band="NIR"))
    assert (gallery.identify(dataset).score[:, 0] > 0.99).all()
    with pytest.raises(InputError, match="holds the band NIR"):
        gallery.identify(dataset.sel(band=["Red"]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, images: g.enroll(images), "Give their ids"),
        (lambda g, images: g.enroll(images, ["a"]), "need as many palms"),
        (lambda g, images: g.enroll(images, ["a", None]), "cannot be a palm's id"),
        (lambda g, images: g.enroll(images, ["a", np.nan]), "cannot be a palm's id"),
        (lambda g, images: g.enroll(images, "a\0"), "cannot be a palm's id"),
        (lambda g, images: g.enroll(images, "a" * 300), "255 bytes"),
        (lambda g, images: g.enroll(images * 0, "a"), "No image is usable"),
        (lambda g, images: g.enroll(images * [[[1]], [[np.nan]]], "a"), "Sample 1 has NaN"),
        (lambda g, images: g.identify(images, top=0), "top must be"),
        (lambda g, images: g.identify(images, fpir=1), "a fraction"),
        (lambda g, images: g.identify(images, fpir=np.nan), "a fraction"),
        (lambda g, images: g.verify("3", images), "no palm '3'. Its ids are like '0000'"),
        (lambda g, images: g.remove(["0001", "nobody"]), "no palm 'nobody'"),
        (lambda g, images: Gallery.open(g.path.parent), "not a gallery"),
        (lambda g, images: Gallery.open(g.path / "typo"), "does not exist"),
        (lambda g, images: Gallery.open("s3://bucket/g"), "file locks"),
        (lambda g, images: Gallery.create(g.path.parent / "h", images), "Expected a data set"),
        (lambda g, images: rsmdask.open_dataset(g.path), "holds a gallery"),
    ],
)
def test_mistakes_are_named_and_change_nothing(gallery, palms, mistake, message):
    before = sorted(gallery.path.parent.rglob("*")), gallery.store.manifest()
    with pytest.raises(InputError, match=message):
        mistake(gallery, palms[50, :2])
    assert (sorted(gallery.path.parent.rglob("*")), gallery.store.manifest()) == before
