"""FFmpeg's demuxers over what cannot seek: a stream of bytes, or RTSP."""

import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import av
from av.stream import Stream
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.audio.fragment_delay import ticks_added_to
from framewire.decode.container.demuxer import OPTIONS, Demuxer, Packet, identify
from framewire.errors import InvalidMedia, SourceUnavailable
from framewire.limits import Deadline
from framewire.sources.base import ByteSource
from framewire.sources.live.opening import LivePart, RtspAddress
from framewire.sources.live.streams import ByteStream
from framewire.sources.signatures import DEMUXERS, demuxer_for, sniff

# FFmpeg would hold back the first five seconds, to guess at what we learn as they go by.
_PROMPT = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
# These tell their streams only as packets of them come.
_HEADERLESS = {"flv", "mpeg"}
_BRIEF = {"analyzeduration": "500000", "fpsprobesize": "0"}
_HEAD_BYTES = 256
# Enough frames to hold the one that is shown second, and their spacing.
_FRAMES_FOR_A_TIME = 4


def open_part(part: LivePart, *, audio: bool) -> Demuxer:
    if isinstance(part.data, ByteSource):
        if part.starts_anew:
            identify(part.data)
        return Demuxer(part.data, Deadline(None))
    return _RtspDemuxer(part.data, audio) if isinstance(part.data, RtspAddress) else _StreamDemuxer(part.data)


def own_packets(part: LivePart, demuxer: Demuxer, streams: list[Any]) -> Iterator[Packet]:
    """FFmpeg takes a fragment for a whole file. This undoes what it does to the start of one."""
    data, delay = part.data, None
    for packet in demuxer.packets(*streams):
        if isinstance(data, ByteSource) and demuxer.format == "mov":
            pts, dts, position = packet.pts, packet.dts, packet.pos or 0
            if position < part.first_byte:
                continue
            if packet.stream.type == "audio" and not part.starts_anew:
                # Without its side data, by which the decoder would drop samples as if they primed it.
                stream, time_base = packet.stream, packet.time_base
                packet = pyav.new_packet(bytes(packet), stream, time_base)
                packet.pts = pts
            elif packet.stream.type == "video" and pts is not None and dts is not None:
                delay = ticks_added_to(data, pts, dts, position, packet.size) if delay is None else delay
                packet.pts = pts - delay
        yield packet


class _StreamFile:
    """What FFmpeg calls back into. It takes a failed read for the end, so the error is kept for later."""

    def __init__(self, stream: ByteStream) -> None:
        self.errors: list[BaseException] = []
        self._stream = stream

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.errors else self._stream.read(size)
        except Exception as exc:
            self.errors.append(exc)
            return b""

    def tell(self) -> int:
        return self._stream.position

    def raise_error(self) -> None:
        if self.errors:
            raise self.errors[0]


class _ForwardDemuxer(Demuxer):
    def _adopt(self, container: Any, label: str) -> None:
        self.container, self.label, self.errors = container, label, 0
        self.format = container.format.name.split(",")[0]
        pyav.drop_unusual_channel_orders(container)

    def choose_video(self, number: int | None) -> VideoStream:
        # Which programme leads cannot be looked up, so the first one does.
        first = next((it.index for it in self.video_streams() if it.codec_context), None)
        return super().choose_video(first if number is None else number)


class _StreamDemuxer(_ForwardDemuxer):
    def __init__(self, stream: ByteStream) -> None:
        head = stream.peek(_HEAD_BYTES)
        kind, name = sniff(head) or ("video", "")
        if kind in ("other", "subtitles"):
            raise InvalidMedia(f"Cannot watch {stream.label}: it is {name}. Give the video stream itself.")
        file: Any = _StreamFile(stream)
        self._file, self._stream = file, stream
        options = {**OPTIONS, **(_BRIEF if name in _HEADERLESS else _PROMPT), "format_whitelist": DEMUXERS}
        format = name if name == "mpjpeg" else demuxer_for(head)
        try:
            container = av.open(file, "r", format, container_options=options, **pyav.LENIENT_TAGS)
        except av.FFmpegError as exc:
            file.raise_error()
            raise InvalidMedia(
                f"Cannot watch {stream.label}: it does not start as a video stream. Send MPEG-TS, or another "
                "format from its header on."
            ) from exc
        self._adopt(container, stream.label)
        file.raise_error()

    def packets(self, *streams: Stream) -> Iterator[Packet]:
        for packet in super().packets(*streams):
            self._stream.end_unit()
            yield packet


class _RtspDemuxer(_ForwardDemuxer):
    """Over TCP, which loses nothing. FFmpeg's errors quote the URL's password, so none is passed on."""

    def __init__(self, address: RtspAddress, audio: bool) -> None:
        options = OPTIONS | _PROMPT | {"protocol_whitelist": "tcp", "rtsp_transport": "tcp"}
        # Otherwise the first audio, whose time FFmpeg loses, is said to start at 0.
        options["fflags"] += "+nofillin"
        options["allowed_media_types"] = "video+audio" if audio else "video"
        self._stall_seconds = seconds = address.stall_seconds
        self._silence = f"it sent nothing for {seconds:g} s"
        asked_at = time.monotonic()
        try:
            container = av.open(
                address.url, "r", "rtsp", container_options=options, timeout=seconds, **pyav.LENIENT_TAGS
            )
        except (av.FFmpegError, ValueError) as exc:
            reason = self._silence if time.monotonic() - asked_at >= seconds else self._reason(exc)
        else:
            self._adopt(container, address.label)
            return
        raise SourceUnavailable(f"Cannot open {address.label}: {reason}. Check the URL and its credentials.")

    def packets(self, *streams: Stream) -> Iterator[Packet]:
        return _with_first_time(self._packets_in_time(streams))

    def _packets_in_time(self, streams: tuple[Stream, ...]) -> Iterator[Packet]:
        reason, asked_at = self._silence, time.monotonic()
        try:
            for packet in self.container.demux(*streams):
                # FFmpeg answers a timeout with the frame that it was still putting together.
                if time.monotonic() - asked_at >= self._stall_seconds:
                    break
                if packet.size:
                    yield packet
                asked_at = time.monotonic()
            else:
                return
        except av.FFmpegError as exc:
            reason = self._reason(exc)
        raise SourceUnavailable(f"Cannot read {self.label}: {reason}.")

    def _reason(self, error: Exception) -> str:
        if isinstance(error, av.ExitError):
            return self._silence
        return str(error.strerror) if isinstance(error, av.FFmpegError) else "it is not a valid URL"


def _with_first_time(packets: Iterator[Packet]) -> Iterator[Packet]:
    """FFmpeg loses the first frame's time. If that is a keyframe, the next may be long in coming."""
    held: list[Packet] = []
    times: list[int] = []
    for packet in packets:
        if packet.stream.type != "video" and not held:
            yield packet
            continue
        held.append(packet)
        if packet.stream.type == "video" and packet.pts is not None:
            times.append(packet.pts)
        if held[0].pts is not None or not held[0].is_keyframe or len(held) > 64 * _FRAMES_FOR_A_TIME:
            break
        if len(times) == _FRAMES_FOR_A_TIME:
            held[0].pts = min(times) - min(later - earlier for earlier, later in pairwise(sorted(times)))
            break
    yield from held
    yield from packets
