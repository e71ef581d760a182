"""Sending spans to the collector that the standard OTEL_* variables name."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace

from framewire._core.extras import import_extra
from framewire.server.telemetry.logs import log


@asynccontextmanager
async def exporting_spans() -> AsyncIterator[None]:
    """Without a collector it does nothing. A wrong setting costs the spans, and never the server."""
    try:
        processor = _start() if _is_wanted() else None
    except Exception as exc:
        log.warning("No spans will be exported: %s", exc)
        processor = None
    try:
        yield
    finally:
        if processor is not None:
            # It sends the spans that are still waiting.
            await asyncio.to_thread(processor.shutdown)


def _is_wanted() -> bool:
    endpoint, protocol = _otlp_setting("ENDPOINT"), _otlp_setting("PROTOCOL")
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if not endpoint or exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    if exporter not in ("", "otlp"):
        raise ValueError(f"OTEL_TRACES_EXPORTER must be otlp or none, not {exporter!r}.")
    if protocol not in ("", "http/protobuf"):
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, not {protocol!r}.")
    if (url := urlsplit(endpoint)).scheme not in ("http", "https") or not url.hostname:
        raise ValueError("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL.")
    return True


def _otlp_setting(name: str) -> str:
    own, shared = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return os.environ.get(own) or os.environ.get(shared, "")


def _start() -> Any:
    sdk = import_extra("opentelemetry.sdk.trace", extra="server")
    export = import_extra("opentelemetry.sdk.trace.export", extra="server")
    otlp = import_extra("opentelemetry.exporter.otlp.proto.http.trace_exporter", extra="server")
    # A generator's module may have set a provider of its own, which cannot be replaced.
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(sdk.TracerProvider(shutdown_on_exit=False))
    provider: Any = trace.get_tracer_provider()
    processor = export.BatchSpanProcessor(otlp.OTLPSpanExporter())
    provider.add_span_processor(processor)
    return processor
