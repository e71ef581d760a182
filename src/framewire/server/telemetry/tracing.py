"""OpenTelemetry spans, and their export: one for each request, and others for work that is over.

FastAPI can make request spans too, but not in the versions that vLLM allows, so ours are used with all.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from opentelemetry import context, propagate, trace
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from framewire._core.extras import import_extra
from framewire.server.telemetry.logs import log

# Polled by machines, so their spans and log lines would bury the rest.
POLLED = ("/health", "/metrics")

_tracer = trace.get_tracer("framewire")
_METHODS = ("CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE")
_SECRET_NAME = re.compile(r"^sig$|signature|credential|token$|key$", re.IGNORECASE)
_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


def trace_headers() -> dict[str, str]:
    """The current trace, to go on in an upstream server or in a job that runs later."""
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return carrier


def record_span(
    name: str,
    parent: Mapping[str, str],
    began: float,
    ended: float,
    attributes: Mapping[str, Any],
    error: str | None = None,
) -> None:
    """A span of work that is over, between two Unix times."""
    given = {f"framewire.{key}": value for key, value in attributes.items() if value is not None}
    span = _tracer.start_span(name, propagate.extract(parent), attributes=given, start_time=int(began * 1e9))
    if error is not None:
        span.set_status(trace.StatusCode.ERROR, error)
    span.end(int(ended * 1e9))


class RequestSpans:
    """ASGI middleware. Names and attributes follow OpenTelemetry's conventions for an HTTP server."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_off = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        if is_off or scope["type"] == "lifespan" or scope["path"] in POLLED:
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        # Attached, and not only named as the parent, so that the caller's baggage goes on too.
        token = context.attach(propagate.extract({key: ",".join(headers.getlist(key)) for key in headers}))
        try:
            await self._in_span(scope, receive, send)
        finally:
            context.detach(token)

    async def _in_span(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                span.set_attribute("http.response.status_code", message["status"])
                if message["status"] >= 500:
                    _fail(span, str(message["status"]))
            await send(message)

        verb = "WS" if scope["type"] == "websocket" else scope["method"]
        verb = verb if verb in (*_METHODS, "WS") else "HTTP"
        # An exception's text may quote the request, so only its type is kept.
        with _tracer.start_as_current_span(
            verb,
            kind=trace.SpanKind.SERVER,
            attributes=_describe(scope),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                await self._app(scope, receive, noting_status)
            except BaseException as exc:
                _fail(span, type(exc).__name__)
                raise
            finally:
                if route := getattr(scope.get("route"), "path", None):
                    span.update_name(f"{verb} {route}")
                    span.set_attribute("http.route", route)


def _fail(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)


def _describe(scope: Scope) -> dict[str, Any]:
    facts = {"url.scheme": scope["scheme"]}
    with suppress(ValueError):
        host = urlsplit("//" + Headers(scope=scope).get("host", ""))
        facts |= {"server.address": host.hostname, "server.port": host.port or _PORTS.get(scope["scheme"])}
    if scope["type"] == "websocket":
        facts["network.protocol.name"] = "websocket"
    else:
        query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
        shown = [(name, "REDACTED" if _SECRET_NAME.search(name) else value) for name, value in query]
        facts |= {
            "http.request.method": scope["method"] if scope["method"] in _METHODS else "_OTHER",
            "network.protocol.version": scope["http_version"],
            "url.path": scope["path"],
            "url.query": urlencode(shown),
        }
    return {name: value for name, value in facts.items() if value}


@asynccontextmanager
async def exporting_spans() -> AsyncIterator[None]:
    """To the collector that the standard OTEL_* variables name, if any. A wrong setting costs only spans."""
    try:
        processor = _start_exporter() if _is_export_wanted() else None
    except Exception as exc:
        log.warning("No spans will be exported: %s", exc)
        processor = None
    try:
        yield
    finally:
        if processor is not None:
            # It sends the spans that are still waiting.
            await asyncio.to_thread(processor.shutdown)


def _is_export_wanted() -> bool:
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


def _start_exporter() -> Any:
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
