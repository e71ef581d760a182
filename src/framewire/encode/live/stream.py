"""Live video as fragmented MP4, a chunk at a time."""

import io
from contextlib import closing
from fractions import Fraction
from typing import Any, Self, Unpack

import av

from framewire._core.checks import OneOf
from framewire._core.options import takes
from framewire._core.release import releasing
from framewire.encode.destination import writing
from framewire.encode.live.fragments import Sample, TrackRun, avc_codec_string, fragment, length_prefixed
from framewire.encode.options import EncodeKeywords, EncodeOptions, PixelOptions, Rate
from framewire.encode.tensors.audio import CHANNEL_LAYOUTS, checked_sample_rate, to_audio
from framewire.encode.tensors.pixels import PixelReader
from framewire.encode.tensors.shapes import split_pair
from framewire.encode.video.audio_track import AudioTrack
from framewire.encode.video.encoder import set_up
from framewire.encode.video.files import either_audio
from framewire.encode.video.video_track import VideoTrack
from framewire.errors import InvalidRequest
from framewire.media import Audio

_MUXER_OPTIONS = {"movflags": "empty_moov+default_base_moof+frag_custom+skip_trailer", "flush_packets": "1"}
# High profile, level 5.1: a player that takes this takes every lesser stream.
_ANY_H264 = "avc1.640033"
_VIDEO_TRACK_ID, _AUDIO_TRACK_ID = 1, 2


