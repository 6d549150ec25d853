"""What is compiled once is found again, by this user alone, and only while it is right."""

import contextlib
import errno
import fcntl
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba.core import event

import rsmdask
from rsmdask import code_cache
from rsmdask.compiled import compiled


def first(values):
    return values[0]


def compiles(dtype=float):
    """Whether a new process would compile `first`, which must also give the right answer."""
    with event.install_recorder("numba:compile") as recorder:
        assert compiled(first)(np.array([7], dtype)) == 7
    return bool(recorder.buffer)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / f"rsmdask-{os.geteuid()}"


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """The folder that is left when the home cannot be written."""
    for setting in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(setting, raising=False)
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    tmp_path.chmod(0o1777)
    return tmp_path / f"rsmdask-{os.geteuid()}"


def test_each_signature_and_processor_is_compiled_once(cache, monkeypatch):
    assert [compiles(float), compiles(int), compiles(float), compiles(int)] == [1, 1, 0, 0]
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"neon": True})
        assert compiles()
    assert not compiles()


def test_no_other_process_may_save_while_one_does(cache, monkeypatch):
    def is_locked():
        with next(cache.glob("*/lock")).open() as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return False
        return True

    seen, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (seen.append(is_locked()), replace(*paths)))
    compiles()
    assert seen == [True, True] and not is_locked()  # the index, then the code


@pytest.mark.parametrize("pattern", ["*/*.nbi", "*/*.nbc"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_file_cut_short_is_compiled_again_once(cache, pattern, kept):
    compiles()
    os.truncate(next(cache.glob(pattern)), kept)
    assert compiles() and not compiles()


def test_a_full_disk_only_costs_the_next_run_a_compilation(cache, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "replace", no_space)
        assert compiles()
    assert compiles() and not compiles()


def test_without_a_home_a_private_temporary_folder_serves(homeless):
    assert compiles() and not compiles()
    assert homeless.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("flaw", ["open", "link", "foreign", "replaceable"])
def test_a_folder_that_others_could_fill_is_not_used(homeless, flaw):
    assert code_cache.folder_for("f").parent == homeless
    if flaw == "open":
        homeless.chmod(0o770)
    elif flaw == "link":
        homeless.symlink_to(homeless.rename(homeless.with_name("other")))
    elif flaw == "replaceable":
        homeless.parent.chmod(0o777)
    elif os.geteuid():
        pytest.skip("only root can give a folder away")
    else:
        os.chown(homeless, 54321, -1)
    assert code_cache.folder_for("f") is None


def test_the_code_used_longest_ago_goes_first(cache, monkeypatch):
    monkeypatch.setattr(code_cache, "MOST_BYTES", 250_000)
    for name in "abc":
        folder = code_cache.folder_for(f"rsmdask.{name}")
        (folder / "code").write_bytes(bytes(100_000))
        os.utime(folder, (ord(name), ord(name)))
    code_cache.folder_for("rsmdask.a")
    compiles()
    assert sorted(folder.name[8] for folder in cache.glob("rsmdask.*")) == ["a", "c"]


def test_an_edition_follows_the_files_that_a_module_imports_and_no_others(tmp_path):
    package = tmp_path / "rsmdask"
    (package / "lanes").mkdir(parents=True)
    shutil.copy(code_cache.__file__, package)
    sources = {
        "__init__": "",
        "kernel": "from rsmdask import (\n    lanes,\n)",
        "lanes/__init__": "from rsmdask.widths import WIDTH",
        "widths": "WIDTH = 8",
        "other": "",
    }

    def edition(**edits):
        for name, source in (sources | edits).items():
            (package / f"{name}.py").write_text(source)
        code = "from rsmdask import code_cache, kernel; print(code_cache.edition(kernel.__name__))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path)

    assert edition(other="edited = True") == edition() != edition(widths="WIDTH = 9")


def test_a_second_run_compiles_nothing_also_in_workers(cli, tmp_path):
    rsmdask.synth(tmp_path / "data.zarr", palms=8, samples=4, size=32)
    for out in ("first", "second"):
        arguments = ("sweep", "data.zarr", out, "-L", 5, "--repeats", 1, "--workers", 1)
        done = cli(*arguments, cwd=tmp_path, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert "[cache] data loaded" in done.stdout and "[cache] data saved" not in done.stdout
    assert "Compiling" not in done.stderr
