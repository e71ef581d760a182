"""What a supervisor and its worker tell each other, whether the worker is a process or a Ray actor."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from framewire.sources.cache.cache import Cache, store_of
from framewire.workers.pool import WorkItem


class RemoteCall(NamedTuple):
    """A work item without the two keywords that cannot leave the caller's process: `cache` and `progress`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    cache_capacity: int | None
    cache_memory: int
    reports_progress: bool
    streams: bool
    is_live: bool

    @classmethod
    def of(cls, work: WorkItem) -> Self:
        keywords = dict(work.keywords)
        cache = keywords.pop("cache") if isinstance(keywords.get("cache"), Cache) else None
        progress = keywords.pop("progress") if callable(keywords.get("progress")) else None
        capacity, memory = (None, 0) if cache is None else (store_of(cache).capacity, cache.max_bytes)
        reports, streams = progress is not None, work.batches is not None
        return cls(work.function, work.args, keywords, capacity, memory, reports, streams, work.is_live)


class WorkerSignal(enum.Enum):
    READY = "The process has started."
    ACCEPTED = "The process has the call."
    IMPORTING = "The process imports what the call needs, before it opens the source, and cannot stop."
    IMPORTED = "The process can stop again."
    STOP = "Nobody wants the call's result any more."
    CACHE_HIT = "The call has found an open reader in the worker."
    FILE_UNSEEN = "The actor's machine does not have the file that the call names."


# To a worker process.


class StartCall(NamedTuple):
    """The `RemoteCall` follows separately, so that a failure to unpickle it is that call's own."""

    folder: str | None
    others_busy: int


class OthersBusy(NamedTuple):
    workers: int


class SendUpTo(NamedTuple):
    items: int


class CacheReply(NamedTuple):
    number: int
    value: Any


# From a worker process to the parent's cache. Those with a `number` get a `CacheReply` with the same one.


class CacheGet(NamedTuple):
    number: int
    key: str
    tally: bool


class CachePut(NamedTuple):
    key: str
    data: bytes
    tally: bool


class CacheClaim(NamedTuple):
    number: int
    keys: Sequence[str]
    owner: str


class CacheRelease(NamedTuple):
    owner: str


# From a worker process.


class NetworkWait(NamedTuple):
    """A thread of the call has begun (1) or ended (-1) a wait for a download."""

    change: int


# From any worker. A call ends with `Returned` or `Raised`.


class Progressed(NamedTuple):
    counts: tuple[Any, ...]


class Yielded(NamedTuple):
    item: Any


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    error: BaseException
