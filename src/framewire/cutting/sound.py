"""The audio of a cut, as packets that are made only as the video advances."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from av.container import OutputContainer

from framewire._core import pyav
from framewire.decode.audio.clock import VideoBeside
from framewire.decode.audio.reading import AudioReader
from framewire.decode.audio.soundtrack import add_audio_flaws
from framewire.decode.container import mp4
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.options import AudioOptions
from framewire.decode.video.base import OpenedVideo
from framewire.encode.tensors.audio import CHANNEL_LAYOUTS
from framewire.encode.video.audio_track import AudioTrack
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Report
from framewire.sources.base import ByteSource

Packets = Generator[Any, None, None]
_PART_SECONDS = 1
# An AAC packet overlaps the one before it, and HE-AAC's filters reach back further.
_LEAD_PACKETS = 4
_AAC_PACKET_SAMPLES = (1024, 2048)


class _PacketRun(NamedTuple):
    """In the source's ticks: the first packet to copy, and where the cut starts and ends."""

    first: int
    start: int
    end: int


class CutSound:
    """`packets` adds its stream to the file at once, and gives packets that count from `start`."""

    def __init__(self, context: ReadContext, source: ByteSource, video: OpenedVideo) -> None:
        self._context, self._source = context, source
        self._picture = VideoBeside(context, source, video)
        # `stream` names the video, and the limit on the output is for the file, not for raw samples.
        self._own = replace(
            context,
            decoding=replace(context.decoding, stream=None),
            limits=replace(context.limits, max_output_bytes=None),
            report=Report(),
        )
        self._notes: list[str] = []
        self.is_encoded = False

    def packets(
        self, file: OutputContainer, encoder: str, start: float, end: float, *, copy: bool
    ) -> Packets:
        packets = self._packets(file, encoder, start, end, copy)
        next(packets, None)
        return packets

    def add_notes(self, report: Report) -> None:
        own = self._own.report
        add_audio_flaws(report, own.damage, [*own.repairs, *self._notes])

    def _packets(self, file: OutputContainer, encoder: str, start: float, end: float, copy: bool) -> Packets:
        """The first item only says that the stream has been added."""
        # Under `strict`, only decoding can tell that there is no damage.
        if (
            copy
            and encoder == "aac"
            and not self._context.decoding.strict
            and not (self._source.separate_audio() or self._source.joins)
        ):
            with Demuxer(self._source, self._context.deadline) as demuxer:
                stream = demuxer.ranked_audio()[0]
                if run := self._even_run(demuxer, stream, start, end):
                    yield from self._copied(file, demuxer, stream, run)
                    return
        yield from self._encoded(file, encoder, start, end)

    def _even_run(self, demuxer: Demuxer, stream: Any, start: float, end: float) -> _PacketRun | None:
        """None unless the packets' stamps count their samples, as only then a copy is where a decode is."""
        codec, video = stream.codec_context, self._picture.times(whole=False)
        is_aac = codec and codec.codec.canonical_name == "aac" and codec.extradata
        if demuxer.format != "mov" or not is_aac or not video:
            return None
        if (tick := pyav.fraction(stream.time_base)) is None or tick * codec.sample_rate != 1:
            return None
        if (step := _packet_ticks(self._source, stream)) not in _AAC_PACKET_SAMPLES:
            return None
        demuxer.read_only(stream)
        if (opening := next(demuxer.packets(stream), None)) is None or opening.pts is None:
            return None
        begins, ends = (round((video.origin + seconds) / tick) for seconds in (start, end))
        first = max(begins - (begins - opening.pts) % step - _LEAD_PACKETS * step, opening.pts)
        if begins < max(first, stream.start_time or 0):
            return None
        reached = first
        for packet in _packets_from(demuxer, stream, first):
            is_odd = packet.is_corrupt or (packet.is_discard and packet.pts + step > begins)
            if packet.pts != reached or is_odd or _changes_form(packet):
                return None
            if (reached := reached + step) >= ends:
                break
        # Audio that stops with the file may be a little shorter than its video.
        stated = (stream.start_time or 0) + (stream.duration or 0)
        last = min(ends, reached, stated)
        return _PacketRun(first, begins, last) if last == ends or begins < stated <= reached else None

    def _copied(self, file: OutputContainer, demuxer: Demuxer, stream: Any, run: _PacketRun) -> Packets:
        track = file.add_stream_from_template(stream, opaque=True)
        track.time_base = stream.time_base
        yield None
        for stored in _packets_from(demuxer, stream, run.first):
            if stored.pts >= run.end:
                return
            # A new packet has none of the source's flags and side data, which tell of the source's own edit.
            packet = pyav.new_packet(bytes(stored), track, stream.time_base)
            packet.pts = packet.dts = stored.pts - run.start
            packet.duration, packet.is_keyframe = min(stored.duration, run.end - stored.pts), True
            yield packet

    def _encoded(
        self, file: OutputContainer, encoder: str, start: float, end: float, channels: int | None = None
    ) -> Packets:
        # A last frame may have no length.
        options = AudioOptions(channels=channels, start=start, end=max(end, start + 0.001))
        with closing(AudioReader(self._own, self._source, options, self._picture)) as reader:
            try:
                audio = reader.read(start + _PART_SECONDS)
            except (InvalidMedia, InvalidRequest) as exc:
                if self._context.decoding.strict:
                    raise
                self._notes.append(f"it was left out: {exc}")
                return
            if not (own := len(audio.samples)) or not audio.sample_rate:
                self._notes.append("it was left out, since it states no channels or rate")
                return
            if own not in CHANNEL_LAYOUTS:
                channels = 6 if own > 4 else 2
                self._notes.append(f"its {own} channels were mixed to {CHANNEL_LAYOUTS[channels]}")
                yield from self._encoded(file, encoder, start, end, channels)
                return
            track = AudioTrack(file, encoder, audio.sample_rate, len(audio.samples))
            self.is_encoded = True
            yield None
            length, damage = Fraction(end - start), list(self._own.report.damage)
            for seconds in range(_PART_SECONDS, int(length) + 1, _PART_SECONDS):
                track.append(audio)
                yield from _of(track, track.encode_until(Fraction(seconds)))
                audio = reader.read(start + seconds + _PART_SECONDS)
                # Each part tells only of its own damage, which may have begun in the part before.
                damage = [*{it.start: it for it in (*damage, *self._own.report.damage)}.values()]
            self._own.report.damage = damage
            track.append(audio)
            yield from _of(track, track.finish(length))


def _of(track: AudioTrack, packets: list[Any]) -> list[Any]:
    for packet in packets:
        packet.stream = track.stream
    return packets


def _packet_ticks(source: ByteSource, stream: Any) -> int:
    """The duration that an MP4's index gives every packet but the last, or 0 if they have no one duration."""
    boxes = mp4.track_boxes(source, stream)
    table = bytes(boxes.get(b"stts", b"")[8:])
    runs = np.frombuffer(table, ">u4", len(table) // 8 * 2).reshape(-1, 2)
    durations = (runs[:-1] if len(runs) > 1 and runs[-1, 0] == 1 else runs)[:, 1]
    return int(durations[0]) if b"mvex" not in boxes and len(np.unique(durations)) == 1 else 0


def _packets_from(demuxer: Demuxer, stream: Any, ticks: int) -> Iterator[Any]:
    demuxer.seek(stream, ticks=ticks)
    for packet in demuxer.packets(stream):
        demuxer.deadline.check()
        if packet.pts is not None and packet.pts >= ticks:
            yield packet


def _changes_form(packet: Any) -> bool:
    return bool(pyav.HAS_PACKET_SIDE_DATA and packet.has_sidedata("new_extradata"))
