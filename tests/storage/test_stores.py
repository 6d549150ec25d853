import json
import re
import shutil

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import DamagedStoreError, InputError
from rsmdask.storage.artifacts import check_artifact
from rsmdask.storage.datasets import draft_dataset


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "data.zarr"
    rsmdask.synth(path, palms=70, samples=4, size=16, bands=["Red", "NIR"])
    return path


@pytest.mark.parametrize(
    "damage", [flip, lambda file: file.unlink(), lambda file: file.write_bytes(b"")]
)
def test_damage_to_any_file_is_an_error_that_names_it(stored, damage, tmp_path):
    names = [file.relative_to(stored) for file in stored.glob("*/**/*") if file.is_file()]
    assert len(names) > 8
    for index, name in enumerate(names):
        copy = shutil.copytree(stored, tmp_path / str(index))
        damage(copy / name)
        with pytest.raises(DamagedStoreError, match=re.escape(str(copy / name))):
            rsmdask.open_dataset(copy).load()


def test_chunks_that_change_places_are_noticed(stored, tmp_path):
    copy = shutil.copytree(stored, tmp_path / "copy")
    shutil.copy(copy / "image/c/0/0/0/0", copy / "image/c/0/1/0/0")
    with pytest.raises(DamagedStoreError, match="checksum"):
        rsmdask.open_dataset(copy).load()


@pytest.mark.parametrize(
    ("change", "cause"), [({"rsmdask_format": 3}, "newer rsmdask"), ({"source": "x"}, "damaged")]
)
def test_a_changed_root_is_refused(stored, change, cause, tmp_path):
    copy = shutil.copytree(stored, tmp_path / "copy")
    root = json.loads((copy / "zarr.json").read_text())
    root["attributes"] |= change
    (copy / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(rsmdask.RsmdaskError, match=cause):
        rsmdask.open_dataset(copy)


def test_plain_xarray_reads_a_data_set(stored):
    plain, ours = xr.open_zarr(stored), rsmdask.open_dataset(stored)
    np.testing.assert_array_equal(plain.image, ours.image)
    assert plain.palm.values.tolist() == ours.palm.values.tolist()


def test_a_wrong_path_or_kind_is_named_and_nothing_is_created(stored, tmp_path):
    for opener, path, cause in [
        (rsmdask.open_dataset, tmp_path / "typo.zarr", "does not exist"),
        (rsmdask.open_result, tmp_path / "typo.zarr", "does not exist"),
        (rsmdask.open_dataset, tmp_path, "not an rsmdask store"),
        (rsmdask.open_result, stored, "holds a data set"),
        (rsmdask.open_dataset, "ftp://127.0.0.1/a", "neither a path nor"),
    ]:
        with pytest.raises(InputError, match=cause):
            opener(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a [1] *.zarr", "掌纹 %20#?.zarr", "a::b.zarr"])
def test_any_name_is_a_path(name, tmp_path):
    dataset = rsmdask.synth(tmp_path / name, palms=4, samples=3, size=16)
    result = rsmdask.sweep(dataset, L=3, repeats=1, out=tmp_path / f"out {name}")
    xr.testing.assert_identical(rsmdask.open_result(tmp_path / f"out {name}"), result)
    assert {path.name for path in tmp_path.iterdir()} == {name, f"out {name}"}


def test_an_output_that_cannot_be_written_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr("rsmdask.runtime.execution.Job.run", None)
    dataset = rsmdask.from_arrays(np.random.default_rng(0).random((6, 12, 12)), list("aaabbb"))
    with pytest.raises(InputError, match=r"Cannot write /proc/out\.zarr: "):
        rsmdask.sweep(dataset, out="/proc/out.zarr")
    with pytest.raises(InputError, match=r"Cannot write /proc/data\.zarr: "):
        rsmdask.synth("/proc/data.zarr", palms=2)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Not a directory"):
        check_artifact(tmp_path / "file/figures/a.png")


def test_a_data_set_is_drafted_inside_a_folder_that_is_there(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    with draft_dataset(volume, (1, 1, 2, 2), np.uint8) as draft:
        draft.images.write(range(1), 0, np.ones((1, 2, 2), np.uint8))
        assert list(tmp_path.iterdir()) == [volume]
    assert not list(volume.iterdir())
    assert rsmdask.synth(volume, palms=2, samples=2, size=8).sizes["sample"] == 4
