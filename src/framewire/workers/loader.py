"""The reading calls, run where a bad file can do no harm to the caller."""

import dataclasses
import os
import threading
import weakref
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeVar, Unpack, cast

import numpy as np
from PIL.Image import Image

from framewire._core.fairness import Shares, current_client
from framewire._core.options import pick, takes
from framewire.changes.shots import Shots
from framewire.cutting.calls import Cut, checked_destination, cut_in_chunks
from framewire.cutting.options import CUT, CutKeywords
from framewire.decode import calls as decode
from framewire.decode.live.options import NOT_FOR_WATCH, WATCH, WatchKeywords, watch_request
from framewire.decode.live.watching import Watch, watch_in_worker
from framewire.decode.options import (
    AUDIO,
    IMAGE,
    PROBE,
    VIDEO,
    AudioKeywords,
    Colors,
    ImageKeywords,
    Out,
    ProbeKeywords,
    VideoKeywords,
    with_preset,
)
from framewire.decode.reuse.handle import ImageSource, VideoSource
from framewire.decode.shots import SHOTS, ShotKeywords, find_shots
from framewire.decode.subtitles.cues import Subtitles
from framewire.decode.subtitles.loading import load_subtitles
from framewire.decode.subtitles.options import SUBTITLES, SubtitleKeywords
from framewire.decode.video.clips import as_frames
from framewire.encode.destination import PathLike
from framewire.errors import Cancelled, InvalidRequest, QueueFull
from framewire.limits import Deadline, Limits
from framewire.media import Audio, Clip, Plan, VideoInfo
from framewire.presets.processors.loading import needs_loading
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache
from framewire.sources.opening import Source
from framewire.workers.cuts import CutReceiver
from framewire.workers.pool import (
    NO_WORKERS,
    Pool,
    PoolOptions,
    PoolState,
    WorkItem,
    closed_error,
)
from framewire.workers.relay import relayed
from framewire.workers.sending import asendable_work, plain_source, sendable_work
from framewire.workers.transport.shared_memory import shared_array
from framewire.workers.waiting import awaitable, in_thread, streaming, wait_for

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoaderStats(PoolState):
    """A `Loader` at one moment, and how its requests have ended so far."""

    max_queue: int
    completed: int
    failed: int
    cancelled: int
    refused: int


