"""The fallback: every packet from the start, through the container's own decoder, as a player does it."""

import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext

from framewire._core import pyav
from framewire.decode.codec.concealment import MAX_THREADS, draining
from framewire.decode.codec.track import PLACEHOLDER_BYTES, Track
from framewire.decode.container.demuxer import Demuxer, Packet
from framewire.decode.container.packet_reader import Stored, as_packet
from framewire.decode.container.packet_table import (
    AFTER_GAP,
    CORRUPT,
    CUT,
    HIDDEN,
    KEY,
    MAX_REORDER,
    SPLICE,
    TORN,
    PacketTable,
)
from framewire.decode.container.pieces import pieces_of
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import FrameIndex
from framewire.media import Indices
from framewire.sources.base import ByteSource

Frames = Generator[tuple[int, av.VideoFrame], None, None]

_DROPPED_AT_SPLICE = 4
_WITH_START_CODES = ("mpeg1video", "mpeg2video", "mpeg4")
_START_CODE = re.compile(b"\0{2,}\1")


class SequentialDecoder:
    """One pass over the packets of `index`. After it, `observed_table` tells what the stream holds.

    What threads make of damage differs from run to run. So a pass that meets any ends with `needs_one_thread`
    set, and tells nothing.
    """

    def __init__(
        self, context: ReadContext, source: ByteSource, track: Track, index: FrameIndex, one_thread: bool
    ) -> None:
        self._context, self._source, self._track, self._table = context, source, track, index.table
        self._packet_of = index.packet_of
        self._threads = (
            1 if one_thread or index.damage() or index.table.has(SPLICE).any() else context.threads()
        )
        self.needs_one_thread = False
        self._shown: list[int] = []
        self._failed: set[int] = set()
        self._numbered: Frames | None = None
        self._latest: tuple[int, av.VideoFrame] | None = None

    @property
    def threads(self) -> int:
        return self._threads

    def can_give(self, wanted: Indices) -> bool:
        """Whether the pass has not gone beyond the first of these frames."""
        return self._latest is not None and self._latest[0] <= wanted[0]

    def close(self) -> None:
        if self._numbered:
            self._numbered.close()
        self._numbered = self._latest = None

    def stream(self, wanted: Indices) -> Generator[tuple[int, av.VideoFrame], None, list[int]]:
        """Yield the wanted frames with their numbers, and return the packets of those that did not come.

        Where the stream's frames are known, the pass stops at the last wanted one, and may go on from there.
        """
        left = set(wanted.tolist())
        if self._table.shown is None:
            with closing(self.frames()) as frames:
                # There is usually one frame to a packet, and then no second pass is needed.
                yield from ((number, frame) for number, (_, frame) in enumerate(frames) if number in left)
            return []
        self._numbered = self._numbered or self._numbered_frames()
        for number, frame in itertools.chain(filter(None, [self._latest]), self._numbered):
            self._latest = number, frame
            if number in left:
                left.remove(number)
                yield number, frame
                if not left:
                    break
        return [int(self._packet_of[number]) for number in left]

    def _numbered_frames(self) -> Frames:
        order = np.argsort(self._packet_of, kind="stable")
        # Where each packet's frames lie in that order.
        bounds = np.searchsorted(self._packet_of[order], np.arange(len(self._table) + 1))
        upcoming = bounds.copy()
        with closing(self.frames()) as frames:
            for packet, frame in frames:
                if upcoming[packet] < bounds[packet + 1]:
                    upcoming[packet] += 1
                    yield int(order[upcoming[packet] - 1]), frame

    def frames(self) -> Frames:
        """Each frame, with the number of its packet. They stop early if `needs_one_thread` is set."""
        if self._table.complete:
            self._source.will_read_all()
        first = 0
        for piece in pieces_of(self._table, self._track.stream.index):
            with Demuxer(piece.within(self._source), self._context.deadline) as demuxer:
                yield from self._piece(demuxer, piece.stream, range(first, first + piece.packets))
            if self.needs_one_thread:
                return
            first += piece.packets

    def _piece(self, demuxer: Demuxer, number: int, own: range) -> Frames:
        stream: Any = demuxer.container.streams[number]
        demuxer.read_only(stream)
        table = self._table
        track = Track(stream, self._context.limits) if own.start else self._track
        # FFmpeg's MPEG-4 decoder does not hand a new header on to all of its threads.
        has_new_headers = track.codec == "mpeg4" and (table.changes_parameters or table.pieces)
        most = 1 if has_new_headers else MAX_THREADS if track.codec == "h264" else self._threads
        decoder = track.decoder_of(stream, min(self._threads, most))
        # Never read, but needed: it lives as long as `decoder`, in a traceback too.
        _fork_guard = pyav.LeakedAfterFork(decoder)
        if track.codec == "h264":
            # Left to guess the depth, the decoder drops the first frame that comes out of order.
            decoder.options["has_b_frames"] = str(MAX_REORDER)
        if track.codec == "mpeg4" and decoder.thread_count > 1 and table.shown is None:
            # Its threads lose the mark of a concealed frame. An error has the pass repeated with one.
            decoder.options["err_detect"] = "explode"
        stop = own.stop - int(table.flags[own.stop - 1] & (CUT | HIDDEN) == CUT | HIDDEN)
        needs_key = track.codec == "hevc" and not pyav.DROPS_HEVC_BEFORE_KEYFRAME
        first = own.start + needs_key * int(table.has(KEY)[own.start : stop + 1].argmax())
        packets = itertools.islice(demuxer.packets(stream), first - own.start, None)
        # Across a hole, H.264's decoder shuffles later frames in among the intact ones that it holds.
        parts_at_holes = track.codec == "h264" and not table.flags[table.first_key] & (TORN | CORRUPT)
        splices = (
            first + 1 + np.flatnonzero(table.has(SPLICE | AFTER_GAP * parts_at_holes)[first + 1 : stop])
        ).tolist()
        for run in itertools.starmap(range, itertools.pairwise([first, *splices, stop])):
            if run and not self.needs_one_thread:
                yield from self._run(decoder, track.codec, itertools.islice(packets, len(run)), run)
                decoder.flush_buffers()

    def _run(self, decoder: VideoCodecContext, codec: str, packets: Iterable[Packet], run: range) -> Frames:
        """Packets that a decoder takes in one go. It is drained after them."""
        flags, last = self._table.flags, run[-1]
        key = run.start + int((flags[run.start : run.stop] & KEY).argmax())
        has_codes = codec in _WITH_START_CODES
        # Packets before the keyframe may fail, and threads tell of that late.
        excused = key + self._threads
        errors, garbled, gave_frame, has_fields = [], [], set(), False
        for count, packet in enumerate(_then_draining(decoder, packets), run.start):
            self._context.deadline.check()
            number = min(count, last)
            if (
                has_codes
                and packet
                and packet.size > PLACEHOLDER_BYTES
                and not _START_CODE.match(memoryview(packet))
            ):
                garbled.append(number)
            try:
                frames = decoder.decode(packet and as_packet(packet, number))
            except av.FFmpegError:
                errors.append(number)
                frames = []
            if self._gives_up(bool(errors and errors[-1] >= excused) or any(it.is_corrupt for it in frames)):
                return
            for frame in frames:
                own = frame.pts if frame.pts is not None and frame.pts in run else number
                self._shown.append(own)
                gave_frame.add(own)
                if frame.is_corrupt and not flags[own] & CUT:
                    self._failed.add(own)
                has_fields = frame.interlaced_frame
                self._context.report.frames_decoded += 1
                yield own, frame

        # Some decoders pass over a packet that they make no sense of, with no error.
        silent = [number for number in garbled if number not in gave_frame and not flags[number] & HIDDEN]
        if codec in ("h264", "hevc", "mpeg2video"):
            silent += self._long_silences(range(key + 1, run.stop), gave_frame)
        # A recording that starts between keyframes is not damaged, and nor is what leads a splice.
        start = min(key if flags[key] & KEY else last, min(gave_frame, default=last))
        leading = range(key + 1, min(gave_frame - {key}, default=run.stop) if flags[key] & SPLICE else 0)
        self._failed = {
            n for n in (*self._failed, *errors, *silent) if n not in leading and (n >= start or n not in run)
        }
        # An error while threads are drained is lost, and so are the frames behind it.
        unsure = {key, *range(max(key, last - self._threads), run.stop)} - gave_frame
        unsure = {n for n in unsure if self._table.size[n] > PLACEHOLDER_BYTES and not flags[n] & HIDDEN}
        self._gives_up(bool(self._failed) or any(not has_fields or n + 1 in unsure for n in unsure))

    def _long_silences(self, packets: range, gave_frame: set[int]) -> list[int]:
        """Some decoders drop frames that lack their references. A splice drops few, or by a keyframe."""
        flags = self._table.flags
        runs = itertools.groupby(packets, lambda number: number in gave_frame or bool(flags[number] & HIDDEN))
        silences = (list(run) for is_shown, run in runs if not is_shown)
        return [run[0] for run in silences if len(run) > _DROPPED_AT_SPLICE and not flags[run[0] - 1] & KEY]

    def _gives_up(self, is_failing: bool) -> bool:
        self.needs_one_thread = is_failing and self._threads > 1 and self._table.shown is None
        return self.needs_one_thread

    def observed_table(self) -> PacketTable:
        shown, key = self._shown, self._table.first_key
        if shown and key in self._failed and key < min(shown):
            # Times count from the first frame, so it keeps its place although it is lost.
            shown = [key, *shown]
        failed = np.array(sorted(self._failed), np.int64)
        return replace(self._table, shown=np.array(shown, np.int64), failed=failed)


def _then_draining(decoder: VideoCodecContext, packets: Iterable[Packet]) -> Iterator[Packet | None]:
    last: Stored = b""
    for last in packets:
        yield last
    yield from draining(decoder, last) if last else [None]
