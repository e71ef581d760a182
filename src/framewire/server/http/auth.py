"""Who may use the server: the API key, other origins' pages, and names that are not the server's own."""

import base64
import hmac
import ipaddress
import socket

from starlette.datastructures import Headers, QueryParams
from starlette.types import Scope

from framewire.server.http.errors import ApiError
from framewire.server.settings import Settings


def check_caller(scope: Scope, settings: Settings) -> str | None:
    """Gives the key that the caller brought, if the server has any."""
    headers = Headers(scope=scope)
    _check_origin(scope, headers, settings)
    if not settings.keys:
        _check_host(headers, settings)
        return None
    given = _key(scope, headers)
    for key in settings.keys:
        if hmac.compare_digest(given, key.encode()):
            return key
    raise ApiError(401, "invalid_api_key", "Send the server's API key as 'Authorization: Bearer KEY'.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _key(scope: Scope, headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scope["type"] == "websocket" and (given := QueryParams(scope["query_string"]).get("api_key")):
        # A page cannot set a socket's headers.
        return given.encode()
    if scheme.lower() == "basic":
        # This is how a browser gets at the page itself. The user name is ignored.
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""


def _check_origin(scope: Scope, headers: Headers, settings: Settings) -> None:
    """CORS only hides answers from a page. Its form posts and sockets would still be acted on."""
    origin, site = headers.get("origin", "").lower(), headers.get("sec-fetch-site")
    if site == "same-origin" or {"*", origin} & set(settings.allow_origins):
        return
    if origin:
        foreign = origin.partition("://")[2] != headers.get("host", "").lower()
    else:
        # An <img> or <video> names no origin. Following a link to the server is harmless.
        origin = "/".join(headers.get("referer", "").lower().split("/")[:3])
        follows_link = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        foreign = site in ("cross-site", "same-site") and not (
            follows_link or origin in settings.allow_origins
        )
    if foreign:
        raise ApiError(
            403,
            "origin_not_allowed",
            f"Pages from {origin or 'other origins'} may not use this server. See --allow-origins.",
        )


def _check_host(headers: Headers, settings: Settings) -> None:
    """Against DNS rebinding: a page whose name points here is of the same origin, but has no key."""
    from_browser = "origin" in headers or headers.get("user-agent", "").startswith("Mozilla")
    if not (from_browser or is_loopback(settings.host)):
        return
    host = headers.get("host", "localhost").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    known = {"localhost", socket.gethostname(), settings.host, *settings.server_names}
    if {"*", name} & {each.lower() for each in known} or name.endswith(".localhost"):
        return
    try:
        ipaddress.ip_address(name)
    except ValueError:
        raise ApiError(
            403,
            "host_not_allowed",
            f"This server is not known as {name!r}. Start it with that in --server-names, or with --api-key.",
        ) from None
