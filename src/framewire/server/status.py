"""Health, models, counts and metrics."""

import asyncio
import dataclasses
import time
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from framewire.server.http.errors import not_found, shutting_down
from framewire.server.http.quotas import Quotas, quotas_of
from framewire.server.http.schemas import only_types
from framewire.server.services import Services, public_name, services_of
from framewire.server.telemetry.metrics import Counts

router = APIRouter(tags=["Operating"])
_STARTED_AT = int(time.time())
_VERSION = version("framewire")


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health(request: Request) -> dict[str, str]:
    """Needs no API key. It gives 503 while the server drains."""
    if services_of(request).traffic.draining:
        raise shutting_down()
    return {"status": "ok"}


@router.get("/v1/models")
async def list_models(request: Request) -> dict[str, Any]:
    """The models that are served, each with its `task`: "chat", "video" or "image".

    While an upstream does not name its model, that is listed as "upstream", with the reason as `warning`.
    """
    return {"object": "list", "data": await _models(request)}


@router.get("/v1/models/{model:path}")
async def retrieve_model(request: Request, model: str) -> dict[str, Any]:
    for entry in await _models(request):
        if entry["id"] == model:
            return entry
    raise not_found("model", model)


@router.get("/stats")
async def stats(request: Request) -> dict[str, Any]:
    """Open requests, the Loader's workers and queue, jobs by status, and the disk in use."""
    services = services_of(request)
    return {
        "status": "draining" if services.traffic.draining else "ok",
        "version": _VERSION,
        "model_path": services.generator_name or None,
        "uptime_seconds": int(time.time()) - _STARTED_AT,
        **await asyncio.to_thread(counts, services, quotas_of(request)),
    }


@router.get("/metrics", **only_types("text/plain"))
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    text = await asyncio.to_thread(services_of(request).metrics.exposition)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def counts(services: Services, quotas: Quotas) -> Counts:
    return {
        "requests": {"open": services.traffic.open_requests, "using_models": quotas.model_requests.used},
        "loader": dataclasses.asdict(services.loader.stats()),
        **services.store.counts(),
    }


async def _models(request: Request) -> list[dict[str, Any]]:
    services = services_of(request)
    models: list[dict[str, Any]] = []
    if gateway := request.app.state.gateway:
        models.append({**await gateway.describe_model(), "task": "chat"})
    elif services.backend is not None:
        models.append({"id": public_name(services.backend.name), "task": "chat"})
    if services.engine is not None:
        traits = services.engine.traits
        usual = {name: getattr(traits, name) for name in ("width", "height", "fps", "num_frames", "chunked")}
        takes = {"accepts": sorted(traits.accepts), "events": sorted(traits.events)}
        task = "image" if traits.still else "video"
        models.append(
            {"id": services.generator_name, "task": task, "sound": bool(traits.sample_rate), **usual, **takes}
        )
    return [{"object": "model", "created": _STARTED_AT, "owned_by": "framewire", **model} for model in models]
