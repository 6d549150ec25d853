"""What is made from files is no more open than they are."""

import os
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest

import rsmdask

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs permission bits")


@pytest.fixture
def tmp_path():
    """A folder that everyone can enter, as pytest's own is not, under the usual umask."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)
    os.umask(umask)


def modes(path):
    return {stat.S_IMODE(each.stat().st_mode) for each in (path, *path.rglob("*"))}


def make_sources(source):
    source.add("a/1.png", "b/1.png", "../linked/inner/1.png")
    (source.folder / "b/2.png").symlink_to("../../linked/inner/1.png")
    source.zipped()
    source.write("../lists/train.txt", "a/1.png a\n")
    source.write("../lists/test.txt", "b/1.png a\n")
    np.savez(source.folder / "a.npz", images=list(source.images.values()), palms=[1, 2, 3])


LISTS = {"source": "lists/train.txt", "probes": "lists/test.txt", "root": "source"}


@pytest.mark.parametrize(
    ("given", "closed", "mode"),
    [
        ({"source": "source"}, "source", 0o700),
        ({"source": "source"}, "source/a", 0o711),
        ({"source": "source"}, "source/b/1.png", 0o640),
        ({"source": "source"}, "linked", 0o750),
        ({"source": "source"}, ".", 0o700),
        ({"source": "source.zip"}, "source.zip", 0o600),
        ({"source": "source/a.npz"}, "source/a.npz", 0o600),
        ({"source": "source/a.npz"}, "source", 0o744),
        (LISTS, "lists/test.txt", 0o600),
        (LISTS, "source/b", 0o700),
    ],
)
def test_a_data_set_is_open_only_if_all_of_its_source_is(source, tmp_path, given, closed, mode):
    make_sources(source)
    options = {name: tmp_path / path for name, path in given.items()}
    source.ingest(**options)
    assert modes(source.store) == {0o755, 0o644}
    (tmp_path / closed).chmod(mode)
    source.ingest(**options)
    rsmdask.ingest(path=tmp_path / "new/data.zarr", **options)
    assert modes(tmp_path / "new") == {0o700, 0o600}
    assert stat.S_IMODE(source.store.stat().st_mode) == 0o700
    assert 0o644 not in modes(source.store)


def test_the_preview_and_the_unfinished_data_set_are_closed_too(hands, tmp_path, monkeypatch):
    def publish(draft, labels, attrs):
        assert modes(Path(draft.images.store.url)) == {0o700, 0o600}
        raise KeyboardInterrupt

    monkeypatch.setattr("rsmdask.storage.datasets.DatasetDraft.publish", publish)
    hands.folder.chmod(0o700)
    with pytest.raises(KeyboardInterrupt):
        hands.ingest(roi=True, preview=tmp_path / "sheet.png")
    assert modes(tmp_path / "sheet.png") == {0o600}
    assert {path.name for path in tmp_path.iterdir()} == {"source", "sheet.png"}
