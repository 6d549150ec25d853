"""Local workers are forks of one process, which imports their libraries while the command does."""

import atexit
import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from multiprocessing import forkserver, resource_tracker

import psutil

# Dask sets these for each worker, which is too late for a fork.
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("MKL", "OMP", "OPENBLAS")}


def start_fork_server(modules: Sequence[str] = ()) -> bool:
    """Start the server that preloads ``modules``, without waiting. False if it cannot start."""
    os.environ.update(_ONE_THREAD | os.environ)
    forkserver.set_forkserver_preload(["rsmdask.runtime.preload", *modules])
    resource_tracker.ensure_running()  # or it would start below, and lift the signal mask
    others = psutil.Process().children()
    with _interrupts_blocked(), _same_import_path():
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
def _same_import_path() -> Iterator[None]:
    """A process started inside imports from our path, and not from the current folder."""
    usual = os.environ.copy()
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    try:
        yield
    finally:
        del os.environ["PYTHONSAFEPATH"], os.environ["PYTHONPATH"]
        os.environ.update(usual)
