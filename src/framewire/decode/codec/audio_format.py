"""The rate and channels of the audio beside a video: from its header, or by decoding where that may err."""

from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple

import av

from framewire.decode.container.demuxer import Demuxer
from framewire.errors import InvalidMedia, SourceUnavailable
from framewire.limits import Deadline
from framewire.sources.base import ByteSource

_AS_STATED = ("pcm_", "adpcm_", "flac", "alac", "vorbis", "mp3", "mp2", "ac3", "opus")
_AAC_LC, _OPUS_RATE = 2, 48_000
# HE-AAC may pass for plain AAC of half its rate, and of one channel for two.
_MAX_HALVED_RATE = 24_000
# The end of an AAC header that rules this out.
_NOT_HE_AAC = b"\x56\xe5\x00"
# Of all streams. Audio that starts later than this is described by its header.
_PACKETS_SEARCHED = 256


class AudioFormat(NamedTuple):
    sample_rate: int | None = None
    channels: int | None = None


def audio_format(source: ByteSource, demuxer: Demuxer, *, is_unread: bool) -> AudioFormat:
    """Of the stream that `load_audio` takes. A demuxer that `is_unread` is used up."""
    stream = next((it for it in demuxer.ranked_audio() if it.codec_context), None)
    if stream is None:
        return AudioFormat()
    codec = stream.codec_context
    stated = AudioFormat(codec.sample_rate or None, codec.channels or None)
    if all(stated) and _is_as_stated(codec):
        return stated
    with ExitStack() as stack, suppress(InvalidMedia):
        if not is_unread:
            demuxer = stack.enter_context(Demuxer(source, demuxer.deadline))
        return _decoded_format(demuxer, demuxer.container.streams[stream.index]) or stated
    return stated


def separate_audio_format(source: ByteSource, deadline: Deadline) -> AudioFormat | None:
    """None if there is no such audio. What keeps it from being read is an error only where it is wanted."""
    try:
        if (audio := source.separate_audio()) is None:
            return None
        with Demuxer(opening := audio.opening(), deadline) as demuxer:
            return audio_format(opening, demuxer, is_unread=True)
    except (InvalidMedia, SourceUnavailable):
        return AudioFormat()


def _is_as_stated(codec: av.AudioCodecContext) -> bool:
    name, header = codec.codec.canonical_name, codec.extradata or b"\0"
    if name == "aac":
        return header[0] >> 3 == _AAC_LC and (
            header[2:] == _NOT_HE_AAC or (len(header) == 2 and codec.sample_rate > _MAX_HALVED_RATE)
        )
    return name.startswith(_AS_STATED) and (name != "opus" or codec.sample_rate == _OPUS_RATE)


def _decoded_format(demuxer: Demuxer, stream: Any) -> AudioFormat | None:
    if demuxer.format == "mov":
        demuxer.read_only(stream)
    for packet in islice(demuxer.packets(), _PACKETS_SEARCHED):
        if packet.stream_index == stream.index:
            with suppress(av.FFmpegError):
                for frame in stream.codec_context.decode(packet):
                    return AudioFormat(frame.sample_rate, frame.layout.nb_channels)
    return None
