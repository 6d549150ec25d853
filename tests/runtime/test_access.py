"""The default cluster serves the run that started it, and nobody else on the machine."""

import contextlib
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import Client

from rsmdask.runtime.keys import new_security
from tests import rig

# Starts the default cluster, and says where its parts are.
SERVE = """
import json, logging, sys
from rsmdask.runtime.clusters import open_cluster
from rsmdask.runtime.settings import Local

logging.basicConfig(level="INFO")
with open_cluster(Local(workers=1), show_dashboard=True) as remote:
    scheduler = remote.client.scheduler_info()
    (address, worker), = scheduler["workers"].items()
    print(json.dumps({
        "dask": [scheduler["address"], address, worker["nanny"]],
        "worker_http": worker["services"]["dashboard"],
        "scratch": [worker["local_directory"], remote.client.cluster.scheduler.local_directory],
        "answer": remote.client.submit(abs, -7).result(),
    }), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    log = tmp_path_factory.mktemp("access") / "log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with rig.process(sys.executable, "-c", SERVE, log=log, **pipes) as owner:
        found = SimpleNamespace(**json.loads(owner.stdout.readline()), owner=owner)
        found.site, found.token = re.search(
            r"(http://\S+)/status.token=(\S+)", log.read_text()
        ).groups()
        yield found
        owner.communicate(timeout=30)
    assert not any(Path(folder).parents[1].exists() for folder in found.scratch)


def get(url, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return direct.open(urllib.request.Request(url, headers=headers), timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code


def test_the_tests_below_cover_every_port(cluster):
    owner = psutil.Process(cluster.owner.pid)
    sockets = [each for p in [owner, *owner.children(True)] for each in p.net_connections("inet")]
    ports = [urlsplit(url).port for url in [*cluster.dask, cluster.site]] + [cluster.worker_http]
    assert {tuple(each.laddr) for each in sockets if each.status == "LISTEN"} == {
        ("127.0.0.1", port) for port in ports
    }


def test_the_scheduler_the_workers_and_their_nannies_refuse_a_client_without_the_keys(cluster):
    assert cluster.answer == 7  # with them
    for address in cluster.dask:
        # A server that accepts a client greets it first.
        with socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=30) as plain:
            plain.sendall(bytes(64))
            assert first_bytes(plain) == b""
        others = new_security().get_connection_args("client")["ssl_context"]
        for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), others):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            with context.wrap_socket(socket.socket()) as client:
                client.settimeout(30)
                client.connect(("127.0.0.1", urlsplit(address).port))
                assert first_bytes(client) == b""
    with pytest.raises(OSError, match=r"Timed out trying to connect|closed"):
        Client(cluster.dask[0].replace("tls:", "tcp:"), timeout=0.3)


def first_bytes(connection):
    with contextlib.suppress(ssl.SSLError, ConnectionError):
        return connection.recv(100)
    return b""


def test_the_dashboard_needs_the_token(cluster):
    cookie = f"rsmdask-{urlsplit(cluster.site).port}"
    for path in ("status", "info/main/logs.html", "json/counts.json"):
        url = f"{cluster.site}/{path}"
        assert get(f"{url}?token={cluster.token}") == 200
        assert get(url, Cookie=f"{cookie}={cluster.token}") == 200
        assert get(url) == get(f"{url}?token=") == get(url, Cookie=f"{cookie}=guess") == 403
    for path in ("", "status/ws", "hardware", "metrics", "eventstream", "sitemap.json"):
        assert get(f"{cluster.site}/{path}") == 403


def test_a_workers_http_server_has_no_pages(cluster):
    site = f"http://127.0.0.1:{cluster.worker_http}"
    assert {get(f"{site}/{path}") for path in ("", "metrics", "health", "status")} == {404}


@rig.posix_only
def test_nobody_else_can_reach_the_folders_that_dask_imports_from(cluster):
    for folder in cluster.scratch:
        private = Path(folder).parents[1].stat()
        assert (private.st_uid, private.st_mode & 0o077) == (os.getuid(), 0)
