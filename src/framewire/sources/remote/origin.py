"""What web servers and object stores have in common, and how long we bear with them."""

import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from framewire.errors import SourceUnavailable
from framewire.limits import Deadline

T = TypeVar("T")

# The unit of fetching and caching. Larger blocks would waste more at both ends of each range.
BLOCK_BYTES = 64 << 10
# What the first request asks for. A demuxer reads a little past one block to learn what a file holds.
HEAD_BLOCKS = 2
RETRY_DELAYS = (0.1, 0.3, 0.9)


class PassingFault(SourceUnavailable):
    """A failure that another attempt may not meet."""

    retry_after = 0.0


@dataclass(frozen=True, kw_only=True)
class Version:
    """What tells one state of an object from another. `size` is None until it has all arrived."""

    size: int | None
    ranged: bool
    etag: str = ""
    modified: str = ""
    # Digests of where redirects led: without the query, which signed links keep changing, and with it.
    place: str = ""
    link: str = field(default="", compare=False)
    storable: bool = field(default=True, compare=False)

    @property
    def validator(self) -> str:
        # Mirrors of one object agree on its ETag more often than on its date.
        return self.etag or self.modified

    def continues(self, earlier: "Version") -> bool:
        """Whether nothing says that the content differs from `earlier`."""
        return self.validator == earlier.validator and self.size in (None, earlier.size)


@dataclass
class Reply:
    """Bytes from `start` on. A version that is not `ranged` means the whole object."""

    version: Version
    start: int
    chunks: Iterable[bytes]
    close: Callable[[], None] = lambda: None


class Patience:
    """Ends every wait when the deadline passes or the source is closed."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def check(self) -> None:
        self.deadline.check()
        if self._stopped.is_set():
            raise SourceUnavailable("The source has been closed.")

    def at_most(self, seconds: float) -> float:
        self.check()
        remaining = self.deadline.remaining()
        return seconds if remaining is None else max(0.001, min(seconds, remaining))

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(self.at_most(seconds))
        self.check()

    def call(self, function: Callable[[], T]) -> T:
        """Run something that cannot be interrupted, such as a name look-up, and stop waiting in time."""
        results: list[T] = []
        errors: list[Exception] = []

        def run() -> None:
            try:
                results.append(function())
            except Exception as exc:
                errors.append(exc)

        thread = threading.Thread(target=run, name="framewire-wait", daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(self.at_most(0.1))
        if errors:
            raise errors[0]
        return results[0]

    def retry(self, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        """Repeat `attempt` through passing faults. One that got further than the last is not counted."""
        failures = 0
        while True:
            before = progress()
            try:
                return attempt()
            except PassingFault as fault:
                self.check()
                failures = 0 if progress() > before else failures
                if failures == len(RETRY_DELAYS) or fault.retry_after > self.at_most(30):
                    raise SourceUnavailable(f"{fault} Try again later.") from fault.__cause__
                self.sleep(max(fault.retry_after, RETRY_DELAYS[failures] * random.uniform(0.75, 1.25)))
                failures += 1


class Origin(ABC):
    """One remote object. `identity` is a digest of its URL and of the credentials that reach it."""

    label: str
    identity: str
    bytes_read = 0

    @abstractmethod
    def open(self, known: Version | None) -> Reply:
        """Learn the object's version, with as little of it as can be if `known` may still hold."""

    @abstractmethod
    def fetch(self, start: int, stop: int) -> Reply:
        """Ask for a range. The reply may start earlier, and end earlier or later."""

    def changed(self) -> SourceUnavailable:
        return SourceUnavailable(f"{self.label} changed while it was being read. Ask again.")
