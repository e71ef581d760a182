"""A model behind an OpenAI-compatible server, such as vLLM or SGLang."""

import json
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import httpx

from framewire._core.cancellation import Cancellation
from framewire._core.proxies import proxy_for
from framewire._core.retry import LONGEST_PAUSE_SECONDS, Retryable, retry
from framewire.errors import InvalidRequest, ModelError
from framewire.understand.backends.base import (
    Capacity,
    ChatCall,
    Finish,
    RequestRejected,
    RequestTooLarge,
    StreamingBackend,
    Transport,
    is_small_by_name,
)
from framewire.understand.backends.messages import to_wire

KEY_VARIABLE = "FRAMEWIRE_UPSTREAM_KEY"
RETRIES = 3
FIRST_PAUSE_SECONDS = 0.5
_TRANSIENT_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_REJECTIONS = {400: RequestRejected, 413: RequestTooLarge, 422: RequestRejected}


class RemoteBackend(StreamingBackend):
    """`url` is the server's address, with or without /v1. `model` may be left out if it serves only one."""

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        transport: Transport = "images",
    ) -> None:
        base = _base_url(url)
        key = (api_key or os.environ.get(KEY_VARIABLE) or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidRequest("The API key holds characters that a header cannot carry.")
        self._label = f"{base.scheme}://{base.netloc.decode()}"
        self._model, self.transport = model, transport
        self._takes_schemas = True
        self.client = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(600.0, connect=10.0),
            transport=httpx.HTTPTransport(proxy=proxy_for(base)),
        )

    @cached_property
    def name(self) -> str:
        if self._model:
            return self._model
        with closing(self._send("GET", "models", None, Cancellation())) as response:
            try:
                names = [str(entry["id"]) for entry in json.loads(response.read())["data"]]
            except (ValueError, KeyError, TypeError, httpx.HTTPError):
                names = []
        if len(names) != 1:
            served = f"serves {', '.join(names[:10])}" if names else "does not list its models"
            raise InvalidRequest(f"{self._label} {served}. Say which model to use.")
        return names[0]

    @property
    def capacity(self) -> Capacity:
        return Capacity(is_small=is_small_by_name(self.name))

    def close(self) -> None:
        self.client.close()

    def _body(self, call: ChatCall) -> dict[str, Any]:
        messages, options = call.messages, call.options
        contents, extra = to_wire([part for it in messages for part in it.parts], self.transport)
        remaining = iter(contents)
        turns = []
        for message in messages:
            parts = list(chain.from_iterable(islice(remaining, len(message.parts))))
            # Some servers take only plain text from the system and the assistant.
            is_text = all(part["type"] == "text" for part in parts)
            content = "".join(part["text"] for part in parts) if is_text else parts
            turns.append({"role": message.role, "content": content})
        optional = {"seed": options.seed, "stop": options.stop}
        return {
            "model": self.name,
            "messages": turns,
            "max_tokens": options.max_new_tokens,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "stream": True,
            "stream_options": {"include_usage": True},
            **{name: value for name, value in optional.items() if value is not None},
            **extra,
        }

    def _stream(self, call: ChatCall) -> Generator[str, None, Finish]:
        reason, usage = None, dict[str, Any]()
        with closing(self._open(call)) as response:
            try:
                for event in _events(response):
                    if call.cancellation.cancelled or event is None:
                        reason = reason or "stop"
                        break
                    if event.get("error"):
                        raise ModelError(f"{self._label} failed while it answered: {error_message(event)}")
                    usage = event.get("usage") or usage
                    for choice in (event.get("choices") or [])[:1]:
                        reason = choice.get("finish_reason") or reason
                        if text := (choice.get("delta") or choice.get("message") or {}).get("content"):
                            yield str(text)
            except httpx.HTTPError as exc:
                raise ModelError(f"The reply from {self._label} broke off ({type(exc).__name__}).") from exc
            except (ValueError, AttributeError, TypeError) as exc:
                raise ModelError(f"{self._label} did not reply as a chat completions server does.") from exc
        if reason is None:
            raise ModelError(f"The reply from {self._label} broke off before its end.")
        return Finish(
            reason=reason,
            prompt_tokens=usage.get("prompt_tokens"),
            completion_tokens=usage.get("completion_tokens"),
        )

    def _open(self, call: ChatCall) -> httpx.Response:
        body = self._body(call)
        post = partial(self._send, "POST", "chat/completions", cancellation=call.cancellation)
        if call.schema is None or not self._takes_schemas:
            return post(body)
        schema = {"name": "reply", "schema": call.schema, "strict": True}
        try:
            return post({**body, "response_format": {"type": "json_schema", "json_schema": schema}})
        except RequestRejected:
            response = post(body)
            self._takes_schemas = False
            return response

    def _send(self, method: str, path: str, body: Any, cancellation: Cancellation) -> httpx.Response:
        """Retry until a success status arrives. A retry after that would repeat text."""
        content = None if body is None else json.dumps(body).encode()
        request = self.client.build_request(
            method, path, content=content, headers={"Content-Type": "application/json"}
        )

        def attempt() -> httpx.Response:
            try:
                response = self.client.send(request, stream=True)
                if response.is_success:
                    return response
                with closing(response):
                    error = self._refusal(response)
            except httpx.ReadTimeout as exc:
                raise ModelError(f"{self._label} did not answer in time. Show it fewer frames.") from exc
            except httpx.HTTPError as exc:
                error = ModelError(f"{self._label} could not be reached: {exc or type(exc).__name__}.")
                raise Retryable(error) from None
            raise Retryable(error, response.headers) if response.status_code in _TRANSIENT_STATUSES else error

        return retry(
            attempt,
            RETRIES,
            lambda failures: FIRST_PAUSE_SECONDS * 2**failures,
            lambda seconds: cancellation.wait(min(seconds, LONGEST_PAUSE_SECONDS)),
        )

    def _refusal(self, response: httpx.Response) -> ModelError:
        text = response.read().decode(errors="replace")
        try:
            message = error_message(json.loads(text))
        except ValueError:
            message = " ".join(text.split())[:200]
        advice = ""
        if response.status_code in (401, 403):
            advice = f" Give its key as api_key or in {KEY_VARIABLE}."
        elif "media_io_kwargs" in text:
            advice = ' Start vLLM with --trust-request-mm-kwargs, or use transport="images".'
        kind = _REJECTIONS.get(response.status_code, ModelError)
        return kind(f"{self._label} answered {response.status_code}: {message.rstrip('.')}.{advice}")


def _base_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, TypeError):
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InvalidRequest("The upstream must be a URL such as http://localhost:8000/v1.")
    return parsed.copy_with(path=parsed.path.rstrip("/").removesuffix("/chat/completions") or "/v1")


def _events(response: httpx.Response) -> Iterator[Any]:
    """Each event's JSON, and None for [DONE]. A server that does not stream gives one event."""
    if "event-stream" not in response.headers.get("Content-Type", ""):
        yield json.loads(response.read())
        return
    # Not `iter_lines`, which also splits at separators that JSON allows inside a string.
    rest = b""
    for chunk in chain(response.iter_bytes(), [b"\n"]):
        *lines, rest = (rest + chunk).split(b"\n")
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            if data:
                yield None if data == b"[DONE]" else json.loads(data)


def error_message(body: Any) -> str:
    """What a server's JSON error says, on one line."""
    for key in ("error", "detail", "message"):
        if isinstance(body, dict) and body.get(key):
            body = body[key]
    return " ".join(str(body).split())[:300]
