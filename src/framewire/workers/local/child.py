"""A worker process. Its main thread runs one call at a time, and another listens to the parent.

From the parent: ("work", cwd, others_busy) and then the call; ("others", n); ("stop",); ("answer", n, value);
("room", items). To the parent: ("ready",); ("accepted",); ("progress", args); ("cache", n, method, args);
("item", value); and last ("result", value) or ("error", exception).
"""

import ctypes
import itertools
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

from framewire._core import cpus
from framewire._core.cancellation import Cancellation
from framewire.errors import FramewireError, LimitExceeded, SourceUnavailable
from framewire.sources.cache.cache import cache_over
from framewire.sources.cache.store import CacheStore
from framewire.workers.batches import AHEAD
from framewire.workers.transport.channel import Disconnected, PackedMessage, SocketChannel, pack

_PR_SET_PDEATHSIG = 1


def main(descriptor: int) -> NoReturn:
    _end_with_parent()
    with suppress(OSError):
        # When the machine runs out of memory, the kernel should take a worker and spare the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(descriptor, False)
    channel = SocketChannel(socket.socket(fileno=descriptor))
    jobs: queue.SimpleQueue[tuple[_RunningCall, str | None, PackedMessage]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(channel, jobs), daemon=True).start()
    with suppress(Disconnected):
        channel.send(pack(("ready",)))
        while True:
            _serve(*jobs.get())
    os._exit(0)


def _end_with_parent() -> None:
    """Have the kernel kill us with the parent, since a worker that hangs cannot notice for itself.

    If the parent has gone already, or on another system, the end of the socket tells us.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _listen(
    channel: SocketChannel, jobs: "queue.SimpleQueue[tuple[_RunningCall, str | None, PackedMessage]]"
) -> NoReturn:
    line = _RunningCall(channel)
    others = ExitStack()
    try:
        while True:
            kind, *facts = channel.receive().unpack()
            if kind in ("work", "others"):
                # Calls in other workers take their share of the CPUs just as calls in this process would.
                others.close()
                for _ in range(facts[-1]):
                    others.enter_context(cpus.working())
            if kind == "work":
                line = _RunningCall(channel)
                line.tell("accepted")
                jobs.put((line, facts[0], channel.receive()))
            elif kind == "stop":
                line.cancellation.cancel()
                line.allow(-1)
            elif kind == "room":
                line.allow(*facts)
            elif kind == "answer":
                line.answer(*facts)
    except Disconnected:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _serve(line: "_RunningCall", folder: str | None, call: PackedMessage) -> None:
    try:
        if folder is not None:
            with suppress(OSError):
                os.chdir(folder)
        function, args, keywords, cache_capacity, reports_progress, streams = call.unpack()
        if cache_capacity is not None:
            keywords["cache"] = cache_over(_ParentStore(line, cache_capacity))
        if reports_progress:
            keywords["progress"] = lambda *counts: line.tell("progress", counts)
        with line.cancellation.in_force():
            result = function(*args, **keywords)
            outcome = pack(("result", line.stream(result) if streams else result))
    except Exception as exc:
        outcome = pack(("error", _portable(exc)))
    finally:
        # An error's traceback may keep the arguments alive until the collector next runs.
        for descriptor in call.descriptors:
            descriptor.close()
    line.finish(outcome)


def _portable(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return LimitExceeded("The worker ran out of memory. Ask for fewer or smaller frames.")
    if not isinstance(error, FramewireError):
        error.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)).rstrip())
    return error


class _RunningCall:
    """One call's use of the channel. Threads that outlive the call find it dead."""

    _numbers = itertools.count()

    def __init__(self, channel: SocketChannel) -> None:
        self.cancellation = Cancellation()
        self._channel = channel
        self._sending = threading.Lock()
        self._answered = threading.Condition()
        self._answers: dict[int, Any] = {}
        self._finished = False
        self._allowed = AHEAD

    def tell(self, *message: object) -> None:
        with self._sending:
            if not self._finished:
                self._channel.send(pack(message))

    def ask_cache(self, method: str, *args: object) -> Any:
        number = next(self._numbers)
        self.tell("cache", number, method, args)
        with self._answered:
            self._answered.wait_for(lambda: number in self._answers or self._finished)
            if self._finished:
                raise SourceUnavailable("The request is over.")
            return self._answers.pop(number)

    def answer(self, number: int, value: object) -> None:
        with self._answered:
            self._answers[number] = value
            self._answered.notify_all()

    def allow(self, items: int) -> None:
        """How many items may be sent in all. A negative number ends the stream."""
        with self._answered:
            self._allowed = items
            self._answered.notify_all()

    def stream(self, items: Iterable[object]) -> int:
        sent = 0
        for item in items:
            with self._answered:
                while self._allowed == sent:
                    self._answered.wait()
                if self._allowed < 0:
                    break
            self.tell("item", item)
            sent += 1
        return sent

    def finish(self, outcome: PackedMessage) -> None:
        with self._sending:
            with self._answered:
                self._finished = True
                self._answered.notify_all()
            self._channel.send(outcome)


class _ParentStore(CacheStore):
    """The cache stays in the parent, so that all workers share it and it survives each of them."""

    def __init__(self, line: _RunningCall, capacity: int) -> None:
        super().__init__(0)
        self._line = line
        self.capacity = capacity

    def get(self, key: str, tally: bool = True) -> bytes | None:
        data: bytes | None = self._line.ask_cache("get", key, tally)
        return data

    def put(self, key: str, data: bytes, tally: bool = True) -> None:
        self._line.tell("cache", None, "put", (key, data, tally))

    def claim(self, keys: Sequence[str], owner: str) -> int:
        return int(self._line.ask_cache("claim", keys, owner))

    def release(self, owner: str) -> None:
        self._line.tell("cache", None, "release", (owner,))
