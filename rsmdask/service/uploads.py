"""The images of a request, which are held in memory and never reach a temporary file."""

import json
from http import HTTPStatus
from typing import Any, NamedTuple

import python_multipart  # noqa: F401 (Starlette would miss it only at the first upload)
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from rsmdask.data.pictures import EncodedImage
from rsmdask.errors import InputError
from rsmdask.report.text import printable
from rsmdask.service.guard import MOST_JSON_BYTES, MOST_UPLOAD_BYTES

MOST_IMAGES = 16
MOST_PIXELS = 64_000_000

_MOST_FIELDS, _LONGEST_NAME = 16, 100
_HOW = "Send each as a multipart/form-data file named 'image', as curl -F image=@a.jpg does."


class Upload(NamedTuple):
    images: list[EncodedImage]
    metadata: Any


class _Parser(MultiPartParser):
    spool_max_size = MOST_UPLOAD_BYTES
    is_whole = False  # Starlette would drop an unfinished last part without a word

    def on_end(self) -> None:
        self.is_whole = True


async def read_upload(request: Request) -> Upload:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"There is no image. {_HOW}")
    parser = _Parser(
        request.headers,
        request.stream(),
        max_files=MOST_IMAGES,
        max_fields=_MOST_FIELDS,
        max_part_size=MOST_JSON_BYTES,
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"{error.message} {_HOW}") from None
    try:
        if not parser.is_whole:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"The form is empty or cut short. {_HOW}")
        if unknown := form.keys() - {"image", "metadata"}:
            raise InputError(
                f"The form has a field {min(unknown)!r:.60}, and options go in the URL. {_HOW}"
            )
        images = [await _image(part, at) for at, part in enumerate(form.getlist("image"))]
        if not images:
            raise InputError(f"There is no image. {_HOW}")
        return Upload(images, await _json(form.get("metadata", "{}")))
    finally:
        await form.close()


def form_schema(*, with_metadata: bool = False) -> dict[str, Any]:
    """What OpenAPI says of a body that `read_upload` reads."""
    file = {"type": "string", "format": "binary"}
    fields = {"image": {"type": "array", "items": file, "minItems": 1, "maxItems": MOST_IMAGES}}
    if with_metadata:
        fields["metadata"] = {"type": "string", "description": "A JSON object of keys to set."}
    schema = {"type": "object", "properties": fields, "required": ["image"]}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


async def _image(part: UploadFile | str, number: int) -> EncodedImage:
    if isinstance(part, str):
        raise InputError(f"'image' is text, or a file without a name. {_HOW}")
    name = printable((part.filename or f"image {number}")[:_LONGEST_NAME])
    return EncodedImage(name, await part.read(), MOST_PIXELS)


async def _json(part: UploadFile | str) -> Any:
    try:
        return json.loads(part if isinstance(part, str) else await part.read(MOST_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The field 'metadata' is not JSON: {error}.") from None
