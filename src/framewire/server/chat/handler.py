"""POST /, as a Hugging Face Inference Endpoint with the Eagle 2.5 handler takes it."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from framewire.integrations.huggingface import EndpointHandler
from framewire.server.chat.blocking import ModelCall
from framewire.server.chat.media import MOST_MEDIA
from framewire.server.http.bodies import nest, read_body, typed
from framewire.server.http.schemas import REFERENCE_HELP, Body, Reference, request_body
from framewire.server.media.references import resolve
from framewire.server.services import services_of

router = APIRouter(tags=["Understanding"])
_MEDIA_KEYS = ("inputs", "video", "image", "images")
_Media = Reference | Annotated[list[Reference], Field(max_length=MOST_MEDIA)] | None


class HandlerBody(Body):
    model_config = ConfigDict(extra="allow")
    inputs: _Media = Field(None, description=REFERENCE_HELP)
    video: _Media = None
    image: _Media = None
    images: _Media = None
    prompt: str | None = None
    parameters: dict[str, Any] | None = Field(
        None, description="prompt, fps, max_frames, mode, rubric and more."
    )


@router.post("/predict", include_in_schema=False)
@router.post("/", openapi_extra=request_body(HandlerBody, form=False))
async def handle(request: Request) -> dict[str, Any]:
    """Describe or grade. The body may also be the bare file, with the parameters in the query."""
    call = ModelCall(request)
    body = await read_body(request, HandlerBody, bare="inputs")
    parameters = body.parameters or nest(request.query_params.multi_items())
    # A prompt that spells a number is still a prompt.
    parameters = {name: value if name == "prompt" else typed(value) for name, value in parameters.items()}
    data: dict[str, Any] = {"prompt": body.prompt, "parameters": parameters}
    for key in _MEDIA_KEYS:
        value = getattr(body, key)
        if isinstance(value, list):
            data[key] = [call.name_for(await resolve(request, each)) for each in value]
        elif value is not None:
            data[key] = call.name_for(await resolve(request, value))
    with services_of(request).metrics.stage("handler", "total"):
        return await asyncio.to_thread(EndpointHandler(backend=call.backend, reader=call).handle, data)
