"""An object behind an http(s) URL: redirects, ranges, validators and compression."""

import base64
import http.client
import re
import ssl
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpcore
import httpx

from framewire.errors import AccessDenied, InvalidRequest, SourceUnavailable
from framewire.limits import Limits
from framewire.sources.access import Access, check_host
from framewire.sources.cache.cache import cache_key
from framewire.sources.remote import connections
from framewire.sources.remote.origin import BLOCK_BYTES, HEAD_BLOCKS, Origin, OriginReply, Version
from framewire.sources.remote.waiting import TransientError, Waiter

MAX_REDIRECTS = 10
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_RESERVED_HEADERS = re.compile(
    r"range|if-.*|accept-encoding|content-length|transfer-encoding|connection|upgrade|expect|te"
)
_NETWORK_ERRORS = (
    httpcore.NetworkError,
    httpcore.TimeoutException,
    httpcore.ProtocolError,
    httpcore.ProxyError,
)


class _Target(NamedTuple):
    url: httpx.URL
    headers: dict[str, str]


class _Response(NamedTuple):
    target: _Target
    status: int
    headers: httpx.Headers
    raw: httpcore.Response


class WebOrigin(Origin):
    def __init__(
        self, text: str, headers: Mapping[str, str] | None, access: Access, limits: Limits, waiter: Waiter
    ) -> None:
        url = _parse(text)
        if url is None:
            raise InvalidRequest("The source is not a valid URL. Write it as https://host/path.")
        super().__init__(_label(url))
        self._access, self._limits, self._waiter = access, limits, waiter
        self._first = self._last = _with_userinfo(url, _checked_headers(headers))
        self.identity = cache_key("web", str(self._first.url), sorted(self._first.headers.items()))
        check_host(access, url.raw_host.decode(), _port(url))

    @property
    def headers(self) -> dict[str, str]:
        """The caller's, with any credentials of the URL."""
        return self._first.headers

    def open(self, known: Version | None) -> OriginReply:
        # One byte is enough to learn the size and the validators, where the rest is probably cached.
        response = self._get(self._first, f"bytes=0-{0 if known else HEAD_BLOCKS * BLOCK_BYTES - 1}", known)
        self._last = response.target
        if response.status == 304 and known is not None:
            self._discard(response)
            return OriginReply(known, 0, ())
        return self._reply(response)

    def fetch(self, start: int, stop: int) -> OriginReply:
        return self._fetch(f"bytes={start}-{stop - 1}")

    def fetch_whole(self) -> OriginReply:
        return self._fetch(None)

    def _fetch(self, span: str | None) -> OriginReply:
        try:
            response = self._get(self._last, span)
        except _ClientError:
            if self._last is self._first:
                raise
            # The signed link that we were sent to may have expired; the first URL gives another.
            response = self._get(self._first, span)
        self._last = response.target
        return self._reply(response)

    def _reply(self, response: _Response) -> OriginReply:
        span = re.fullmatch(
            r"bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18})", response.headers.get("content-range", "")
        )
        if response.status == 206 and span and not _encoding(response):
            start, last, size = map(int, span.groups())
            if _length(response) in (None, last + 1 - start):
                version = _version(response, size, ranged=True)
                return OriginReply(version, start, self._body(response), response.raw.close)
        if response.status != 200:
            # Part of a compressed body, or of one whose size is not told, is of no use.
            self._discard(response)
            response = self._get(response.target, None)
            if response.status != 200:
                self._discard(response)
                raise SourceUnavailable(f"{self.label} answered {_status_text(response.status)} out of turn.")
        if not _encoding(response):
            version = _version(response, _length(response), ranged=False)
            return OriginReply(version, 0, self._body(response), response.raw.close)
        chunks = self._inflate(self._body(response), _encoding(response))
        return OriginReply(_version(response, None, ranged=False), 0, chunks, response.raw.close)

    def _get(self, target: _Target, span: str | None, known: Version | None = None) -> _Response:
        for _ in range(MAX_REDIRECTS + 1):
            response = self._send(
                target, {**({"range": span} if span else {}), **_conditions(known, target.url)}
            )
            if response.status in (200, 206, 304, 416):
                self.final_url = str(target.url)
                return response
            self._discard(response)
            if response.status not in (301, 302, 303, 307, 308) or "location" not in response.headers:
                raise self._refusal(response)
            target = self._redirected(target, response.headers["location"])
        raise SourceUnavailable(f"{self.label} redirects more than {MAX_REDIRECTS} times.")

    def _send(self, target: _Target, own_headers: dict[str, str]) -> _Response:
        url = target.url
        check_host(self._access, url.raw_host.decode(), _port(url))
        headers = {"host": url.netloc.decode(), "user-agent": "framewire", "accept": "*/*"}
        headers |= target.headers | own_headers | {"accept-encoding": "identity"}
        request = httpcore.Request(
            "GET",
            httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=_port(url), target=url.raw_path),
            headers=[(name.title().encode(), value.encode()) for name, value in headers.items()],
        )
        with self._on_the_wire():
            raw = connections.pool_for(self._access, url).handle_request(request)
        return _Response(target, raw.status, httpx.Headers(raw.headers), raw)

    def _redirected(self, target: _Target, location: str) -> _Target:
        url = _parse(location, base=target.url)
        if url is None:
            raise AccessDenied(f"{self.label} redirects to something that is not an http(s) URL.")
        return _with_userinfo(url, target.headers if shares_headers(str(target.url), str(url)) else {})

    def _refusal(self, response: _Response) -> SourceUnavailable:
        answer = f"{self.label} answered {_status_text(response.status)}."
        if response.status in _TRANSIENT_STATUSES:
            fault = TransientError(answer)
            fault.headers = response.headers
            return fault
        if response.status in (401, 403):
            return _ClientError(f"{answer} Check its credentials, and that it has not expired.")
        return _ClientError(f"{answer} Check the URL.")

    def _body(self, response: _Response) -> Generator[bytes, None, None]:
        chunks, arrived = response.raw.iter_stream(), 0
        while True:
            with self._on_the_wire():
                chunk = next(chunks, None)
            if chunk is None:
                return
            arrived += len(chunk)
            self.count(chunk)
            self._limits.check_source_bytes(arrived)
            yield chunk

    def _discard(self, response: _Response) -> None:
        """Drop a body. A short one is read first, because that keeps the connection."""
        length = 0 if response.status == 304 else _length(response)
        try:
            if length is not None and length <= 4096 and "transfer-encoding" not in response.headers:
                with suppress(TransientError), self._on_the_wire():
                    response.raw.read()
        finally:
            response.raw.close()

    def _inflate(self, chunks: Iterable[bytes], encoding: str) -> Generator[bytes, None, None]:
        """Decompress a block at a time, so that a small body cannot swell past the limits unseen."""
        if encoding not in ("gzip", "x-gzip", "deflate"):
            raise SourceUnavailable(
                f"{self.label} came encoded as {encoding[:40]!r}, unasked. Serve it plain or with gzip."
            )
        inflater = None
        try:
            for chunk in chunks:
                while chunk:
                    if inflater is None or inflater.eof:
                        # Some servers leave the zlib header off "deflate".
                        bare = encoding == "deflate" and chunk[0] & 0x8F != 8
                        inflater = zlib.decompressobj(-15 if bare else 47)
                    yield inflater.decompress(chunk, BLOCK_BYTES)
                    chunk = inflater.unused_data.lstrip(b"\0") if inflater.eof else inflater.unconsumed_tail
            if inflater is not None:
                yield inflater.flush()
        except zlib.error as exc:
            raise SourceUnavailable(f"{self.label} claims to be {encoding} but is not.") from exc
        if inflater is not None and not inflater.eof:
            raise TransientError(f"{self.label} ended in the middle of its compressed body.")

    @contextmanager
    def _on_the_wire(self) -> Iterator[None]:
        token = connections.current_waiter.set(self._waiter)
        try:
            yield
        except _NETWORK_ERRORS as exc:
            self._waiter.check()
            reason = exc.args[0] if exc.args else None
            if isinstance(reason, ssl.SSLCertVerificationError):
                raise SourceUnavailable(
                    f"The certificate of {self.label} was refused: {reason.verify_message}. "
                    "SSL_CERT_FILE can name a private authority."
                ) from reason
            if isinstance(exc, httpcore.ProtocolError):
                # The parser's message quotes what the server sent, which may echo our query.
                raise TransientError(f"{self.label} broke off its answer, or did not speak HTTP.") from None
            detail = getattr(reason, "strerror", None) or reason or type(exc).__name__
            raise TransientError(f"Cannot fetch {self.label}: {detail}.") from exc
        finally:
            connections.current_waiter.reset(token)


