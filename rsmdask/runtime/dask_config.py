"""Dask's settings for the schedulers and workers that rsmdask starts."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dask.config

LOOPBACK = "127.0.0.1:0"  # for every HTTP server, which Dask would open to the network

_CONFIG = {
    # Any task can run anywhere: hand each to the first free worker, not to the one with its inputs.
    "distributed.scheduler.rootish-taskgroup": 100,
    "distributed.scheduler.rootish-taskgroup-dependencies": 10**9,
    "distributed.scheduler.work-stealing-interval": "100ms",
    # The workers have every core, so Dask's own bookkeeping takes its time from them.
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.worker.memory.monitor-interval": "300ms",
    "distributed.worker.profile.interval": "200ms",
    # A worker's HTTP server has no login and cannot be turned off, so it gets no pages.
    "distributed.worker.http.routes": [],
}


@contextlib.contextmanager
def configured(*, forked: bool) -> Iterator[None]:
    """Apply the settings. ``forked`` says that the fork server runs, and should make the workers.

    Dask imports from its scratch folder and spills pickles there. By default all users share that
    folder's parent, so each run gets a private one.
    """
    usual = dask.config.get("temporary-directory", None)
    if usual:
        Path(usual).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory("", "rsmdask-", usual, ignore_cleanup_errors=True) as scratch,
        dask.config.set(_CONFIG),
        dask.config.set(temporary_directory=scratch),
        dask.config.set(
            {"distributed.worker.multiprocessing-method": "forkserver" if forked else "spawn"}
        ),
    ):
        yield
