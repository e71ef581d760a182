"""Passing a chat request on to an upstream server, whole, once its media has been decoded."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from framewire._core.proxies import proxy_for
from framewire._core.retry import retry_after
from framewire.server.http.errors import ApiError, with_retry_after
from framewire.server.telemetry.logs import request_id
from framewire.server.telemetry.tracing import trace_headers
from framewire.understand.backends.base import Capacity, Transport
from framewire.understand.backends.fields import left_out, overlay, without_nulls
from framewire.understand.backends.remote import RemoteBackend
from framewire.understand.backends.replies import MALFORMED, ReplyReader, error_message, model_names

# What /v1/models calls the upstream's model while its name is not known.
UNNAMED = "upstream"
# These are the client's to act on. Any other failure is between this server and the upstream.
_PASSED_ON = (400, 404, 413, 422, 429, 503)
_LISTING_SECONDS = 3


class Gateway:
    """Reaches the same server as `backend`. It tries no failure twice, because its own clients do."""

    # The backend's own would ask the upstream for a model, though the client may have named one.
    capacity = Capacity()

    def __init__(self, backend: RemoteBackend) -> None:
        self._backend = backend
        self.transport: Transport = backend.transport
        self._chat_url = backend.url_of("chat/completions")
        self._client = httpx.AsyncClient(
            headers=backend.client.headers,
            timeout=backend.client.timeout,
            transport=httpx.AsyncHTTPTransport(
                proxy=proxy_for(self._chat_url), limits=httpx.Limits(max_connections=None)
            ),
        )

    async def describe_model(self) -> dict[str, str]:
        """Its entry in /v1/models, which has to list the other model whatever the upstream does."""
        try:
            return {"id": self._backend.known_name or await self._ask_name()}
        except ApiError as exc:
            return {"id": UNNAMED, "warning": exc.message}

    async def _ask_name(self) -> str:
        """Unlike the backend's `name`, this waits briefly and holds no thread."""
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                reply = await self._client.get(self._backend.url_of("models"))
        except TimeoutError:
            raise _failure(f"The upstream did not answer within {_LISTING_SECONDS} s.", 504) from None
        except httpx.HTTPError as exc:
            raise _failure(f"The upstream could not be reached ({type(exc).__name__}).") from exc
        if not reply.is_success:
            raise _refusal(reply)
        if len(names := model_names(reply.content)) != 1:
            raise _failure(f"The upstream lists {len(names)} models. Name one as model, or with --vlm.")
        self._backend.known_name = names[0]
        return names[0]

    async def relay(
        self, fields: Mapping[str, Any], note: Callable[[list[str]], None]
    ) -> AsyncIterator[bytes]:
        """The upstream's reply: whole events if `fields` ask for a stream, and otherwise one JSON text.

        Before that, `note` is told what was not done as asked.
        """
        body = overlay(without_nulls(self._backend.extra_body), fields)
        reader = ReplyReader("The upstream", "max_tokens")
        try:
            reply, sent = await self._open(body)
            async with aclosing(reply):
                note(left_out(body, sent))
                if body.get("stream"):
                    async for event in _checked_events(reply, reader):
                        yield event + b"\n\n"
                else:
                    yield await asyncio.to_thread(_checked_whole, await reply.aread(), reader)
        except httpx.HTTPError as exc:
            status = 504 if isinstance(exc, httpx.ReadTimeout) else 502
            raise _failure(f"The upstream failed ({type(exc).__name__}).", status) from exc
        except MALFORMED as exc:
            raise _failure("The upstream did not reply as a chat completions server does.") from exc

    async def close(self) -> None:
        await self._client.aclose()

    async def _open(self, body: Mapping[str, Any]) -> tuple[httpx.Response, dict[str, Any]]:
        """A reply with a status of success, and the body that got it."""
        refused_fields = self._backend.refused_fields
        headers = {"Content-Type": "application/json", "X-Request-Id": request_id.get(), **trace_headers()}
        while True:
            sent = refused_fields.adapt(body)
            content = await asyncio.to_thread(json.dumps, sent)
            request = self._client.build_request("POST", self._chat_url, content=content, headers=headers)
            reply = await self._client.send(request, stream=True)
            if reply.is_success:
                return reply, sent
            async with aclosing(reply):
                await reply.aread()
            if reply.status_code not in (400, 422) or not refused_fields.learn(sent, reply.text):
                raise _refusal(reply)


def _checked_whole(data: bytes, reader: ReplyReader) -> bytes:
    reader.add(json.loads(data))
    if reader.is_empty:
        raise _failure("The upstream's reply has no choices.")
    reader.check()
    return data


async def _checked_events(reply: httpx.Response, reader: ReplyReader) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in reply.aiter_bytes():
        # Half an event would swallow the error event that follows a broken connection.
        *events, rest = (rest + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
        for event in events:
            data = b"".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:")).strip()
            if data == b"[DONE]":
                reader.check()
                return
            fields = json.loads(data or b"{}")
            if fields.get("error"):
                # It has the form that the client expects, and the upstream's own code.
                yield event
                return
            reader.add(fields)
            # A client may stop reading at a finish reason, so an error has to come in its place.
            if reader.has_ended:
                reader.check()
            yield event
    # Some servers send no end mark, so a finish reason has to do.
    if not reader.has_ended:
        raise _failure("The upstream's reply broke off before its end.")


def _failure(message: str, status: int = 502) -> ApiError:
    return ApiError(status, "upstream_error", message)


def _refusal(reply: httpx.Response) -> ApiError:
    if (status := reply.status_code) in (401, 403):
        # The upstream's message may quote the key.
        return _failure("The upstream refused this server's key. See --upstream-key.")
    try:
        complaint = error_message(json.loads(reply.content))
    except ValueError:
        complaint = "no JSON"
    error = _failure(f"The upstream answered {status}: {complaint}", status if status in _PASSED_ON else 502)
    return with_retry_after(error, retry_after(reply.headers))
