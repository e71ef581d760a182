"""Moving arrays between processes with NIXL, in a way that `dynamo.nixl_connect` can be either side of.

Over TCP a peer can reach an address even after it has been deregistered, and crashes its owner if the memory
has been freed. So a buffer whose transfer was never seen to end is not freed alone. Its agent is retired: new
work goes to a new one, and the old one closes, with all its connections, once its other work is over.
"""

import asyncio
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from framewire._core.checks import Positive, checked
from framewire.errors import DeadlineExceeded, FramewireError, InvalidRequest, TransferFailed
from framewire.integrations.dynamo.nixl_agent import Agent
from framewire.integrations.dynamo.nixl_metadata import Metadata, Operation, Region

_POLL_SECONDS = 0.001
_SLOWEST_POLL_SECONDS = 0.02


class Offer:
    """Made by a `NixlLink`: a buffer that a peer may read or write once. Send it `metadata`."""

    def __init__(self, agent: Agent, metadata: Metadata, seconds: float) -> None:
        self.metadata = metadata.to_json()
        self._agent, self._region = agent, metadata.region
        self._expires_at = time.monotonic() + seconds
        self._over = asyncio.Event()
        self._error: FramewireError | None = None

    async def wait(self) -> None:
        """Return once the peer has finished, or raise `DeadlineExceeded` when the offer expires."""
        await self._over.wait()
        if self._error is not None:
            raise self._error