class StreamEncoder:
    """Turns chunks of frames into fragmented MP4 that a browser plays as it arrives.

    The stream has audio if `sample_rate` is given or the first chunk brings an `Audio`. It has as many
    `channels` as the first chunk's audio, or two. The other keywords are those of `save_video`.
    One thread at a time may use an encoder.
    """

    @takes(PixelOptions, EncodeOptions)
    def __init__(
        self,
        *,
        fps: Rate,
        sample_rate: int | None = None,
        channels: int | None = None,
        **options: Unpack[EncodeKeywords],
    ) -> None:
        pixel_options, self._setup, _ = set_up(options, fps, live=True)
        sample_rate = checked_sample_rate(sample_rate)
        if channels is not None:
            channels = OneOf(CHANNEL_LAYOUTS)("channels", channels)
            if sample_rate is None:
                raise InvalidRequest("channels describes audio, which needs its sample_rate too.")
        self._sample_rate, self._channels = sample_rate, channels
        self._reader = PixelReader(pixel_options)
        self._video: VideoTrack | None = None
        self._audio: AudioTrack | None = None
        self._init_segment = b""
        self._frame_ticks = self._fragments = 0
        self._closed = False

    @property
    def mime_type(self) -> str:
        """What `MediaSource.addSourceBuffer` takes. The first `write` narrows it to the exact profile."""
        video = avc_codec_string(self._init_segment) if self._init_segment else _ANY_H264
        return f'video/mp4; codecs="{video}{", mp4a.40.2" if self._sample_rate else ""}"'

    @property
    def init_segment(self) -> bytes:
        """What a viewer who joins late needs before any later chunk. The first chunk begins with it."""
        if not self._init_segment:
            raise InvalidRequest("The init segment holds the frame size, so it exists after the first write.")
        return self._init_segment

    def write(self, chunk: Any, audio: Any = None, *, keyframe: bool = True) -> bytes:
        """Encode `chunk` and its audio, and give whole fragments that hold every one of its frames.

        A chunk that is refused leaves the stream as it was. With `keyframe=False` a chunk is smaller,
        but no viewer can join at it.
        """
        with releasing():
            return self._write(chunk, audio, keyframe)

    def _write(self, chunk: Any, audio: Any, keyframe: bool) -> bytes:
        if self._closed:
            raise InvalidRequest("The stream is closed. Make a new StreamEncoder.")
        chunk, paired = split_pair(chunk)
        audio = self._checked_audio(either_audio(audio, paired))
        # All that can be refused comes before the first frame reaches the encoder.
        video, audio_track, init_segment = self._video, self._audio, b""
        frames: list[av.VideoFrame] = []
        with closing(self._reader.read_all(chunk)) as parts:
            for pixels in parts:
                with writing("the stream"):
                    if video is None:
                        size = pixels.shape[2], pixels.shape[1]
                        video, audio_track, init_segment = self._open(size, audio)
                    frames += video.convert(pixels)
        if video is None or not frames:
            if audio is not None and audio.duration:
                raise InvalidRequest("The chunk has audio but no frames. Send audio with its frames.")
            return b""
        if init_segment:
            self._video, self._audio, self._init_segment = video, audio_track, init_segment
            self._sample_rate = audio.sample_rate if audio else self._sample_rate
        try:
            with writing("the stream"):
                runs = [self._video_run(video, frames, keyframe), *self._audio_runs(audio, video.seconds)]
        except BaseException:
            # The encoder has taken frames that no viewer will get, and later ones would refer to them.
            self._release()
            raise
        return init_segment + self._fragment(runs)

    def close(self) -> bytes:
        """End the stream, and give the last of the audio. A stream without audio has nothing left."""
        try:
            if self._video is None or self._audio is None:
                return b""
            with releasing(), writing("the stream"):
                return self._fragment(_audio_runs(self._audio.finish(self._video.seconds)))
        finally:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        self._closed, self._video, self._audio = True, None, None

    def _checked_audio(self, audio: Any) -> Audio | None:
        if audio is None:
            return None
        if self._video and not self._audio:
            raise InvalidRequest(
                "This stream began without sound, and cannot gain a track. Give StreamEncoder a sample_rate."
            )
        converted = to_audio(audio, self._sample_rate)
        if self._audio:
            self._audio.check(converted)
        return converted

    def _open(
        self, size: tuple[int, int], audio: Audio | None
    ) -> tuple[VideoTrack, AudioTrack | None, bytes]:
        header = io.BytesIO()
        with av.open(header, "w", format="mp4", container_options=_MUXER_OPTIONS) as container:
            video = VideoTrack(container, self._setup, size)
            track = None
            if sample_rate := audio.sample_rate if audio else self._sample_rate:
                channels = self._channels or (len(audio.samples) if audio else 2)
                track = AudioTrack(container, "aac", sample_rate, channels, live=True)
                if audio:
                    track.check(audio)
            if not video.stream.codec_context.extradata.startswith((b"\0\0\1", b"\0\0\0\1")):
                raise InvalidRequest("A live stream needs start codes. Leave annexb out of codec_options.")
            container.start_encoding()
            self._frame_ticks = round(1 / self._setup.rate / video.stream.time_base)
            return video, track, header.getvalue()

    def _video_run(self, video: VideoTrack, frames: list[av.VideoFrame], keyframe: bool) -> TrackRun:
        start = video.frame_count * self._frame_ticks
        samples = []
        for position, frame in enumerate(frames):
            packets = video.encode(frame, keyframe=keyframe and position == 0)
            if len(packets) != 1:
                raise InvalidRequest(
                    "These codec_options make the encoder hold frames back, which a live stream cannot "
                    "wait for. Leave out B-frames and lookahead, and keep zerolatency in any tune."
                )
            samples.append(
                Sample(length_prefixed(bytes(packets[0])), self._frame_ticks, packets[0].is_keyframe)
            )
        return TrackRun(_VIDEO_TRACK_ID, start, samples)

    def _audio_runs(self, audio: Audio | None, seconds: Fraction) -> list[TrackRun]:
        if self._audio is None:
            return []
        if audio is not None:
            self._audio.append(audio)
        self._audio.fit(seconds, slack=1 / self._setup.rate / 2)
        return _audio_runs(self._audio.encode_until(seconds))

    def _fragment(self, runs: list[TrackRun]) -> bytes:
        if not runs:
            return b""
        self._fragments += 1
        return fragment(self._fragments, runs)


def _audio_runs(packets: list[Any]) -> list[TrackRun]:
    # AAC's first packet lies before time zero. Only an edit list could hide it, and players differ on those.
    packets = [packet for packet in packets if packet.pts >= 0]
    samples = [Sample(bytes(packet), packet.duration, True) for packet in packets]
    return [TrackRun(_AUDIO_TRACK_ID, packets[0].pts, samples)] if packets else []
