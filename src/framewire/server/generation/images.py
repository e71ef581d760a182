"""/v1/images. A video model gives its first frame."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from framewire.encode.text import to_base64
from framewire.server.generation.bodies import ImageBody, ImageEditBody, read_generation
from framewire.server.generation.requests import has_image, run_to_end
from framewire.server.http.errors import invalid
from framewire.server.http.schemas import only_types, request_body
from framewire.server.media.stored import find, open_stored, send_stored
from framewire.server.services import services_of

router = APIRouter(prefix="/v1/images", tags=["Generation"])


class Image(BaseModel):
    b64_json: str | None = None
    url: str | None = None
    revised_prompt: str
    seed: int
    file_path: str | None = None


class Images(BaseModel):
    id: str
    created: int
    data: list[Image]
    output_format: str
    notes: list[str]
    inference_time_s: float
    peak_memory_mb: float | None = None


@router.post("/generations", openapi_extra=request_body(ImageBody), response_model_exclude_none=True)
async def generate_images(request: Request) -> Images:
    """Images as base64, and at URLs that expire like any result. With only `b64_json`, nothing is kept."""
    return await _images(request, await read_generation(request, ImageBody))


@router.post("/edits", openapi_extra=request_body(ImageEditBody), response_model_exclude_none=True)
async def edit_images(request: Request) -> Images:
    """The same from one image or more, for a model that takes them."""
    body = await read_generation(request, ImageEditBody)
    if body.mask is not None:
        raise invalid("A mask is not taken. Leave it out, and say in the prompt what to change.", "mask")
    if not has_image(body):
        raise invalid("Give the image to edit as image: an upload, a URL, base64 or a file id.", "image")
    return await _images(request, body)


async def _images(request: Request, body: ImageBody) -> Images:
    record = await run_to_end(request, body, "image")
    if body.response_format == "b64_json":
        request.scope["cleanup"].callback(services_of(request).jobs.delete_soon, record.id)
    result, data = record.result, []
    for index, output in enumerate(result.outputs):
        image = Image(revised_prompt=body.prompt, seed=output.seed, file_path=output.file_path)
        if body.response_format != "url":
            picture = await asyncio.to_thread(open_stored(request, record, record.output_file(index)).readall)
            image.b64_json = await asyncio.to_thread(to_base64, picture)
        if body.response_format != "b64_json":
            image.url = f"{request.url_for('image_content', image_id=record.id)}?variant={index}"
        data.append(image)
    return Images(
        id=record.id,
        created=int(record.created_at),
        data=data,
        output_format=body.image_format,
        **{name: getattr(result, name) for name in ("notes", "inference_time_s", "peak_memory_mb")},
    )


@router.get("/{image_id}/content", **only_types("image/png", "image/jpeg", "image/webp"))
async def image_content(request: Request, image_id: str, variant: int = 0) -> Response:
    record = await find(request, image_id, "image")
    name = record.output_file(variant)
    return send_stored(request, record, name, f"image/{Path(name).suffix[1:]}")
