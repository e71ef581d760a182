"""All that the routes share: the Loader, the store, the models, and the counts that bound them."""

import asyncio
import dataclasses
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from starlette.requests import HTTPConnection

from framewire.generate import Engine
from framewire.server.chat.gateway import Gateway
from framewire.server.http.errors import ApiError, busy
from framewire.server.jobs.runner import JobRunner
from framewire.server.jobs.store import Store
from framewire.server.settings import Settings
from framewire.server.telemetry.metrics import Counts, Metrics
from framewire.understand.backends.base import Backend
from framewire.workers.loader import Loader

# How many bodies of the largest size may be in memory at once.
_BODIES_IN_MEMORY = 8


class Services:
    """Apart from `counts`, its methods are for the event loop's thread."""

    def __init__(
        self,
        settings: Settings,
        *,
        loader: Loader,
        store: Store,
        metrics: Metrics,
        engine: Engine | None,
        backend: Backend | None,
        gateway: Gateway | None,
    ) -> None:
        self.settings, self.loader, self.store, self.metrics = settings, loader, store, metrics
        self.engine, self.backend, self.gateway = engine, backend, gateway
        self.jobs = JobRunner(store, engine, metrics)
        self.draining = False
        self.open_requests: set[object] = set()
        self.realtime_lock = asyncio.Lock()
        self._model_requests: set[object] = set()
        self._bytes_in_memory = self._frame_bytes = 0
        metrics.watch(self.counts)

    @property
    def generator_name(self) -> str:
        return public_name(self.settings.generator or "")

    def need_engine(self) -> Engine:
        if self.engine is None:
            raise _no_model("generation", "--generator MODEL")
        return self.engine

    def need_backend(self) -> Backend:
        if self.backend is None:
            raise _no_model("vision-language", "--vlm MODEL or --upstream URL")
        return self.backend

    def count_model_request(self, cleanup: ExitStack) -> None:
        """Each holds a thread, and often frames, while it waits for its model."""
        if len(self._model_requests) >= (most := self.settings.max_model_requests):
            raise busy(
                f"{most} requests are using the models, which is all that --max-model-requests allows."
            )
        self._model_requests.add(token := object())
        cleanup.callback(self._model_requests.discard, token)

    def memory_meter(self, cleanup: ExitStack) -> Callable[[int], None]:
        """A function to call with the size of each part of a body that is held in memory."""
        held, most = 0, self.settings.max_json_bytes

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self._bytes_in_memory += size
            if held > most:
                message = (
                    f"The body has over {most:,} bytes of text (--max-json-bytes). Upload media as a file."
                )
                raise ApiError(413, "limit_exceeded", message)
            if self._bytes_in_memory > most * _BODIES_IN_MEMORY:
                raise busy("Too many large bodies are in memory. Try again, or upload media as a file.")

        def release() -> None:
            self._bytes_in_memory -= held

        cleanup.callback(release)
        return hold

    def frame_meter(self, cleanup: ExitStack) -> Callable[[int], None]:
        """A function to call with the size of frames that have left the Loader, and so its bounds too."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            # A request that is alone would fare no better later.
            if self._frame_bytes > held and self._frame_bytes + size > self.settings.max_held_bytes:
                raise busy("The frames of other requests fill --max-held-bytes. Try again shortly.")
            held += size
            self._frame_bytes += size

        def release() -> None:
            self._frame_bytes -= held

        hold(0)
        cleanup.callback(release)
        return hold

    def counts(self) -> Counts:
        requests = {"open": len(self.open_requests), "using_models": len(self._model_requests)}
        return {
            "requests": requests,
            "loader": dataclasses.asdict(self.loader.stats()),
            **self.store.counts(),
        }

    async def drain(self) -> None:
        """Take no new work, and return when what was begun is done."""
        self.draining = True
        self.jobs.drain()
        while self.open_requests or self.jobs.is_working:
            await asyncio.sleep(0.05)


def services_of(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


def public_name(model: str) -> str:
    """A hub id as it is, but of a path only the last part."""
    path = Path(model).expanduser()
    return path.name if path.is_absolute() or model.startswith(".") or ".py:" in model else model


def _no_model(kind: str, flags: str) -> ApiError:
    return ApiError(404, "model_not_found", f"This server has no {kind} model. Start it with {flags}.")
