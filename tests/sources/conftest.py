import ipaddress
import os
import socket

import pytest

from framewire.sources.remote import connections as network
from tests.support.http import FileServer


@pytest.fixture
def names():
    """The stub resolver's table. Every address in it is a loopback address."""
    return {}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, names):
    """Whatever the code under test does, no name is looked up and no other address is dialled."""

    def resolve(host, port):
        if host in names:
            return names[host]() if callable(names[host]) else names[host]
        try:
            return [str(ipaddress.ip_address(host))]
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name") from None

    def dial(address, port, timeout, dial=network.dial):
        assert ipaddress.ip_address(address).is_loopback
        return dial(address, port, timeout)

    monkeypatch.setattr(network, "resolve", resolve)
    monkeypatch.setattr(network, "dial", dial)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with FileServer() as running:
        yield running


@pytest.fixture
def other_server():
    with FileServer() as running:
        yield running
