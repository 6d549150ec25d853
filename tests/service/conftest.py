import contextlib
import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest

import rsmdask
from tests.gallery.conftest import palms, training  # noqa: F401 (fixtures)

TOKEN = "a-token-for-tests"


@contextlib.contextmanager
def serving(folder, log, *flags, token=TOKEN, verify=True):
    """A client of the real command, which runs in a process of its own."""
    command = [sys.executable, "-m", "rsmdask", "gallery", "serve", folder, "--port", "0", *flags]
    environment = os.environ | {"RSMDASK_TOKEN": token}
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment
        ) as process,
    ):
        try:
            url = re.search(r"https?://127\.0\.0\.1:\d+", process.stdout.readline())
            assert url, log.read_text()
            headers = {"Authorization": f"Bearer {token or process.stdout.readline().split()[-1]}"}
            with httpx.Client(
                base_url=url[0], headers=headers, timeout=120, trust_env=False, verify=verify
            ) as client:
                yield client
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="session")
def original(training, tmp_path_factory):  # noqa: F811
    return rsmdask.Gallery.create(tmp_path_factory.mktemp("service") / "original", training)


@pytest.fixture(scope="session")
def log(original):
    return original.path.with_name("log.txt")


@pytest.fixture(scope="session")
def served(original):
    return rsmdask.Gallery.open(shutil.copytree(original.path, original.path.with_name("served")))


@pytest.fixture(scope="session")
def shared_client(served, log):
    with serving(served.path, log) as client:
        yield client


@pytest.fixture
def client(shared_client, served, original):
    """Of one service for all tests. What a test enrols is removed after it."""
    yield shared_client
    served.remove(set(served.palms) - set(original.palms))
