"""Reading the sources of one call: together, each once, and within one set of limits."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from framewire._core.cancellation import Cancellation
from framewire._core.cpus import usable_cpus
from framewire.decode.reader import default_reader
from framewire.errors import DeadlineExceeded
from framewire.integrations.notes import log_notes
from framewire.integrations.transformers.options import MediaOptions
from framewire.limits import Deadline, Limits
from framewire.media import Clip, Report
from framewire.sources.cache.cache import Cache
from framewire.sources.opening import url_scheme

T = TypeVar("T")
# More than the CPUs of a small machine, since downloads mostly wait.
_AT_ONCE = 8


def in_threads(tasks: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """The first error stops the other tasks, and no thread outlives the call."""
    if threads == 1 or len(tasks) < 2:
        return [task() for task in tasks]
    stop = Cancellation()

    def run(task: Callable[[], T]) -> T:
        with stop.in_force():
            return task()

    pool, futures = ThreadPoolExecutor(threads, "framewire-chat"), []
    try:
        futures += [pool.submit(run, task) for task in tasks]
        wait(futures, return_when=FIRST_EXCEPTION)
        return list(map(Future.result, filter(Future.done, futures)))
    finally:
        stop.cancel()
        pool.shutdown(cancel_futures=True)
        # An error's traceback leads back to this list, and that cycle would keep decoders and frames alive.
        futures.clear()


class SourceReader:
    def __init__(self, options: MediaOptions) -> None:
        loader = options.loader
        # A processor wants a video's sound before it says which frames, so each is opened again.
        self._downloads = Cache() if options.load_audio_from_video and loader is None else None
        self.limits = options.limits or (loader.limits if loader else Limits())
        self._options, self._reader = options, loader or default_reader()
        self._deadline = Deadline(self.limits.deadline_seconds)
        self._lock = threading.Lock()
        self._bytes = self._frames = 0

    def images(self, sources: Sequence[Any]) -> list[Image]:
        return self._each(self._image, sources)

    def videos(self, sources: Sequence[Any], **sampling: Any) -> list[Clip]:
        return self._each(partial(self._video, **sampling), sources)

    def sounds(self, sources: Sequence[Any], sample_rate: int) -> list[NDArray[np.float32]]:
        return self._each(partial(self._sound, sample_rate=sample_rate), sources)

    def have_sound(self, sources: Sequence[Any]) -> list[bool]:
        probe = partial(self._reader.probe, exact=False)
        return [info.has_audio for info in self._each(probe, sources)]

    def count(self, size: int, frames: int = 0) -> None:
        """Many sources that each keep to the limits must also keep to them together."""
        with self._lock:
            self._bytes, self._frames = self._bytes + size, self._frames + frames
            self.limits.check_output_bytes(self._bytes)
            self.limits.check_output_frames(self._frames)

    def _image(self, source: Any, **options: Any) -> Image:
        image = self._reader.load_image(source, **options)
        log_notes(Report(repairs=image.info.get("repairs", [])))
        self.count(image.width * image.height * 3)
        return image

    def _video(self, source: Any, **options: Any) -> Clip:
        clip = self._reader.load_video(source, **options)
        self.count(clip.frames.nbytes, len(clip))
        return clip

    def _sound(self, source: Any, **options: Any) -> NDArray[np.float32]:
        audio = self._reader.load_audio(source, channels=1, **options)
        log_notes(audio.report, "The audio")
        self.count(audio.samples.nbytes)
        samples: NDArray[np.float32] = audio.samples[0]
        return samples

    def _each(self, read: Callable[..., T], sources: Sequence[Any]) -> list[T]:
        # A batch often asks several things about one video, and two threads cannot share a file object.
        distinct = {_identity(source): source for source in sources}
        at_once = max(1, min(len(distinct), self._most_at_once()))

        def task(source: Any) -> T:
            try:
                return read(source, **self._keywords(source, at_once))
            except DeadlineExceeded:
                # The read knew only the time that was left.
                self._deadline.check()
                raise

        results = in_threads([partial(task, source) for source in distinct.values()], at_once)
        found = dict(zip(distinct, results, strict=True))
        return [found[_identity(source)] for source in sources]

    def _most_at_once(self) -> int:
        most = self._options.threads or max(_AT_ONCE, usable_cpus())
        if self._options.loader is None:
            return most
        stats = self._options.loader.stats()
        return min(most, stats.workers + stats.max_queue)

    def _keywords(self, source: Any, at_once: int) -> dict[str, Any]:
        options = self._options
        is_remote = isinstance(source, str) and url_scheme(source) not in (None, "data", "file")
        seconds = self._deadline.remaining()
        self._deadline.check()
        keywords = {
            "limits": replace(self.limits, deadline_seconds=seconds),
            "threads": options.threads and options.threads // at_once,
            "access": options.access,
            "cache": options.cache or (self._downloads if is_remote else None),
            "strict": options.strict,
        }
        # To a Loader, a cache of None is no cache, and not its own.
        return {name: value for name, value in keywords.items() if value is not None}


def _identity(source: Any) -> Hashable:
    return source if isinstance(source, str) else id(source)
