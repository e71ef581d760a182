"""Telling clients apart, so that each can be given its share."""

import ipaddress

from starlette.types import Scope

from framewire.server.settings import Settings


def client_of(scope: Scope, key: str | None, settings: Settings) -> str:
    """A name for whoever sent a request with `key`. Jobs store it, so it never holds the key itself."""
    if key in settings.client_keys:
        return f"key {settings.client_keys.index(key) + 1}"
    # Where no proxy is named, uvicorn still believes any peer on loopback. That is kept for the scheme alone.
    return _named_in(scope) if settings.trusted_proxies else peer_of(scope)


def proxy_networks(settings: Settings) -> list[str]:
    """With each IPv4 network also as a server that listens on `::` sees it."""
    networks = [ipaddress.ip_network(proxy) for proxy in settings.trusted_proxies]
    mapped = [
        f"::ffff:{each.network_address}/{96 + each.prefixlen}" for each in networks if each.version == 4
    ]
    return [*settings.trusted_proxies, *mapped]


def peer_of(scope: Scope) -> str:
    """The client that the connection itself comes from, which may be a proxy."""
    return scope.get("state", {}).get("peer") or _named_in(scope)


def _named_in(scope: Scope) -> str:
    return client_at((scope.get("client") or ("unknown",))[0])


def client_at(host: str) -> str:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host[:100]
    if isinstance(address, ipaddress.IPv4Address):
        return str(address)
    # One subscriber has a whole /64 to choose from.
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
