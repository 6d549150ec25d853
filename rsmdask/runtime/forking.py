"""Local workers are forks of one process, which imports their libraries while the command does."""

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
_USUAL = "RSMDASK_USUAL_IMPORT_PATH"


def start_fork_server(modules: Sequence[str] = ()) -> bool:
    """Start the server that preloads ``modules``, without waiting. False if it cannot start."""
    if sys.platform != "linux":  # elsewhere, a fork of loaded libraries is unsafe or impossible
        return False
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
    ours = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    usual = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours | {_USUAL: json.dumps(usual)})
    try:
        yield
    finally:
        restore_environment()


def restore_environment() -> None:
    """Undo `_same_import_path`, so that programs which a user's method starts are not misled."""
    if usual := os.environ.pop(_USUAL, None):
        del os.environ["PYTHONSAFEPATH"], os.environ["PYTHONPATH"]
        os.environ.update(json.loads(usual))
