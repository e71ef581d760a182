"""The fallback: every packet from the start, through the container's own decoder, as a player does it."""

import itertools
from collections import defaultdict, deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import av
import numpy as np

from framewire._core import pyav
from framewire.decode.codec.track import Track
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.packet_reader import as_packet
from framewire.decode.container.packet_table import CUT, HIDDEN, MAX_REORDER, PacketTable
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import FrameIndex
from framewire.media import Indices
from framewire.sources.base import ByteSource


class SequentialDecoder:
    """One pass over the packets of `index`. After it, `observed_table` tells what the stream holds."""

    def __init__(self, context: ReadContext, source: ByteSource, track: Track, index: FrameIndex) -> None:
        self._context, self._source, self._track, self._table = context, source, track, index.table
        self._packet_of = index.packet_of
        self._threads = context.threads()
        self._shown: list[int] = []
        self._corrupt: list[int] = []
        self._errors: list[int] = []

    def stream(self, wanted: Indices) -> Generator[tuple[int, av.VideoFrame], None, list[int]]:
        """Yield the wanted frames with their numbers, and return the packets of those that did not come."""
        left = set(wanted.tolist())
        with closing(self.frames()) as frames:
            if self._table.shown is None:
                # There is usually one frame to a packet, and then no second pass is needed.
                yield from ((number, frame) for number, (_, frame) in enumerate(frames) if number in left)
                return []
            numbers: dict[int, deque[int]] = defaultdict(deque)
            for number, packet in enumerate(self._packet_of[: wanted[-1] + 1].tolist()):
                numbers[packet].append(number)
            for packet, frame in frames:
                if numbers[packet] and (number := numbers[packet].popleft()) in left:
                    left.remove(number)
                    yield number, frame
                    if not left:
                        break
        return [int(self._packet_of[number]) for number in left]

    def frames(self) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """Each frame, with the number of its packet."""
        if self._table.complete:
            self._source.will_read_all()
        with Demuxer(self._source, self._context.deadline) as demuxer:
            stream: Any = demuxer.container.streams[self._track.stream.index]
            demuxer.read_only(stream)
            decoder = self._track.decoder_of(stream, self._threads)
            # Never read, but needed: it lives as long as `decoder`, in a traceback too.
            _fork_guard = pyav.LeakedAfterFork(decoder)
            if self._track.codec == "h264":
                # Left to guess the depth, the decoder drops the first frame that comes out of order.
                decoder.options["has_b_frames"] = str(MAX_REORDER)
            last = len(self._table) - 1
            last -= int(self._table.flags[last] & (CUT | HIDDEN) == CUT | HIDDEN)
            needs_key = self._track.codec == "hevc" and not pyav.DROPS_HEVC_BEFORE_KEYFRAME
            first = self._table.first_key if needs_key else 0
            packets = itertools.islice(demuxer.packets(stream), first, last + 1)
            # With threads, an error can interrupt the draining, which then has to be asked for again.
            for number, packet in enumerate(itertools.chain(packets, [None] * (self._threads + 1)), first):
                self._context.deadline.check()
                number = min(number, last)
                try:
                    frames = decoder.decode(packet and as_packet(packet, number))
                except EOFError:
                    continue
                except av.FFmpegError:
                    self._errors.append(number)
                    continue
                for frame in frames:
                    own = frame.pts if frame.pts is not None and 0 <= frame.pts <= last else number
                    self._shown.append(own)
                    if frame.is_corrupt and not self._table.flags[own] & CUT:
                        self._corrupt.append(own)
                    self._context.report.frames_decoded += 1
                    yield own, frame

    def observed_table(self) -> PacketTable:
        shown = np.array(self._shown, np.int64)
        gave_frame = np.zeros(len(self._table), np.bool_)
        gave_frame[shown] = True
        failed = set(self._corrupt)
        for noticed in self._errors:
            # Threads report an error some packets late. It belongs to one that gave no frame.
            suspects = range(max(0, noticed - self._threads), noticed + 1)
            failed.add(next((n for n in suspects if not gave_frame[n] and n not in failed), noticed))
        # A recording that starts between keyframes is not damaged.
        first = shown.min() if len(shown) else 0
        return replace(
            self._table, shown=shown, failed=np.array(sorted(n for n in failed if n >= first), np.int64)
        )
