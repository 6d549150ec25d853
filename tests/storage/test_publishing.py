"""Every kind of store under crashes, a full disk and a shared file system's errors."""

import errno
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rsmdask
from rsmdask import DamagedStoreError, RsmdaskError
from rsmdask.storage import disk, location
from rsmdask.storage.datasets import draft_dataset
from rsmdask.storage.galleries import GalleryStore
from rsmdask.storage.parts import Part
from rsmdask.storage.results import ResultStore

ONES = np.ones((1, 2, 2), np.uint8)


def cube(values, seed=0):
    accuracy = np.array(values, float)
    attrs = {"seed": seed, "missing": int(np.isnan(accuracy).sum())}
    return xr.Dataset({"accuracy": (("N", "m")[: accuracy.ndim], accuracy)}, attrs=attrs)


def store_dataset(path, palms):
    """Each sample is a chunk, and has the value of its palm."""
    with draft_dataset(path, (len(palms), 1, 2, 2), "u1", overwrite=True, longest_run=1) as draft:
        draft.record(draft.images.write(run, 0, palms[run[0]] * ONES) for run in draft.images.runs)
        draft.publish({"band": np.array(["gray"]), "palm": np.array(palms)}, {})


def dies_at(step, action):
    """Whether ``action`` took this many steps. From there on, nothing changes the disk."""
    steps = itertools.count()

    def dying(real):
        return lambda *args: real(*args) if next(steps) < step else sys.exit()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(location, "TRANSFERS", 1)
        for name in ("create", "move", "remove", "remove_folder"):
            patch.setattr(disk, name, dying(getattr(disk, name)))
        try:
            action()
        except SystemExit:
            return True
    return False


@pytest.mark.parametrize("before", [cube([[0.1, 0.2]], seed=1), cube([0.5, np.nan])])
def test_a_result_cut_short_at_any_step_shows_the_old_or_the_new(before, tmp_path):
    after = cube([0.5, 0.6])
    for step in itertools.count():
        store = ResultStore.at(path := tmp_path / str(step), "sweep")
        store.publish(before)
        if not dies_at(step, lambda store=store: store.publish(after)):
            break
        shown = rsmdask.open_result(path)
        assert shown.equals(after) or shown.equals(before)
        ResultStore.at(path, "sweep").publish(after)
        assert xr.open_zarr(path).equals(after)
        assert not list(path.glob(".*.journal"))
    assert step >= 6


def test_a_data_set_cut_short_at_any_step_is_old_new_or_unfinished(tmp_path):
    seen = set()
    for step in itertools.count():
        store_dataset(path := tmp_path / str(step), [1, 2])
        if not dies_at(step, lambda path=path: store_dataset(path, [3])):
            break
        try:
            dataset = rsmdask.open_dataset(path)
            seen.add(tuple(dataset.image.values[:, 0, 0, 0]))
            np.testing.assert_array_equal(dataset.image[:, 0, 0, 0], dataset.palm)
        except DamagedStoreError as error:
            seen.add(str(error).removeprefix(str(path))[:21])
        store_dataset(path, [4])
        assert [file.name for file in (path / "image/c").iterdir()] == ["0"]
    assert seen == {(1, 2), (3,), " was left unfinished."}


@pytest.mark.parametrize(
    "write",
    [
        lambda path: store_dataset(path, [1, 2]),
        lambda path: ResultStore.at(path, "sweep").publish(cube([0.5])),
    ],
)
@pytest.mark.parametrize("is_there", [False, True])
def test_all_is_on_the_disk_before_a_root_names_it(write, is_there, tmp_path, monkeypatch):
    events, fsync, move, path = [], os.fsync, disk.move, tmp_path / "store"

    def record_move(source, target, private):
        move(source, target, private)
        if Path(target) in (path, path / "zarr.json"):
            events.append("switch")

    if is_there:
        path.mkdir()
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(disk, "move", record_move)
    write(path)
    last = len(events) - events[::-1].index("switch")
    needed = [file for file in (path, *path.rglob("*")) if "pieces" not in file.parts]
    assert {file.stat().st_ino for file in needed} <= set(events[:last])
    assert {path.stat().st_ino, tmp_path.stat().st_ino} & set(events[last:])


