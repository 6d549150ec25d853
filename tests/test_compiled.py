"""What is compiled once is found again, by this user alone, and only while it is right."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from filelock import FileLock, Timeout
from numba.core import event

import rsmdask
from rsmdask import code_cache
from rsmdask.compiled import _setup, compiled
from tests.rig import posix_only

NAME = f"rsmdask-{code_cache._USER or 0}"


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
    return tmp_path / NAME


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """The folder that is left when the home cannot be written."""
    for setting in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(setting, raising=False)
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    tmp_path.chmod(0o1777)
    return tmp_path / NAME


def test_each_signature_and_processor_is_compiled_once(cache, monkeypatch):
    assert [compiles(float), compiles(int), compiles(float), compiles(int)] == [1, 1, 0, 0]
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("rsmdask.compiled._setup", _setup.__wrapped__)
        elsewhere.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"neon": True})
        assert compiles()
    assert not compiles()


def test_no_other_process_may_save_while_one_does(cache, monkeypatch):
    def is_locked():
        try:
            with FileLock(next(cache.iterdir()) / "lock", timeout=0):
                return False
        except Timeout:
            return True

    seen, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (seen.append(is_locked()), replace(*paths)))
    compiles()
    assert seen == [True, True] and not is_locked()  # the index, then the code


@pytest.mark.parametrize("pattern", ["*/*/*.nbi", "*/*/*.nbc"])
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


@posix_only
def test_without_a_home_a_private_temporary_folder_serves(homeless):
    assert compiles() and not compiles()
    assert homeless.stat().st_mode & 0o777 == 0o700


@posix_only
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
    folders = [code_cache.folder_for(setup) for setup in "abc"]
    for age, folder in enumerate(folders):
        (folder / "code").write_bytes(bytes(100_000))
        os.utime(folder, (10**9 + age, 10**9 + age))
    code_cache.folder_for("a")
    compiles()
    assert [folder.exists() for folder in folders] == [True, False, True]


def test_a_users_own_kernels_keep_their_cache(cache):
    compiles()
    assert not numba.njit(cache=True)(first).stats.cache_path.startswith(str(cache))


def test_a_kernel_follows_an_edit_to_another_module_however_it_is_imported(cache, tmp_path):
    (package := tmp_path / "rsmdask").mkdir()
    for module in ("code_cache.py", "compiled.py"):
        shutil.copy(Path(code_cache.__file__).with_name(module), package)
    (package / "__init__.py").touch()
    (package / "kernel.py").write_text(
        "from . import compiled, widths\n"
        "width = compiled.compiled(lambda: widths.WIDTH)\n"
        "print(width(), len(width.stats.cache_hits))"
    )

    def width_and_hits(width):
        (package / "widths.py").write_text(f"WIDTH = {width}")
        command = [sys.executable, "-B", "-m", "rsmdask.kernel"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert [width_and_hits(width) for width in (8, 9, 8)] == ["8 0", "9 0", "8 1"]


def test_a_second_run_compiles_nothing_also_in_workers(cli, tmp_path):
    rsmdask.synth(tmp_path / "data.zarr", palms=8, samples=4, size=32)
    for out in ("first", "second"):
        arguments = ("sweep", "data.zarr", out, "-L", 5, "--repeats", 1, "--workers", 1)
        done = cli(*arguments, cwd=tmp_path, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert "[cache] data loaded" in done.stdout and "[cache] data saved" not in done.stdout
    assert "Compiling" not in done.stderr
