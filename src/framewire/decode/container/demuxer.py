"""FFmpeg's demuxers over a `ByteSource`, with no way to reach any other file."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.container.callbacks import CallbackFile
from framewire.decode.container.structure.mending import mended_fragments
from framewire.decode.container.structure.programmes import Programmes
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Deadline
from framewire.sources.base import ByteSource
from framewire.sources.signatures import DEMUXERS, Signature, demuxer_for, signature_of

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet

OPTIONS = {
    "protocol_whitelist": "none",
    # FFmpeg would decode the start of every stream just to describe it.
    "codec_whitelist": "none",
    # Invented presentation times would hide that a stream has none.
    "fflags": "-genpts",
}
# For a demuxer that jumps about, which would fetch much of a remote file only to fill its buffer.
SMALL_BUFFER = 1 << 12
_MAX_ERRORS_IN_A_ROW = 64
_NOT_VIDEO = Disposition.attached_pic | Disposition.timed_thumbnails
# Broadcast formats, whose clocks may jump and whose demuxers can start at any byte.
BROADCAST = ("mpegts", "mpeg")
# Streams with no container, which keep no times.
BARE = ("h264", "hevc", "vvc", "m4v", "mpegvideo", "obu", "mjpeg")
# A longer step of their clocks is a jump, as in FFmpeg's own player and converter.
BROADCAST_JUMP_SECONDS = 10.0


def identify(source: ByteSource) -> Signature | None:
    """What `source` holds, if its first bytes tell. Refuses what is plainly not media."""
    source = source.opening()
    if not source.size:
        raise InvalidMedia(f"Cannot read {source.label}: it is empty (0 bytes).")
    signature = signature_of(source)
    if signature and signature.kind == "other":
        raise InvalidMedia(f"Cannot read {source.label}: it is {signature.name}. Send the media file itself.")
    if signature and signature.kind == "subtitles":
        raise InvalidMedia(
            f"Cannot read {source.label}: it is {signature.name} subtitles. Read it with load_subtitles."
        )
    return signature


class Demuxer(AbstractContextManager["Demuxer"]):
    """An open container. `errors` counts the places where it could not make sense of the file.

    `format` names the only demuxer that may read it, in place of those for media.
    """

    def __init__(
        self, source: ByteSource, deadline: Deadline, buffer_size: int = 1 << 16, *, format: str | None = None
    ) -> None:
        self.label, self.deadline, self._source = source.label, deadline, source
        self.errors, self._buffer_size = 0, buffer_size
        try:
            self._open(source, format)
        except InvalidMedia:
            if (mended := mended_fragments(source, deadline)) is None:
                raise
            self._open(mended, format)
        self.format = self.container.format.name.split(",")[0]

    def _open(self, source: ByteSource, only: str | None) -> None:
        self._file = CallbackFile(source, self.deadline)
        file: Any = self._file
        format = only or demuxer_for(source.read_at(0, 16))
        try:
            self.container: InputContainer = av.open(
                file,
                "r",
                format,
                container_options={**OPTIONS, "format_whitelist": only or DEMUXERS},
                buffer_size=self._buffer_size,
                **pyav.LENIENT_TAGS,
            )
        except av.FFmpegError as exc:
            self._file.raise_error()
            raise InvalidMedia(f"Cannot read {source.label}: {_why_unreadable(source)}") from exc
        pyav.drop_unusual_channel_orders(self.container)
        self._file.raise_error()

    def video_streams(self) -> list[VideoStream]:
        return [stream for stream in self.container.streams.video if not stream.disposition & _NOT_VIDEO]

    def choose_video(self, number: int | None) -> VideoStream:
        streams = self.video_streams()
        if not streams:
            found = "only audio" if self.container.streams.audio else "no video or audio stream"
            art = " and cover art" if self.container.streams.video else ""
            advice = "Read it with load_audio." if self.container.streams.audio else "Send a video."
            raise InvalidMedia(f"There is no video in {self.label}: it holds {found}{art}. {advice}")
        chosen: VideoStream = self._choose(streams, "video", number)
        if number is None and len(streams) > 1 and self.format in BROADCAST:
            leading = Programmes(self._source, self.format, self.deadline).leading(chosen.id)
            chosen = next((it for it in streams if it.id == leading and it.codec_context), chosen)
        return chosen

    def ranked_audio(self) -> list[Any]:
        """The audio streams, with the best one first."""
        streams = self.container.streams
        best = streams.best("audio") if len(streams.audio) > 1 else None
        return sorted(streams.audio, key=lambda stream: best is None or stream.index != best.index)

    def choose_audio(self, number: int | None) -> Any:
        streams = list(self.container.streams.audio)
        if not streams:
            raise InvalidMedia(f"There is no audio in {self.label}. probe() tells beforehand: has_audio.")
        return self._choose(streams, "audio", number)

    def _choose(self, streams: list[Any], kind: Any, number: int | None) -> Any:
        by_number = {stream.index: stream for stream in streams}
        if number is None:
            best = self.container.streams.best(kind)
            chosen = by_number.get(best.index if best else None, streams[0])
        elif (chosen := by_number.get(number)) is None:
            raise InvalidRequest(f"stream={number} is not {kind}. The {kind} streams are {list(by_number)}.")
        if chosen.codec_context is None:
            raise InvalidMedia(
                f"The {kind} in {self.label} has a codec that FFmpeg cannot decode. Convert it."
            )
        return chosen

    def read_only(self, wanted: Stream) -> None:
        """Spare the demuxer the other streams' bytes."""
        for stream in self.container.streams:
            if stream.index != wanted.index:
                pyav.skip_stream(stream)

    def packets(self, *streams: Stream) -> Iterator[Packet]:
        """The packets from the current position on, going past errors as a player does."""
        failures, reached, failed_reads = 0, 0, self._file.errors
        while failures < _MAX_ERRORS_IN_A_ROW:
            try:
                for packet in self.container.demux(*streams):
                    if failed_reads:
                        self._file.raise_error()
                    if packet.size:
                        failures = 0
                        yield packet
                self._file.raise_error()
                return
            except IndexError:
                # At the end, PyAV may look for a stream that appeared after opening.
                self._file.raise_error()
                return
            except av.FFmpegError:
                self._file.raise_error()
                self.errors += 1
                # An MPEG-TS fails once for each 64 KiB of a hole, and gets across it all the same.
                at = self._file.tell()
                failures, reached = failures + (at <= reached), max(at, reached)

    def seek(self, stream: Stream, *, ticks: int = 0, byte: int | None = None) -> bool:
        """Go to `byte`, or to the keyframe at or before `ticks`. False where the format cannot."""
        try:
            if byte is None:
                self.container.seek(ticks, stream=stream)
            else:
                self.container.seek(byte, unsupported_byte_offset=True)
        except (av.FFmpegError, OverflowError):
            return False
        finally:
            self._file.raise_error()
        return True

    def close(self) -> None:
        self.container.close()

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _why_unreadable(source: ByteSource) -> str:
    signature = signature_of(source)
    if signature is None:
        return f"its {source.size:,} bytes are in no known media format. Send a video, an image or audio."
    if signature.name == "mp4":
        return "it is an MP4 whose index (moov) is missing or damaged. Was the upload or recording cut short?"
    return f"it starts as {signature.name}, but its header is damaged or cut short. Send the whole file."
