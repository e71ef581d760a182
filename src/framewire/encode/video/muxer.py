"""One video file being written: its tracks, interleaved, with audio that may turn up late."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from framewire.encode.video.audio_track import AudioTrack
from framewire.encode.video.codecs import Format
from framewire.encode.video.encoder import EncoderSetup
from framewire.encode.video.video_track import VideoTrack
from framewire.errors import InvalidRequest
from framewire.media import Audio, Pixels

NO_FRAMES = "The video has no frames. If it is an iterator, it may have been used up."
# Models and containers round their audio's length by less than this.
_NOTABLE_TRIM_SECONDS = 0.5
# Audio that comes with its own time is in its place to within this, or is moved there.
_TIMED_SLACK = Fraction(1, 4000)


class _PacketSpool:
    """Compressed frames that wait on disk, so that a long video takes no more memory than a short one."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.SpooledTemporaryFile(4 << 20, dir=str(folder))  # noqa: SIM115
        self._metadata: list[tuple[Any, ...]] = []

    def add(self, packet: Any) -> None:
        self.file.write(packet)
        times = packet.pts, packet.dts, packet.duration or 1, packet.time_base
        self._metadata.append((packet.size, *times, packet.is_keyframe))

    def packets(self) -> Iterator[Any]:
        self.file.seek(0)
        for size, *metadata in self._metadata:
            packet = av.Packet(self.file.read(size))
            packet.pts, packet.dts, packet.duration, packet.time_base, packet.is_keyframe = metadata
            yield packet
        self.file.close()


class Muxer:
    """A file's header lists its tracks, so with `audio_may_follow` frames wait until that is known."""

    def __init__(self, path: Path, setup: EncoderSetup, format: Format, *, audio_may_follow: bool) -> None:
        self._setup, self._format = setup, format
        self._slack = _TIMED_SLACK if setup.timing else 1 / setup.rate / 2
        self._container = av.open(str(path), "w", format=format.muxer, container_options=dict(format.options))
        self._video: VideoTrack | None = None
        self._audio: AudioTrack | None = None
        self._early_audio: tuple[Audio, Fraction] | None = None
        self._spool = _PacketSpool(path.parent) if audio_may_follow and format.audio_encoder else None

    @property
    def seconds(self) -> Fraction:
        return self._video.seconds if self._video else Fraction(0)

    def add_audio(self, audio: Audio, start: Fraction = Fraction(0)) -> None:
        """Queue audio that begins `start` seconds into the video, or before it."""
        if self._format.audio_encoder is None:
            raise InvalidRequest(
                f"A {self._format.muxer} file cannot hold sound. Write an MP4, or leave the audio out."
            )
        if self._video is None:
            # The video is to be the first track, and cannot be opened before its size is known.
            self._early_audio = audio, start
            return
        if self._audio is None:
            encoder = self._format.audio_encoder
            self._audio = AudioTrack(self._container, encoder, audio.sample_rate, len(audio.samples))
        self._audio.check(audio)
        self._audio.fit(max(start, Fraction(0)), slack=self._slack)
        self._audio.append(self._audio.skip(audio, -start) if start < 0 else audio)
        self._flush_spool()

    def add_frames(self, chunk: Pixels, ends: Iterator[float] | None = None) -> None:
        """Frames that have their own times take the second at which each ends from `ends`."""
        if self._video is None:
            size = chunk.shape[2], chunk.shape[1]
            self._video = VideoTrack(self._container, self._setup, size)
            if self._early_audio:
                self.add_audio(*self._early_audio)
        for frame in self._video.convert(chunk):
            for packet in self._video.encode(frame, until=next(ends) if ends else None):
                self._mux(packet)

    def align_audio(self) -> None:
        """Cut the audio given so far to the frames given so far, or pad it."""
        if self._audio:
            self._audio.fit(self.seconds, slack=self._slack)

    def finish(self) -> None:
        if self._video is None:
            raise InvalidRequest(NO_FRAMES)
        if self._audio:
            self._audio.fit(self.seconds)
            if (trimmed := self._audio.trimmed_seconds) > _NOTABLE_TRIM_SECONDS:
                message = (
                    f"{trimmed:.2f} s of audio was trimmed, to fit a video of {float(self.seconds):.2f} s. "
                    "Check fps and sample_rate. Without fps, a Clip plays at its own times."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=4)
        self._flush_spool()
        for packet in self._video.flush():
            self._mux(packet)
        if self._audio:
            self._write(self._audio, self._audio.finish(self.seconds))
        self._container.close()

    def close(self) -> None:
        """Let go of the file and of the encoders' threads, whatever state they are in."""
        self._video = self._audio = None
        with suppress(OSError, av.FFmpegError):
            self._container.close()
        if self._spool:
            with suppress(OSError):
                self._spool.file.close()

    def _flush_spool(self) -> None:
        spool, self._spool = self._spool, None
        if spool:
            for packet in spool.packets():
                self._mux(packet)

    def _mux(self, packet: Any) -> None:
        if self._spool:
            self._spool.add(packet)
            return
        if self._audio:
            self._write(self._audio, self._audio.encode_until(packet.dts * packet.time_base))
        self._write(self._video, [packet])

    def _write(self, track: Any, packets: list[Any]) -> None:
        for packet in packets:
            packet.stream = track.stream
            self._container.mux(packet)
