"""/v1/images. A video model gives its first frame."""

import asyncio
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from framewire.encode.text import to_base64
from framewire.server.generation.bodies import ImageBody, parse_generation
from framewire.server.generation.requests import run_to_end
from framewire.server.generation.videos import output_file
from framewire.server.http.bodies import read_fields
from framewire.server.http.schemas import request_body, response_types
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
    services = services_of(request)
    services.need_engine()
    body = parse_generation(ImageBody, await read_fields(request))
    record = await run_to_end(request, body, "image")
    if body.response_format == "b64_json":
        request.scope["cleanup"].callback(services.jobs.delete_soon, record.id)
    data = []
    for index, output in enumerate(record.outcome["outputs"]):
        content: dict[str, Any]
        if body.response_format == "b64_json":
            picture = await asyncio.to_thread(open_stored(request, record, output["file"]).readall)
            content = {"b64_json": await asyncio.to_thread(to_base64, picture)}
        else:
            content = {"url": f"{request.url_for('image_content', image_id=record.id)}?variant={index}"}
        data.append(
            Image(**content, revised_prompt=body.prompt, seed=output["seed"], file_path=output["file_path"])
        )
    return Images(
        id=record.id,
        created=int(record.created_at),
        data=data,
        output_format=record.facts["image_options"]["format"],
        **{name: record.outcome[name] for name in ("notes", "inference_time_s", "peak_memory_mb")},
    )


@router.get(
    "/{image_id}/content",
    response_class=Response,
    responses=response_types("image/png", "image/jpeg", "image/webp"),
)
async def image_content(request: Request, image_id: str, variant: int = 0) -> Response:
    record = await find(request, image_id, "image")
    name = output_file(record, variant)
    return send_stored(request, record, name, f"image/{Path(name).suffix[1:]}")
