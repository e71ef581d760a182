"""The packet table of recordings that were joined end to end, each listed by a demuxer of its own."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.container.demuxer import BROADCAST, Demuxer
from framewire.decode.container.listing.recording import CheckedScan
from framewire.decode.container.packet_table import (
    AFTER_GAP,
    CUT,
    HIDDEN,
    JOINED,
    KEY,
    MISSING,
    TORN,
    PacketTable,
)
from framewire.decode.container.pieces import Excerpt, Part, Piece, pieces_of, to_text
from framewire.errors import InvalidMedia
from framewire.media import Indices
from framewire.sources.base import ByteSource


class _Listed(NamedTuple):
    """`form` is what a decoder is made from."""

    table: PacketTable
    piece: Piece
    tick: Fraction
    form: tuple[object, ...]


def list_joined(source: ByteSource, demuxer: Demuxer, stream: VideoStream, whole: CheckedScan) -> PacketTable:
    listed: list[_Listed] = []
    flags: list[NDArray[np.uint8]] = []
    follows_loss = False
    for found in _recordings(source, demuxer, stream, whole):
        if found is None:
            follows_loss = True
            continue
        own = found.table.flags.copy()
        own[0] |= JOINED | AFTER_GAP * follows_loss
        if flags and flags[-1][-1] & CUT:
            flags[-1][-1] ^= CUT | TORN
        listed.append(found)
        flags.append(own)
        follows_loss = found.table.truncated
    if not listed:
        return replace(whole.table, truncated=True)

    def times(name: str) -> Indices:
        scaled = []
        for table, _, tick, _ in listed:
            own = getattr(table, name)
            scaled.append(np.where(own == MISSING, own, _rescaled(own, tick / listed[0].tick)))
        return np.concatenate(scaled)

    last = listed[-1]
    table = PacketTable(
        pos=np.concatenate(
            [np.where(it.table.pos < 0, -1, it.table.pos + it.piece.parts[0].start) for it in listed]
        ),
        size=np.concatenate([it.table.size for it in listed]),
        pts=times("pts"),
        dts=times("dts"),
        flags=np.concatenate(flags),
        last_duration=round(last.table.last_duration * last.tick / listed[0].tick),
        truncated=follows_loss,
        guessed=any(it.table.guessed for it in listed),
        distrust="it is joined from several recordings",
        pieces=to_text(it.piece for it in listed),
    )
    if len({it.form for it in listed}) == 1 and _agree(whole.table, table):
        # One demuxer reads them all, which keeps the fast path.
        return replace(
            whole.table,
            flags=table.flags,
            truncated=table.truncated,
            guessed=table.guessed,
        )
    return table


def _rescaled(ticks: Indices, factor: Fraction) -> Indices:
    scaled: Indices = np.rint((ticks * float(factor)).clip(-(2.0**62), 2.0**62)).astype(np.int64)
    return scaled


def _agree(one: PacketTable, other: PacketTable) -> bool:
    pairs = (
        (one.pos, other.pos),
        (one.size, other.size),
        (one.flags & (KEY | HIDDEN), other.flags & (KEY | HIDDEN)),
    )
    return one.complete and all(np.array_equal(*pair) for pair in pairs)


def _recordings(
    source: ByteSource, outer: Demuxer, wanted: VideoStream, whole: CheckedScan
) -> Iterator[_Listed | None]:
    """None for one that gives no video. The first may turn out to hold more joins."""
    left = _between(0, source.size, whole.joins)
    while left:
        start, stop = left.pop()
        excerpt = Excerpt(source, [Part(start, stop)])
        try:
            with Demuxer(excerpt, outer.deadline) as demuxer:
                numbers = [stream.index for stream in demuxer.video_streams()]
                is_same = wanted.index in numbers and not (start and outer.format in BROADCAST)
                stream = demuxer.choose_video(wanted.index if is_same else None)
                found, context = (
                    CheckedScan(excerpt, demuxer, stream, None, whole.new_watcher),
                    stream.codec_context,
                )
                tick = pyav.fraction(stream.time_base) or Fraction(1, 25)
                form = (
                    context.name,
                    tick,
                    outer.format in BROADCAST or (context.extradata, context.width, context.height),
                )
                number = stream.index
        except InvalidMedia:
            yield None
            continue
        if len(inner := _between(start, stop, [start + at for at in found.joins])) > 1:
            left += inner
        elif len(found.table):
            [piece] = pieces_of(found.table, number)
            parts = [Part(start + at, start + to, cover) for at, to, cover in piece.parts] or [
                Part(start, stop)
            ]
            yield _Listed(found.table, piece._replace(parts=parts), tick, form)
        else:
            yield None


def _between(start: int, stop: int, joins: list[int]) -> list[tuple[int, int]]:
    """The last first."""
    return list(itertools.pairwise(sorted({start, stop, *(at for at in joins if start < at < stop)})))[::-1]
