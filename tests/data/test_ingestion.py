import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy.ndimage import gaussian_filter

import rsmdask
from rsmdask.data import files
from rsmdask.storage.datasets import draft_dataset

NAMES = [f"{palm}/{shot}.png" for palm in ("2", "10", "手 掌") for shot in (1, 2, 3, 10)]


@pytest.mark.parametrize("zipped", [False, True])
def test_pixels_order_and_skipped_files(source, zipped):
    source.add(*(f"set/{name}" for name in NAMES))
    junk = ["__MACOSX/set/2/._1.png", "set/2/Thumbs.db", "set/.DS_Store"]
    for name in [*junk, "set/notes.txt"]:
        source.write(name, "text")
    dataset = source.ingest(source.zipped() if zipped else None)
    assert dataset.file.values.ravel().tolist() == list(source.images)
    np.testing.assert_array_equal(dataset.image[:, 0], list(source.images.values()), strict=True)
    assert [group["files"] for group in source.described()["skipped"]] == [junk, ["set/notes.txt"]]
    np.testing.assert_array_equal(xr.open_zarr(source.store).image, dataset.image)


def test_the_commonest_size_wins_whichever_images_are_probed(source):
    ramp = np.linspace(0, 200, 17, dtype=np.uint8)[:, np.newaxis].repeat(16, axis=1)
    source.add(*NAMES)
    for index in (0, 2, 4, 7, 9):
        source.add(NAMES[index], pixels=ramp + index)
    dataset = source.ingest()
    assert dataset.image.shape == (12, 1, 16, 16)
    assert source.described()["resized"] == 5
    np.testing.assert_allclose(dataset.image[0, 0, :, 0], np.linspace(0, 200, 16), atol=2)
    np.testing.assert_array_equal(dataset.image[1, 0], source.images[NAMES[1]])
    assert source.ingest().identical(dataset)  # the wrong guess is not another data set


def test_one_deep_image_deepens_the_data_set(source):
    deep = np.arange(256, dtype=np.uint16).reshape(16, 16) * 200
    dataset = source.add(*NAMES).add(NAMES[-1], pixels=deep).ingest()
    np.testing.assert_array_equal(dataset.image[-1, 0], deep, strict=True)
    np.testing.assert_array_equal(dataset.image[0, 0], source.images[NAMES[0]] * np.uint16(257))


@pytest.mark.parametrize("gain", [1, 16])
def test_8_bits_do_not_mix_with_16_that_leave_their_range_unused(source, gain):
    dim = np.arange(256, dtype=np.uint16).reshape(16, 16) * gain
    source.add(*NAMES).add(NAMES[-1], pixels=dim).refuses("scales differ")
    for index, name in enumerate(NAMES):
        source.add(name, pixels=np.roll(dim, index))
    source.add(NAMES[0], pixels=0 * dim)  # a black frame has no scale
    np.testing.assert_array_equal(source.ingest().image[1, 0], np.roll(dim, 1), strict=True)


def test_case_does_not_order_a_palms_files(source):
    source.add("a/img_1.png", "a/IMG_2.png", "a/img_3.png", "b/1.png")
    assert source.ingest().file.values.ravel().tolist() == list(source.images)


def test_the_same_image_twice(source):
    source.add(*NAMES)
    source.add("2/3.png", pixels=source.images["2/1.png"].astype(np.uint16) * 257)
    source.add("10/1.png", pixels=source.images["2/2.png"])
    dataset = source.ingest()
    assert {row["file"]: row["reason"] for row in source.described()["failures"]} == {
        "2/2.png": "duplicate of 10/1.png, of another palm",
        "2/3.png": "duplicate of 2/1.png",
        "10/1.png": "duplicate of 2/2.png",
    }
    np.testing.assert_array_equal(dataset.image.values.any(axis=(2, 3)), dataset.failure == "")


def test_bad_sources(source):
    source.refuses("does not exist", source.folder / "mistyped")
    source.refuses("holds no images")
    with pytest.raises(rsmdask.InputError, match="empty text"):
        rsmdask.ingest("", source.store)
    source.refuses("not a source", source.write("palms.rar", "x"))
    source.add("a/1.png", "b/1.png", pixels=np.zeros((4, 4), np.uint8))
    source.refuses("No image is usable")
    source.add(*NAMES)
    source.write(NAMES[-1], (source.folder / NAMES[-1]).read_bytes()[:150])
    source.refuses("手 掌/10.png is truncated")
    source.refuses(
        "not a complete zip", source.write("cut.zip", source.zipped().read_bytes()[:-99])
    )


def test_a_damaged_zip_member_is_named(source):
    archive = source.add(*NAMES).zipped()
    content = bytearray(archive.read_bytes())
    content[content.index(b"2/3.png") + 100] ^= 1
    archive.write_bytes(content)
    source.refuses("2/3.png cannot be read", archive)


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_FILE_BYTES", "MOST_ZIP_BYTES"])
def test_limits(source, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 10)
    source.refuses("the limit", source.add(*NAMES).zipped())


