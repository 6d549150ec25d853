import os

import pytest

from tests.rig import Case


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """Long enough to be disturbed."""
    return Case.make(tmp_path_factory.mktemp("case"), repeats=6)


@pytest.fixture(scope="session")
def short_case(tmp_path_factory):
    return Case.make(tmp_path_factory.mktemp("case"), repeats=1)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def sandbox():
    """SLURM, mounts and network namespaces are used only inside our own."""
    if not os.environ.get("RSMDASK_SANDBOX"):
        pytest.skip("run as root under scripts/with-slurm.sh")
