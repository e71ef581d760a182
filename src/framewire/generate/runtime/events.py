"""Events on their way to a running generator, and which chunks each one shapes."""

import reprlib
import secrets
import threading
from collections.abc import Collection
from typing import Any, NamedTuple

from framewire._core.checks import Whole
from framewire.errors import InvalidRequest, LimitExceeded
from framewire.generate.protocol import Event
from framewire.generate.request import check_prompt

_MOST_WAITING = 256


class EventIds(NamedTuple):
    started: tuple[str | int, ...]
    active: tuple[str | int, ...]
    completed: tuple[str | int, ...]


class Inbox:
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
