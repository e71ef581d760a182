"""The file that a cut writes: the video's packets with the audio between them, within the limits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from framewire.cutting import mp4_header
from framewire.cutting.sound import CutSound, Packets
from framewire.cutting.span import CutSpan
from framewire.decode.context import ReadContext
from framewire.decode.pixels.converter import Orientation
from framewire.encode.destination import writing
from framewire.encode.video.codecs import Format


@dataclass(frozen=True)
class CutTarget:
    """Where a cut goes. `label` names it in errors, and `advance` is told (done, total) at each frame."""

    path: Path
    label: object
    format: Format
    advance: Callable[[int, int], None]

    @property
    def is_mp4(self) -> bool:
        """Only these have an edit list and a rotation that players follow."""
        return self.format.muxer in ("mp4", "mov")


class CutFile:
    """The video's stream is added to `container` first. Then come `begin`, each `write`, and `finish`."""

    def __init__(self, context: ReadContext, target: CutTarget, sound: CutSound | None) -> None:
        self._context, self._target, self._sound = context, target, sound
        self._audio: Packets | None = None
        self._audio_reached, self._bytes = -1e9, 0
        with writing(target.label):
            options = dict(target.format.options)
            self.container = av.open(str(target.path), "w", target.format.muxer, container_options=options)

    def begin(self, span: CutSpan, *, copy: bool) -> None:
        if self._sound and (encoder := self._target.format.audio_encoder):
            with writing(self._target.label):
                self._audio = self._sound.packets(self.container, encoder, span.start, span.end, copy=copy)

    def write(self, packet: Any) -> None:
        with writing(self._target.label):
            self._write_audio(float(packet.dts * packet.time_base))
            self._mux(packet)

    def finish(self, seconds: float, orientation: Orientation, shown_width: float) -> None:
        """The video lasts `seconds`, whatever later frames it holds. `shown_width` is before the turn."""
        with writing(self._target.label):
            self._write_audio(float("inf"))
            self.container.close()
            if self._target.is_mp4:
                mp4_header.amend(self._target.path, seconds, orientation, shown_width)
            self._context.limits.check_output_bytes(self._target.path.stat().st_size)

    def close(self) -> None:
        if self._audio:
            self._audio.close()
        with suppress(OSError, av.FFmpegError):
            self.container.close()

    def _write_audio(self, until: float) -> None:
        while self._audio and self._audio_reached < until and (packet := next(self._audio, None)):
            self._audio_reached = float(packet.dts * packet.time_base)
            self._mux(packet)

    def _mux(self, packet: Any) -> None:
        self._context.deadline.check()
        self._bytes += packet.size
        self._context.limits.check_output_bytes(self._bytes)
        self.container.mux(packet)
