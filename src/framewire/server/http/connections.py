"""What no ASGI application can see: connections that are too many, send no request, or take no reply."""

import asyncio
import json
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from framewire.server.http.clients import client_at
from framewire.server.http.errors import ApiError
from framewire.server.http.quotas import Quota
from framewire.server.settings import Settings

# Counted in whole reads, of which the first may be mostly the body before.
_MAX_HEAD_BYTES = 1 << 20


def protocols(settings: Settings, descriptors: Quota) -> dict[str, Any]:
    """The `http` and `ws` of uvicorn's configuration."""
    shared = {"_settings": settings, "_descriptors": descriptors}
    return {"http": type("Http", (_HttpConnection,), shared), "ws": type("Ws", (_SocketConnection,), shared)}


class _WatchedConnection(asyncio.Protocol):
    """Counts against its address, and is cut if its peer does not take what was written.

    Closing alone would wait for those bytes to go, and so hold them and the descriptor for ever.
    """

    _settings: Settings
    _descriptors: Quota
    transport: asyncio.Transport
    client: tuple[str, int] | None
    app_state: dict[str, Any]
    _holder: str | None = None
    _write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # Any unsent byte then pauses writing, so the end of a reply is watched like the rest.
        self.transport.set_write_buffer_limits(0)
        peer = client_at(self.client[0] if self.client else "unknown")
        self.app_state = {**self.app_state, "peer": peer}
        try:
            self._descriptors.add(peer, 1)
            self._holder = peer
        except ApiError as error:
            self._refuse(error)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_writing()

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._write_timer)

    def _watch_writing(self, unsent_before: float = float("inf")) -> None:
        seconds, unsent = self._settings.stall_seconds, self.transport.get_write_buffer_size()
        if unsent_before - unsent < max(1, seconds * self._settings.min_bytes_per_second):
            self.transport.abort()
        else:
            self._write_timer = asyncio.get_running_loop().call_later(seconds, self._watch_writing, unsent)

    def _stop_watching(self) -> None:
        _cancel(self._write_timer)
        if self._holder is not None:
            self._descriptors.remove(self._holder, 1)
            self._holder = None

    def _refuse(self, error: ApiError) -> None:
        body = json.dumps({"error": error.to_json()})
        headers = {"Content-Type": "application/json", "Content-Length": len(body), "Connection": "close"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | error.headers).items())
        self.transport.write(f"HTTP/1.1 {error.status} \r\n{lines}\r\n{body}".encode())
        self.transport.close()


class _SocketConnection(_WatchedConnection, WebSocketsSansIOProtocol):
    def data_received(self, data: bytes) -> None:
        # The handshake is handed over even if the connection has just been refused.
        if not self.transport.is_closing():
            super().data_received(data)


class _HttpConnection(_WatchedConnection, HttpToolsProtocol):
    """uvicorn times only the silence after a reply, and any byte at all stops that clock."""

    _head_timer: asyncio.TimerHandle | None = None
    # None unless a request's line and headers are on their way.
    _head_bytes: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(cast(asyncio.Transport, transport))
        self._expect_head()

    def data_received(self, data: bytes) -> None:
        if self.transport.is_closing():
            return
        # The bytes may also be the rest of a body that was refused, which gets no longer than a head does.
        if self.cycle is None or self.cycle.response_complete:
            self._expect_head()
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                message = f"The headers have over {_MAX_HEAD_BYTES:,} bytes. Send media in the body."
                self._refuse(ApiError(431, "limit_exceeded", message))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        _cancel(self._head_timer)
        self._head_timer = self._head_bytes = None
        super().on_headers_complete()

    def handle_websocket_upgrade(self) -> None:
        self._stop_watching()
        super().handle_websocket_upgrade()

    def _expect_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self._settings.stall_seconds, self._head_is_late)

    def _head_is_late(self) -> None:
        if self._head_bytes is None or self.transport.is_closing():
            # A client may take an answer on an idle connection for that of its next request.
            self.transport.close()
        else:
            message = f"The headers did not come within {self._settings.stall_seconds:g} s (--stall-seconds)."
            self._refuse(ApiError(408, "request_timeout", message))

    def _stop_watching(self) -> None:
        _cancel(self._head_timer)
        super()._stop_watching()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer is not None:
        timer.cancel()
