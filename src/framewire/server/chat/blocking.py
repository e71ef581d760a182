"""The library's blocking calls, made in a thread for one request, and stopped when that request ends."""

import asyncio
import concurrent.futures
import io
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from starlette.requests import Request

from framewire._core.cancellation import Cancellation
from framewire.errors import Cancelled
from framewire.media import Clip
from framewire.server.http.quotas import quotas_of
from framewire.server.services import services_of
from framewire.understand.backends.base import Reply

T = TypeVar("T")


class ModelCall:
    """The server's Loader as the `reader` of one request's library call, with its model as `backend`."""

    def __init__(self, request: Request) -> None:
        services, self._cancellation = services_of(request), Cancellation()
        self.backend: Any = _CancellableBackend(services.need_backend(), self._cancellation)
        quotas_of(request).model_requests.take(request, 1)
        request.scope["cleanup"].callback(self._cancellation.cancel)
        self._loader = loader = services.loader
        self._metrics, self._loop = services.metrics, asyncio.get_running_loop()
        self._files: dict[str, io.FileIO] = {}
        self.check = partial(_check, self._cancellation)
        self.access, self.limits = loader.access, loader.limits
        self.probe = partial(self._read, loader.aprobe)
        self.load = partial(self._read, loader.aload)
        self.load_image = partial(self._read, loader.aload_image)
        self.load_video = partial(self._read, loader.aload_video)
        self.load_audio = partial(self._read, loader.aload_audio)
        self.load_subtitles = partial(self._read, loader.aload_subtitles)

    async def run(self, work: Callable[..., T], /, *args: Any, **keywords: Any) -> T:
        """Do `work` in a thread. A transcription within it ends with the request."""
        with self._cancellation.in_force():
            return await asyncio.to_thread(work, *args, **keywords)

    def name_for(self, source: Any) -> Any:
        """Text that this reader takes for an open file, for calls that accept only text."""
        if not isinstance(source, io.FileIO):
            return source
        self._files[name := f"upload:{id(source)}"] = source
        return name

    def iter_video(self, source: Any, **options: Any) -> Iterator[Clip]:
        for clip in self._loader.iter_video(self._source(source), **options):
            self.check()
            yield clip

    def _source(self, source: Any) -> Any:
        self.check()
        return self._files.get(source, source) if isinstance(source, str) else source

    def _read(self, method: Callable[..., Any], source: Any, /, **options: Any) -> Any:
        future = asyncio.run_coroutine_threadsafe(method(self._source(source), **options), self._loop)
        self._cancellation.on_cancel(future.cancel)
        try:
            result = future.result()
        except concurrent.futures.CancelledError:
            raise Cancelled("The request has ended.") from None
        finally:
            self._cancellation.forget(future.cancel)
        if isinstance(result, Clip):
            self._metrics.count_stages("read", result.report.stage_seconds)
        return result


def _check(cancellation: Cancellation) -> None:
    if cancellation.cancelled:
        raise Cancelled("The request has ended.")


class _CancellableBackend:
    def __init__(self, backend: Any, cancellation: Cancellation) -> None:
        self._backend, self._cancellation = backend, cancellation

    def __getattr__(self, name: str) -> Any:
        _check(self._cancellation)
        return getattr(self._backend, name)

    def chat(self, *args: Any, **keywords: Any) -> Reply:
        _check(self._cancellation)
        reply: Reply = self._backend.chat(*args, **keywords)
        self._cancellation.on_cancel(reply.close)
        return reply


async def in_thread(items: Iterator[T]) -> AsyncIterator[T]:
    """The items of an iterator that blocks."""
    while taken := await asyncio.to_thread(lambda: list(islice(items, 1))):
        yield taken[0]
