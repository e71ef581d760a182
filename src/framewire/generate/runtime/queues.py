"""The queues between the model's thread and its consumer: chunks come out, and events go in."""

import reprlib
import secrets
import threading
from collections import deque
from collections.abc import Collection
from typing import Any, Generic, NamedTuple, TypeVar

from framewire._core.cancellation import Cancellation
from framewire._core.checks import Whole
from framewire.errors import Cancelled, InvalidRequest, LimitExceeded
from framewire.generate.protocol import Event
from framewire.generate.request import check_prompt

T = TypeVar("T")

_MOST_WAITING = 256
# A Ctrl-C that reaches another thread does not end the main thread's wait, so long waits are made of these.
WAKE_SECONDS = 0.25


class ChunkQueue(Generic[T]):
    """Carries items from the model's thread to a consumer, and holds the model back until each is taken."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._items: deque[T] = deque()
        self._ended = False
        self._cancellation = Cancellation()
        self._error: BaseException | None = None

    def put(self, item: T, *, wait: bool = True) -> None:
        with self._changed:
            self.check()
            self._items.append(item)
            self._changed.notify_all()
            if wait:
                self._changed.wait_for(lambda: not self._items)
                self.check()

    def end(self, error: BaseException | None = None) -> None:
        """No more will be put. The consumer meets `error` after the items that came before it."""
        with self._changed:
            self._ended, self._error = True, error
            self._changed.notify_all()

    def get(self) -> T | None:
        """The next item, or None at the end."""
        with self._changed:
            while not (self._items or self._ended or self._cancellation.cancelled):
                self._changed.wait(WAKE_SECONDS)
            self.check()
            if self._items:
                self._changed.notify_all()
                return self._items.popleft()
            # An error's traceback holds the model's tensors, so it is not kept here.
            error, self._error = self._error, None
        if error is not None:
            raise error
        return None

    def cancel(self) -> None:
        """No more is wanted. Both sides get `Cancelled` from now on."""
        with self._changed:
            self._cancellation.cancel()
            self._items.clear()
            self._changed.notify_all()

    def check(self) -> None:
        if self._cancellation.cancelled:
            raise Cancelled("The generation was cancelled.")


class EventIds(NamedTuple):
    started: tuple[str | int, ...]
    active: tuple[str | int, ...]
    completed: tuple[str | int, ...]


class EventQueue:
    """Any thread may `post`. The rest is for the model's thread."""

    def __init__(self, kinds: Collection[str]) -> None:
        self._kinds = kinds
        self._lock = threading.Lock()
        self._waiting: list[Event] = []
        self._started: list[Event] = []
        self._chunks_left: list[tuple[str | int, int]] = []

    def post(self, kind: str, payload: Any, id: str | int | None, transition_chunks: int | None) -> Event:
        if not isinstance(kind, str) or kind not in self._kinds:
            known = ", ".join(sorted(self._kinds)) or "none"
            raise InvalidRequest(f"This model takes no {reprlib.repr(kind)} event. Its events are: {known}.")
        if kind == "prompt":
            check_prompt("A prompt event's payload", payload)
        chunks = 0 if transition_chunks is None else Whole(0, 10_000)("transition_chunks", transition_chunks)
        if not isinstance(id, str | int | None):
            raise InvalidRequest(f"An event's id must be text or a whole number, not {reprlib.repr(id)}.")
        id = secrets.token_hex(8) if id is None else id
        event = Event(kind=kind, payload=payload, id=id, transition_chunks=chunks)
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING:
                raise LimitExceeded(f"{_MOST_WAITING} events are waiting for the next chunk. Send fewer.")
            self._waiting.append(event)
        return event

    def collect(self) -> list[Event]:
        with self._lock:
            events, self._waiting = self._waiting, []
        self._started += events
        return events

    def next_chunk(self) -> EventIds:
        started, self._started = self._started, []
        running = [*self._chunks_left, *((event.id, event.transition_chunks) for event in started)]
        self._chunks_left = [(id, left - 1) for id, left in running if left > 1]
        return EventIds(
            started=tuple(event.id for event in started),
            active=tuple(id for id, _ in self._chunks_left),
            completed=tuple(id for id, left in running if left <= 1),
        )
