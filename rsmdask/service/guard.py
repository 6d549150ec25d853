"""What every request passes before any of its body is read: the token, and the limits on load."""

import asyncio
import hmac
import re
from http import HTTPStatus
from urllib.parse import unquote_to_bytes

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rsmdask.errors import InputError

MOST_UPLOAD_BYTES = 32_000_000
MOST_JSON_BYTES = 64_000
MOST_REQUESTS, MOST_HELD_BYTES = 128, 256_000_000  # of all that are in progress
UPLOAD_SECONDS = 60

_TOKEN = re.compile(r"[!-~]+( [!-~]+)*")
_NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff]")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


def problem(status: int, message: str) -> JSONResponse:
    """The one form of every error."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


def check_token(token: str) -> None:
    if not _TOKEN.fullmatch(token):
        raise InputError("A token travels in a header, so it must be ASCII text, and not empty.")


class Guard:
    """ASGI middleware. Only the page at / is open, since it is what asks for the token."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._requests = self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._admit(scope)
        except HTTPException as refusal:
            return await problem(refusal.status_code, refusal.detail)(scope, receive, send_private)
        return await self._run(scope, receive, send_private)

    def _admit(self, scope: Scope) -> None:
        if (scope["method"], scope["path"]) == ("GET", "/"):
            return
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            token.strip().encode(), self._token
        ):
            message = "The token is missing or wrong. Send it as 'Authorization: Bearer TOKEN'."
            raise HTTPException(HTTPStatus.UNAUTHORIZED, message)
        # The router would read such a path as that of another id.
        if _NOT_TEXT.search(unquote_to_bytes(scope["raw_path"]).decode(errors="surrogateescape")):
            raise HTTPException(HTTPStatus.BAD_REQUEST, "An id is UTF-8 text, without controls.")
        _check_size(scope, int(headers.get("content-length", 0)))
        if self._requests >= MOST_REQUESTS and scope["path"] != "/health":
            raise _busy()

    async def _run(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count the body as it comes, since it need not declare its length."""
        received, deadline = 0, asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def receive_counted() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                late = f"The upload took over {UPLOAD_SECONDS} seconds."
                raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, late) from None
            size = len(message.get("body", b""))
            received, self._held_bytes = received + size, self._held_bytes + size
            _check_size(scope, received)
            if self._held_bytes > MOST_HELD_BYTES:
                raise _busy()
            return message

        self._requests += 1
        try:
            await self._app(scope, receive_counted, send)
        finally:
            self._requests -= 1
            self._held_bytes -= received


def _check_size(scope: Scope, size: int) -> None:
    if size > (most := MOST_UPLOAD_BYTES if scope["method"] == "POST" else MOST_JSON_BYTES):
        raise HTTPException(413, f"The request is too large: the limit is {most:,} bytes.")


def _busy() -> HTTPException:
    return HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The service is busy. Try again shortly.")
