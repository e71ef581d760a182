"""The routes, put together as one ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp

from framewire.errors import FramewireError
from framewire.sampling.options import PRESET_NAMES
from framewire.server import status
from framewire.server.chat import completions as chat
from framewire.server.chat import grade, handler
from framewire.server.chat.gateway import Gateway
from framewire.server.generation import fragments_socket, frames_socket, images, loras, videos
from framewire.server.http.bodies import validation_error
from framewire.server.http.errors import ApiError, as_api_error
from framewire.server.http.middleware import RequestMiddleware, error_response
from framewire.server.http.schemas import ErrorReply
from framewire.server.media import files
from framewire.server.media import routes as media
from framewire.server.page import routes as page
from framewire.server.services import Services
from framewire.server.telemetry.tracing import RequestSpans, exporting_spans
from framewire.understand.backends.remote import RemoteBackend

_ROUTES = (
    *(media, files),
    *(chat, grade, handler),
    *(videos, images, loras, fragments_socket, frames_socket),
    *(status, page),
)
_DESCRIPTION = (
    "Video in as the right frames with their true times; generated video out as files and streams. "
    "There are also two WebSockets: /v1/realtime/video (fragmented MP4, as vLLM-Omni has it) and "
    "/v1/realtime_video/generate (msgpack and frames, as SGLang has it)."
)
# A chat may have four reads waiting, and several clients may together pass the limit on chats by a third.
# The spare threads keep the store within reach of every other request.
_THREADS_PER_MODEL_REQUEST, _SPARE_THREADS = 6, 32


def create_app(services: Services) -> ASGIApp:
    app = FastAPI(
        title="framewire",
        version=version("framewire"),
        description=_DESCRIPTION,
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}},
        generate_unique_id_function=lambda route: route.name,
        # It would repeat our spans. A FastAPI that has no telemetry ignores the keyword.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    settings, quotas = services.settings, services.quotas
    app.state.services, app.state.settings, app.state.quotas = services, settings, quotas
    app.state.gateway = Gateway(services.backend) if isinstance(services.backend, RemoteBackend) else None
    services.metrics.watch(lambda: status.counts(services, quotas))
    for module in _ROUTES:
        app.include_router(module.router)
    for kind in (FramewireError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _answer_error)
    # Built now, or the first request for it would hold up the event loop.
    schema = app.openapi()
    # The page offers the presets that are listed here.
    for body in schema["paths"]["/v1/media/frames"]["post"]["requestBody"]["content"].values():
        body["schema"]["properties"]["preset"]["anyOf"][0]["enum"] = [*PRESET_NAMES, *services.presets]
    if settings.keys:
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
        schema["paths"]["/health"]["get"]["security"] = []
    return CORSMiddleware(
        RequestMiddleware(RequestSpans(app), settings, services.metrics, services.traffic, quotas),
        allow_origins=settings.allow_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["*"],
    )


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    services: Services = app.state.services
    threads = services.settings.max_model_requests * _THREADS_PER_MODEL_REQUEST + _SPARE_THREADS
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads, "framewire-server"))
    async with exporting_spans():
        services.jobs.start()
        yield
        services.jobs.stop()
        # A job may be waiting for a slow reference, and only this ends that wait.
        await asyncio.to_thread(services.loader.close)
        await services.jobs.stopped()
        if app.state.gateway:
            await app.state.gateway.close()


async def _answer_error(connection: HTTPConnection, exc: Any) -> Response:
    if isinstance(exc, RequestValidationError):
        return error_response(validation_error(exc.errors()))
    if isinstance(exc, HTTPException):
        asked = f"{connection.scope.get('method', '')} {connection.scope['path'][:200]}"
        code = str(exc.detail).lower().replace(" ", "_")
        response = error_response(
            ApiError(exc.status_code, code, f"{exc.detail}: {asked}. /docs lists the routes.")
        )
        response.headers.update(exc.headers or {})
        return response
    if not isinstance(exc, FramewireError):
        # The middleware answers and logs it, once.
        raise exc
    return error_response(as_api_error(exc))
