"""A client for a server's media routes. It needs no extra."""

import io
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

import httpx

from framewire._core.checks import CountOrZero, Positive, checked
from framewire._core.options import field_names, pick, takes
from framewire._core.proxies import proxy_for
from framewire._core.retry import LONGEST_PAUSE_SECONDS, Retryable, retry
from framewire.client.arrays import to_info, unpack
from framewire.client.errors import as_library_error
from framewire.client.options import OPERATOR_ONLY, REMOTE_CLIP, RemoteClipKeywords, RemoteProbeKeywords
from framewire.decode.options import Decoding
from framewire.errors import DeadlineExceeded, InvalidRequest, SourceUnavailable, unreadable
from framewire.media import Clip, VideoInfo
from framewire.sources.opening import unwrap_bytes

_REMOTE = re.compile(r"[a-z][a-z0-9+.-]+:(//|.*;base64,|/)|file-[0-9a-f]{40}$", re.IGNORECASE)
_LONGEST_PATH = 4096


class Client:
    """The reading calls, done by `framewire serve`, with the same keywords, values and errors.

    A path, bytes or a file object is uploaded. A URL, base64 or a file id is for the server to read.
    A server that is busy is asked again up to `retries` times. Threads may share a client.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout_seconds: float | None = 600.0,
        retries: int = 3,
    ) -> None:
        timeout_seconds = checked("timeout_seconds", timeout_seconds, Positive | None)
        self._retries = checked("retries", retries, CountOrZero | None) or 0
        if not isinstance(url, str) or not re.match(r"https?://[^/]", url):
            raise InvalidRequest("url must be the server's address, such as http://127.0.0.1:8000.")
        self._http = httpx.Client(
            base_url=url.rstrip("/").removesuffix("/v1") + "/v1",
            headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            timeout=timeout_seconds,
            transport=httpx.HTTPTransport(proxy=proxy_for(httpx.URL(url))),
        )

    @takes(Decoding, omit=("strict", "tone_map", *OPERATOR_ONLY))
    def probe(self, source: Any, *, exact: bool = True, **options: Unpack[RemoteProbeKeywords]) -> VideoInfo:
        """Describe a video as a player shows it. With `exact=False`, count and duration may be estimates."""
        return to_info(json.loads(self._post("media/probe", source, {"exact": exact, **options})))

    @takes(*REMOTE_CLIP, omit=OPERATOR_ONLY)
    def load_video(self, source: Any, **options: Unpack[RemoteClipKeywords]) -> Clip:
        """Read frames with their true times. Pixels and audio come uncompressed, and so are exact."""
        return unpack(self._post("media/frames", source, {**options, "format": "safetensors"}))

    def upload(self, source: Any) -> str:
        """Keep a path, bytes or a file object on the server, and give an id to use as a source."""
        if _is_remote(source):
            raise InvalidRequest("upload takes a path, bytes or a file object. A URL needs no upload.")
        return str(json.loads(self._post("files", source, {}))["id"])

    def close(self) -> None:
        """Close the connections to the server."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _post(self, route: str, source: Any, options: Mapping[str, Any]) -> bytearray:
        with ExitStack() as stack:
            attempt = partial(self._attempt, route, _content(source, options, stack))
            try:
                return retry(attempt, self._retries, lambda _: 1, _pause)
            except httpx.TimeoutException as exc:
                raise DeadlineExceeded("The server did not answer in time. Raise timeout_seconds.") from exc
            except httpx.HTTPError as exc:
                address = self._http.base_url.netloc.decode()
                raise SourceUnavailable(f"The server at {address} could not be reached: {exc}") from exc

    def _attempt(self, route: str, content: dict[str, Any]) -> bytearray:
        with self._http.stream("POST", route, **content) as reply:
            if not reply.is_success:
                reply.read()
                error = as_library_error(reply)
                raise Retryable(error, reply.headers) if reply.status_code in (429, 503) else error
            data = bytearray()
            for chunk in reply.iter_bytes():
                data += chunk
            return data


def _pause(seconds: float) -> None:
    time.sleep(min(seconds, LONGEST_PAUSE_SECONDS))


def _is_remote(source: Any) -> bool:
    if not isinstance(source, str):
        return False
    is_base64 = len(source) > 256 and re.fullmatch(r"[\w+/=\s-]+", source[:_LONGEST_PATH]) is not None
    return bool(_REMOTE.match(source[:256])) or (is_base64 and not os.path.exists(source))  # noqa: PTH110


def _content(source: Any, options: Mapping[str, Any], stack: ExitStack) -> dict[str, Any]:
    plain = {name: _plain(name, value) for name, value in options.items() if value is not None}
    if _is_remote(source):
        return {"json": {**plain, "source": source}}
    fields = {name: value if isinstance(value, str) else json.dumps(value) for name, value in plain.items()}
    return {"data": fields, "files": {"file": _file(source, stack)}}


def _file(source: Any, stack: ExitStack) -> tuple[str, Any]:
    if isinstance(source, str | os.PathLike):
        try:
            return Path(source).name, stack.enter_context(Path(source).open("rb"))
        except OSError as exc:
            raise unreadable(f"{os.fspath(source)} could not be read: {exc.strerror}.", exc) from exc
    if hasattr(source, "read"):
        # A second try has to read it again.
        can_rewind = hasattr(source, "seekable") and source.seekable()
        is_streamed = can_rewind and isinstance(source, io.BufferedReader | io.BytesIO)
        return "upload", source if is_streamed else source.read()
    if isinstance(data := unwrap_bytes(source), bytes | bytearray | memoryview):
        return "upload", bytes(data)
    raise InvalidRequest(f"A source is a path, a URL, bytes or a binary file, not {type(source).__name__}.")


def _plain(name: str, value: Any) -> Any:
    if name == "preset" and not isinstance(value, str | None):
        raise InvalidRequest(
            f"A {type(value).__name__} cannot be sent to a server as the preset. Give a preset's name, or "
            "that of a model which the server offers with --presets."
        )
    try:
        text = json.dumps(
            value, allow_nan=False, default=lambda it: it.tolist() if hasattr(it, "tolist") else list(it)
        )
        return json.loads(text)
    except (TypeError, ValueError):
        if name in field_names(*REMOTE_CLIP):
            for group in REMOTE_CLIP:
                # The library's own refusal says what is allowed.
                pick(group, {name: value})
        raise InvalidRequest(
            f"{name} cannot be sent to a server, which has its own limits and access."
        ) from None
