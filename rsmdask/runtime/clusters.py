"""The one place that starts or joins a cluster. Nothing listens beyond loopback unless asked."""

import contextlib
import getpass
import logging
import socket
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
import dask.system
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster, Security, performance_report
from distributed.versions import VersionMismatchWarning

from rsmdask.errors import ClusterError, InputError
from rsmdask.runtime import dashboard
from rsmdask.runtime.forking import start_fork_server
from rsmdask.runtime.launcher import Launcher
from rsmdask.runtime.remote import Remote, default_wait
from rsmdask.runtime.settings import Existing, Local, Settings, Slurm, Ssh
from rsmdask.storage.artifacts import MARKER, write_artifact

_CONNECT_SECONDS = 10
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
}

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def open_cluster(
    settings: Settings, *, show_dashboard: bool, profile: str | None = None
) -> Iterator[Remote]:
    """A backend on the cluster that ``settings`` describe; ``profile`` gets Dask's own report."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        _quiet_dask()
        launcher = None
        if isinstance(settings, Existing):
            client = stack.enter_context(_join(settings))
        elif isinstance(settings, Local):
            client = _start_local(stack, settings)
        else:
            client, launcher = _start_launched(stack, settings)
        remote = Remote(
            client, parse_timedelta(settings.wait) if settings.wait else default_wait(), launcher
        )
        if show_dashboard:
            _announce(client, tunnel=launcher is not None)
        if profile:
            stack.enter_context(_performance_report(profile))
        yield remote


def expected_slots(settings: Settings) -> int:
    """How many tasks that cluster would run at once. Nothing is started."""
    if isinstance(settings, Existing):
        _quiet_dask()
        with _join(settings) as client:
            return max(1, sum(client.nthreads().values()))
    if isinstance(settings, Local):
        return settings.workers or dask.system.CPU_COUNT
    return settings.launches[1] * settings.cores


def _start_local(stack: contextlib.ExitStack, settings: Local) -> Client:
    method = "forkserver" if start_fork_server() else "spawn"
    stack.enter_context(dask.config.set({"distributed.worker.multiprocessing-method": method}))
    workers = {"n_workers": expected_slots(settings), "memory_limit": settings.memory}
    return _start_scheduler(stack, host="127.0.0.1", protocol="tcp", **workers)


def _start_launched(stack: contextlib.ExitStack, settings: Slurm | Ssh) -> tuple[Client, Launcher]:
    try:
        security = Security.temporary() if settings.tls else None
        if isinstance(settings, Slurm):
            from rsmdask.runtime.slurm import SlurmLauncher as Kind
        else:
            from rsmdask.runtime.ssh import SshLauncher as Kind  # type: ignore[assignment]
    except ImportError as error:
        raise InputError(
            "This cluster needs the cluster extra: pip install '.[cluster]'"
        ) from error
    try:
        client = _start_scheduler(
            stack,
            n_workers=0,
            host=settings.host,
            scheduler_port=settings.port,
            protocol="tls" if security else "tcp",
            security=security,
        )
    except RuntimeError as error:
        raise ClusterError(
            f"The scheduler cannot listen on {settings.host}: {error.__cause__}. "
            "Check host and port in the cluster file."
        ) from error
    launcher = Kind(settings, client.cluster.scheduler_address, security)  # type: ignore[arg-type]
    stack.callback(launcher.close)
    return client, launcher


def _start_scheduler(stack: contextlib.ExitStack, **options: Any) -> Client:
    """Start a scheduler in this process, and connect to it.

    Its dashboard is on loopback, and no other page in the user's browser can read its panes.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    origins = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"
    stack.enter_context(dask.config.set({origins: [f"127.0.0.1:{port}", f"localhost:{port}"]}))
    cluster = LocalCluster(
        threads_per_worker=1,
        dashboard_address=f"127.0.0.1:{port}",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        **options,
    )
    stack.enter_context(cluster)
    dashboard.add_panes_on_request(cluster.scheduler)
    client = stack.enter_context(Client(cluster))
    client.forward_logging("rsmdask.compiled")
    return client


def _join(settings: Existing) -> Client:
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    given: dict[str, Any] = {
        role: str(Path(file).expanduser()) for role, file in files.items() if file
    }
    try:
        security = Security(require_encryption=True, **given) if given else None
        return Client(settings.address, timeout=_CONNECT_SECONDS, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error.__cause__ or error).split()[:40]).rpartition(">: ")[2]
        keys = " and the TLS files" if given or settings.address.startswith("tls") else ""
        raise ClusterError(
            f"Cannot reach the scheduler at {settings.address}: {cause}. Check the address{keys}."
        ) from error


def _announce(client: Client, *, tunnel: bool) -> None:
    link = urlsplit(client.dashboard_link)
    if not link.port:
        return
    # Dask names the scheduler's host, where a dashboard of ours does not listen.
    site = f"http://127.0.0.1:{link.port}" if tunnel else f"{link.scheme}://{link.netloc}"
    logger.info(f"Dashboard: {site}{dashboard.PATH} (Dask's own panes: {site}/status)")
    if tunnel:
        login = f"{getpass.getuser()}@{socket.gethostname()}"
        logger.info(f"From your own machine: ssh -N -L {link.port}:127.0.0.1:{link.port} {login}")


@contextlib.contextmanager
def _performance_report(path: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        with performance_report(str(report), mode="inline"):
            yield
        doctype, _, page = report.read_bytes().partition(b">")
        write_artifact(path, doctype + f">\n<!-- {MARKER} -->".encode() + page)


def _quiet_dask() -> None:
    """Silence Dask's log, so that a fault reaches the user as one ClusterError.

    It lasts for good, since a client that has lost its scheduler logs even after it is closed.
    """
    for name in ("distributed", "distributed.client", "tornado", "asyncio", "bokeh"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore", VersionMismatchWarning)
