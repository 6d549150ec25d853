"""Serve the live page: by itself, or for as long as a command runs."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from functools import cache

from rsmdask.errors import InputError
from rsmdask.report import live
from rsmdask.report.live.server import Pages, Server
from rsmdask.runtime.progress import Event, listening
from rsmdask.storage import stores
from rsmdask.storage.location import Location, PathLike

logger = logging.getLogger(__name__)


class Watch:
    """A live page that is being served at ``url``, until `close` or the end of a ``with`` block."""

    def __init__(self, server: Server) -> None:
        self._server, self.url = server, server.url

    def close(self) -> None:
        """Stop serving."""
        self._server.stop()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Watching at {self.url}"


def watch(path: PathLike, *, port: int = 0, allow_host: str | Iterable[str] = ()) -> Watch:
    """Serve the live page of a result from a thread, on loopback and to this user alone.

    Parameters
    ----------
    path : path or URL
        The ``out`` of a sweep or an evaluation, which need not exist yet, or a folder of them.
    port : int
        By default, any free one.
    allow_host : str or list of str
        Further host names to answer to, such as that of a JupyterHub which passes requests on.

    Returns
    -------
    Watch
        With the page's ``url``, and ``close()``. It is also a context manager.

    Examples
    --------
    >>> with watch("sweep.zarr") as page:
    ...     page.url.startswith("http://127.0.0.1:")
    True
    """
    location = Location.of(path)
    if location.read() is not None:
        raise InputError(f"{location} is a file. Give a result, or a folder of results.")
    if stores.is_ours((location / stores.ROOT).read()):
        stores.read_root(location, "sweep", "evaluation")
    site = live.Site(location, ends_with_run=False)
    hosts = [allow_host] if isinstance(allow_host, str) else allow_host
    return Watch(Server(lambda: site, port, hosts))


@contextlib.contextmanager
def showing(path: PathLike) -> Iterator[None]:
    """Serve the page of ``path`` once work starts inside, and let open pages see how that ends."""
    servers: list[Server] = []
    ended, lock = time.monotonic(), threading.Lock()

    @cache
    def site() -> Pages:
        return live.Site(Location.of(path), ends_with_run=True)

    def pages() -> Pages:  # made by the first request, so that a run nobody watches pays nothing
        with lock:
            return site()

    def listen(event: Event) -> None:
        nonlocal ended
        ended = time.monotonic()
        if not servers and event.kind == "progress":  # a command that detaches never gets there
            servers.append(Server(pages, 0, ()))
            logger.info(f"Dashboard: {servers[0].url}")

    try:
        with listening(listen):
            yield
    finally:
        for server in servers:
            server.wait_for_viewers(ended)
            server.stop()