def test_links_are_followed_but_not_in_circles(source):
    source.add("a/1.png", "../elsewhere/1.png")
    (source.folder / "b").symlink_to(source.folder / "../elsewhere")
    (source.folder / "a/up").symlink_to(source.folder)
    assert source.ingest().palm.values.tolist() == ["a", "b"]


def test_another_data_set_is_replaced_only_on_request(source):
    first = source.add(*NAMES).ingest().load()
    assert source.ingest().identical(first)
    source.add(NAMES[0])
    source.refuses("--overwrite")
    assert rsmdask.open_dataset(source.store).identical(first)
    changed = source.ingest(overwrite=True)
    np.testing.assert_array_equal(changed.image[0, 0], source.images[NAMES[0]])
    with pytest.raises(rsmdask.InputError, match="did not write"):
        rsmdask.ingest(source.folder, source.folder, overwrite=True)


def test_workers_must_see_the_source_and_share_the_store(source):
    archive = source.add(*NAMES).zipped()
    sent = pickle.dumps(files.list_images(archive)[0][0])
    archive.unlink()
    with pytest.raises(rsmdask.InputError, match="every worker sees"):
        pickle.loads(sent).load()
    with (
        draft_dataset(source.store, (1, 1, 4, 4), np.uint8) as draft,
        pytest.raises(rsmdask.InputError, match="cannot see"),
    ):
        draft.record([{"image/c/0/0/0/0": 0}])
        draft.publish({}, {})


def test_description(source):
    source.add("R/1_l_1_1.png", "G/1_l_1_1.png", "R/1_l_2_1.png", "G/1_l_2_1.png", "R/1_r_1_1.png")
    source.ingest(pattern="{band}/{person}_{hand}_{session}_{shot}")
    found = json.loads(json.dumps(source.described()))
    assert (found["palms"], found["persons"], found["samples"]) == (2, 1, 3)
    assert found["samples_per_palm"] == {"min": 1, "max": 2}
    assert (found["sessions"], found["bands"]) == ([1, 2], ["G", "R"])
    assert found["failures"] == [{"palm": "1_R", "band": "G", "file": "", "reason": "missing"}]


def test_the_command_loads_no_slow_library_that_it_can_do_without(source):
    for name, image in zip(NAMES, rsmdask.synth(palms=3, samples=4).image.values, strict=True):
        source.add(name, pixels=image[0])
    command = [sys.executable, "-X", "importtime", "-m", "rsmdask", "ingest"]
    log = subprocess.run([*command, source.folder, source.store], capture_output=True)
    loaded = set(log.stderr.decode().split())
    assert "zarr" in loaded
    assert not {"xarray", "pandas", "dask.array", "numba", "scipy"} & loaded


def test_command(source, cli):
    source.add(*NAMES).add("2/11.png", pixels=source.images["2/1.png"]).write("[b]x.txt", "")
    source.write("\x1b[2J.txt", "")
    printed = cli("ingest", "source", "data.zarr", cwd=source.store.parent).stdout
    for text in ("a folder per palm", "13 (4 to 5 a palm)", "[b]x.txt", "2/11.png, duplicate of"):
        assert text in printed
    assert r"\x1b[2J.txt" in printed  # spelled out, or it would clear the terminal
    described = json.loads(
        cli("ingest", source.folder, source.store, "--json", "--workers", 2).stdout
    )
    assert described == source.described()


def test_real_sets(nir, tongji, real_data):
    assert nir.image.shape == tongji.image.shape == (6000, 1, 128, 128)
    assert set(nir.failure.values.flat) == set(tongji.failure.values.flat) == {""}
    assert (len(set(nir.palm.values)), len(set(tongji.palm.values))) == (500, 300)
    for dataset, name, member, sample in (
        (nir, "polyu-ms-nir-roi.zip", "NIR/0300/2_01_s.jpg", 299 * 12 + 6),
        (tongji, "tongji-roi-300.zip", "session2/00020.jpg", 39),
    ):
        with zipfile.ZipFile(real_data / name) as archive:
            expected = np.asarray(Image.open(io.BytesIO(archive.read(member))))
        np.testing.assert_array_equal(dataset.image[sample, 0], expected)


@pytest.mark.parametrize(("name", "axis"), [("nir", 1), ("tongji", 2)])
def test_a_persons_real_palms_mirror_each_other(request, name, axis):
    dataset = request.getfixturevalue(name)
    firsts = dataset.isel(sample=np.unique(dataset.palm, return_index=True)[1])
    pixels = firsts.image.values[:, 0].astype(float)
    lines = gaussian_filter(pixels, (0, 3, 3)) - gaussian_filter(pixels, (0, 9, 9))
    lines[1::2] = np.flip(lines[1::2], axis)
    lines = (lines - lines.mean(axis=0)).reshape(len(lines), -1)
    likeness = np.corrcoef(lines).diagonal(1)
    is_one_person = firsts.person.values[:-1] == firsts.person.values[1:]
    assert likeness[is_one_person].mean() > 0.15 > 0.05 > likeness[~is_one_person].mean()
