"""What the routes share: the Loader, the store and the models."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from starlette.requests import HTTPConnection

from framewire.generate import Engine
from framewire.presets.processors.preset import ProcessorPreset
from framewire.server.http.errors import ApiError
from framewire.server.http.middleware import Traffic
from framewire.server.http.quotas import Quotas
from framewire.server.jobs.runner import JobRunner
from framewire.server.jobs.store import Store
from framewire.server.settings import Settings
from framewire.server.telemetry.metrics import Metrics
from framewire.understand.backends.base import Backend
from framewire.workers.loader import Loader


@dataclass
class Services:
    settings: Settings
    loader: Loader
    store: Store
    engine: Engine | None
    backend: Backend | None
    presets: Mapping[str, ProcessorPreset] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.metrics, self.traffic, self.quotas = Metrics(), Traffic(), Quotas(self.settings)
        self.jobs = JobRunner(self.store, self.engine, self.metrics)
        # SGLang's realtime socket serves one session at a time.
        self.realtime_lock = asyncio.Lock()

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


def services_of(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


def public_name(model: str) -> str:
    """A hub id as it is, but of a path only the last part."""
    path = Path(model).expanduser()
    return path.name if path.is_absolute() or model.startswith(".") or ".py:" in model else model


def _no_model(kind: str, flags: str) -> ApiError:
    return ApiError(404, "model_not_found", f"This server has no {kind} model. Start it with {flags}.")
