"""The one place that starts or joins a cluster.

A cluster that it starts takes only connections with the keys made for that run, and its dashboard
only requests with that run's token. Nothing listens beyond loopback unless asked.
"""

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

import dask.system
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster, Security, performance_report
from distributed.versions import VersionMismatchWarning

from rsmdask.errors import ClusterError
from rsmdask.runtime.dashboard_server import TokenLogin
from rsmdask.runtime.dask_config import LOOPBACK, configured
from rsmdask.runtime.forking import start_fork_server
from rsmdask.runtime.keys import new_security
from rsmdask.runtime.launcher import Launcher
from rsmdask.runtime.network import address_facing
from rsmdask.runtime.remote import Remote, default_wait
from rsmdask.runtime.settings import Existing, Local, Settings, Slurm, Ssh
from rsmdask.runtime.slurm import SlurmLauncher
from rsmdask.runtime.ssh import SshLauncher
from rsmdask.runtime.versions import check_versions
from rsmdask.storage.artifacts import MARKER, write_artifact

_CONNECT_SECONDS = 10

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def open_cluster(
    settings: Settings, *, show_dashboard: bool, profile: str | None = None
) -> Iterator[Remote]:
    """Start or join a cluster, for as long as the block lasts.

    Parameters
    ----------
    settings : Local, Existing, Slurm or Ssh
        Which cluster.
    show_dashboard : bool
        Whether to log the address of Dask's dashboard.
    profile : str, optional
        An HTML file for Dask's performance report.

    Yields
    ------
    Remote
        The backend on that cluster.
    """
    with contextlib.ExitStack() as stack:
        _quiet_dask()
        launcher = login = None
        if isinstance(settings, Existing):
            client = stack.enter_context(_join(settings))
            check_versions(client)
        else:
            login = TokenLogin()
            if isinstance(settings, Local):
                cluster = _start_local(stack, settings, login)
            else:
                cluster, launcher = _start_launched(stack, settings, login)
            client = stack.enter_context(Client(cluster))
            client.forward_logging("rsmdask.compiled")
        if launcher:
            stack.callback(launcher.close)  # first, since SLURM may be about to kill this process
        wait = parse_timedelta(settings.wait) if settings.wait else default_wait()
        local_workers = expected_slots(settings) if isinstance(settings, Local) else 0
        remote = Remote(client, wait, launcher, local_workers, login.token if login else None)
        if show_dashboard and remote.dashboard:
            _announce(remote.dashboard, tunnel=launcher is not None)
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


def _start_local(stack: contextlib.ExitStack, settings: Local, login: TokenLogin) -> LocalCluster:
    stack.enter_context(configured(forked=start_fork_server()))
    workers = {"n_workers": expected_slots(settings), "memory_limit": settings.memory}
    return stack.enter_context(_new_cluster("127.0.0.1", new_security(), login, **workers))


def _start_launched(
    stack: contextlib.ExitStack, settings: Slurm | Ssh, login: TokenLogin
) -> tuple[LocalCluster, Launcher[Any]]:
    kind: type[Launcher[Any]] = SlurmLauncher if isinstance(settings, Slurm) else SshLauncher
    host = settings.host or address_facing(kind.peers(settings))
    security = new_security() if settings.tls else None
    stack.enter_context(configured(forked=False))
    try:
        cluster = _new_cluster(host, security, login, n_workers=0, scheduler_port=settings.port)
    except RuntimeError as error:
        raise ClusterError(
            f"The scheduler cannot listen on {host}: {error.__cause__}. "
            "Check host and port in the cluster file."
        ) from error
    return stack.enter_context(cluster), kind(settings, cluster.scheduler_address, security)


def _new_cluster(
    host: str, security: Security | None, login: TokenLogin, **options: Any
) -> LocalCluster:
    """A scheduler in this process, and any local workers."""
    return LocalCluster(
        host=host,
        security=security,
        protocol="tls" if security else "tcp",
        threads_per_worker=1,
        dashboard_address=LOOPBACK,
        # The login adds Dask's panes when a browser asks for one.
        scheduler_kwargs={"dashboard": False, "plugins": [login]},
        silence_logs=logging.CRITICAL,
        **options,
    )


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


def _announce(dashboard: str, *, tunnel: bool) -> None:
    logger.info(f"Dask's panes: {dashboard}")
    if tunnel:
        port, login = urlsplit(dashboard).port, f"{getpass.getuser()}@{socket.gethostname()}"
        logger.info(f"From your own machine: ssh -N -L {port}:127.0.0.1:{port} {login}")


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
