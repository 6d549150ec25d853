"""Where the service listens, and on what terms."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable

import uvicorn

from rsmdask.errors import InputError
from rsmdask.gallery.gallery import Gallery
from rsmdask.service.app import create_app
from rsmdask.storage.location import PathLike

SHORTEST_PUBLIC_TOKEN = 16

_MOST_CONNECTIONS = 512
_STOPPING_SECONDS = 10


def serve(
    gallery: Gallery,
    token: str,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
    behind_proxy: bool = False,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve a gallery over HTTP until the process is interrupted.

    Parameters
    ----------
    gallery
        Other processes may use and change it meanwhile.
    token
        What every request must give as ``Authorization: Bearer TOKEN``.
    host, port
        An IP address, and a port or 0 for any. An address beyond loopback needs TLS or a proxy.
    tls_cert, tls_key
        PEM files. The key may be in the certificate's file.
    behind_proxy
        Your word that a proxy gives TLS, and that nothing else can reach this address.
    on_ready
        A function that is given the URL once the service can search.
    """
    address = checked_address(host, token, has_tls=tls_cert is not None or behind_proxy)
    if tls_cert is not None or tls_key is not None:
        _check_certificate(tls_cert, tls_key)
    with _listening(address, port) as listener:
        config = uvicorn.Config(
            create_app(gallery, token),
            http="h11",  # which bounds the size of headers
            ws="none",
            log_config=None,
            access_log=False,  # a URL may hold a token by mistake
            server_header=False,
            proxy_headers=behind_proxy,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_STOPPING_SECONDS,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
        )
        if on_ready:
            shown = f"[{address}]" if address.version == 6 else address
            on_ready(f"http{'s' if tls_cert else ''}://{shown}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def checked_address(
    host: str, token: str, *, has_tls: bool
) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """The address, if it is safe to listen there. A name could stand for anything, so none is."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f"--host is an IP address, such as 127.0.0.1, not {host!r}.") from None
    if not address.is_loopback and not has_tls:
        raise InputError(
            f"At {host}, palms and the token would cross the network unencrypted. Give --tls-cert "
            "and --tls-key, or --behind-proxy if a proxy gives TLS and only it can connect."
        )
    if not address.is_loopback and len(token) < SHORTEST_PUBLIC_TOKEN:
        raise InputError(
            f"Beyond loopback the token needs {SHORTEST_PUBLIC_TOKEN} characters or more. "
            "Set RSMDASK_TOKEN to a long random text."
        )
    return address


def _check_certificate(cert: PathLike | None, key: PathLike | None) -> None:
    if cert is None:
        raise InputError("--tls-key needs its certificate. Give --tls-cert too.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise InputError(
            f"Cannot use {cert} for TLS: {error.strerror}. "
            "Give a PEM certificate, and its key without a password."
        ) from error


def _listening(address: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int) -> socket.socket:
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} of {address}: {os.strerror(error.errno or 0)}. "
            "Choose another with --port."
        ) from error
    # asyncio sets this only on sockets of its own, and without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
