import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real palms, which the project may not ship."""
    folder = os.environ.get("RSMDASK_DATA")
    if not folder:
        pytest.skip("set RSMDASK_DATA to a folder of real palms (see docs/accuracy.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def nir(real_data, tmp_path_factory):
    return _ingested(real_data / "polyu-ms-nir-roi.zip", tmp_path_factory)


@pytest.fixture(scope="session")
def tongji(real_data, tmp_path_factory):
    return _ingested(real_data / "tongji-roi-300.zip", tmp_path_factory)


def _ingested(source, tmp_path_factory):
    import rsmdask

    store = tmp_path_factory.mktemp("real") / "data.zarr"
    rsmdask.ingest(source, store)
    return rsmdask.open_dataset(store)


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a process of its own."""

    def run(*args, status=0, **options):
        command = [sys.executable, "-m", "rsmdask", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def browser():
    """Headless Chromium that asks nothing of the network by itself."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("put chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
