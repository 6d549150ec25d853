"""The HTTP server of a scheduler that rsmdask starts: it asks for a token, and starts quickly.

This is the one module that reaches into Dask's scheduler. Dask has no login for its dashboard, and
no way to load Bokeh late, which saves 0.25 s of processor time at each start.
"""

import hmac
import secrets
from typing import Any

import dask.config
from distributed import Scheduler, SchedulerPlugin
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, ErrorHandler, RequestHandler

_ORIGINS = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"


class TokenLogin(SchedulerPlugin):
    """From its start, the scheduler answers only HTTP requests that carry ``token``."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.http_server.request_callback = _TokenRouter(scheduler, self.token)


class _TokenRouter(Router):
    """Stands before all of Dask's routes. The token comes in the query, or else in a cookie."""

    def __init__(self, scheduler: Scheduler, token: str) -> None:
        self._token = token
        self._scheduler = scheduler
        self._port = scheduler.http_server.port
        self._cookie = f"rsmdask-{self._port}"  # a browser shares cookies between a host's ports
        self._own = Application()
        self._has_panes = False

    def find_handler(self, request: HTTPServerRequest, **_: Any) -> HTTPMessageDelegate | None:
        cookie = request.cookies.get(self._cookie)
        if not (cookie and self._is_token(cookie.value.encode())):
            if not any(map(self._is_token, request.query_arguments.get("token", []))):
                return self._own.get_handler_delegate(request, _Refusal)
            if "text/html" in request.headers.get("Accept", ""):  # a browser, which will ask again
                login = {"cookie": self._cookie, "token": self._token}
                return self._own.get_handler_delegate(request, _Login, login)
        routes = self._scheduler.http_application
        if not self._has_panes and routes.find_handler(request).handler_class is ErrorHandler:
            self._add_panes()
        return routes.find_handler(request)

    def _is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self._token.encode())

    def _add_panes(self) -> None:
        from distributed.dashboard.scheduler import connect

        self._has_panes = True
        # No other page in the user's browser may read the panes.
        with dask.config.set({_ORIGINS: [f"127.0.0.1:{self._port}", f"localhost:{self._port}"]}):
            connect(self._scheduler.http_application, self._scheduler.http_server, self._scheduler)


class _Refusal(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish("Open the address that rsmdask printed, with its token.")


class _Login(RequestHandler):
    def initialize(self, cookie: str, token: str) -> None:
        self.set_cookie(cookie, token, httponly=True, samesite="Lax")

    def get(self) -> None:
        self.redirect(self.request.path)
