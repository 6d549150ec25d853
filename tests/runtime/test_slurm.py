"""On the site of scripts/with-slurm.sh, as its user without privileges."""

import dataclasses
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import xarray as xr

import rsmdask
from rsmdask import code_cache
from rsmdask.compiled import _setup
from rsmdask.runtime import sbatch
from rsmdask.runtime.settings import Slurm
from tests import rig
from tests.docs.examples import blocks

pytestmark = pytest.mark.usefixtures("sandbox")
HOME = Path("/run/researcher")
USER = {"user": "researcher", "group": "researcher", "extra_groups": []}

# Stands for a command whose tasks are Python expressions, and prints their values.
EVALUATE = """
import json, sys
from rsmdask.runtime import execution, launcher, on_demand, settings
launcher._SURPLUS_SECONDS = 0
with on_demand.on_cluster(settings.read_settings(sys.argv[2]), show_dashboard=False):
    print(json.dumps(execution.parallel_map("evaluate", eval, sys.argv[3:])))
"""


def give_away(folder):
    subprocess.run(["chown", "-R", "researcher:", folder], check=True)


@pytest.fixture(scope="module")
def case(case):
    """With the data and the compiled code where the researcher can read them."""
    if HOME.exists():
        shutil.copytree(case.data, HOME / "data.zarr")
        compiled = code_cache.folder_for(_setup())
        (cache := HOME / ".cache" / f"rsmdask-{HOME.stat().st_uid}").mkdir(0o700, parents=True)
        shutil.copytree(compiled, cache / compiled.name)
        give_away(HOME)
    return dataclasses.replace(case, data=HOME / "data.zarr")


@pytest.fixture(scope="module")
def short_case(short_case, case):
    return dataclasses.replace(short_case, data=case.data)


@pytest.fixture
def out(case, sandbox):
    """Also checks that the test leaves no job behind."""
    give_away(folder := tempfile.mkdtemp(dir=HOME))
    yield Path(folder, "out.zarr")
    left = jobs()
    subprocess.run(["scancel", "--user=researcher"], check=True)
    assert not left


def as_researcher(out, **variables):
    kept = ("PATH", "PYTHONPATH", "SLURM_CONF")
    env = {name: os.environ[name] for name in kept if name in os.environ} | {"HOME": str(HOME)}
    return USER | {"cwd": out.parent, "env": env | variables}


def jobs(columns="%i", states="PENDING,RUNNING", out=None):
    """A line for each job; with ``out``, only for those that its test submitted."""
    command = ["squeue", "--all", "--noheader", f"--states={states}", f"--format=%Z|{columns}"]
    rows = [row.split("|") for row in subprocess.check_output(command, text=True).splitlines()]
    return sorted(line for folder, line in rows if out is None or folder == str(out.parent))


def cluster(out, **keys):
    return rig.cluster_file(out, **{"kind": "slurm", "memory": "1GB"} | keys)


def evaluate(out, keys, *tasks, **variables):
    command = [sys.executable, "-c", EVALUATE, *cluster(out, **keys), *tasks]
    options = as_researcher(out, **variables)
    return rig.process(*command, log=rig.log_of(out), stdout=subprocess.PIPE, **options)


def wrapped(out, command, script):
    """A PATH on which ``command`` is this shell script. There, $real is SLURM's own."""
    (folder := out.with_name("bin")).mkdir(exist_ok=True)
    (folder / command).write_text(f"#!/bin/bash\nreal={shutil.which(command)}\n{script}\n")
    (folder / command).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def test_a_hidden_partition_gets_exactly_the_jobs_asked_for_whatever_the_users_variables(case, out):
    variables = {
        **{f"{command}_PARTITION": "debug" for command in ("SQUEUE", "SCANCEL", "SINFO")},
        "SQUEUE_NAMES": "other",
        "SQUEUE_FORMAT2": "name",
        "SCANCEL_INTERACTIVE": "true",
        "SBATCH_ARRAY_INX": "1-3",
        "SBATCH_WAIT": "1",
        "SBATCH_MEM_PER_CPU": "10",
    }
    # Two jobs fill the nodes. The third stays queued, so SLURM is asked about it.
    keys = {"jobs": 3, "partition": "secret", "memory": "9000", "walltime": "UNLIMITED"}
    with case.start(out, *cluster(out, **keys), **as_researcher(out, **variables)) as client:
        rig.wait_for_pieces(client, out)
        assert jobs("%T %N") == ["PENDING ", "RUNNING node1", "RUNNING node2"]
        case.finish(client, out)
    assert jobs("%u %P %m %l", "all", out) == ["researcher secret 9000M UNLIMITED"] * 3
    logs = "".join(log.read_text() for log in out.parent.glob("rsmdask-logs/*.log"))
    for address in ("10.77.0.1", "10.77.0.2", "10.77.0.3"):  # and not the login's 127.0.1.1
        assert f"tls://{address}:" in logs


