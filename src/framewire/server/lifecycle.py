"""Starting a server, and stopping it without losing work."""

import asyncio
import dataclasses
import gc
import os
import resource
import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from types import FrameType
from typing import Any

import uvicorn

from framewire.errors import InvalidRequest, LimitExceeded
from framewire.generate import Engine
from framewire.limits import Limits
from framewire.presets.processors.loading import load_offered
from framewire.server.app import create_app
from framewire.server.http.auth import is_loopback
from framewire.server.http.clients import proxy_networks
from framewire.server.http.connections import protocols
from framewire.server.jobs.store import Store
from framewire.server.services import Services
from framewire.server.settings import Settings
from framewire.server.telemetry.logs import log, log_to_stderr
from framewire.understand.backends.opening import open_backend
from framewire.understand.words.whisper import load_transcriber
from framewire.workers.loader import Loader

_SOCKET_MESSAGE_BYTES = 32 << 20
_WANTED_DESCRIPTORS = 1 << 16


def serve(
    settings: Settings, loader: Loader, backend_options: Mapping[str, Any], engine_options: Mapping[str, Any]
) -> None:
    """Serve until a signal. A port or a folder that is in use is found out before any model loads."""
    log_to_stderr()
    _allow_more_descriptors()
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(settings.host, settings.port))
        store = Store(
            settings.data_folder,
            keep_seconds=settings.keep_seconds,
            max_bytes=settings.max_data_bytes,
            max_jobs=settings.max_jobs,
        )
        stack.enter_context(closing(store))
        stack.enter_context(loader)
        presets, engine, backend = load_offered(settings.presets), None, None
        if settings.generator:
            log.info("Loading %s", settings.generator)
            engine = stack.enter_context(_open_engine(settings, loader, engine_options))
        if settings.vlm or settings.upstream:
            log.info("Opening %s", settings.vlm or "the upstream")
            model = None if settings.vlm == "default" else settings.vlm
            backend = open_backend(model, upstream=settings.upstream, **backend_options)
        if settings.transcriber:
            log.info("Loading the transcriber %s", settings.transcriber)
            load_transcriber(settings.transcriber_name)
        _Server(Services(settings, loader, store, engine, backend, presets)).run([listener])


def _allow_more_descriptors() -> None:
    """The usual soft limit of 1,024 is less than a full queue of uploads needs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _WANTED_DESCRIPTORS)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as exc:
        listener.close()
        raise InvalidRequest(
            f"Cannot listen on {host}, port {port}: {exc.strerror}. See --host and --port."
        ) from exc
    return listener


def _open_engine(settings: Settings, loader: Loader, options: Mapping[str, Any]) -> Engine:
    limits, most = loader.limits, settings.max_generated_pixels
    if most <= (limits.max_frame_pixels or most):
        limits = _GenerationLimits(**dataclasses.asdict(limits) | {"max_frame_pixels": most})
    return Engine(settings.generator, reader=_ReferenceReader(loader), limits=limits, **options)


class _GenerationLimits(Limits):
    """Names the flag that `max_frame_pixels` came from."""

    def check_frame_size(self, width: int, height: int) -> None:
        if (most := self.max_frame_pixels) and width * height > most:
            raise LimitExceeded(
                f"The picture is {width}x{height}; --max-generated-pixels allows {most:,}. "
                "Ask for a smaller one, or raise the limit."
            )


class _ReferenceReader:
    """Reads under the Loader's own limits, since a photo may well be larger than what can be generated."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        read = getattr(self._loader, name)
        return lambda source, /, limits=None, **options: read(source, **options)


class _Server(uvicorn.Server):
    """On a signal it goes on answering, so that results can be fetched, until the work in hand is done."""

    def __init__(self, services: Services) -> None:
        config = uvicorn.Config(
            create_app(services),
            **protocols(services.settings, services.quotas.descriptors),
            forwarded_allow_ips=proxy_networks(services.settings) or None,
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="on",
            timeout_graceful_shutdown=1,
            # Longer than clients keep an idle connection, or a request could meet one that is just closing.
            timeout_keep_alive=75,
            ws_max_size=_SOCKET_MESSAGE_BYTES,
            # A ping waits behind the video that a slow client has yet to read.
            ws_ping_timeout=services.settings.stall_seconds,
            # It would run on the event loop, over video that is compressed already.
            ws_per_message_deflate=False,
        )
        super().__init__(config)
        self._services, self._signals = services, 0

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # With torch loaded, a full collection would stall the event loop for a large part of a second.
        gc.freeze()
        settings = self._services.settings
        host, port = (sockets or [])[0].getsockname()[:2]
        if not is_loopback(host) and not settings.keys:
            log.warning("Anyone who can reach this address can use the server. See --api-key.")
        log.info("Jobs and files are in %s", settings.data_folder)
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signals += 1
        if self._signals > 2:
            # A third signal: a model is stuck in a step. The store outlasts this, as it does any crash.
            os._exit(1)

    async def on_tick(self, counter: int) -> bool:
        if self._signals and not self._services.traffic.draining:
            self._services.traffic.draining = True
            self._drain = asyncio.create_task(self._drain_and_exit())
        return await super().on_tick(counter) or self._signals > 1

    async def _drain_and_exit(self) -> None:
        """Begin no new work, and exit when what was begun is done."""
        seconds, jobs = self._services.settings.drain_seconds, self._services.jobs
        log.info("Draining for up to %g s; a second signal stops sooner", seconds)
        jobs.drain()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._services.traffic.open_requests or jobs.is_working:
                    await asyncio.sleep(0.05)
        self.should_exit = True
