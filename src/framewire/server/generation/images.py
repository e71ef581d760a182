"""/v1/images. A video model gives its first frame."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from framewire.encode.text import to_base64
from framewire.server.generation.bodies import ImageBody, read_generation
from framewire.server.generation.requests import run_to_end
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
    """Images at URLs, which expire like any result, or as base64, of which nothing is kept."""
    body = await read_generation(request, ImageBody)
    record = await run_to_end(request, body, "image")
    if body.response_format == "b64_json":
        request.scope["cleanup"].callback(services_of(request).jobs.delete_soon, record.id)
    result, data = record.result, []
    for index, output in enumerate(result.outputs):
        image = Image(revised_prompt=body.prompt, seed=output.seed, file_path=output.file_path)
        if body.response_format == "b64_json":
            picture = await asyncio.to_thread(open_stored(request, record, record.output_file(index)).readall)
            image.b64_json = await asyncio.to_thread(to_base64, picture)
        else:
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
