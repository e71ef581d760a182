"""From whatever a caller watches to parts that a demuxer can read."""

import os
import re
import stat
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from framewire._core.checks import check_class
from framewire.errors import AccessDenied, InvalidMedia, InvalidRequest
from framewire.limits import Deadline, Limits
from framewire.sampling.options import Sizing
from framewire.sources.access import Access
from framewire.sources.base import ByteSource, path_label, store_label
from framewire.sources.hls.live import PlaylistFollower
from framewire.sources.hls.segments import tagged_time
from framewire.sources.live.fragments import fragments_of, is_fragmented
from framewire.sources.live.jpegs import as_multipart, holds_jpegs
from framewire.sources.live.streams import ByteStream, chunks_as_they_come
from framewire.sources.local import MemorySource, inspect_file, opened_path
from framewire.sources.opening import file_url_path, names_a_file, url_scheme
from framewire.sources.remote.waiting import Waiter
from framewire.sources.signatures import starts_playlist

_OTHER_PROTOCOLS = ("rtsps", "rtmp", "rtmps", "rtp", "srt", "udp", "tcp", "ws", "wss")
_HEAD_BYTES = 32


class FinishedFile(Exception):
    """The source is not live, and can be read like any file."""


@dataclass(frozen=True)
class RtspAddress:
    """FFmpeg opens this itself, and gives up after `stall_seconds` with nothing."""

    url: str = field(repr=False)
    label: str
    stall_seconds: float


class LivePart(NamedTuple):
    """What one demuxer reads. Unless it `starts_anew`, the decoder and the clock go on from the last.

    `missed_seconds` lie between the two, if that is known. Packets before `first_byte` are not its own.
    """

    data: ByteSource | ByteStream | RtspAddress
    is_audio: bool = False
    starts_anew: bool = True
    missed_seconds: float | None = None
    first_byte: int = 0
    # When it begins, if it is audio with no container, and so with no times.
    start_seconds: float | None = None


def is_pipe(source: Any, access: Access) -> bool:
    """Whether it is a file object that cannot seek, or the path of a pipe that may be read."""
    if hasattr(source, "read"):
        return not inspect_file(source)[1]
    with suppress(OSError):
        return (path := _path_in(source, access)) is not None and stat.S_ISFIFO(Path(path).stat().st_mode)
    return False


def _path_in(source: Any, access: Access) -> str | None:
    if isinstance(source, str) and url_scheme(source) == "file":
        source = file_url_path(source.strip())
    is_path = isinstance(source, str | os.PathLike) and names_a_file(os.fsdecode(source), access)
    return os.fsdecode(source) if is_path else None


