"""What every request passes through: an id, the check of its caller, bounds, and a log line."""

import asyncio
import logging
import re
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from framewire._core.fairness import current_client
from framewire.server.http.auth import check_caller
from framewire.server.http.clients import client_of, peer_of
from framewire.server.http.errors import ApiError, as_api_error, shutting_down, too_large
from framewire.server.http.quotas import Quotas
from framewire.server.settings import Settings
from framewire.server.telemetry.logs import log, request_id
from framewire.server.telemetry.metrics import Metrics
from framewire.server.telemetry.tracing import POLLED

_CLIENT_LEFT = 499


def error_response(error: ApiError) -> JSONResponse:
    response = JSONResponse({"error": error.to_json()}, error.status, error.headers)
    if error.status == 401:
        response.headers.append("WWW-Authenticate", 'Basic realm="framewire: the API key is the password"')
        response.headers.append("WWW-Authenticate", "Bearer")
    return response


@dataclass
class Traffic:
    open_requests: int = 0
    # While the server drains, it takes no request that would start work.
    draining: bool = False


class RequestMiddleware:
    """ASGI middleware. A route finds in `scope["cleanup"]` a stack that unwinds when its answer is sent."""

    def __init__(
        self, app: ASGIApp, settings: Settings, metrics: Metrics, traffic: Traffic, quotas: Quotas
    ) -> None:
        self._app, self._settings, self._metrics, self._traffic = app, settings, metrics, traffic
        self._quotas = quotas

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        request_id.set(given if re.fullmatch(r"[\w.:-]{1,128}", given, re.ASCII) else uuid.uuid4().hex)
        request, began = _BoundedRequest(scope, receive, send, self._settings), time.perf_counter()
        try:
            with ExitStack() as scope["cleanup"]:
                self._admit(scope)
                await request.run(self._app)
        except Exception as exc:
            error = as_api_error(exc)
            if request.status is None:
                await error_response(error)(scope, receive, request.send)
        finally:
            self._record(scope, request.status or _CLIENT_LEFT, time.perf_counter() - began)

    def _admit(self, scope: Scope) -> None:
        if scope["path"] == "/health":
            return
        current_client.set(client_of(scope, check_caller(scope, self._settings), self._settings))
        if scope["type"] == "websocket":
            # It may hold the key, which must not reach a trace.
            scope["query_string"] = b""
        if self._traffic.draining and scope.get("method") not in ("GET", "HEAD", "DELETE"):
            raise shutting_down()
        if current_client.get() != peer_of(scope):
            # Otherwise one user of a proxy could use up the connections of all the others.
            self._quotas.descriptors.take_over(HTTPConnection(scope), peer_of(scope), 1)
        self._traffic.open_requests += 1
        scope["cleanup"].callback(self._leave)

    def _leave(self) -> None:
        self._traffic.open_requests -= 1

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope.get("method", "WS")
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(route, status, seconds)
        level = logging.DEBUG if route in POLLED else logging.INFO
        log.log(level, "%s %s %d %.0f ms", method, ascii(scope["path"][:200])[1:-1], status, seconds * 1000)


class _MinimumRate:
    """Waiting for a client uses up its time, and bytes earn it back, but never past `stall_seconds`.

    An average would let a fast start pay for hours of trickling.
    """

    def __init__(self, settings: Settings) -> None:
        self._most = self._seconds = settings.stall_seconds
        self._rate = settings.min_bytes_per_second

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        began = time.monotonic()
        async with asyncio.timeout(self._seconds):
            yield
        self._seconds -= time.monotonic() - began

    def moved(self, size: int) -> None:
        self._seconds = min(self._most, self._seconds + size / self._rate) if self._rate else self._most


class _BoundedRequest:
    """One request's messages: bounded in size and time, with the route cancelled if its client leaves."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, settings: Settings) -> None:
        self._scope, self._receive, self._send, self._settings = scope, receive, send, settings
        self.status: int | None = None
        self._received = 0
        self._receiving, self._sending = _MinimumRate(settings), _MinimumRate(settings)
        self._answered = self._abandoned = False
        self._watcher: asyncio.Task[Message] | None = None

    async def run(self, app: ASGIApp) -> None:
        if self._scope["type"] == "websocket":
            await app(self._scope, self._receive, self.send)
            return
        declared = Headers(scope=self._scope).get("content-length", "0")
        self._check_size(int(declared) if declared.isdecimal() else 0)
        self._work = asyncio.ensure_future(app(self._scope, self._bounded_receive, self.send))
        try:
            await self._work
        except asyncio.CancelledError:
            if not self._abandoned:
                raise
        finally:
            if self._watcher:
                self._watcher.cancel()

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind.endswith("http.response.start") or kind == "websocket.accept":
            self.status = message.get("status", 101)
            message.setdefault("headers", [])
            headers = MutableHeaders(scope=message)
            headers["X-Request-Id"] = request_id.get()
            headers["X-Content-Type-Options"] = "nosniff"
        self._answered = kind == "http.response.body" and not message.get("more_body")
        if kind != "http.response.body":
            await self._send(message)
            return
        try:
            async with self._sending.waiting():
                await self._send(message)
        except TimeoutError:
            await self._abandon()
        self._sending.moved(len(message.get("body", b"")))

    async def _bounded_receive(self) -> Message:
        if self._watcher:
            return await asyncio.shield(self._watcher)
        try:
            # A streamed answer listens for a disconnect, and no body is due then.
            async with self._receiving.waiting() if self.status is None else nullcontext():
                message = await self._receive()
        except TimeoutError:
            raise self._too_slow() from None
        if message["type"] == "http.disconnect" and not self._answered:
            await self._abandon()
        self._received += (size := len(message.get("body", b"")))
        self._receiving.moved(size)
        self._check_size(self._received)
        if not message.get("more_body"):
            self._watcher = asyncio.create_task(self._watch())
        return message

    async def _watch(self) -> Message:
        message = await self._receive()
        if not self._answered:
            self._abandoned = self._work.cancel()
        return message

    async def _abandon(self) -> None:
        self._abandoned = self._work.cancel()
        await asyncio.Future()

    def _too_slow(self) -> ApiError:
        rate, seconds = self._settings.min_bytes_per_second, self._settings.stall_seconds
        message = f"The body stopped, or fell {seconds:g} s behind {rate:,} bytes a second. Send it faster."
        error = ApiError(408, "request_timeout", message)
        error.headers["Connection"] = "close"
        return error

    def _check_size(self, size: int) -> None:
        if size > (most := self._settings.max_upload_bytes):
            raise too_large(f"The body is over {most:,} bytes (--max-upload-bytes).")
