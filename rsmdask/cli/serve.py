"""The command that puts a gallery behind HTTP."""

import logging
import os
import secrets
from typing import Annotated

import typer

import rsmdask
import rsmdask.service
from rsmdask.cli.gallery_options import GalleryPath, HandModel, OwnMethod
from rsmdask.errors import InputError

_TOKEN_VARIABLE = "RSMDASK_TOKEN"


def serve(
    gallery: GalleryPath,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs TLS or --behind-proxy.")
    ] = "127.0.0.1",
    tls_cert: Annotated[str | None, typer.Option(metavar="FILE", help="A PEM certificate.")] = None,
    tls_key: Annotated[str | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    behind_proxy: Annotated[
        bool, typer.Option("--behind-proxy", help="A proxy gives TLS, and only it can connect.")
    ] = False,
    method: OwnMethod = None,
    hand_model: HandModel = None,
) -> None:
    """Serve the gallery over HTTP, with a page at /. Requests need the token of RSMDASK_TOKEN."""
    try:
        run = rsmdask.service.serve
    except ModuleNotFoundError as error:
        raise InputError("The service needs the serve extra: pip install '.[serve]'") from error
    opened = rsmdask.Gallery.open(gallery, method, hand_model=hand_model)
    given = os.environ.get(_TOKEN_VARIABLE, "").strip()
    token = given or secrets.token_urlsafe(24)

    def announce(url: str) -> None:
        made = "" if given else f"\n{_TOKEN_VARIABLE} is not set, so this run's token is {token}"
        print(f"Serving at {url}{made}", flush=True)

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("rsmdask.service").setLevel(logging.INFO)
    run(
        opened,
        token,
        host=host,
        port=port,
        tls_cert=tls_cert,
        tls_key=tls_key,
        behind_proxy=behind_proxy,
        on_ready=announce,
    )