class _ClientError(SourceUnavailable):
    """A status that asking again will not change."""


def shares_headers(first: str, other: str) -> bool:
    """Whether headers meant for one URL may go to another: the same origin, or its upgrade to HTTPS."""
    old, new = _parse(first), _parse(other)
    if old is None or new is None:
        return False
    before, after = ((each.scheme, each.host, _port(each)) for each in (old, new))
    return before == after or (before, after) == (("http", new.host, 80), ("https", new.host, 443))


def web_label(text: str) -> str | None:
    """How a URL is named in errors and logs. None if it is no valid http(s) URL."""
    url = _parse(text)
    return None if url is None else _label(url)


def _parse(text: str, base: httpx.URL | None = None) -> httpx.URL | None:
    try:
        url = httpx.URL(text) if base is None else base.join(text)
        valid = url.scheme in ("http", "https") and url.host and 0 < _port(url) < 65536 and url.port != 0
    except (httpx.InvalidURL, ValueError):
        return None
    return url.copy_with(fragment=None) if valid else None


def _port(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _label(url: httpx.URL) -> str:
    path = re.split(r"[?;]", url.raw_path.decode())[0]
    return f"{url.scheme}://{url.netloc.decode()}{path[:200]}"


def _with_userinfo(url: httpx.URL, headers: dict[str, str]) -> _Target:
    if not url.userinfo:
        return _Target(url, headers)
    token = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return _Target(url.copy_with(userinfo=b""), {"authorization": f"Basic {token}", **headers})


def _checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(headers, Mapping | None):
        raise InvalidRequest(f"headers must map names to values, not be a {type(headers).__name__}.")
    checked = {}
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise InvalidRequest("A header's name holds a character that HTTP does not allow.")
        if not isinstance(value, str) or not value.replace("\t", "").isprintable():
            raise InvalidRequest(f"The value of the header {name} must be one line of text.")
        if _RESERVED_HEADERS.fullmatch(name.lower()):
            raise InvalidRequest(f"The header {name} is set by the download itself. Leave it out.")
        checked[name.lower()] = value.strip()
    return checked


def _conditions(known: Version | None, url: httpx.URL) -> dict[str, str]:
    # A validator means nothing to any URL but the one that gave it.
    if known is None or known.link != cache_key(str(url)) or not known.validator.isascii():
        return {}
    if known.etag:
        return {"if-none-match": known.etag}
    # A date alone misses a swap for an older file. One byte of a range shows both date and size.
    return {} if known.ranged else {"if-modified-since": known.modified}


def _version(response: _Response, size: int | None, *, ranged: bool) -> Version:
    url, headers = response.target.url, response.headers
    # A body that only ends with its connection cannot be told from one that was cut.
    has_end = size is not None or "transfer-encoding" in headers or bool(_encoding(response))
    return Version(
        size=size,
        ranged=ranged,
        etag=headers.get("etag", ""),
        modified=headers.get("last-modified", ""),
        place=cache_key(str(url.copy_with(query=None))),
        link=cache_key(str(url)),
        storable=has_end and "no-store" not in headers.get("cache-control", "").lower(),
    )


def _length(response: _Response) -> int | None:
    text = response.headers.get("content-length", "")
    return int(text) if text.isdecimal() and "transfer-encoding" not in response.headers else None


def _encoding(response: _Response) -> str:
    # Uploads to S3 often leave "aws-chunked" or a character set here, on content that is plain.
    names = re.findall(r"[\w-]+", response.headers.get("content-encoding", "").lower())
    return ", ".join(
        name for name in names if name in ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")
    )


def _status_text(status: int) -> str:
    return f"{status} {http.client.responses.get(status, '')}".strip()
