import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests import rig

pytestmark = pytest.mark.usefixtures("sandbox")
SHIPPED = Path(__file__).parents[2] / "cluster"


def jobs(*options):
    command = ["squeue", "--noheader", "--format=%i", *options]
    return subprocess.check_output(command, text=True).split()


def cluster_file(out, *lines):
    file = out.with_name("cluster.toml")
    file.write_text("\n".join(['kind = "slurm"', 'memory = "1GB"', *lines]))
    return "--cluster", file


def test_a_sweep_survives_the_loss_of_every_job_and_keeps_its_keys_private(case, out):
    logs = out.with_name("it's $(touch x) 100%j")
    cluster = cluster_file(out, "jobs = 2", f'log_directory = "{logs}"')
    with case.start(out, *cluster, cwd=out.parent) as client:
        rig.wait_for_pieces(client, out)
        first = jobs()
        subprocess.run(["scancel", *first], check=True)
        (keys,) = logs.glob(".keys-*")
        assert {stat.S_IMODE(path.stat().st_mode) for path in [keys, *keys.iterdir()]} == {
            0o700,
            0o600,
        }
        rig.wait_until(lambda: set(jobs()) - set(first))
        case.finish(client, out)
    assert "ssh -N -L" in rig.log_of(out).read_text()
    assert "tls://127.0.0.1" in "".join(log.read_text() for log in logs.glob("*.log"))
    assert not keys.exists() and not (out.parent / "x").exists()
    assert not jobs("--states=PENDING,RUNNING")


def test_the_shipped_adaptive_file_grows_with_the_work(case, out):
    file = out.with_name("adaptive.toml")
    file.write_text((SHIPPED / "slurm-adaptive.toml").read_text().replace("= 50", "= 2"))
    with case.start(out, "--cluster", file, cwd=out.parent) as client:
        rig.wait_for_pieces(client, out)
        assert len(jobs("--states=PENDING,RUNNING")) == 2
        case.finish(client, out)


def test_an_adaptive_cluster_gives_back_jobs_that_have_nothing_to_do(out):
    script = """
import sys, time
from rsmdask.runtime import execution, launcher, on_demand, settings
launcher._SURPLUS_SECONDS = 0
with on_demand.on_cluster(settings.read_settings(sys.argv[1]), show_dashboard=False):
    execution.parallel_map("wait", time.sleep, [0, 200])
"""
    _, file = cluster_file(out, "jobs = 0", "max_jobs = 2")
    with rig.process(sys.executable, "-c", script, file, cwd=out.parent) as client:
        for count in (2, 1):
            rig.wait_until(lambda count=count: len(jobs("--states=PENDING,RUNNING")) == count, 60)
        client.send_signal(signal.SIGINT)
        client.wait(timeout=30)
    assert not jobs("--states=PENDING,RUNNING")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (['partition = "none; touch x"'], "invalid partition"),
        (['python = "/no/python"'], "/no/python: No such file"),
        (
            ['sbatch_options = ["--hold"]', 'wait = "2s"'],
            "No worker came in 2 s. SLURM says: PENDING",
        ),
    ],
)
def test_jobs_that_give_no_workers_are_a_prompt_error(case, out, lines, cause):
    assert cause in case.refusal(out, *cluster_file(out, *lines), cwd=out.parent)
    assert not out.exists() and not jobs("--states=PENDING,RUNNING")


@pytest.mark.skipif("RSMDASK_MOMENTS" not in os.environ, reason="slow: see scripts/sweep_faults.sh")
def test_jobs_that_reach_their_walltime_are_replaced(case, out):
    """SLURM's shortest walltime is a minute, so the first job is frozen until it ends."""
    with case.start(out, *cluster_file(out, 'walltime = "1"'), cwd=out.parent) as client:
        rig.wait_for_pieces(client, out)
        subprocess.run(["scancel", "--full", "--signal=STOP", *jobs()], check=True)
        case.finish(client, out)
    assert "TIME LIMIT" in "".join(log.read_text() for log in out.parent.glob("rsmdask-logs/*.log"))
