"""A model behind an OpenAI-compatible server, such as vLLM or SGLang."""

import json
import os
import socket
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import httpx

from framewire._core.cancellation import Cancellation
from framewire._core.logs import get_logger
from framewire._core.proxies import proxy_for
from framewire._core.retry import Retryable, retry, retry_after
from framewire.errors import InvalidRequest, ModelError
from framewire.understand.backends.base import (
    Capacity,
    ChatCall,
    Finish,
    RejectedInStream,
    RequestRejected,
    RequestTooLarge,
    StreamingBackend,
    Transport,
    UpstreamBusy,
    is_small_by_name,
)
from framewire.understand.backends.fields import RefusedFields, overlay, without_nulls
from framewire.understand.backends.messages import to_wire
from framewire.understand.backends.replies import (
    MALFORMED,
    ReplyReader,
    error_message,
    error_status,
    model_names,
)

KEY_VARIABLE = "FRAMEWIRE_UPSTREAM_KEY"
RETRIES = 3
FIRST_PAUSE_SECONDS = 0.5
LISTING_SECONDS = 10.0
# For all the pauses of one request. A server that asks for more is not tried again.
_PATIENCE_SECONDS = 100.0
_TRANSIENT_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_REJECTIONS = {400: RequestRejected, 413: RequestTooLarge, 422: RequestRejected}

_log = get_logger("framewire.understand.wire")


class _Events:
    """The data of a reply's events, of which the `first` has arrived."""

    def __init__(self, response: httpx.Response) -> None:
        self.close, self._rest = response.close, _event_data(response)
        self.first = next(self._rest, b"")

    def __iter__(self) -> Iterator[bytes]:
        return filter(None, chain([self.first], self._rest))


