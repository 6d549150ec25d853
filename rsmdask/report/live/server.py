"""The live page over HTTP, on loopback. Every address in it is relative, so a proxy may move it."""

import json
import logging
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlsplit

from rsmdask.errors import InputError
from rsmdask.report.live.access import Access

Query = dict[str, str]

_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_VIEWER_SECONDS = 4  # after which a page that has not asked again counts as closed

logger = logging.getLogger(__name__)


class Pages(Protocol):
    policy: str

    def page(self, query: Query) -> str:
        """The whole page."""

    def update(self, query: Query) -> dict[str, Any]:
        """What an open page asks for again and again."""


class Server(socketserver.ThreadingTCPServer):
    """Serves in a thread of its own, until `stop`. ``pages`` is called for each request."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # where it would let another user take the port

    def __init__(self, pages: Callable[[], Pages], port: int, hosts: Iterable[str]) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot listen on port {port}: {reason}. Use another.") from error
        self.pages, self.port = pages, self.socket.getsockname()[1]
        self.access = Access(("127.0.0.1", self.port), hosts)
        self._asked: dict[str, float] = {}  # when each open page last began a request
        self._answered = threading.Condition()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def url(self) -> str:
        token = self.access.token
        return f"http://127.0.0.1:{self.port}/" + (f"?token={token}" if token else "")

    def note_viewer(self, viewer: str, asked: float) -> None:
        with self._answered:
            self._asked = {v: at for v, at in self._asked.items() if at > asked - _VIEWER_SECONDS}
            self._asked[viewer] = asked
            self._answered.notify_all()

    def wait_for_viewers(self, since: float) -> None:
        """Until each open page has shown the state as it was at that `time.monotonic`, or later."""

        def are_current() -> bool:
            return not any(since - _VIEWER_SECONDS < at < since for at in self._asked.values())

        with self._answered:
            self._answered.wait_for(are_current, since + _VIEWER_SECONDS - time.monotonic())

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):  # a browser may leave at any time
            logger.warning(f"The live page failed: {error!r}")


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    timeout = 30
    disable_nagle_algorithm = True

    def setup(self) -> None:
        super().setup()
        self._is_admitted = False

    def do_GET(self) -> None:
        asked, access, address = time.monotonic(), self.server.access, urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if not access.knows_host(self.headers.get("Host", "")):
            return self._refuse("This page does not answer to that host name: see --allow-host.")
        if access.token or not self._is_admitted:  # a connection's owner stays the same
            self._is_admitted = access.admits(self.client_address, query.get("token", ""))
        if not self._is_admitted:
            return self._refuse("This page is only for its user, at the address that it printed.")
        if "." in address.path.rpartition("/")[2]:  # there are no files, under any prefix
            return self._send(HTTPStatus.NOT_FOUND, "text/plain", "Not found.")
        pages = self.server.pages()
        if "viewer" not in query:
            self._send(HTTPStatus.OK, "text/html", pages.page(query), pages.policy)
        else:
            self._send(HTTPStatus.OK, "application/json", json.dumps(pages.update(query)))
            self.server.note_viewer(query["viewer"], asked)
        return None

    def _refuse(self, reason: str) -> None:
        self._send(HTTPStatus.FORBIDDEN, "text/plain", reason)

    def _send(
        self, status: HTTPStatus, kind: str, text: str, policy: str = "default-src 'none'"
    ) -> None:
        content = text.encode()
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(content))}
        for name, value in (_HEADERS | own | {"Content-Security-Policy": policy}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
