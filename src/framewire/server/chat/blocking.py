"""The library's blocking calls, made in a thread for one request, and stopped when that request ends."""

import asyncio
import concurrent.futures
import io
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from starlette.requests import Request

from framewire.generate import Cancelled
from framewire.media import Clip
from framewire.server.http.quotas import quotas_of
from framewire.server.services import services_of
from framewire.understand.backends.base import Reply

T = TypeVar("T")


class Errand:
    """Stands in for the server's Loader, as the library's `reader`; `backend` stands in for its model."""

    def __init__(self, request: Request) -> None:
        services = services_of(request)
        self.backend: Any = _CancellableBackend(services.need_backend(), self)
        quotas_of(request).model_requests.take(request, 1)
        request.scope["cleanup"].callback(self._stop)
        self._loader, self._metrics, self._loop = (
            services.loader,
            services.metrics,
            asyncio.get_running_loop(),
        )
        self.access = services.loader.access
        self._files: dict[str, io.FileIO] = {}
        self._stoppers: set[Callable[[], Any]] = set()
        self._stopped = False

    def name_for(self, source: Any) -> Any:
        """Text that this reader takes for an open file, for calls that accept only text."""
        if not isinstance(source, io.FileIO):
            return source
        self._files[name := f"upload:{id(source)}"] = source
        return name

    def check(self) -> None:
        if self._stopped:
            raise Cancelled("The request has ended.")

    def on_stop(self, stopper: Callable[[], Any]) -> None:
        self._stoppers.add(stopper)
        if self._stopped:
            stopper()

    def probe(self, source: Any, **options: Any) -> Any:
        return self._read(self._loader.aprobe, source, options)

    def load(self, source: Any, **options: Any) -> Any:
        return self._read(self._loader.aload, source, options)

    def load_image(self, source: Any, **options: Any) -> Any:
        return self._read(self._loader.aload_image, source, options)

    def load_video(self, source: Any, **options: Any) -> Any:
        return self._read(self._loader.aload_video, source, options)

    def load_audio(self, source: Any, **options: Any) -> Any:
        return self._read(self._loader.aload_audio, source, options)

    def iter_video(self, source: Any, **options: Any) -> Iterator[Clip]:
        for clip in self._loader.iter_video(self._source(source), **options):
            self.check()
            yield clip

    def _source(self, source: Any) -> Any:
        self.check()
        return self._files.get(source, source) if isinstance(source, str) else source

    def _read(self, method: Callable[..., Any], source: Any, options: dict[str, Any]) -> Any:
        future = asyncio.run_coroutine_threadsafe(method(self._source(source), **options), self._loop)
        self.on_stop(future.cancel)
        try:
            result = future.result()
        except concurrent.futures.CancelledError:
            raise Cancelled("The request has ended.") from None
        finally:
            self._stoppers.discard(future.cancel)
        if isinstance(result, Clip):
            self._metrics.count_stages("read", result.report.stage_seconds)
        return result

    def _stop(self) -> None:
        self._stopped = True
        for stopper in list(self._stoppers):
            stopper()


class _CancellableBackend:
    def __init__(self, backend: Any, errand: Errand) -> None:
        self._backend, self._errand = backend, errand

    def __getattr__(self, name: str) -> Any:
        self._errand.check()
        return getattr(self._backend, name)

    def chat(self, *args: Any, **keywords: Any) -> Reply:
        self._errand.check()
        reply: Reply = self._backend.chat(*args, **keywords)
        self._errand.on_stop(reply.close)
        return reply


async def in_thread(items: Iterator[T]) -> AsyncIterator[T]:
    """The items of an iterator that blocks."""
    while taken := await asyncio.to_thread(lambda: list(islice(items, 1))):
        yield taken[0]