def test_a_sweep_survives_the_loss_of_every_job_and_keeps_its_keys_private(case, out):
    logs = out.with_name("it's $(touch x) 100%j")
    with case.start(out, *cluster(out, log_directory=str(logs)), **as_researcher(out)) as client:
        rig.wait_for_pieces(client, out)
        subprocess.run(["scancel", *jobs()], check=True)
        (keys,) = logs.glob(".keys-*")
        modes = [stat.S_IMODE(path.stat().st_mode) for path in [keys, *keys.iterdir()]]
        assert modes == [0o700, 0o600]
        case.finish(client, out)
    assert len(jobs(states="all", out=out)) == len(list(logs.glob("*.log"))) == 2
    assert "ssh -N -L" in rig.log_of(out).read_text()
    assert not keys.exists() and not (out.parent / "x").exists()


def test_slurm_is_not_asked_while_the_workers_are_connected_and_memory_is_per_cpu(out):
    path = wrapped(out, "squeue", 'date +%s.%N >> asked; exec $real "$@"')
    keys = {"cores": 2, "memory": "4GB", "sbatch_options": ["--mem-per-cpu=900"]}
    task = (
        "[(time := __import__('time')).time(), time.sleep(6),"
        " __import__('distributed').get_worker().memory_manager.memory_limit]"
    )
    with evaluate(out, keys, task, PATH=path) as client:
        ((connected, _, limit),) = json.loads(client.communicate(timeout=120)[0])
    asked = out.with_name("asked").read_text().split() if out.with_name("asked").exists() else []
    assert all(float(moment) < connected + 1 for moment in asked)
    assert limit == 900 << 20 and jobs("%m %C", "all", out) == ["900M 2"]


def test_an_adaptive_cluster_grows_with_the_work_and_gives_back_idle_jobs(out):
    tasks = ["0", "__import__('time').sleep(200)"]
    with evaluate(out, {"jobs": 0, "max_jobs": 5}, *tasks) as client:
        for count in (2, 1):
            rig.wait_until(lambda count=count: len(jobs()) == count, 90)
        client.send_signal(signal.SIGINT)
        client.wait(timeout=30)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"partition": "none; touch x"}, "invalid partition"),
        ({"python": "/no/python"}, "/no/python: No such file"),
        ({"sbatch_options": ["--hold"], "wait": "1s"}, "came in 1 s. SLURM says: PENDING (JobHeld"),
    ],
)
def test_jobs_that_give_no_workers_are_a_prompt_error(case, out, keys, cause):
    assert cause in case.refusal(out, *cluster(out, **keys), **as_researcher(out))


def test_a_job_is_cancelled_even_if_sbatch_failed_to_tell_of_it(case, out):
    path = wrapped(out, "sbatch", '$real --hold "$@" >/dev/null; echo Socket timed out >&2; exit 1')
    options = as_researcher(out, PATH=path)
    assert "Socket timed out" in case.refusal(out, *cluster(out, partition="secret"), **options)
    assert jobs("%T", "all", out) == ["CANCELLED"]


def test_a_closed_terminal_cancels_the_jobs(case, out):
    held = cluster(out, jobs=2, sbatch_options=["--hold"])
    with case.start(out, *held, **as_researcher(out)) as client:
        rig.wait_until(lambda: len(jobs()) == 2)
        client.send_signal(signal.SIGHUP)
        assert client.wait(timeout=30) == 130


