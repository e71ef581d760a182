"""`watch`."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, Self, Unpack

from framewire._core.cancellation import Cancellation, current_cancellation
from framewire._core.logs import get_logger
from framewire._core.options import takes
from framewire._core.release import releasing
from framewire.decode.live.backlog import Backlog
from framewire.decode.live.decoding import LiveDecoder
from framewire.decode.live.files import clips_of_file
from framewire.decode.live.options import NOT_FOR_WATCH, WATCH, WatchKeywords, WatchRequest, watch_request
from framewire.decode.live.packets import PacketQueue
from framewire.decode.live.receiver import Receiver
from framewire.errors import DeadlineExceeded, FramewireError
from framewire.media import Clip
from framewire.sources.live.opening import FinishedFile, LiveSource
from framewire.sources.opening import Source

_POLL_SECONDS = 0.05
# A connection that is silent for this long, or for half of the timeout, is made again.
_STALL_SECONDS = 10.0
# A thread that waits within FFmpeg, or in a caller's `read`, cannot be stopped. It ends when that returns.
_JOIN_SECONDS = 0.2

_log = get_logger("framewire")


class Watch(Iterator[Clip]):
    """The clips of a live source. Iterate over it, in a `with` block or until it is closed."""

    def __init__(self, clips: Generator[Clip, None, None]) -> None:
        self._clips, self._closed, self._turn = clips, Cancellation(), threading.Lock()

    def __next__(self) -> Clip:
        with self._turn, self._closed.in_force():
            try:
                return next(self._clips)
            except FramewireError:
                if self._closed.cancelled:
                    raise StopIteration from None
                raise
            finally:
                if self._closed.cancelled:
                    self._clips.close()

    def close(self) -> None:
        """Let go of the source. Any thread may call this, and a loop that waits for a clip then ends."""
        self._closed.cancel()
        # Otherwise the thread that has the turn closes it.
        if self._turn.acquire(timeout=_JOIN_SECONDS):
            try:
                self._clips.close()
            finally:
                self._turn.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@takes(*WATCH, omit=NOT_FOR_WATCH)
def watch(source: Source, **options: Unpack[WatchKeywords]) -> Watch:
    """Read a live source as clips of `batch_size` frames, as they arrive, until it ends or this is closed.

    It may be a pipe or a file object, an endless HTTP stream, an HLS playlist, or an rtsp:// URL. Times count
    from the first frame, and run on across a break. Each clip's `report` tells what happened since the one
    before: `frames_dropped` for a slow caller, and any gap as `damage`. With `audio=True`, each clip has the
    audio from where the last one's ended.
    """
    request = watch_request(options)
    return Watch(_only_clips(_watched(_source_for(source, request), request)))


def _only_clips(items: Generator[Clip | bool, None, None]) -> Generator[Clip, None, None]:
    with closing(items):
        yield from (item for item in items if isinstance(item, Clip))


def watch_in_worker(source: Any, request: WatchRequest, **_: object) -> Generator[Clip | bool, None, None]:
    """Between clips it yields True now and then, so that a still picture is not taken for a hung worker."""
    return _watched(_source_for(source, request), request)


def _source_for(source: Any, request: WatchRequest) -> LiveSource:
    return LiveSource(
        source,
        access=request.access,
        limits=request.limits,
        headers=request.headers,
        sizing=request.sizing,
        audio=request.sound.audio,
        stall_seconds=min((request.silence_seconds or _STALL_SECONDS * 2) / 2, _STALL_SECONDS),
    )


def _watched(source: LiveSource, request: WatchRequest) -> Generator[Clip | bool, None, None]:
    closed, cancellation = source.waiter.closed, current_cancellation() or Cancellation()
    packets, backlog = PacketQueue(closed), Backlog(source, request)
    threads = [
        threading.Thread(
            target=stage(source, request, packets, backlog).run, name="framewire-watch", daemon=True
        )
        for stage in (Receiver, LiveDecoder)
    ]
    try:
        for thread in threads:
            thread.start()
        with releasing():
            yield from _clips(source, backlog, request.silence_seconds, cancellation)
        return
    except FinishedFile:
        pass
    finally:
        closed.cancel()
        for thread in threads:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(_JOIN_SECONDS)
    yield from clips_of_file(source.given, request)


def _clips(
    source: LiveSource, backlog: Backlog, seconds: float | None, cancellation: Cancellation
) -> Iterator[Clip | bool]:
    asked_at = told_at = time.monotonic()
    while not cancellation.cancelled:
        is_ended = backlog.is_ended
        if clip := backlog.take(_POLL_SECONDS):
            yield clip
            asked_at = told_at = time.monotonic()
        elif is_ended:
            for note in backlog.untold().notes():
                _log.warning("After the last clip of %s: %s", source.label, note)
            if backlog.error:
                raise backlog.error
            return
        elif seconds and time.monotonic() - max(asked_at, backlog.alive_at) > seconds:
            yield from filter(None, [backlog.take(0, is_last=True)])
            finding = f"No video came from {source.label} for {seconds:g} s. {backlog.trouble}".rstrip()
            raise DeadlineExceeded(f"{finding} Check the source, or raise timeout.")
        elif backlog.alive_at > told_at + (seconds or _STALL_SECONDS) / 10:
            yield True
            told_at = time.monotonic()
