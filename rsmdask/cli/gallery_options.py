"""What the gallery's commands share."""

import contextlib
from typing import Annotated

import typer

from rsmdask.cli.common import running

_QUIET_IMAGES = 32  # so few are done before a progress bar is drawn
_THREADED_IMAGES = 10_000  # and up to so many, before a cluster would have paid for its start

GalleryPath = Annotated[str, typer.Argument(metavar="GALLERY", help="The gallery's folder.")]
OwnMethod = Annotated[
    str | None,
    typer.Option("--method", metavar="MODULE:CLASS", help="For a gallery of your own method."),
]
HandModel = Annotated[
    str | None, typer.Option(metavar="PATH", help="The landmark model that finds hands in scenes.")
]
Pattern = Annotated[str | None, typer.Option(help="How files are named, as for ingest.")]
Fpir = Annotated[float, typer.Option(help="The share of strangers that may pass.")]


def running_for(
    images: int, workers: int | None, scheduler: str | None, cluster: str | None
) -> contextlib.AbstractContextManager[None]:
    if images <= _QUIET_IMAGES and (workers, scheduler, cluster) == (None, None, None):
        return contextlib.nullcontext()
    return running(workers, scheduler, cluster, prefer_threads=images <= _THREADED_IMAGES)
