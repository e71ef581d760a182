"""Passing a chat request on to an upstream server, whole, once its media has been decoded."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

import httpx

from framewire._core.proxies import proxy_for
from framewire.server.http.errors import ApiError
from framewire.server.telemetry.logs import request_id
from framewire.server.telemetry.tracing import trace_headers
from framewire.understand.backends.base import Transport
from framewire.understand.backends.remote import RemoteBackend, error_message

# These are the client's to act on. Any other failure is between this server and the upstream.
_PASSED_ON = (400, 404, 413, 422, 429, 503)


class Gateway:
    """Reaches the same server as `backend`. It tries nothing twice, because its own clients do."""

    def __init__(self, backend: RemoteBackend) -> None:
        known = backend.client
        self.transport: Transport = backend.transport
        self._client = httpx.AsyncClient(
            base_url=known.base_url,
            headers=known.headers,
            timeout=known.timeout,
            transport=httpx.AsyncHTTPTransport(
                proxy=proxy_for(known.base_url), limits=httpx.Limits(max_connections=None)
            ),
        )

    async def relay(self, body: Mapping[str, Any]) -> AsyncIterator[bytes]:
        """The upstream's reply: whole events if `body` asks for a stream, and otherwise one JSON text."""
        content = await asyncio.to_thread(lambda: json.dumps(body).encode())
        headers = {"Content-Type": "application/json", "X-Request-Id": request_id.get(), **trace_headers()}
        try:
            async with self._client.stream(
                "POST", "chat/completions", content=content, headers=headers
            ) as reply:
                if not reply.is_success:
                    raise _upstream_error(reply.status_code, await reply.aread())
                if not body.get("stream"):
                    yield await reply.aread()
                    return
                rest, ended = b"", False
                async for chunk in reply.aiter_bytes():
                    # Half an event would swallow the error event that follows a broken connection.
                    *events, rest = (rest + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
                    for event in events:
                        if event.split()[-1:] in ([b"[DONE]"], [b"data:[DONE]"]):
                            return
                        ended = ended or _finishes(event)
                        yield event + b"\n\n"
                if not ended:
                    raise ApiError(502, "upstream_error", "The upstream's reply broke off before its end.")
        except httpx.HTTPError as exc:
            status = 504 if isinstance(exc, httpx.ReadTimeout) else 502
            raise ApiError(status, "upstream_error", f"The upstream failed ({type(exc).__name__}).") from exc

    async def close(self) -> None:
        await self._client.aclose()


def _finishes(event: bytes) -> bool:
    """Some servers send no end mark, so a finish reason has to do."""
    return b'"finish_reason":"' in event.replace(b" ", b"")


def _upstream_error(status: int, body: bytes) -> ApiError:
    if status in (401, 403):
        # The upstream's message may quote the key.
        return ApiError(502, "upstream_error", "The upstream refused this server's key. See --upstream-key.")
    try:
        complaint = error_message(json.loads(body))
    except ValueError:
        complaint = "no JSON"
    message = f"The upstream answered {status}: {complaint}"
    return ApiError(status if status in _PASSED_ON else 502, "upstream_error", message)
