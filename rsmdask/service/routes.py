"""The service's routes. Their docstrings are what OpenAPI says of them."""

import base64
import dataclasses
import io
import logging
from http import HTTPStatus
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from PIL import Image

from rsmdask.errors import InputError
from rsmdask.gallery import ids, listing
from rsmdask.gallery.gallery import Gallery
from rsmdask.gallery.thresholds import FMR, FPIR
from rsmdask.imaging.quality import failures_and_quality
from rsmdask.report.text import plural
from rsmdask.service import schemas
from rsmdask.service.uploads import form_schema, read_upload
from rsmdask.service.workers import Cut, Identify, Verify, Workers

_MOST_IDS, _MOST_CANDIDATES, _MOST_CLAIMS = 10_000, 100, 16

_Rate = Annotated[float, Query(gt=0, lt=1, description="The share of strangers that may pass.")]

router = APIRouter(responses={each: {"model": schemas.Problem} for each in ("4XX", "503")})
logger = logging.getLogger(__name__)


@router.post("/identify", response_model=schemas.Identification, openapi_extra=form_schema())
async def identify(
    request: Request, top: Annotated[int, Query(ge=1, le=_MOST_CANDIDATES)] = 5, fpir: _Rate = FPIR
) -> Any:
    """Find the palm. Several images, frames or a person's two hands, make one decision."""
    found = await _workers(request).decide(Identify(top, fpir), await _cut(request))
    if found["accepted"]:
        _log(request, f"accepted {found['palm']!r} (score {found['candidates'][0]['score']:.3f})")
    else:
        _log(request, f"refused: {found['failure'] or 'unknown'}")
    return found


@router.post("/verify/{id:path}", response_model=schemas.Verification, openapi_extra=form_schema())
async def verify(
    request: Request,
    id: str,
    also: Annotated[
        list[str] | None, Query(max_length=_MOST_CLAIMS, description="The person's other palm.")
    ] = None,
    fmr: _Rate = FMR,
) -> Any:
    """Say whether the images show this palm. Several make one decision."""
    palms = (id, *(also or ()))
    found = await _workers(request).decide(Verify(palms, fmr), await _cut(request))
    reason = found["failure"] or f"score {found['score']:.3f}"
    claimed = " or ".join(map(repr, palms))
    _log(request, f"{'accepted' if found['accepted'] else 'refused'} as {claimed} ({reason})")
    return found


@router.post("/roi", response_model=schemas.CutImages, openapi_extra=form_schema())
async def roi(request: Request) -> Any:
    """Show what the gallery would see of each image: its ROI, and the ROI's quality."""
    return {"images": await _workers(request).run(_shown, await _cut(request))}


@router.post(
    "/palms/{id:path}",
    response_model=schemas.Enrolled,
    openapi_extra=form_schema(with_metadata=True),
    responses={201: {"model": schemas.Enrolled, "description": "The palm is new."}},
)
async def enroll(
    request: Request,
    response: Response,
    id: str,
    force: Annotated[bool, Query(description="Take what the checks would leave out.")] = False,
) -> Any:
    """Enrol a palm, or add samples to it. The reply comes once they are on the disk."""
    workers, upload = _workers(request), await read_upload(request)
    cut = await workers.cut(upload.images)
    enrolment = await workers.change(
        lambda: _gallery(request).enroll(
            workers.samples([cut]), id, metadata=upload.metadata, force=force
        )
    )
    _log(
        request, f"enrolled {id!r} ({plural(enrolment.samples, 'new sample')}{', forced' * force})"
    )
    response.status_code = HTTPStatus.CREATED if enrolment.palms else HTTPStatus.OK
    return dataclasses.asdict(enrolment)


@router.delete("/palms/{id:path}", response_model=schemas.Removed)
async def remove(request: Request, id: str) -> Any:
    """Erase a palm, with its samples, its metadata and all that the model learnt from it."""
    if request.query_params:  # whoever hopes to remove less must not lose the whole palm
        raise InputError("This takes no options. DELETE /samples/{sample}?palm=ID removes one.")
    samples = await _workers(request).change(_gallery(request).remove, id)
    _log(request, f"removed {id!r} ({plural(samples, 'sample')})")
    return {"samples": samples}


@router.delete("/samples/{sample}", response_model=schemas.Removed)
async def remove_sample(request: Request, sample: str, palm: str) -> Any:
    """Erase one sample of a palm that has others."""
    await _workers(request).change(_gallery(request).remove_sample, palm, sample)
    _log(request, f"removed the sample {sample} of {palm!r}")
    return {"samples": 1}


@router.patch("/palms/{id:path}", status_code=HTTPStatus.NO_CONTENT)
async def change(request: Request, id: str, wanted: schemas.PalmChange) -> None:
    """Rename a palm, or update its metadata."""
    workers, gallery = _workers(request), _gallery(request)
    if wanted.metadata is not None and wanted.id is None:
        await workers.change(gallery.update_metadata, id, wanted.metadata)
        _log(request, f"changed the metadata of {id!r}")
    elif wanted.metadata is None and wanted.id is not None:
        await workers.change(gallery.rename, id, wanted.id)
        _log(request, f"renamed {id!r} to {wanted.id!r}")
    else:
        raise InputError("Give either a new 'id' or 'metadata'.")


@router.get("/palms", response_model=schemas.PalmIds)
def palms(
    request: Request,
    after: Annotated[str, Query(description="The `next` of the page before.")] = "",
    limit: Annotated[int, Query(ge=1, le=_MOST_IDS)] = 1000,
) -> Any:
    """List the ids, sorted as text. Changes between pages neither skip nor repeat an id."""
    start = ids.encoded(after) if after else b""
    found, total = _gallery(request).read(
        lambda gallery: (listing.page_of_ids(gallery, start, limit + 1), gallery.palm_count)
    )
    last = found[limit - 1] if len(found) > limit else None
    return {"palms": found[:limit], "total": total, "next": last}


@router.get("/palms/{id:path}", response_model=schemas.Palm)
def palm(request: Request, id: str) -> Any:
    """Give a palm's metadata, and its samples with their quality and date."""
    return _gallery(request).list_palms(id)[0].as_json()


@router.get("/health", response_model=schemas.Health)
def health(request: Request) -> Any:
    """Succeed while the gallery and its model can be read."""
    gallery, _ = _gallery(request).read(lambda gallery: (gallery, gallery.model))
    return {"palms": gallery.palm_count, "samples": gallery.size}


def _gallery(request: Request) -> Gallery:
    return request.app.state.gallery


def _workers(request: Request) -> Workers:
    return request.app.state.workers


async def _cut(request: Request) -> Cut:
    return await _workers(request).cut((await read_upload(request)).images)


def _log(request: Request, event: str) -> None:
    logger.info("%s %s", request.client.host if request.client else "-", event)


def _shown(cut: Cut) -> list[dict[str, Any]]:
    doubts, qualities = failures_and_quality(cut.rois.images)
    columns = cut.names, cut.rois.images, cut.rois.failures, doubts, qualities.tolist()
    return [
        {"probe": name, "roi": None, "quality": None, "failure": failure}
        if failure
        else {
            "probe": name,
            "roi": _data_url(image),
            "quality": round(quality, 2),
            "failure": doubt,
        }
        for name, image, failure, doubt, quality in zip(*columns, strict=True)
    ]


def _data_url(image: np.ndarray) -> str:
    if image.dtype != np.uint8:
        image = np.interp(image, (image.min(), image.max()), (0, 255)).astype(np.uint8)
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
