"""A source and its video, held open for one read at a time, and opened again whenever that is needed.

That is after the file was replaced, for keywords that opening depends on, in another process, and after a
read has failed. What a scan found is carried along, so the same content is scanned only once.
"""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from PIL import Image

from framewire._core.cpus import working
from framewire._core.release import clear_locals
from framewire.decode.context import ReadContext
from framewire.decode.options import CallOptions
from framewire.decode.video.opening import Wanted, opened
from framewire.decode.video.reading import ClipReader
from framewire.errors import InvalidRequest, LimitExceeded, SourceChanged
from framewire.limits import Deadline
from framewire.media import Pixels, Report, VideoInfo
from framewire.sources.base import ByteSource
from framewire.sources.hls.source import PlaylistSource
from framewire.sources.local import FileSource, SeekableSource
from framewire.sources.opening import Source, url_scheme

ImageSource = Source | Image.Image | Pixels
VideoSource = ImageSource | Sequence[ImageSource]
T = TypeVar("T")
Args = TypeVarTuple("Args")
REPLACED = "the source was replaced, so it was opened again"


class VideoHandle:
    """`findings` are those of `ByteSource`, and `wanted` chooses a playlist's variant for all reads."""

    def __init__(self, source: Any, findings: dict[str, bytes], wanted: Wanted | None = None) -> None:
        self.report, self.findings = Report(), findings
        self._source, self._wanted = source, wanted
        # The source's bytes, or its frames. Where `_source` is None they cannot be had a second time.
        self._data: Any = None
        self._opened = ExitStack()
        self._clips: ClipReader | None = None
        self._context: ReadContext | None = None
        self._version: object = None
        # An RLock knows its owner, so it can be released without knowing whether an interrupt came first.
        self._lock, self._reading_thread = threading.RLock(), 0
        self._working = working()
        self._is_closed = self._was_replaced = self._was_forked = self._was_busy_at_fork = False
        _handles.add(self)

    @property
    def is_busy(self) -> bool:
        return bool(self._reading_thread)

    def known_info(self) -> VideoInfo | None:
        """What is known without reading anything."""
        clips = self._clips
        return None if clips is None else clips.info(exact=False)

    def run(self, call: ReadContext, work: Callable[[ClipReader], T], *, is_read: bool = True) -> T:
        """Do `work` under the options of `call`, which is left as it is. Only a read replaces `report`."""
        return self._in_turn(call.limits.deadline_seconds, self._run_or_reopen, call, work, is_read)

    @property
    def reading(self) -> tuple[ReadContext, Any]:
        """For the `work` of `run`: its context, and the opened source."""
        assert self._context
        return self._context, self._data

    def portable_source(self) -> Any:
        """What another process can open to get the same video."""
        if self._is_closed:
            raise InvalidRequest("The video is closed, so it cannot be pickled. Open it again.")
        data = self._data
        is_deleted = isinstance(data, FileSource) and data.path is not None and not Path(data.path).exists()
        if self._source is not None and not is_deleted:
            return self._source
        return data.read_at(0, data.size) if isinstance(data, ByteSource) else data

    def close(self) -> None:
        self._in_turn(None, self._close)

    def _in_turn(self, seconds: float | None, do: Callable[[*Args], T], *args: *Args) -> T:
        """Wait for other threads, for `seconds` at most. A KeyboardInterrupt never leaves the lock held."""
        lock, thread = self._lock, threading.get_ident()
        if self._reading_thread == thread:
            raise InvalidRequest("This video is being read. Use it after that read, not from a callback.")
        try:
            if not lock.acquire(False):
                deadline = Deadline(seconds)
                while not lock.acquire(timeout=0.05):
                    deadline.check()
            self._reading_thread = thread
            with self._working:
                return do(*args)
        except BaseException as exc:
            clear_locals(exc)
            raise
        finally:
            if self._reading_thread == thread:
                self._reading_thread = 0
            # Not `suppress`: Python may raise an interrupt at any call before this one.
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass

    def _run_or_reopen(self, call: ReadContext, work: Callable[[ClipReader], T], is_read: bool) -> T:
        if self._is_closed:
            raise InvalidRequest("The video is closed. Open it again with open_video.")
        try:
            return self._run(call, work, is_read)
        except SourceChanged:
            return self._run(call, work, is_read)

    def _close(self) -> None:
        self._is_closed = True
        if self._was_forked:
            self._leave_parent()
        self._source = None
        self._close_video()
        self._close_data()

    def _run(self, call: ReadContext, work: Callable[[ClipReader], T], is_read: bool) -> T:
        if self._was_forked:
            self._leave_parent()
        context = self._context = self._context or call.lasting_copy()
        self._close_if_outdated(context, call)
        context.begin_read(call, report := Report())
        bytes_before = getattr(self._data, "bytes_read", 0)
        try:
            return work(self._clips or self._open(context))
        except (InvalidRequest, LimitExceeded):
            raise
        except BaseException:
            # It may have stopped halfway through a revision, and a remote source remembers its failures.
            self._close_video()
            if isinstance(self._source, str):
                self._close_data()
            raise
        finally:
            context.end_read()
            report.bytes_read = max(0, getattr(self._data, "bytes_read", 0) - bytes_before)
            if is_read and self._was_replaced:
                self._was_replaced = False
                report.repairs.append(REPLACED)
            if is_read or report.stage_seconds:
                self.report = report

    def _close_if_outdated(self, context: ReadContext, call: ReadContext) -> None:
        data, before, now = self._data, context.call, call.call
        is_alike = call.decoding is context.decoding and call.is_exact == context.is_exact
        if not is_alike or call.limits is not context.limits:
            if call.video_settings() != context.video_settings():
                self._close_video()
            if isinstance(data, ByteSource):
                data.apply_limits(call.limits)
        if isinstance(data, FileSource) and data.has_changed():
            self._close_video()
            if data.path is not None and Path(data.path).exists():
                self._close_data()
            else:
                data.accept_change()
                self._keep(data)
        if now is not before and self._source is not None and _way_in(now) != _way_in(before):
            self._close_video()
            self._close_data()

    def _open(self, context: ReadContext) -> ClipReader:
        context.forget_notes()
        if self._data is None:
            self._open_data(context)
        self._clips = ClipReader(context, self._data, None, None)
        return self._clips

    def _open_data(self, context: ReadContext) -> None:
        source = self._source
        data = self._opened.enter_context(opened(context, source, self._wanted))
        if isinstance(data, SeekableSource) and (file := data.as_file()):
            self._opened.close()
            data = self._opened.enter_context(file)
        if isinstance(data, FileSource) and data.path is not None:
            # The process may move to another folder.
            self._source = Path(data.path).absolute()
            data.path = os.fspath(self._source)
        elif isinstance(data, PlaylistSource):
            self._source = data.portable
        elif not isinstance(source, str) or url_scheme(source) in (None, "data", "file"):
            self._source = None
        self._keep(data)

    def _keep(self, data: Any) -> None:
        self._data = data
        if isinstance(data, ByteSource):
            if self._version not in (None, data.version):
                self.findings.clear()
                self._was_replaced = True
            data.findings, self._version = self.findings, data.version

    def _close_video(self) -> None:
        clips, self._clips = self._clips, None
        if clips:
            clips.close()

    def _close_data(self) -> None:
        self._data = None
        self._opened.close()

    def _note_fork(self) -> None:
        self._was_forked, self._was_busy_at_fork = True, self._was_busy_at_fork or self.is_busy
        self._lock, self._reading_thread = threading.RLock(), 0

    def _leave_parent(self) -> None:
        """A child has none of its parent's threads, so neither their work nor their locks will ever end."""
        is_remote = isinstance(self._source, str)
        if is_remote or self._was_busy_at_fork:
            _inherited.append((self._clips, self._opened.pop_all() if is_remote else None))
            self._clips, self._context, self._data = None, None, None if is_remote else self._data
        if self._clips:
            self._clips.release()
        if isinstance(self._data, ByteSource):
            self._data.reset_locks()
        self._was_forked = self._was_busy_at_fork = False


def _way_in(call: CallOptions) -> tuple[object, ...]:
    return call.access, call.headers, call.cache


_handles: "weakref.WeakSet[VideoHandle]" = weakref.WeakSet()
# What a child can neither use nor safely close.
_inherited: list[object] = []


def _after_fork() -> None:
    for handle in _handles:
        handle._note_fork()


os.register_at_fork(after_in_child=_after_fork)