def test_a_full_disk_leaves_the_old_data_set(tmp_path, monkeypatch):
    def create(path, content, private, real=disk.create):
        if "palm" in Path(path).parts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(path, content, private)

    store_dataset(tmp_path, [1, 2])
    monkeypatch.setattr(disk, "create", create)
    with pytest.raises(RsmdaskError, match="No space left"):
        store_dataset(tmp_path, [3])
    assert rsmdask.open_dataset(tmp_path).load().palm.values.tolist() == [1, 2]
    assert not list(tmp_path.glob(".*"))


def test_a_slower_run_does_not_hide_a_finished_result_or_the_users_files(tmp_path):
    store = ResultStore.at(tmp_path, "sweep")
    store.publish(cube([0.1], seed=1))
    for name in ("notes.txt", "accuracy/notes.txt"):
        (tmp_path / name).write_text("mine")
    store.publish(cube([0.5, 0.6]))
    store.publish(cube([0.5, np.nan]))
    assert rsmdask.open_result(tmp_path).accuracy.values.tolist() == [0.5, 0.6]
    assert len(list(tmp_path.rglob("notes.txt"))) == 2


WRITER = """
import sys, numpy as np
from rsmdask.storage.datasets import draft_dataset
with draft_dataset(sys.argv[1], (1, 1, 2, 2), "u1") as draft:
    draft.images.write(range(1), 0, np.ones((1, 2, 2), "u1"))
    print(flush=True)
    input()
"""


def test_a_killed_writers_draft_is_cleared_and_a_live_ones_is_not(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "first.zarr"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        (draft,) = tmp_path.iterdir()
        for file in (draft, *draft.rglob("*")):
            os.utime(file, (0, 0))  # however long it has been stopped
        store_dataset(tmp_path / "second.zarr", [1])
        assert (draft / "image/c/0/0/0/0").exists()
        writer.kill()
    store_dataset(tmp_path / "second.zarr", [1])
    assert [path.name for path in tmp_path.iterdir()] == ["second.zarr"]


def test_another_machines_draft_is_cleared_after_a_day_without_writing(tmp_path):
    (draft := tmp_path / ".rsmdask-0-999999999-0.partial").mkdir()
    (draft / "chunk").touch()
    os.utime(draft, (0, 0))
    store_dataset(tmp_path / "data.zarr", [1])
    os.utime(draft / "chunk", (0, 0))
    store_dataset(tmp_path / "data.zarr", [1])
    assert not draft.exists()


def test_a_file_that_nfs_calls_stale_is_read_again(tmp_path, monkeypatch):
    ResultStore.at(tmp_path / "result", "sweep").publish(cube([0.5]))
    store_dataset(tmp_path / "data", [1])
    gallery = GalleryStore.at(tmp_path / "gallery")
    with gallery.creating() as writer:
        writer.publish({"model": writer.add("model", {"a": ONES}).folder.name})
    opened = []

    def stale_at_first(path, *args, real=Path.open, **options):
        opened.append(path)
        if tmp_path in path.parents and opened.count(path) % 2:
            raise OSError(errno.ESTALE, "Stale file handle")
        return real(path, *args, **options)

    monkeypatch.setattr(Path, "open", stale_at_first)
    assert rsmdask.open_result(tmp_path / "result").accuracy.item() == 0.5
    assert rsmdask.open_dataset(tmp_path / "data").image.values.all()
    assert gallery.read(lambda manifest: Part(gallery.folder / manifest["model"]).read("a")).all()
    assert opened.count(gallery.folder / "zarr.json") == 2


def test_a_gallery_keeps_only_the_parts_that_its_manifest_names(tmp_path):
    gallery = GalleryStore.at(tmp_path)
    with gallery.creating() as writer:
        model, training = (writer.add(kind, {"a": ONES}).folder for kind in ("model", "training"))
        writer.publish({"model": model.name, "training_part": training.name})
    with gallery.writing() as writer:
        assert xr.open_zarr(training, consolidated=False).a.dims[0] == "sample"
        writer.publish({"training_part": None})
    assert model.exists()
    assert not training.exists()
