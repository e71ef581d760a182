"""Joining a Ray cluster that is already running, and where on it decoding goes."""

import logging
import re
import signal
import socket
import threading
from typing import Any, NamedTuple

from framewire._core.extras import import_extra
from framewire._core.logs import get_logger
from framewire.errors import InvalidRequest, SourceUnavailable

# If any node declares this resource, decoding stays on the nodes that do.
RESOURCE = "framewire"
_CONNECT_SECONDS = 5.0
_joining = threading.Lock()

log = get_logger("framewire.workers")


class WorkerPlacement(NamedTuple):
    """How many workers to run, and the custom resources that each asks of Ray."""

    workers: int
    resources: dict[str, float]


def check_address(address: object) -> None:
    # Ray takes some other words, and the empty string, as an order to start a cluster of its own.
    if address != "auto" and _host_and_port(address) is None:
        raise InvalidRequest(f'The address of a Ray cluster is HOST:PORT or "auto", not {address!r}.')


def join(address: str) -> Any:
    """The `ray` module, connected. A process has one connection, which lasts until it exits."""
    check_address(address)
    ray = import_extra("ray", extra="ray")
    with _joining:
        if not ray.is_initialized():
            _connect(ray, address)
        elif address != "auto":
            current = ray.get_runtime_context().gcs_address
            if not _is_same_cluster(address, current):
                raise InvalidRequest(
                    f"This process is connected to the Ray cluster at {current}, and cannot also join "
                    f'{address}. Pass "auto" to use the first.'
                )
    return ray


def place(ray: Any, workers: int | None, threads: int) -> WorkerPlacement:
    """By default, as many workers of `threads` CPUs each as the decoding nodes hold."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    chosen = [node for node in nodes if RESOURCE in node]
    slots = sum(int(min(node.get("CPU", 0) // threads, node.get(RESOURCE, 1e9))) for node in chosen or nodes)
    if not slots:
        # Ray would wait silently. It is no error, since a node may yet join.
        log.warning("No decoding node of the Ray cluster has %d CPU(s). Waiting for one that does.", threads)
    return WorkerPlacement(workers or max(1, slots), {RESOURCE: 1} if chosen else {})


def _connect(ray: Any, address: str) -> None:
    advice = "Start one with `ray start`, and make this machine one of its nodes."
    if server := _host_and_port(address):
        # Ray itself would keep trying for minutes.
        try:
            socket.create_connection(server, _CONNECT_SECONDS).close()
        except OSError as exc:
            reason = exc.strerror or "no answer"
            raise SourceUnavailable(f"There is no Ray cluster at {address} ({reason}). {advice}") from exc
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, logging_level=logging.WARNING, log_to_driver=False)
    except Exception as exc:
        raise SourceUnavailable(f"Could not join the Ray cluster at {address}: {exc} {advice}") from exc
    finally:
        # Ray's own handler would replace that of a server which drains its requests.
        if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _host_and_port(address: object) -> tuple[str, int] | None:
    match = isinstance(address, str) and re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", address)
    return (match[1].strip("[]"), int(match[2])) if match and int(match[2]) < 1 << 16 else None


def _is_same_cluster(asked: str, current: str) -> bool:
    first, second = _host_and_port(asked), _host_and_port(current)
    if first is None or second is None or first[1] != second[1]:
        return False
    try:
        found = {str(entry[4][0]) for entry in socket.getaddrinfo(*first)}
    except OSError:
        return False
    # Ray reports a head node on this machine by its outward address.
    return second[0] in found or not found.isdisjoint({"127.0.0.1", "::1"})
