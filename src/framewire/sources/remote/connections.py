"""Pooled connections that obey the access policy and the deadline."""

import atexit
import logging
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import httpcore
import httpx

from framewire._core.proxies import proxy_for
from framewire.errors import AccessDenied, SourceUnavailable
from framewire.sources.access import ANY, Access, allows_address
from framewire.sources.remote.waiting import Waiter

CONNECT_SECONDS = 10.0
STALL_SECONDS = 30.0
_MAX_POOLS = 16

# A pooled connection serves many requests, each with a deadline of its own.
current_waiter: ContextVar[Waiter] = ContextVar("waiter")

# At DEBUG, httpcore logs every response header, and a redirect's may hold a signed link.
logging.getLogger("httpcore.http11").addFilter(lambda record: current_waiter.get(None) is None)


def resolve(host: str, port: int) -> list[str]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def dial(address: str, port: int, timeout: float) -> httpcore.NetworkStream:
    return httpcore.SyncBackend().connect_tcp(address, port, timeout)


class _GuardedBackend(httpcore.NetworkBackend):
    """Looks a name up once and connects to the very address that was checked, so DNS cannot swap it."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        waiter = current_waiter.get()
        try:
            found = waiter.call(lambda: resolve(host, port))
        except (OSError, UnicodeError) as exc:
            if getattr(exc, "errno", None) == socket.EAI_AGAIN:
                raise httpcore.ConnectError("the name could not be looked up") from exc
            raise SourceUnavailable(f"There is no host called {host}. Check the URL.") from exc
        addresses = [address for address in found if allows_address(self._access, address, port)]
        if not addresses:
            raise AccessDenied(
                f"{host} is not at a public address. Use a public host, or allow its address "
                "in allow_hosts or allow_networks."
            )
        for address in addresses[:-1]:
            try:
                # Briefly, since a host often lists an IPv6 address that cannot be reached from here.
                return _WaitingStream(dial(address, port, waiter.at_most(CONNECT_SECONDS / 5)))
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return _WaitingStream(dial(addresses[-1], port, waiter.at_most(CONNECT_SECONDS)))


class _WaitingStream(httpcore.NetworkStream):
    """A timeout on each read would let a server drip bytes for ever. This one watches the total."""

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        gives_up_at = time.monotonic() + STALL_SECONDS
        while True:
            try:
                return self._stream.read(max_bytes, current_waiter.get().at_most(0.1))
            except httpcore.ReadTimeout:
                if time.monotonic() > gives_up_at:
                    raise

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, current_waiter.get().at_most(STALL_SECONDS))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        wait = current_waiter.get().at_most(CONNECT_SECONDS)
        return _WaitingStream(self._stream.start_tls(ssl_context, server_hostname, wait))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


_pools: dict[object, httpcore.ConnectionPool] = {}
_pools_lock = threading.Lock()


def pool_for(access: Access, url: httpx.URL) -> httpcore.ConnectionPool:
    """One pool for each policy, so that a connection made under a loose one never serves a strict one."""
    # A proxy picks the address itself, so it is used only where every address is allowed.
    proxy = proxy_for(url) if ANY in access.allow_networks else None
    trust = (os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    context = _tls_context(*trust) if url.scheme == "https" else None
    key = (access.allow_hosts, access.allow_networks, proxy, context)
    with _pools_lock:
        pool = _pools.pop(key, None) or httpcore.ConnectionPool(
            ssl_context=context,
            proxy=None if proxy is None else _as_proxy(proxy),
            max_connections=None,
            max_keepalive_connections=64,
            keepalive_expiry=30,
            network_backend=_GuardedBackend(access),
        )
        _pools[key] = pool
        if len(_pools) > _MAX_POOLS:
            for connection in _pools.pop(next(iter(_pools))).connections:
                if connection.is_idle():
                    connection.close()
        return pool


def _as_proxy(text: str) -> httpcore.Proxy:
    if not text.lower().startswith(("http://", "https://")):
        raise SourceUnavailable(
            "The proxy that the environment names is not an http(s) proxy. Name one, or none."
        )
    proxy = httpx.Proxy(text)
    return httpcore.Proxy(str(proxy.url), auth=proxy.raw_auth)


@lru_cache(maxsize=4)
def _tls_context(*trust: str | None) -> ssl.SSLContext:
    """Loading the root certificates is slow, so it is done once for each setting of their variables."""
    return httpx.create_ssl_context()


@atexit.register
def _close_pools() -> None:
    # Otherwise each idle connection is a ResourceWarning in a program that shows those.
    for pool in list(_pools.values()):
        pool.close()


def _after_fork() -> None:
    # The parent goes on using these sockets.
    global _pools_lock
    _pools_lock = threading.Lock()
    _pools.clear()


os.register_at_fork(after_in_child=_after_fork)
