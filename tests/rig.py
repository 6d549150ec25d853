"""Real schedulers, workers and commands as processes, and a sweep to run on them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pytest
import xarray as xr

import rsmdask

IS_POSIX = os.name == "posix"
posix_only = pytest.mark.skipif(not IS_POSIX, reason="Windows has no such signals or file modes")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]

# Workers note each search that they finish, so that repeated work can be counted from outside.
NOTE_SEARCHES = """
import json
import os
from distributed import WorkerPlugin

class Notes(WorkerPlugin):
    def transition(self, key, start, finish, **kwargs):
        if (start, finish) == ("executing", "memory") and str(key).startswith("search-and-vote"):
            with open(os.environ["SEARCH_LOG"], "a") as log:
                print(key, file=log)

async def dask_setup(worker):
    await worker.plugin_add(Notes(), name="notes")
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def heed_signals():
    """A test run in the background, or under nohup, would pass on that it ignores these."""
    for each in (signal.SIGINT, signal.SIGHUP):
        signal.signal(each, signal.SIG_DFL)


@contextlib.contextmanager
def process(*command, log=os.devnull, stdout=subprocess.DEVNULL, **options):
    """A process in a group of its own, which ends with the block."""
    with Path(log).open("w") as errors:
        child = subprocess.Popen(
            list(map(str, command)),
            stdout=stdout,
            stderr=errors,
            start_new_session=True,
            preexec_fn=heed_signals if IS_POSIX else None,
            **options,
        )
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            if IS_POSIX:
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
        child.wait()


def dask(command, *args, before=(), **options):
    return process(
        *before,
        sys.executable,
        "-m",
        "dask",
        command,
        *args,
        *LOOPBACK,
        "--no-dashboard",
        **options,
    )


@contextlib.contextmanager
def scheduler(*args, **options):
    """Gives the process and its port."""
    port = free_port()
    with dask("scheduler", "--port", port, *args, **options) as child:
        wait_until(lambda: is_listening(port))
        yield child, port


def worker(address, *args, search_log=os.devnull, env=(), **options):
    env = os.environ | {"SEARCH_LOG": str(search_log)} | dict(env)
    plain = ["--nthreads", 1, "--no-nanny", "--preload", NOTE_SEARCHES]
    return dask("worker", address, *plain, *args, env=env, **options)


@dataclass
class Case:
    """A sweep of a few seconds, with its undisturbed result."""

    data: Path
    expected: xr.Dataset
    repeats: int

    PASSES, PROBES = 4, 480  # of each repeat
    OPTIONS: ClassVar = {"N": range(4, 17, 4), "m": [4, 10], "L": [100, 400]}
    GRID = ("-N", "4:16:4", "-m", "4,10", "-L", "100,400")

    @classmethod
    def make(cls, folder, repeats):
        dataset = rsmdask.synth(folder / "data.zarr", palms=80, samples=8, size=32)
        return cls(
            folder / "data.zarr", rsmdask.sweep(dataset, repeats=repeats, **cls.OPTIONS), repeats
        )

    def command(self, out, *args):
        arguments = self.GRID if "--repeats" in args else (*self.GRID, "--repeats", self.repeats)
        return [sys.executable, "-m", "rsmdask", "sweep", self.data, out, *arguments, *args]

    def start(self, out, *args, **options):
        """The command, with its stderr in `log_of` and its figures beside that."""
        return process(*self.command(out, *args), log=log_of(out), **options)

    def finish(self, client, out):
        assert client.wait(timeout=240) == 0, log_of(out).read_text()
        xr.testing.assert_identical(rsmdask.open_result(out), self.expected)

    def run(self, out, *args, **options):
        with self.start(out, *args, **options) as client:
            self.finish(client, out)

    def refusal(self, out, *args, seconds=60, **options):
        with self.start(out, *args, **options) as client:
            return last_error(client, out, seconds)


def cluster_file(out, **keys):
    """Write a cluster file beside ``out``, and give the flag that names it."""
    file = out.with_name("cluster.toml")
    file.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return "--cluster", file


def log_of(out):
    return out.with_suffix(".log")


def pieces(out):
    return sorted(out.glob("pieces/*.npz"))


def last_error(client, out, seconds):
    assert client.wait(timeout=seconds) == 2, log_of(out).read_text()
    said = log_of(out).read_text()
    assert "Traceback" not in said, said
    assert said.splitlines()[-1].startswith("Error: "), said
    return said.splitlines()[-1]


def wait_for_pieces(client, out, count=1):
    wait_until(lambda: len(pieces(out)) >= count or client.poll() is not None)
    assert client.poll() is None, log_of(out).read_text()
