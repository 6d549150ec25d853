"""Local workers are forks of one process, which imports their libraries while the command does.

Starting the server early takes two functions that `multiprocessing` does not document. It saves
each worker its own imports, about 0.8 s of processor time.
"""

import atexit
import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from multiprocessing import forkserver, resource_tracker

import psutil

# Dask sets these for each worker, which is too late for a fork.
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("MKL", "OMP", "OPENBLAS")}
_FOR_SERVER = "RSMDASK_FORK_SERVER"  # the modules to import, and the variables to restore


def start_fork_server(modules: Sequence[str] = ()) -> bool:
    """Start the process that local workers are forked from, without waiting for it.

    Parameters
    ----------
    modules : sequence of str
        What it imports, beside Dask and Numba.

    Returns
    -------
    bool
        False if it cannot start. Each worker is then a new Python process.
    """
    if sys.platform != "linux":  # elsewhere, a fork of loaded libraries is unsafe or impossible
        return False
    os.environ.update(_ONE_THREAD | os.environ)
    forkserver.set_forkserver_preload(["rsmdask.runtime.preload"])
    resource_tracker.ensure_running()  # or it would start below, and lift the signal mask
    others = psutil.Process().children()
    with _interrupts_blocked(), _server_environment(modules):
        try:
            forkserver.ensure_running()
        except OSError:  # the temporary folder's path is too long for a socket
            return False
        for server in set(psutil.Process().children()) - set(others):
            atexit.register(_stop, server)
    return True


def _stop(server: psutil.Process) -> None:
    """End the server before we exit, or `time` would not count what the workers used."""
    with contextlib.suppress(psutil.NoSuchProcess):
        server.kill()
        server.wait()


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A process started inside ignores Ctrl-C, which the command alone should act on."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def _server_environment(modules: Sequence[str]) -> Iterator[None]:
    """A server started inside imports ``modules`` from our path, not from the current folder."""
    ours = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    usual = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours | {_FOR_SERVER: json.dumps([modules, usual])})
    try:
        yield
    finally:
        restore_environment()


def restore_environment() -> list[str] | None:
    """Undo `_server_environment`, so that programs which a user's method starts are not misled.

    It gives the modules to import, or None if there was nothing to undo.
    """
    if _FOR_SERVER not in os.environ:
        return None
    modules, usual = json.loads(os.environ.pop(_FOR_SERVER))
    del os.environ["PYTHONSAFEPATH"], os.environ["PYTHONPATH"]
    os.environ.update(usual)
    return modules
