"""One NIXL agent, and the memory that its peers may touch."""

import uuid
from collections import Counter
from dataclasses import dataclass
from typing import Any

from framewire._core.extras import import_extra
from framewire.integrations.dynamo.nixl_metadata import Region

# The progress thread sleeps until there is traffic, or for this long.
_IDLE_MICROSECONDS = 100_000


@dataclass(eq=False)
class _Registration:
    handle: Any
    # Keeps the memory alive.
    buffer: Any
    users: int = 0


class Agent:
    """Not for use from several threads at once."""

    def __init__(self) -> None:
        nixl = import_extra("nixl", extra="nixl")
        name = f"framewire-{uuid.uuid4().hex}"
        self.api = nixl.nixl_agent(name, nixl.nixl_agent_config(backends=[], enable_prog_thread=False))
        # The wrapper always asks for a progress thread that spins, which takes a core from decoding.
        config = nixl.nixlAgentConfig()
        config.useProgThread, config.pthrDelay = True, _IDLE_MICROSECONDS
        self.api.agent = nixl.nixlAgent(name, config)
        self.api.create_backend("UCX")
        # Transfers and offers that are under way.
        self.users = 0
        self._registered: dict[Region, _Registration] = {}
        self._peers: Counter[bytes | str] = Counter()

    @property
    def held_bytes(self) -> int:
        return sum(region.size for region in self._registered)

    def register(self, buffer: Any, region: Region) -> None:
        if region not in self._registered:
            handle = self.api.register_memory([(*region.span, "")], region.memory_type)
            self._registered[region] = _Registration(handle, buffer)
        self._registered[region].users += 1

    def release(self, region: Region) -> None:
        self._registered[region].users -= 1
        if not self._registered[region].users:
            self.api.deregister_memory(self._registered[region].handle)
            del self._registered[region]

    def describe(self, region: Region) -> bytes:
        """How to reach this one region. A peer must not learn of the others."""
        return bytes(self.api.get_partial_agent_metadata(self._registered[region].handle, inc_conn_info=True))

    def add_peer(self, metadata: bytes) -> bytes | str:
        peer: bytes | str = self.api.add_remote_agent(metadata)
        self._peers[peer] += 1
        return peer

    def remove_peer(self, peer: bytes | str) -> None:
        # What we know of its memory goes stale as soon as it reuses an address.
        self._peers[peer] -= 1
        if not self._peers[peer]:
            del self._peers[peer]
            if self.api.check_remote_metadata(peer):
                self.api.remove_remote_agent(peer)

    def notifications(self) -> set[bytes]:
        return {message for messages in self.api.get_new_notifs().values() for message in messages}

    def close(self) -> None:
        # In this order: only once the connections are gone can no peer touch the memory.
        if self.api is not None:
            self.api.agent = self.api = None
        self._registered.clear()
