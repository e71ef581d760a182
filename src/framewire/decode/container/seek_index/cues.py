"""Matroska's and WebM's cues, as FFmpeg reads them."""

from collections.abc import Sequence

import numpy as np

from framewire._core import pyav
from framewire.decode.container.header import VideoHeader
from framewire.decode.container.matroska import has_cues
from framewire.decode.container.packet_table import PacketTable
from framewire.decode.container.seek_index.base import (
    MAX_ERROR_SECONDS,
    MISLEADS,
    Enough,
    SeekIndex,
    SeekingDemuxer,
    UnusableIndex,
    check_coverage,
)
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource


class Cues(SeekIndex):
    """`head` lists the stream's first packets."""

    def __init__(
        self, source: ByteSource, header: VideoHeader, head: PacketTable, deadline: Deadline
    ) -> None:
        if not has_cues(source):
            raise UnusableIndex("it has no cues")
        if not pyav.HAS_INDEX_ENTRIES:
            raise UnusableIndex(f"{pyav.NAME} does not show a Matroska file's cues")
        self._source, self._demuxer = source, SeekingDemuxer(source, header.index, deadline)
        self._max_error, self._key_size = MAX_ERROR_SECONDS / header.time_base, head.size.item(head.first_key)
        first = head.pts.item(head.first_key), head.pos.item(head.first_key)
        try:
            # FFmpeg reads the cues at the first seek. It adds to them as it goes, so they are copied.
            entries = self._demuxer.seek(ticks=first[0])[1].index_entries
            later = ((it.timestamp, it.pos) for it in entries if it.timestamp > first[0])
            points: Indices = np.array([first, *later], np.int64)
            self._times, self._places = points[:, 0].copy(), points[:, 1].copy()
            if (np.diff(self._places[1:]) < 0).any() or self._places[-1] >= source.size:
                raise UnusableIndex(MISLEADS)
            check_coverage(self._places, source.size)
        except BaseException:
            self.close()
            raise

    @property
    def times(self) -> Indices:
        return self._times

    def prepare(self, stretches: Sequence[tuple[int, int]]) -> None:
        if self._source.is_local:
            return
        points, times = [point for point, _ in stretches], [time for _, time in stretches]
        # What lies beyond this estimate is fetched when it is read.
        stops = np.interp(times, self._times, self._places).astype(np.int64) + self._key_size
        self._source.will_read(list(zip(self._places[points].tolist(), stops.tolist(), strict=True)))

    def packets_from(self, point: int, enough: Enough) -> PacketTable:
        ticks = self._times.item(point)
        table = self._demuxer.packets_from(enough, ticks=ticks)
        # FFmpeg thins a long index, and then starts earlier.
        if not len(table) or table.pts.item(0) - ticks > self._max_error:
            raise UnusableIndex(MISLEADS)
        return table

    def ending(self) -> PacketTable:
        self._source.will_read([(self._places.item(-1), self._source.size)])
        return super().ending()

    def close(self) -> None:
        self._demuxer.close()