def test_a_forgotten_job_has_ended_and_another_clusters_job_is_asked_of_that_cluster(
    out, monkeypatch
):
    assert sbatch.unfinished([sbatch.SlurmJob("999999", "")]) == {}
    # A second cluster needs SLURM's database, so its answers are played here.
    wrapped(out, "sbatch", "echo Welcome to 2 clusters; echo '67108870;far'")
    wrapped(out, "scancel", f'echo "$@" > {out}')
    asked = "[[ $* == *--clusters=far*--jobs=67108870* ]]"
    with monkeypatch.context() as site:
        site.setenv("PATH", wrapped(out, "squeue", f"{asked} && echo '67108870 REVOKED (None)'"))
        job = sbatch.submit(Slurm(), "true", {})
        assert job in sbatch.unfinished([job])  # a federation's other cluster runs it
        sbatch.cancel([job])
        wrapped(out, "squeue", "printf '67108870 %s (None)\\n' REVOKED TIMEOUT REVOKED")
        assert not sbatch.unfinished([job])
    assert out.read_text().endswith("--clusters=far 67108870\n")


def detach(case, out, *args, **keys):
    command = case.command(out, *cluster(out, detach=True, **keys), *args)
    done = subprocess.run(list(map(str, command)), capture_output=True, **as_researcher(out))
    return done.returncode, done.stdout.decode()


def test_a_detached_command_runs_as_a_job_and_says_how_to_watch_it(short_case, out):
    assert detach(short_case, out, "--band", "missing")[0] == 2 and not jobs(states="all", out=out)
    status, said = detach(
        short_case, out, "--json", detach_options=["--time=90", "--partition=secret"]
    )
    job = json.loads(said)
    assert (status, job["watch"]) == (0, f"rsmdask watch {out}")
    rig.wait_until(lambda: not jobs(), 240)
    ended = jobs("%P %l %T", "all", out)
    assert len(ended) == 2 and ended[1] == "secret 1:30:00 COMPLETED", Path(job["log"]).read_text()
    xr.testing.assert_identical(rsmdask.open_result(out), short_case.expected)
    assert json.loads(Path(job["output"]).read_text())["figures"]
    assert {stat.S_IMODE(Path(job[file]).stat().st_mode) for file in ("output", "log")} == {0o600}


def test_a_detached_command_that_is_still_queued_does_not_pass_for_stopped(case, out):
    command = case.command(out, *cluster(out, detach=True, detach_options=["--hold"]))
    done = subprocess.run(list(map(str, command)), capture_output=True, **as_researcher(out))
    assert (done.returncode, done.stderr, out.exists()) == (0, b"", False)  # so `watch` waits
    subprocess.run(["scancel", *jobs()], check=True)


def test_cancelling_a_detached_command_cancels_its_workers_jobs(case, out):
    begin = {"sbatch_options": ["--begin=now+1hour"], "detach_options": ["--begin=now"]}
    _, said = detach(case, out, jobs=2, **begin)
    rig.wait_until(lambda: len(jobs()) == 3)
    subprocess.run(re.search(r"^Stop +(.*)", said, re.MULTILINE)[1].split(), check=True, **USER)
    rig.wait_until(lambda: not jobs(), 30)


def test_a_users_own_dask_jobqueue_cluster_with_several_threads_a_worker(short_case, out):
    """The example in the docs, on this site's network."""
    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text()
    example = next(block.source for block in blocks(page) if "SLURMCluster(" in block.source)
    out.with_name("palms.zarr").symlink_to(short_case.data)
    example = example.replace("login1-ib", "10.77.0.1").replace(
        "N=[4, 8]", f"repeats=1, **{short_case.OPTIONS}"
    )
    example = example.replace('"sweep.zarr"', repr(str(out)))
    subprocess.run([sys.executable, "-c", example], check=True, timeout=240, **as_researcher(out))
    xr.testing.assert_identical(rsmdask.open_result(out), short_case.expected)
    assert set(jobs("%C", "all", out)) == {"2"}


@pytest.mark.skipif("RSMDASK_MOMENTS" not in os.environ, reason="slow: set RSMDASK_MOMENTS")
def test_jobs_that_reach_their_walltime_are_replaced(case, out):
    """SLURM's shortest walltime is a minute, so the first job is frozen until it ends."""
    with case.start(out, *cluster(out, walltime="1"), **as_researcher(out)) as client:
        rig.wait_for_pieces(client, out)
        subprocess.run(["scancel", "--full", "--signal=STOP", *jobs()], check=True)
        case.finish(client, out)
    assert "TIME LIMIT" in "".join(log.read_text() for log in out.parent.glob("rsmdask-logs/*.log"))