class RemoteBackend(StreamingBackend):
    """`url` is the server's address, with or without /v1. `model` may be left out if it serves only one."""

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        transport: Transport = "images",
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self._base = base = _base_url(url)
        key = (api_key or os.environ.get(KEY_VARIABLE) or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidRequest("The API key holds characters that a header cannot carry.")
        self._label = f"{base.scheme}://{base.netloc.decode()}"
        self.known_name, self.transport, self.extra_body = model, transport, extra_body or {}
        self.refused_fields = RefusedFields()
        # Each request has a connection of its own, which cancelling it cuts.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self.client = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(600.0, connect=10.0),
            transport=httpx.HTTPTransport(proxy=proxy_for(base), limits=limits),
        )

    @property
    def name(self) -> str:
        if self.known_name:
            return self.known_name
        with closing(self._send("models", None, Cancellation())) as listing:
            names = model_names(listing.first)
        if len(names) != 1:
            served = f"serves {', '.join(names[:10])}" if names else "does not list its models"
            raise InvalidRequest(f"{self._label} {served}. Say which model to use.")
        self.known_name = names[0]
        return names[0]

    @property
    def capacity(self) -> Capacity:
        return Capacity(is_small=is_small_by_name(self.name))

    def url_of(self, route: str) -> httpx.URL:
        """With the base's query, such as Azure's api-version. httpx would put the route behind that."""
        path, mark, query = self._base.raw_path.partition(b"?")
        path = path.rstrip(b"/").removesuffix(b"/chat/completions") or b"/v1"
        return self._base.copy_with(raw_path=b"%b/%b%b%b" % (path, route.encode(), mark, query))

    def close(self) -> None:
        self.client.close()

    def _body(self, call: ChatCall) -> dict[str, Any]:
        messages, options = call.messages, call.options
        contents, for_media = to_wire([part for it in messages for part in it.parts], self.transport)
        remaining = iter(contents)
        turns = []
        for message in messages:
            parts = list(chain.from_iterable(islice(remaining, len(message.parts))))
            # Some servers take only plain text from the system and the assistant.
            is_text = all(part["type"] == "text" for part in parts)
            content = "".join(part["text"] for part in parts) if is_text else parts
            turns.append({"role": message.role, "content": content})
        own = {
            "model": self.name,
            "messages": turns,
            "max_tokens": options.max_new_tokens,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "seed": options.seed,
            "stop": options.stop,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return without_nulls(overlay(own, self.extra_body)) | for_media

    def _stream(self, call: ChatCall) -> Generator[str, None, Finish]:
        reader = ReplyReader(self._label, "max_new_tokens")
        try:
            with closing(self._open(call)) as events:
                yield from self._read(events, reader, call.cancellation)
        except ModelError:
            # Whoever closed the reply has cut the connection, and wants no error for it.
            if not call.cancellation.cancelled:
                raise
        return reader.finish

    def _read(self, events: _Events, reader: ReplyReader, cancellation: Cancellation) -> Iterator[str]:
        try:
            for data in events:
                if data == b"[DONE]" or cancellation.cancelled:
                    break
                if text := reader.add(json.loads(data)):
                    yield text
            else:
                if not reader.has_ended:
                    raise ModelError(f"The reply from {self._label} broke off before its end.")
            reader.check()
        except httpx.HTTPError as exc:
            raise ModelError(f"The reply from {self._label} broke off ({type(exc).__name__}).") from exc
        except MALFORMED as exc:
            raise ModelError(f"{self._label} did not reply as a chat completions server does.") from exc

    def _open(self, call: ChatCall) -> _Events:
        body = self._body(call)
        if call.schema is None:
            return self._post(body, call.cancellation)
        wanted = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": call.schema, "strict": True},
        }
        try:
            return self._post({**body, "response_format": wanted}, call.cancellation)
        except RequestTooLarge:
            raise
        except RequestRejected as refusal:
            # Only if this succeeds was the schema to blame. The next one may well be taken.
            events = self._post(body, call.cancellation)
            _log.warning("The reply is not held to its schema, because %s", refusal)
            return events

    def _post(self, body: Mapping[str, Any], cancellation: Cancellation) -> _Events:
        while True:
            sent = self.refused_fields.adapt(body)
            try:
                return self._send("chat/completions", sent, cancellation)
            except RequestRejected as refusal:
                if not self.refused_fields.learn(sent, str(refusal)):
                    raise

    def _send(self, route: str, body: Mapping[str, Any] | None, cancellation: Cancellation) -> _Events:
        """Retry until a first event that is no refusal arrives. A retry after that would repeat text."""
        request = self.client.build_request(
            "POST" if body else "GET",
            self.url_of(route),
            content=json.dumps(body).encode() if body else None,
            headers={"Content-Type": "application/json"},
            timeout=self.client.timeout if body else LISTING_SECONDS,
            extensions={"trace": partial(_cut_on_cancel, cancellation)},
        )

        def attempt() -> _Events:
            try:
                with ExitStack() as on_failure:
                    response = on_failure.enter_context(closing(self.client.send(request, stream=True)))
                    events = _Events(response)
                    # vLLM and SGLang send 200 before their engines look at a schema, a length or the queue.
                    status = error_status(events.first) if response.is_success else response.status_code
                    if status is None:
                        on_failure.pop_all()
                        return events
            except httpx.ReadTimeout as exc:
                advice = "Show it fewer frames" if body else "Check that it is the right server"
                raise ModelError(f"{self._label} did not answer in time. {advice}.") from exc
            except httpx.HTTPError as exc:
                error = ModelError(f"{self._label} could not be reached: {exc or type(exc).__name__}.")
                raise Retryable(error) from None
            error = self._refusal(status, events.first.decode(errors="replace"), response)
            raise Retryable(error, response.headers) if status in _TRANSIENT_STATUSES else error

        paused = 0.0

        def gives_up(seconds: float) -> bool:
            nonlocal paused
            paused += seconds
            return paused > _PATIENCE_SECONDS or cancellation.wait(seconds)

        return retry(attempt, RETRIES, lambda failures: FIRST_PAUSE_SECONDS * 2**failures, gives_up)

    def _refusal(self, status: int, text: str, response: httpx.Response) -> ModelError:
        try:
            message = error_message(json.loads(text))
        except ValueError:
            message = " ".join(text.split())[:200]
        message = f"{self._label} answered {status}: {message.rstrip('.')}."
        if status in (429, 503):
            seconds = retry_after(response.headers)
            busy = UpstreamBusy(f"{message} Try again in {seconds:.0f} s." if seconds >= 1 else message)
            busy.status, busy.retry_after = status, seconds
            return busy
        if status in (401, 403):
            message += f" Give its key as api_key or in {KEY_VARIABLE}."
        elif "media_io_kwargs" in text:
            message += ' Start vLLM with --trust-request-mm-kwargs, or use transport="images".'
        kind = _REJECTIONS.get(status, ModelError)
        return (RejectedInStream if kind is RequestRejected and response.is_success else kind)(message)


def _base_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, TypeError):
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InvalidRequest("The upstream must be a URL such as http://localhost:8000/v1.")
    return parsed


def _cut_on_cancel(cancellation: Cancellation, event: str, facts: Mapping[str, Any]) -> None:
    """Nothing else wakes a thread that waits for a silent server. This is httpx's `trace` hook."""
    if not event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        return
    connection = facts["return_value"].get_extra_info("socket")

    def cut() -> None:
        with suppress(OSError):
            # A TLS socket's own method would take its state from under the thread that reads.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    cancellation.on_cancel(cut)


def _event_data(response: httpx.Response) -> Iterator[bytes]:
    """A failure, or a server that does not stream, gives its whole body as one event."""
    if not response.is_success or "event-stream" not in response.headers.get("Content-Type", ""):
        yield response.read()
        return
    # Not `iter_lines`, which also splits at separators that JSON allows inside a string.
    rest = b""
    for chunk in chain(response.iter_bytes(), [b"\n"]):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, (line[5:].strip() for line in lines if line.startswith(b"data:")))