class Loader:
    """Reads untrusted input in worker processes, which are replaced when they hang, crash or grow too big.

    The methods take the keywords of the functions of the same names. `access`, `limits` and `cache` are
    what a call gets unless it gives its own; `access` is `Access.untrusted()` by default. `workers` requests
    decode at once on `threads` threads in all, `max_queue` more may wait, and a worker may use
    `max_worker_bytes` of memory apart from its frames. While downloads are slow, up to as many spare workers
    take the next requests. Threads and event loops may share a Loader. A copy in another process, forked or
    pickled, starts workers of its own.
    """

    _pool: Pool | None

    def __init__(
        self,
        workers: int | None = None,
        *,
        access: Access | None = None,
        limits: Limits | None = None,
        cache: Cache | bool | None = True,
        threads: int | None = None,
        max_queue: int = PoolOptions.max_queue,
        max_worker_bytes: int | None = PoolOptions.max_worker_bytes,
    ) -> None:
        self._options = PoolOptions(
            workers=workers, threads=threads, max_queue=max_queue, max_worker_bytes=max_worker_bytes
        )
        self.access = _given("access", access, Access) or Access.untrusted()
        self.limits = _given("limits", limits, Limits) or Limits()
        self.cache = Cache() if cache is True else _given("cache", None if cache is False else cache, Cache)
        self._closed = False
        self._reset()

    @takes(*PROBE)
    def probe(
        self, source: VideoSource, *, exact: bool = True, **options: Unpack[ProbeKeywords]
    ) -> VideoInfo:
        """Describe a video as a player shows it. `exact=False` allows estimates, which need less reading."""
        return self._read(decode.probe, source, exact=exact, **options)

    @takes(*VIDEO)
    def plan(self, source: VideoSource, **options: Unpack[VideoKeywords]) -> Plan:
        """Tell the frames, size, visual tokens and decoding cost of `load_video` with the same keywords."""
        return self._read(decode.plan, source, **options)

    @takes(*VIDEO)
    def load_video(self, source: VideoSource, *, out: Out = None, **options: Unpack[VideoKeywords]) -> Clip:
        """Read frames of a video. `out` is an array to copy them into, or a function from a shape to one."""
        clip = self._read(decode.load_video, source, out=shared_out(options), **options)
        return clip if out is None else _copied_to(clip, out)

    @takes(*VIDEO)
    def iter_video(
        self, source: VideoSource, *, batch_size: int = 16, **options: Unpack[VideoKeywords]
    ) -> Generator[Clip, None, None]:
        """Read a video as clips of `batch_size` frames, each with its own deadline.

        It holds one worker until it ends or is closed.
        """
        work = self._reading_work(decode.iter_video, source, {"batch_size": batch_size, **options})
        with self._admission() as pool, streaming(pool, sendable_work(work)) as batches:
            while (clip := wait_for(batches.next())) is not None:
                yield clip

    @takes(*WATCH, omit=NOT_FOR_WATCH)
    def watch(self, source: Source, **options: Unpack[WatchKeywords]) -> Watch:
        """Read a live source as clips, as they arrive. It holds one worker until it ends or is closed."""
        return Watch(self._watched(self._watching_work(source, {**options})))

    def _watched(self, work: WorkItem) -> Generator[Clip, None, None]:
        with self._admission() as pool, relayed(work) as work, streaming(pool, sendable_work(work)) as items:
            while (item := wait_for(items.next())) is not None:
                if isinstance(item, Clip):
                    yield item

    @takes(*IMAGE)
    def load_image(self, source: ImageSource, **options: Unpack[ImageKeywords]) -> Image:
        """Read an image as upright RGB, sized as a video would be."""
        return self._read(decode.load_image, source, **options)

    @takes(*AUDIO)
    def load_audio(self, source: Source, **options: Unpack[AudioKeywords]) -> Audio:
        """Read audio as float32."""
        return self._read(decode.load_audio, source, **options)

    @takes(*VIDEO)
    def load(self, source: VideoSource, **options: Unpack[VideoKeywords]) -> Clip | Image | Audio:
        """Read a video, an image or audio, told by its content."""
        return self._read(decode.load, source, **options)

    @takes(*SUBTITLES)
    def load_subtitles(self, source: Source, **options: Unpack[SubtitleKeywords]) -> Subtitles:
        """Read a video's text track, or a subtitle file."""
        return self._read(load_subtitles, source, **options)

    @takes(*SHOTS)
    def find_shots(self, source: VideoSource, **options: Unpack[ShotKeywords]) -> Shots:
        """Find the shots between a video's hard cuts."""
        return self._read(find_shots, source, **options)

    @takes(*CUT)
    def cut(self, source: VideoSource, path: PathLike, **options: Unpack[CutKeywords]) -> Cut:
        """Write the frames from `start` to `end` to `path`, on this machine, whole or not at all."""
        work = self._cutting_work(source, path, {**options})
        with self._admission() as pool, _receiver(work) as receiver:
            with streaming(pool, sendable_work(work)) as chunks:
                while (chunk := wait_for(chunks.next())) is not None:
                    receiver.take(chunk)
            return receiver.commit()

    @takes(*PROBE)
    async def aprobe(
        self, source: VideoSource, *, exact: bool = True, **options: Unpack[ProbeKeywords]
    ) -> VideoInfo:
        """The async form of `probe`."""
        return await self._aread(decode.probe, source, exact=exact, **options)

    @takes(*VIDEO)
    async def aplan(self, source: VideoSource, **options: Unpack[VideoKeywords]) -> Plan:
        """The async form of `plan`."""
        return await self._aread(decode.plan, source, **options)

    @takes(*VIDEO)
    async def aload_video(
        self, source: VideoSource, *, out: Out = None, **options: Unpack[VideoKeywords]
    ) -> Clip:
        """The async form of `load_video`."""
        clip = await self._aread(decode.load_video, source, out=shared_out(options), **options)
        return clip if out is None else await in_thread(_copied_to, clip, out)

    @takes(*VIDEO)
    async def aiter_video(
        self, source: VideoSource, *, batch_size: int = 16, **options: Unpack[VideoKeywords]
    ) -> AsyncGenerator[Clip, None]:
        """The async form of `iter_video`."""
        work = await self._areading_work(decode.iter_video, source, {"batch_size": batch_size, **options})
        with self._admission() as pool, streaming(pool, await asendable_work(work)) as batches:
            while (clip := await awaitable(batches.next())) is not None:
                yield clip

    @takes(*WATCH, omit=NOT_FOR_WATCH)
    async def awatch(self, source: Source, **options: Unpack[WatchKeywords]) -> AsyncGenerator[Clip, None]:
        """The async form of `watch`. It ends when it is closed, or its task is cancelled."""
        work = await in_thread(self._watching_work, source, {**options})
        with (
            self._admission() as pool,
            relayed(work) as work,
            streaming(pool, await asendable_work(work)) as items,
        ):
            while (item := await awaitable(items.next())) is not None:
                if isinstance(item, Clip):
                    yield item

    @takes(*IMAGE)
    async def aload_image(self, source: ImageSource, **options: Unpack[ImageKeywords]) -> Image:
        """The async form of `load_image`."""
        return await self._aread(decode.load_image, source, **options)

    @takes(*AUDIO)
    async def aload_audio(self, source: Source, **options: Unpack[AudioKeywords]) -> Audio:
        """The async form of `load_audio`."""
        return await self._aread(decode.load_audio, source, **options)

    @takes(*VIDEO)
    async def aload(self, source: VideoSource, **options: Unpack[VideoKeywords]) -> Clip | Image | Audio:
        """The async form of `load`."""
        return await self._aread(decode.load, source, **options)

    @takes(*SUBTITLES)
    async def aload_subtitles(self, source: Source, **options: Unpack[SubtitleKeywords]) -> Subtitles:
        """The async form of `load_subtitles`."""
        return await self._aread(load_subtitles, source, **options)

    @takes(*SHOTS)
    async def afind_shots(self, source: VideoSource, **options: Unpack[ShotKeywords]) -> Shots:
        """The async form of `find_shots`."""
        return await self._aread(find_shots, source, **options)

    @takes(*CUT)
    async def acut(self, source: VideoSource, path: PathLike, **options: Unpack[CutKeywords]) -> Cut:
        """The async form of `cut`."""
        work = self._cutting_work(source, path, {**options})
        with self._admission() as pool, _receiver(work) as receiver:
            with streaming(pool, await asendable_work(work)) as chunks:
                while (chunk := await awaitable(chunks.next())) is not None:
                    await in_thread(receiver.take, chunk)
            return await in_thread(receiver.commit)

    def stats(self) -> LoaderStats:
        """The load at this moment, and the totals so far."""
        pool = self._pool
        state = pool.state() if pool else NO_WORKERS
        outcomes = {name: self._outcomes[name] for name in ("completed", "failed", "cancelled", "refused")}
        return LoaderStats(**dataclasses.asdict(state), **outcomes, max_queue=self._options.max_queue)

    def close(self) -> None:
        """End the workers. Requests that are unfinished fail."""
        with self._lock:
            self._closed = True
        if self._pool is not None:
            self._pool.close()

    def __enter__(self) -> Self:
        self._running_pool()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exc_info: object) -> None:
        await in_thread(self.close)

    def __getstate__(self) -> dict[str, Any]:
        own = ("_lock", "_pool", "_in_flight", "_outcomes")
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    def _read(self, function: Callable[..., T], source: Any, /, **options: object) -> T:
        work = self._reading_work(function, source, options)
        with self._admission() as pool:
            return cast(T, wait_for(pool.submit(sendable_work(work))))

    async def _aread(self, function: Callable[..., T], source: Any, /, **options: object) -> T:
        work = await self._areading_work(function, source, options)
        with self._admission() as pool:
            return cast(T, await awaitable(pool.submit(await asendable_work(work))))

    def _open_pool(self) -> Pool:
        """Where the work runs. A subclass overrides this to run it elsewhere."""
        from framewire.workers.local.pool import LocalPool

        return LocalPool(self._options, self.cache)

    def _reading_work(self, function: Callable[..., Any], source: Any, options: dict[str, Any]) -> WorkItem:
        # None must mean this Loader's policy. Passed on, it would mean the plain functions' full trust.
        access = _given("access", options.get("access"), Access) or self.access
        limits = _given("limits", options.get("limits"), Limits) or self.limits
        cache = _given("cache", options.get("cache", self.cache), Cache)
        is_list = isinstance(source, list | tuple)
        source = [plain_source(it, limits) for it in source] if is_list else plain_source(source, limits)
        if isinstance(options.get("headers"), Mapping):
            # A web framework's own kind of mapping could not be sent to a worker.
            options = {**options, "headers": dict(options["headers"])}
        keywords = {"threads": None, **options, "access": access, "limits": limits, "cache": cache}
        # Here, so that a model is loaded once and no worker ever loads one by name.
        return WorkItem(function, (source,), with_preset(keywords), Deadline(limits.deadline_seconds))

    async def _areading_work(
        self, function: Callable[..., Any], source: Any, options: dict[str, Any]
    ) -> WorkItem:
        if needs_loading(options.get("preset")):
            options = await in_thread(with_preset, options, self.access)
        return self._reading_work(function, source, options)

    def _cutting_work(self, source: Any, path: PathLike, options: dict[str, Any]) -> WorkItem:
        path = checked_destination(source, path, options)
        return self._reading_work(cut_in_chunks, source, {**options, "path": path})

    def _watching_work(self, source: Any, options: dict[str, Any]) -> WorkItem:
        names: tuple[str, ...] = "access", "limits", "headers"
        policy = {name: options[name] for name in names if name in options}
        work = self._reading_work(watch_in_worker, source, {**policy, "cache": None})
        request = watch_request(options | {name: work.keywords.get(name) for name in names})
        # The preset stays a keyword, because a worker gets ready for it before it opens the source.
        keywords = {**work.keywords, "request": request, "preset": request.options.preset}
        return dataclasses.replace(work, keywords=keywords, is_live=True)

    def _running_pool(self) -> Pool:
        with self._lock:
            if self._closed:
                raise closed_error()
            if self._pool is None:
                self._pool = self._open_pool()
                weakref.finalize(self, self._pool.close)
            return self._pool

    @contextmanager
    def _admission(self) -> Iterator[Pool]:
        pool = self._running_pool()
        workers, client = pool.state().workers, current_client.get()
        with self._lock:
            if not self._in_flight.admits(client, 1, workers + self._options.max_queue):
                self._outcomes["refused"] += 1
                raise QueueFull(
                    f"All {workers} workers are busy and {self._options.max_queue} requests are waiting. "
                    "Try again shortly, or raise workers or max_queue."
                )
            self._in_flight.add(client, 1)
        outcome = "cancelled"
        try:
            yield pool
            outcome = "completed"
        except Exception as exc:
            outcome = "cancelled" if isinstance(exc, Cancelled) else "failed"
            raise
        finally:
            with self._lock:
                self._in_flight.add(client, -1)
                self._outcomes[outcome] += 1

    def _reset(self) -> None:
        # Reentrant, because the collector may end an abandoned coroutine while its thread holds the lock.
        self._lock = threading.RLock()
        self._pool = None
        self._in_flight = Shares()
        self._outcomes: Counter[str] = Counter()
        _loaders.add(self)


