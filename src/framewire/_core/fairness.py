"""Sharing a bounded amount, and a queue, between clients."""

from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar

# Whom the work is for. The server sets it for each request; a program's own calls are all one client's.
current_client: ContextVar[str] = ContextVar("client", default="")
_REMEMBERED_CLIENTS = 4096


class Shares:
    """How much each client holds. It has no lock of its own.

    A client is held to the limit by all of its own, and by `weight` of what the others hold. So a lone client
    may have the whole limit, the next still finds `1 - weight` of it, and so on; clients that keep asking end
    up with equal shares; and the total stays near `limit / weight`. Nothing has to be taken back.
    """

    def __init__(self, held: Mapping[str, int] | None = None, *, weight: float = 0.75) -> None:
        self.held, self._weight = Counter(held), weight
        self.total = self.held.total()

    def admits(self, client: str, amount: int, limit: int) -> bool:
        if self.total + amount <= limit:
            return True
        # One that was let past the limit must not use up what is left for the others.
        others = sum(min(held, limit) for name, held in self.held.items() if name != client)
        return self.held[client] + amount + int(others * self._weight) <= limit

    def add(self, client: str, amount: int) -> None:
        """A negative amount gives back."""
        self.held[client] += amount
        self.total += amount
        if not self.held[client]:
            del self.held[client]


class Turns:
    """The order in which clients were last served. It has no lock of its own."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}
        self._count = 0

    def last(self, client: str) -> int:
        """The lowest is next."""
        return self._last.get(client, 0)

    def serve(self, client: str) -> None:
        self._count += 1
        self._last.pop(client, None)
        self._last[client] = self._count
        if len(self._last) > _REMEMBERED_CLIENTS:
            del self._last[next(iter(self._last))]
