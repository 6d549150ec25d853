import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import rsmdask
from rsmdask import DamagedStoreError, Gallery, InputError
from rsmdask.gallery import changes, segment
from rsmdask.storage import galleries

DAMAGE = {
    "flipped": lambda path, content: path.write_bytes(
        content[: len(content) // 2]
        + bytes([content[len(content) // 2] ^ 4])
        + content[len(content) // 2 + 1 :]
    ),
    "missing": lambda path, content: path.unlink(),
    "emptied": lambda path, content: path.write_bytes(b""),
}


def test_kills_full_disks_and_rival_writers_lose_nothing():
    command = [sys.executable, "-m", "tests.gallery.faults"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    assert "none of a mixture" in done.stdout


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_is_named(gallery, palms, damage):
    files = [path for path in gallery.path.rglob("[!.]*") if path.is_file()]
    assert len(files) > 30
    for path in files:
        gallery.identify(palms[0, 4])  # what is in memory must not hide the damage
        content = path.read_bytes()
        DAMAGE[damage](path, content)
        with pytest.raises(DamagedStoreError, match=re.escape(str(path))):
            if "training-" in str(path):  # which no search reads
                gallery.describe(check=True)
            gallery.identify(palms[0, 4])
        path.write_bytes(content)


def test_a_large_segments_templates_are_checked_one_by_one(gallery, palms, monkeypatch):
    monkeypatch.setattr(segment, "_READ_WHOLE", 0)
    (path,) = gallery.path.glob("segment-*/template/c.0.0")
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    assert gallery.verify("0001", palms[1, 0]).accepted
    for use in (
        lambda: gallery.identify(palms[0, 0]),
        lambda: gallery.describe(check=True),
        lambda: gallery.remove("0001"),  # which would copy the damage under a new checksum
    ):
        with pytest.raises(DamagedStoreError, match=re.escape(str(path))):
            use()


def test_all_is_on_the_disk_before_the_manifest_names_it(gallery, monkeypatch):
    events, fsync, replace = [], os.fsync, Path.replace

    def record_sync(file):
        events.append((os.fstat(file).st_ino, old.exists()))
        fsync(file)

    (old,) = gallery.path.glob("segment-*")
    monkeypatch.setattr(os, "fsync", record_sync)
    monkeypatch.setattr(Path, "replace", lambda *paths: (events.append("switch"), replace(*paths)))
    gallery.remove("0001")
    (new,) = gallery.path.glob("segment-*")
    switch, folder = events.index("switch"), gallery.path.stat().st_ino
    needed = [new, *new.rglob("*"), gallery.path / "zarr.json"]
    assert {(path.stat().st_ino, True) for path in needed} <= set(events[:switch])
    assert events[switch - 1 :] == [(folder, True), "switch", (folder, True), (folder, False)]


def test_a_reader_that_writers_keep_overtaking_ends_under_the_lock(gallery):
    doomed = iter(gallery.palms[: galleries._UNLOCKED_READS])

    def reader(state):
        if palm := next(doomed, None):
            gallery.remove(palm)
        return len(set(state.palms()))

    assert gallery.read(reader) == len(gallery) == 38


def test_an_interrupted_creation_can_be_run_again(training, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(changes, "_manifest", interrupt)
        with pytest.raises(KeyboardInterrupt):
            Gallery.create(tmp_path / "g", training)
    assert not list(tmp_path.glob("g/segment-*"))
    with pytest.raises(InputError, match="unfinished"):
        Gallery.open(tmp_path / "g")
    assert len(Gallery.create(tmp_path / "g", training)) == 40


def test_plain_xarray_reads_the_parts(either):
    either.update_metadata("0001", {"name": "Zoë"})
    (part,), (model,) = (either.path.glob(f"{kind}-*") for kind in ("segment", "model"))
    samples = xr.open_zarr(part, consolidated=False).load()
    assert [bytes(row).decode() for row in samples.palm.values[::3]] == either.palms
    assert samples.template.shape[0] == samples.embedding.shape[0] == 120
    assert samples.metadata.values.tobytes().splitlines()[3].decode() == '{"name":"Zoë"}'
    subspaces = xr.open_zarr(model, consolidated=False).load().subspaces
    options = either.describe()["options"]
    assert subspaces.shape == (options["L"], options["N"])
    assert (np.diff(subspaces) > 0).all()
    assert zarr.open_group(either.path, mode="r").attrs["rsmdask_version"] == rsmdask.__version__