def read_in_worker(loader: Loader, function: Callable[..., T], source: Any, options: Mapping[str, Any]) -> T:
    """Run an importable function that takes a source, `access`, `limits`, `threads` and `cache`."""
    return loader._read(function, source, **options)


async def aread_in_worker(
    loader: Loader, function: Callable[..., T], source: Any, options: Mapping[str, Any] | None = None
) -> T:
    return await loader._aread(function, source, **(options or {}))


def shared_out(options: Mapping[str, Any]) -> Out:
    """The `out` with which a worker reads into memory that it can hand back without a copy."""
    return partial(shared_array, dtype=pick(Colors, options).dtype)


def _receiver(work: WorkItem) -> CutReceiver:
    return CutReceiver(work.keywords["path"], work.keywords["limits"])


def _copied_to(clip: Clip, out: Out) -> Clip:
    shape: Any = clip.frames.shape
    array = as_frames(out(shape) if callable(out) else out, shape, clip.frames.dtype)
    np.copyto(array, clip.frames)
    return dataclasses.replace(clip, frames=array)


def _given(name: str, value: object, kind: type[T]) -> T | None:
    if value is None or isinstance(value, kind):
        return value
    raise InvalidRequest(f"{name} must be a framewire.{kind.__name__}, not {type(value).__name__}.")


_loaders: "weakref.WeakSet[Loader]" = weakref.WeakSet()


def _after_fork() -> None:
    for loader in list(_loaders):
        loader._reset()


os.register_at_fork(after_in_child=_after_fork)
