"""How often a launcher troubles SLURM, over an hour of a clock that the test winds."""

from types import SimpleNamespace

import pytest

from rsmdask.errors import ClusterError
from rsmdask.runtime import launcher, network, sbatch
from rsmdask.runtime.settings import Slurm
from rsmdask.runtime.slurm import SlurmLauncher


def an_hour(monkeypatch, tmp_path, *, connected, capacity, fails=False):
    """The seconds at which squeue and sbatch ran, for three jobs. The queue takes ``capacity``."""
    now, asked, submitted = 0, [], []

    def submit(*_):
        submitted.append(now)
        if len(submitted) > capacity:
            raise ClusterError("The queue is full.")
        return len(submitted)

    def unfinished(jobs):
        asked.append(now)
        return [] if fails else list(jobs)

    monkeypatch.setattr(launcher, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(sbatch, "submit", submit)
    monkeypatch.setattr(sbatch, "unfinished", unfinished)
    workers = {job: {"name": f"rsmdask.{job + 1}-0"} for job in range(connected)}
    jobs = SlurmLauncher(Slurm(jobs=3, log_directory=str(tmp_path)), "tls://127.0.0.1:1", None)
    while now < 3600:
        jobs.update(None, workers, tasks_left=100)
        now += 1
    return asked, submitted


def test_connected_jobs_are_never_asked_about(monkeypatch, tmp_path):
    assert an_hour(monkeypatch, tmp_path, connected=3, capacity=3) == ([], [0, 0, 0])


def test_queued_jobs_are_asked_about_ever_less_often(monkeypatch, tmp_path):
    asked, submitted = an_hour(monkeypatch, tmp_path, connected=1, capacity=3)
    assert asked[:8] == [2, 6, 14, 30, 62, 126, 246, 366] and len(submitted) == 3


@pytest.mark.parametrize("fault", [{"capacity": 2}, {"capacity": 10**6, "fails": True}])
def test_refused_and_failing_jobs_are_submitted_ever_less_often(monkeypatch, tmp_path, fault):
    _, submitted = an_hour(monkeypatch, tmp_path, connected=2, **fault)
    assert 10 < len(submitted) < 40


def test_the_scheduler_listens_on_the_route_to_the_other_machines(sandbox):
    assert network.address_facing(["login", "node2"]) == "10.77.0.1"
    assert network.address_facing(["localhost"]) == "127.0.0.1"
    with pytest.raises(ClusterError, match="no route to misspelt"):
        network.address_facing(["misspelt"])
