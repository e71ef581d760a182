"""Bounds on what requests may hold, with a share for each client."""

import asyncio
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from starlette.requests import HTTPConnection

from framewire._core.fairness import Shares, current_client
from framewire.server.http.errors import busy
from framewire.server.settings import Settings

# How many bodies of the largest size one client may have in memory at once.
_BODIES_IN_MEMORY = 8
# A body of fewer values is parsed in a few milliseconds at worst.
_FEW_VALUES = 5000
# So that a client's bodies of more take a tenth of the event loop's time.
_REST_PER_SECOND_PARSED = 9


class Quota:
    """An amount that requests take from, and give back when they end. For the event loop's thread."""

    def __init__(self, limit: int, when_full: str) -> None:
        self._limit, self._when_full, self._shares = limit, when_full, Shares()

    @property
    def used(self) -> int:
        return self._shares.total

    def take(self, connection: HTTPConnection, amount: int = 0) -> Callable[[int], None]:
        """Take `amount`, or refuse with 429. Gives a function with which the request can take more."""
        client, held = current_client.get(), 0

        def take_more(more: int) -> None:
            nonlocal held
            self.add(client, more, own=held)
            held += more

        take_more(amount)
        connection.scope["cleanup"].callback(lambda: self.remove(client, held))
        return take_more

    def take_over(self, connection: HTTPConnection, holder: str, amount: int) -> None:
        """Until the request ends, count what `holder` has taken against the request's own client."""
        self.remove(holder, amount)
        connection.scope["cleanup"].callback(self._shares.add, holder, amount)
        self.take(connection, amount)

    def add(self, client: str, amount: int, *, own: int = 0) -> None:
        """`own` is what the same request holds already."""
        # A request that is alone may pass the limit, since it would fare no better later.
        if self.used > own and not self._shares.admits(client, amount, self._limit):
            raise busy(self._when_full)
        self._shares.add(client, amount)

    def remove(self, client: str, amount: int) -> None:
        self._shares.add(client, -amount)


class ParsingPace:
    """Parsing cannot leave the event loop, so each client's bodies of very many values are spaced out."""

    def __init__(self) -> None:
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def wait(self, values: int) -> None:
        """What the caller does before it next awaits is counted as the parsing."""
        if values < _FEW_VALUES:
            return
        turn = self._turns.setdefault(current_client.get(), asyncio.Lock())
        await turn.acquire()
        loop, began = asyncio.get_running_loop(), time.thread_time()

        def rest() -> None:
            loop.call_later((time.thread_time() - began) * _REST_PER_SECOND_PARSED, turn.release)

        loop.call_soon(rest)


class Quotas:
    def __init__(self, settings: Settings) -> None:
        most = settings.max_model_requests
        # Each holds a thread, and often frames, while it waits for its model.
        self.model_requests = Quota(
            most, f"Other requests are using the models, and --max-model-requests allows {most}."
        )
        self.body_bytes = Quota(
            settings.max_json_bytes * _BODIES_IN_MEMORY,
            "Too many large bodies are in memory. Try again, or upload media as a file.",
        )
        self.upload_bytes = Quota(
            settings.max_spooled_bytes or shutil.disk_usage(tempfile.gettempdir()).free // 2,
            "Other uploads fill --max-spooled-bytes. Try again shortly, or send fewer at once.",
        )
        # Frames that have left the Loader, which then does not count them.
        self.frame_bytes = Quota(
            settings.max_held_bytes, "The frames of other requests fill --max-held-bytes. Try again shortly."
        )
        # Connections, uploads and open stored files. The rest is for workers, the store and the upstream.
        self.descriptors = Quota(
            resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2,
            "Too many connections and files are open. Close some, or raise the server's ulimit -n.",
        )
        self.parsing = ParsingPace()


def quotas_of(connection: HTTPConnection) -> Quotas:
    quotas: Quotas = connection.app.state.quotas
    return quotas
