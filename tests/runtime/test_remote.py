import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import threadpoolctl
import xarray as xr
from distributed import Client, LocalCluster, Security, get_task_stream

import rsmdask
from rsmdask.runtime.execution import parallel_map
from tests import rig

NODES = {"node1": "10.77.0.2", "node2": "10.77.0.3"}


@pytest.fixture
def ssh_options(sandbox, tmp_path):
    """An SSH server on each node, and what ssh needs to reach them."""
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    settings = [f"-oAuthorizedKeysFile={key}.pub", "-oStrictModes=no", "-oUsePAM=yes"]
    settings.append(f"-oSetEnv=PYTHONPATH={Path(rsmdask.__file__).parents[1]}")
    sshd = ["/usr/sbin/sshd", "-D", "-f", os.devnull, "-h", key, *settings]
    (config := tmp_path / "config").write_text(
        f"IdentityFile {key}\nStrictHostKeyChecking no\nUserKnownHostsFile {os.devnull}\n"
        "Host nickname\nHostName node1\n"
    )
    with contextlib.ExitStack() as stack:
        for node, address in NODES.items():
            stack.enter_context(rig.process("ip", "netns", "exec", node, *sshd))
            rig.wait_until(lambda address=address: rig.is_listening(22, address))
        yield ["-F", str(config)]


def test_ssh_workers_in_separate_network_namespaces(ssh_options, case, out):
    def workers():
        commands = [each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])]
        return [command for command in commands if "rsmdask.runtime.worker" in command]

    keys = {"kind": "ssh", "hosts": ["nickname", "root@node2"], "ssh_options": ssh_options}
    with case.start(out, *rig.cluster_file(out, **keys)) as client:
        rig.wait_for_pieces(client, out, 4)
        sockets = psutil.Process(client.pid).net_connections()
        assert {each.raddr.ip for each in sockets if each.raddr} >= set(NODES.values())
        listening = sorted(each.laddr.ip for each in sockets if each.status == "LISTEN")
        assert listening == ["10.77.0.1", "127.0.0.1", "127.0.0.1"]  # the scheduler, and two pages
        assert len(workers()) == 2
        case.finish(client, out)
    rig.wait_until(lambda: not workers(), seconds=30)

    out = out.with_name("other.zarr")
    no_python = rig.cluster_file(out, **keys, python="/no/python")
    assert "/no/python: No such file" in case.refusal(out, *no_python)


def test_a_users_own_cluster_with_several_threads_a_worker(short_case):
    def blas_threads():
        pools = threadpoolctl.threadpool_info()
        return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}

    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,  # the hardest case: the tasks and the caller share their BLAS
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with threadpoolctl.threadpool_limits(2), cluster, Client(cluster) as client:
        assert parallel_map("count", lambda _: blas_threads(), range(6)) == [{1}] * 6
        with get_task_stream(client) as stream:
            result = rsmdask.sweep(
                rsmdask.open_dataset(short_case.data), repeats=1, **short_case.OPTIONS
            )
        assert blas_threads() == {2}
    assert len({task["thread"] for task in stream.data}) == 3
    xr.testing.assert_identical(result, short_case.expected)


def test_an_existing_scheduler_over_tls(short_case, out):
    security, pem = Security.temporary(), out.with_name("tls.pem")
    pem.write_text(security.tls_client_cert + security.tls_client_key)
    tls = ["--tls-ca-file", pem, "--tls-cert", pem]
    with rig.scheduler(*tls) as (_, port), rig.worker(address := f"tls://127.0.0.1:{port}", *tls):
        assert "and the TLS files" in short_case.refusal(out, "--scheduler", address)
        keys = {"address": address, "tls_ca_file": str(pem), "tls_cert": str(pem)}
        short_case.run(out, *rig.cluster_file(out, kind="scheduler", **keys))


def test_no_scheduler_no_workers_and_other_versions_are_prompt_errors(case, out):
    nowhere = f"127.0.0.1:{rig.free_port()}"
    assert f"Cannot reach the scheduler at {nowhere}" in case.refusal(out, "--scheduler", nowhere)

    older = shutil.copytree(Path(rsmdask.__file__).parent, out.parent / "old" / "rsmdask")
    with (older / "__init__.py").open("a") as file:
        file.write("__version__ = '0.0.1'")
    with rig.scheduler() as (_, port):
        address = f"tcp://127.0.0.1:{port}"
        impatient = os.environ | {"DASK_RSMDASK__WAIT": "1s"}
        assert "No worker came in 1 s" in case.refusal(out, "--scheduler", address, env=impatient)
        with case.start(out, "--scheduler", address) as client:
            rig.wait_until(lambda: "Waiting for workers" in rig.log_of(out).read_text())
            with rig.worker(address, cwd=older.parent):
                assert "has rsmdask 0.0.1" in rig.last_error(client, out, seconds=60)  # joined late
                assert "The worker at" in case.refusal(out, "--scheduler", address)


def test_a_scheduler_or_a_worker_without_rsmdask_is_named(tmp_path):
    (tmp_path / "rsmdask.py").write_text("raise ModuleNotFoundError")
    with rig.scheduler(cwd=tmp_path) as (_, port), Client(address := f"127.0.0.1:{port}") as client:
        with pytest.raises(rsmdask.RsmdaskError, match="The scheduler has no rsmdask"):
            parallel_map("abs", abs, [1])
        with rig.worker(address, cwd=tmp_path):
            client.wait_for_workers(1)
            with pytest.raises(rsmdask.RsmdaskError, match=r"The worker at \S+ has no rsmdask"):
                parallel_map("abs", abs, [1])


def test_a_store_that_workers_cannot_see_is_a_prompt_error(sandbox, case, out):
    hidden = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs tmpfs "$0" && exec "$@"',
        case.data.parent,
    ]
    with (
        rig.scheduler() as (_, port),
        rig.worker(address := f"tcp://127.0.0.1:{port}", before=hidden),
    ):
        assert f"cannot see {case.data}" in case.refusal(out, "--scheduler", address)


def test_data_and_results_on_s3(short_case, cli, tmp_path):
    port = rig.free_port()
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }

    def python(code):
        subprocess.run([sys.executable, "-c", code], env=env, check=True)

    with rig.process(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port, env=env):
        rig.wait_until(lambda: rig.is_listening(port))
        python(
            "import rsmdask, s3fs; s3fs.S3FileSystem().mkdir('palms');"
            "rsmdask.synth('s3://palms/data.zarr', palms=80, samples=8, size=32)"
        )
        sweep = [
            "sweep",
            "s3://palms/data.zarr",
            "s3://palms/out.zarr",
            *short_case.GRID,
            "--repeats",
            1,
        ]
        assert "s3://palms/out-figures/" in cli(*sweep, env=env).stdout
        assert "100% of the sweep is done" in cli(*sweep, env=env).stderr
        assert "does not exist" in cli("info", "s3://palms/typo.zarr", env=env, status=2).stderr
        python(
            "import s3fs, xarray; assert not xarray.open_zarr('s3://palms/out.zarr').accuracy.isnull().any();"
            f"s3fs.S3FileSystem().get('palms/out.zarr', '{tmp_path}/out.zarr', recursive=True)"
        )
    xr.testing.assert_identical(rsmdask.open_result(tmp_path / "out.zarr"), short_case.expected)
