"""The application: its routes, its page, its guard, and the replies to errors."""

import base64
import hashlib
import logging
import re
from http import HTTPStatus
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import rsmdask
from rsmdask.errors import InputError, RsmdaskError
from rsmdask.gallery.gallery import Gallery
from rsmdask.gallery.ids import NotEnrolledError
from rsmdask.gallery.warming import warm_up
from rsmdask.service.guard import Guard, check_token, problem
from rsmdask.service.routes import router
from rsmdask.service.workers import Workers

logger = logging.getLogger(__name__)


def create_app(gallery: Gallery, token: str) -> FastAPI:
    """The service as an ASGI application, for a server of your own. It is ready to search.

    Parameters
    ----------
    gallery
        Other processes may use and change it meanwhile.
    token
        What every request must give as ``Authorization: Bearer TOKEN``.
    """
    check_token(token)
    warm_up(gallery.read, gallery.find)
    app = FastAPI(
        title="rsmdask gallery",
        version=rsmdask.__version__,
        docs_url=None,  # both of these pages load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.gallery, app.state.workers = gallery, Workers(gallery)
    app.include_router(router)
    _add_page(app)
    app.add_middleware(Guard, token=token)
    for kind in (HTTPException, RequestValidationError, ClientDisconnect, RsmdaskError):
        app.add_exception_handler(kind, _reply_to_error)
    bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
    app.openapi()["components"]["securitySchemes"] = bearer
    app.openapi()["security"] = [{"bearer": []}]
    return app


def _add_page(app: FastAPI) -> None:
    page = files("rsmdask.service").joinpath("page.html").read_text("utf-8")
    (script,) = re.findall("<script>(.*)</script>", page, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    )

    @app.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})


def _reply_to_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail)
        case RequestValidationError():
            first = error.errors()[0]
            return problem(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        case ClientDisconnect():
            return problem(HTTPStatus.BAD_REQUEST, "The upload was broken off.")
        case NotEnrolledError():
            return problem(HTTPStatus.NOT_FOUND, str(error))
        case InputError() if _can_be_read(request.app.state.gallery):
            return problem(422, str(error).replace("give --force", "give force=true"))
    logger.error("failed: %s", error)
    return problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error))


def _can_be_read(gallery: Gallery) -> bool:
    """To a command, a folder that has gone is bad input. To a client it is not."""
    try:
        len(gallery)
    except RsmdaskError:
        return False
    return True