class LiveSource:
    """What is known of a source is settled by its first part.

    One that `can_reconnect` may be asked for its parts again after a break. Unless it `marks_its_end`, a
    break may also look like the end.
    """

    def __init__(
        self,
        source: Any,
        *,
        access: Access,
        limits: Limits,
        headers: Mapping[str, str] | None,
        sizing: Sizing,
        audio: bool,
        stall_seconds: float,
    ) -> None:
        check_class("access", access, Access)
        self.given, self._access, self._limits, self._headers = source, access, limits, headers
        self._sizing, self._audio, self._stall_seconds = sizing, audio, stall_seconds
        self._scheme = url_scheme(source) if isinstance(source, str) else None
        self.waiter, self.bytes_read = Waiter(Deadline(None)), 0
        self.label, self.can_reconnect, self.marks_its_end = "the source", False, True
        self._follower: PlaylistFollower | None = None
        if self._scheme in _OTHER_PROTOCOLS:
            raise InvalidRequest(
                f"{self._scheme}:// cannot be watched. Pipe it in: ffmpeg -i URL -c copy -f mpegts -"
            )
        if self._scheme == "rtsp" and access != Access.trusted():
            raise AccessDenied(
                "RTSP is for trusted callers only, because FFmpeg opens it beyond the reach of the access "
                "policy. Give access=Access.trusted(), or a stream over HTTP."
            )

    @property
    def is_playlist(self) -> bool:
        return self._follower is not None

    def parts(self) -> Generator[LivePart, None, None]:
        if self._follower:
            yield from self._segments(self._follower)
        elif self._scheme == "rtsp":
            self.label = _rtsp_label(url := "rtsp" + self.given.strip()[4:])
            self.can_reconnect, self.marks_its_end = True, False
            yield LivePart(RtspAddress(url, self.label, self._stall_seconds))
        elif self._scheme in ("http", "https"):
            yield from self._of_response()
        elif not is_pipe(self.given, self._access):
            yield from self._of_file()
        elif (path := _path_in(self.given, self._access)) is None:
            self.label = inspect_file(self.given)[0]
            yield from self._of_stream(self._stream(chunks_as_they_come(self.given, self.label, self.waiter)))
        else:
            self.label = path_label(path)
            with (
                opened_path(path, self._access) as descriptor,
                open(descriptor, "rb", 0, closefd=False) as file,
            ):
                yield from self._of_stream(self._stream(chunks_as_they_come(file, self.label, self.waiter)))

    def _of_response(self) -> Iterator[LivePart]:
        from framewire.sources.live.http import StreamOrigin

        waiter = Waiter(Deadline(self._stall_seconds))
        waiter.closed = self.waiter.closed
        endless = replace(self._limits, max_source_bytes=None)
        origin = StreamOrigin(self.given.strip(), self._headers, self._access, endless, waiter)
        self.label = origin.label
        with origin.connect() as body:
            stream = self._stream(body.chunks)
            head = stream.peek(_HEAD_BYTES)
            if self.can_reconnect or not starts_playlist(head):
                # Some cameras state a length that they never reach. An MP4 may have its index at its end.
                if not self.can_reconnect and body.has_size and (body.has_ranges or head[4:8] == b"ftyp"):
                    raise FinishedFile
                self.can_reconnect, self.marks_its_end = True, body.marks_its_end
                yield from self._of_stream(stream)
                return
        yield from self._follow()

    def _of_file(self) -> Iterator[LivePart]:
        if (path := _path_in(self.given, self._access)) is not None and Path(path).is_file():
            with opened_path(path, self._access) as descriptor:
                if starts_playlist(os.read(descriptor, _HEAD_BYTES)):
                    return self._follow()
        raise FinishedFile

    def _of_stream(self, stream: ByteStream) -> Iterator[LivePart]:
        if not (head := stream.peek(_HEAD_BYTES)):
            raise InvalidMedia(f"Cannot read {self.label}: it ended before its first byte.")
        if head[4:8] == b"ftyp" and is_fragmented(stream):
            for fragment in fragments_of(stream):
                yield LivePart(fragment, starts_anew=fragment.is_first, first_byte=fragment.start)
        elif holds_jpegs(stream):
            yield LivePart(ByteStream(as_multipart(stream), self.label, self._limits))
        else:
            yield LivePart(stream)

    def _stream(self, chunks: Iterable[bytes]) -> ByteStream:
        def counted() -> Iterator[bytes]:
            for chunk in chunks:
                self.bytes_read += len(chunk)
                yield chunk

        return ByteStream(counted(), self.label, self._limits)

    def _follow(self) -> Iterator[LivePart]:
        self._follower = PlaylistFollower(
            _path_in(self.given, self._access) or self.given.strip(),
            access=self._access,
            limits=self._limits,
            headers=self._headers,
            waiter=self.waiter,
            sizing=self._sizing,
            audio=self._audio,
        )
        self.label = self._follower.label
        return self._segments(self._follower)

    def _segments(self, follower: PlaylistFollower) -> Iterator[LivePart]:
        for data, is_audio, starts_anew, missed, follows_restart in follower.segments():
            if not follower.is_live:
                raise FinishedFile
            self.can_reconnect = True
            self.bytes_read += len(data)
            part = LivePart(
                MemorySource(data, self.label), is_audio, starts_anew, None if follows_restart else missed
            )
            yield part._replace(start_seconds=tagged_time(data))


def _rtsp_label(url: str) -> str:
    """Some cameras take their password in the path, as /user=admin&password=secret."""
    return re.sub(r"/[^/]*[=;].*", "/", store_label(url))