class NixlLink:
    """One end of transfers, for one event loop. Buffers are contiguous numpy arrays or torch tensors.

    A transfer or an offer that takes longer than `timeout_seconds` fails, and the link lets go of its buffer
    within twice that time, whatever has become of the peer.
    """

    def __init__(self, *, timeout_seconds: float = 30.0) -> None:
        self.timeout_seconds = checked("timeout_seconds", timeout_seconds, Positive)
        self._current: Agent | None = None
        self._agents: set[Agent] = set()
        self._offers: dict[bytes, Offer] = {}
        self._opening = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def held_bytes(self) -> int:
        """The size of the buffers that the link is keeping alive."""
        return sum(agent.held_bytes for agent in self._agents)

    async def offer_readable(self, buffer: Any) -> Offer:
        """Let a peer read `buffer` once. Send it the offer's `metadata`, and `wait` until it has."""
        return await self._offer(buffer, Operation.READ)

    async def offer_writable(self, buffer: Any) -> Offer:
        """Unless the offer's `wait` has returned, a late peer may still write: do not reuse the buffer."""
        return await self._offer(buffer, Operation.WRITE)

    async def read(self, metadata: Mapping[str, Any], into: Any) -> None:
        """Fill `into` from a peer's readable offer of the same size."""
        await self._transfer(into, Metadata.from_json(metadata, Operation.READ))

    async def write(self, buffer: Any, metadata: Mapping[str, Any]) -> None:
        """Fill a peer's writable offer of the same size from `buffer`."""
        await self._transfer(buffer, Metadata.from_json(metadata, Operation.WRITE))

    async def aclose(self) -> None:
        """Fail what is unfinished, and let go of every buffer."""
        self._closed, self._current = True, None
        for key in list(self._offers):
            self._end_offer(key, TransferFailed("The link was closed before the peer had used the offer."))
        while any(agent.users for agent in self._agents):
            await asyncio.sleep(_POLL_SECONDS)
        self._close_retired()

    async def __aenter__(self) -> Self:
        await self._agent()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def _agent(self) -> Agent:
        async with self._opening:
            if self._current is None and not self._closed:
                with _translating("NIXL could not start"):
                    self._current = await asyncio.to_thread(Agent)
                self._agents.add(self._current)
        if self._closed or self._current is None:
            await self.aclose()
            raise InvalidRequest("The link has been closed.")
        return self._current

    async def _offer(self, buffer: Any, operation: Operation) -> Offer:
        region = Region.of(buffer, writable=operation is Operation.WRITE)
        agent, key = await self._agent(), str(uuid.uuid4())
        with _translating("The buffer could not be offered"):
            agent.register(buffer, region)
            metadata = Metadata(operation, region, agent.describe(region), key)
        offer = self._offers[key.encode()] = Offer(agent, metadata, self.timeout_seconds)
        agent.users += 1
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch_offers())
        return offer

    async def _watch_offers(self) -> None:
        while self._offers:
            now = time.monotonic()
            for agent in list(self._agents):
                with suppress(TransferFailed), _translating("No notification could be read"):
                    for key in agent.notifications() & self._offers.keys():
                        self._end_offer(key, None)
            for key in [key for key, offer in self._offers.items() if offer._expires_at <= now]:
                self._end_offer(key, self._timeout_error("The peer did not use the buffer"))
            newest = next(reversed(self._offers.values()), None)
            await asyncio.sleep(_pause(now + self.timeout_seconds - newest._expires_at) if newest else 0)

    def _end_offer(self, key: bytes, error: FramewireError | None) -> None:
        offer = self._offers.pop(key)
        offer._error = error
        offer._over.set()
        self._finish(offer._agent, offer._region, has_ended=error is None)

    async def _transfer(self, buffer: Any, theirs: Metadata) -> None:
        region = Region.of(buffer, writable=theirs.operation is Operation.READ)
        if region.size != theirs.region.size:
            raise InvalidRequest(
                f"The peer's buffer has {theirs.region.size:,} bytes and this one has {region.size:,}. "
                "They must be the same size."
            )
        agent = await self._agent()
        with _translating("The transfer failed"):
            agent.register(buffer, region)
            agent.users += 1
            peer = handle = None
            state = "NEW"
            try:
                peer = agent.add_peer(theirs.agent)
                ends = [agent.api.get_xfer_descs([r.span], r.memory_type) for r in (region, theirs.region)]
                handle = agent.api.initialize_xfer(theirs.operation.name, *ends, peer, theirs.key.encode())
                state = "PROC"
                await self._complete(agent, handle)
                state = "DONE"
            finally:
                with suppress(TransferFailed), _translating("The peer has gone"):
                    if handle is not None:
                        handle.release()
                    if peer is not None:
                        agent.remove_peer(peer)
                if handle is not None:
                    # A traceback may keep the handle, which must not keep a retired agent open.
                    handle._agent, handle._released = None, True
                self._finish(agent, region, has_ended=state != "PROC")

    async def _complete(self, agent: Agent, handle: Any) -> None:
        began = time.monotonic()
        state = agent.api.transfer(handle)
        while state == "PROC" and not self._closed:
            waited = time.monotonic() - began
            if waited > self.timeout_seconds:
                raise self._timeout_error("The peer did not complete the transfer")
            await asyncio.sleep(_pause(waited))
            state = agent.api.check_xfer_state(handle)
        if state != "DONE":
            raise TransferFailed(f"The transfer failed: the {'link' if self._closed else 'peer'} has closed.")

    def _finish(self, agent: Agent, region: Region, *, has_ended: bool) -> None:
        agent.users -= 1
        if has_ended:
            agent.release(region)
        elif agent is self._current:
            self._current = None
        self._close_retired()

    def _close_retired(self) -> None:
        for agent in [agent for agent in self._agents if agent is not self._current and not agent.users]:
            self._agents.remove(agent)
            agent.close()

    def _timeout_error(self, what: str) -> DeadlineExceeded:
        return DeadlineExceeded(f"{what} within {self.timeout_seconds:g} s. It may have died.")


async def drain(link: NixlLink) -> None:
    """Wait until every offer has been used or has expired."""
    while link._offers:
        await asyncio.sleep(_SLOWEST_POLL_SECONDS)


def _pause(waited: float) -> float:
    """Polling adds at most about a fiftieth to a long wait."""
    return min(max(_POLL_SECONDS, waited / 50), _SLOWEST_POLL_SECONDS)


@contextmanager
def _translating(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as exc:
        # NIXL's errors have no base class of their own.
        if not type(exc).__name__.startswith("nixl"):
            raise
        raise TransferFailed(f"{what}: {exc}.") from None
