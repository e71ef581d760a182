"""A worker process. Its main thread runs one call at a time, and another listens to the parent."""

import ctypes
import importlib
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
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn, cast

from framewire._core import cpus
from framewire._core.cancellation import Cancellation
from framewire.errors import FramewireError, LimitExceeded, SourceUnavailable, shortage_of
from framewire.presets.processors.preset import ProcessorPreset
from framewire.sources.cache.cache import CacheStore, cache_over
from framewire.sources.cache.readers import ReaderStore
from framewire.sources.remote.waiting import wait_listeners
from framewire.workers import messages
from framewire.workers.transport.channel import Disconnected, PackedMessage, SocketChannel, pack

_PR_SET_PDEATHSIG = 1
# Every worker may spend this, beside the cache itself.
_MAX_READER_BYTES = 128 << 20
_Calls = queue.SimpleQueue[tuple["_RunningCall", str | None, PackedMessage]]
_warm_presets: set[str] = set()


def main(descriptor: int, modules: Iterable[str]) -> NoReturn:
    _end_with_parent()
    with suppress(OSError):
        # When the machine runs out of memory, the kernel should take a worker and spare the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(descriptor, False)
    channel = SocketChannel(socket.socket(fileno=descriptor))
    calls = _Calls()
    threading.Thread(target=_listen, args=(channel, calls), daemon=True).start()
    for module in modules:
        importlib.import_module(module)
    with suppress(Disconnected):
        channel.send(pack(messages.WorkerSignal.READY))
        while True:
            _serve(*calls.get())
    os._exit(0)


def _end_with_parent() -> None:
    """Have the kernel kill us with the parent, since a worker that hangs cannot notice for itself.

    If the parent has gone already, or on another system, the end of the socket tells us.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _listen(channel: SocketChannel, calls: _Calls) -> NoReturn:
    running = _RunningCall(channel)
    others = ExitStack()
    try:
        while True:
            match message := channel.receive().unpack():
                case messages.StartCall(folder, others_busy):
                    _share_cpus(others, others_busy)
                    running = _RunningCall(channel)
                    running.send(messages.WorkerSignal.ACCEPTED)
                    calls.put((running, folder, channel.receive()))
                case messages.OthersBusy(workers):
                    _share_cpus(others, workers)
                case _:
                    running.receive(message)
    except Disconnected:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _share_cpus(others: ExitStack, count: int) -> None:
    """Calls in other workers take their share of the CPUs just as calls in this process would."""
    others.close()
    for _ in range(count):
        others.enter_context(cpus.working())


def _serve(running: "_RunningCall", folder: str | None, packed: PackedMessage) -> None:
    try:
        if folder is not None:
            with suppress(OSError):
                os.chdir(folder)
        call: messages.RemoteCall = packed.unpack()
        if call.cache_capacity is not None:
            call.keywords["cache"] = cache_over(_ParentStore(running, call.cache_capacity, call.cache_memory))
        if call.reports_progress:
            call.keywords["progress"] = lambda *counts: running.send(messages.Progressed(counts))
        wait_listeners[:] = [lambda change: running.send(messages.NetworkWait(change))]
        _warm_up(running, call.keywords.get("preset"))
        with running.cancellation.in_force():
            result = call.function(*call.args, **call.keywords)
            if call.streams:
                # Closed here, since its threads may be reading a descriptor that is closed below.
                with closing(result) if call.is_live else nullcontext():
                    running.stream(result, is_live=call.is_live)
            outcome = pack(messages.Returned(None if call.streams else result))
    except Exception as exc:
        outcome = pack(messages.Raised(_portable(exc)))
    finally:
        # An error's traceback may keep the arguments alive until the collector next runs.
        for descriptor in packed.descriptors:
            descriptor.close()
    running.finish(outcome)


def _warm_up(running: "_RunningCall", preset: object) -> None:
    if isinstance(preset, ProcessorPreset) and preset.key not in _warm_presets:
        running.send(messages.WorkerSignal.IMPORTING)
        preset.warm_up()
        _warm_presets.add(preset.key)
        running.send(messages.WorkerSignal.IMPORTED)


def _portable(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return LimitExceeded("The worker ran out of memory. Ask for fewer or smaller frames.")
    if shortage := shortage_of(error):
        # Its causes do not survive pickling.
        vars(error)["shortage"] = shortage
    if not isinstance(error, FramewireError):
        error.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)).rstrip())
    return error


class _RunningCall:
    """One call's use of the channel. Threads that outlive the call can send nothing more."""

    def __init__(self, channel: SocketChannel) -> None:
        self.cancellation = Cancellation()
        self._channel = channel
        self._sending = threading.Lock()
        self._changed = threading.Condition()
        self._replies: dict[int, Any] = {}
        self._finished = False
        self._allowed = 0

    def send(self, message: object) -> None:
        with self._sending:
            if not self._finished:
                self._channel.send(pack(message))

    def receive(self, message: messages.CacheReply | messages.SendUpTo | messages.WorkerSignal) -> None:
        match message:
            case messages.WorkerSignal.STOP:
                self.cancellation.cancel()
            case messages.SendUpTo(items):
                self._allowed = items
            case messages.CacheReply(number, value):
                self._replies[number] = value
        with self._changed:
            self._changed.notify_all()

    def ask(self, question: messages.CacheGet | messages.CacheClaim) -> Any:
        self.send(question)
        with self._changed:
            self._changed.wait_for(lambda: question.number in self._replies or self._finished)
            if self._finished:
                raise SourceUnavailable("The request is over.")
            return self._replies.pop(question.number)

    def stream(self, items: Iterable[object], *, is_live: bool) -> None:
        for sent, item in enumerate(items):
            if not self._may_send(sent):
                break
            self.send(messages.Yielded(item))
            if is_live and not self._may_send(sent + 1):
                break

    def _may_send(self, number: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: number < self._allowed or self.cancellation.cancelled)
        return not self.cancellation.cancelled

    def finish(self, outcome: PackedMessage) -> None:
        with self._sending:
            with self._changed:
                self._finished = True
                self._changed.notify_all()
            self._channel.send(outcome)


class _ParentStore(CacheStore):
    """The cache stays in the parent, so that all workers share it and it survives each of them.

    Open readers cannot leave a process, so each worker keeps its own.
    """

    _numbers = itertools.count()
    _readers = ReaderStore(0)

    def __init__(self, running: _RunningCall, capacity: int, memory: int) -> None:
        super().__init__(0)
        self._running = running
        self.capacity, self.readers = capacity, self._readers
        self.readers.max_bytes = min(memory, _MAX_READER_BYTES)

    def count_hit(self) -> None:
        self._running.send(messages.WorkerSignal.CACHE_HIT)

    def get(self, key: str, tally: bool = True) -> bytes | None:
        return cast(bytes | None, self._running.ask(messages.CacheGet(next(self._numbers), key, tally)))

    def put(self, key: str, data: bytes, tally: bool = True) -> None:
        self._running.send(messages.CachePut(key, data, tally))

    def claim(self, keys: Sequence[str], owner: str) -> int:
        return int(self._running.ask(messages.CacheClaim(next(self._numbers), keys, owner)))

    def release(self, owner: str) -> None:
        self._running.send(messages.CacheRelease(owner))
