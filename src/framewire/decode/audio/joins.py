"""Files that are joined end to end, such as the links of a chained Ogg file.

One demuxer would decode them all with the first one's parameters, or stop, so each is opened by itself.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from framewire.decode.audio.clock import VideoBeside
from framewire.decode.container.demuxer import BROADCAST, Demuxer
from framewire.decode.container.matroska import MatroskaHoles
from framewire.decode.container.structure.layouts import layout_of
from framewire.decode.container.structure.programmes import Programmes
from framewire.decode.container.structure.units import breaks, matches
from framewire.limits import Deadline
from framewire.sources.base import ByteSource

_FLAC_START = rb"fLaC[\0\x80]\0\0\x22"
_TS_AUDIO_START = rb"G[\x40-\x5f].(?:[\x10-\x1f]|[\x30-\x3f].{1,180}?)\0\0\x01[\xbd\xc0-\xdf]"
_LEAST_RUN = 4
_PAGE_START = b"OggS\0"
_HEADER_BYTES = 27 + 255
_LONGEST_PAGE = _HEADER_BYTES + 255 * 255
_SEARCHED_BYTES = 4096
# Where an Ogg file is sampled, in shares of its size.
_PROBES = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4)


class _Page(NamedTuple):
    at: int
    begins_stream: bool
    serial: bytes
    number: int


def find_joins(source: ByteSource, demuxer: Demuxer, picture: VideoBeside | None) -> list[int]:
    """Where the files after the first begin. This goes through all of the source."""
    if demuxer.format == "ogg":
        source.will_read_all()
        pages = itertools.pairwise(_pages(source, 0, demuxer.deadline))
        return [page.at for before, page in pages if page.begins_stream and not before.begins_stream]
    if demuxer.format == "matroska":
        holes = MatroskaHoles(source)
        holes.ends_in_hole()
        return sorted(set(holes.joins))
    if demuxer.format == "flac":
        return list(matches(source, _FLAC_START, 0, source.size, demuxer.deadline))[1:]
    if demuxer.format in BROADCAST and picture:
        return list(video.pieces[1:]) if (video := picture.times(whole=True)) else []
    if demuxer.format == "mpegts":
        return _changes_of_id(source, demuxer.deadline)
    if demuxer.format in ("mov", "flv", "live_flv", "avi", "asf"):
        # Only ASF needs to be told where its packets are: after the header, and that of their own object.
        layout = layout_of(source, demuxer.format, int.from_bytes(source.read_at(16, 8), "little") + 50)
        found = breaks(source, layout, layout.first or 0, source.size, demuxer.deadline) if layout else ()
        return [start for kind, start, _ in found if kind == "join"]
    return []


def seems_joined(source: ByteSource, demuxer: Demuxer) -> bool:
    """A quick look, for formats in which reading on as in one file might show no sign of it."""
    streams, videos = demuxer.container.streams, demuxer.video_streams()
    if demuxer.format == "avi":
        stop = min(8 + int.from_bytes(source.read_at(4, 4), "little"), source.size)
        return source.read_at(stop, 12)[8:] == b"AVI "
    if demuxer.format == "ogg":
        return _seems_chained(source, demuxer.deadline)
    return demuxer.format in BROADCAST and len(videos or streams.audio) > 1


def _changes_of_id(source: ByteSource, deadline: Deadline) -> list[int]:
    """Where a transport stream's audio goes on under another id, unless its tracks only take turns."""
    places = matches(source, _TS_AUDIO_START, 0, source.size, deadline)
    runs = [list(run) for _, run in itertools.groupby(places, lambda at: source.read_at(at + 1, 2))]
    if any(len(run) < _LEAST_RUN for run in runs):
        return []
    programmes = Programmes(source, "mpegts", deadline)
    return [programmes.opening(before[-1], run[0]) for before, run in itertools.pairwise(runs)]


def _seems_chained(source: ByteSource, deadline: Deadline) -> bool:
    """By pages from all over an Ogg file. Its streams all begin at its start, and their page numbers rise."""
    firsts = itertools.takewhile(lambda page: page.begins_stream, _pages(source, 0, deadline))
    numbers = {page.serial: page.number for page in firsts}
    places = [int(source.size * share) for share in _PROBES]
    source.will_read([(at, at + _SEARCHED_BYTES) for at in places])
    pages = [next(_pages(source, at, deadline), None) for at in places]
    pages += _pages(source, max(0, source.size - _LONGEST_PAGE), deadline)
    for page in sorted(set(filter(None, pages))):
        is_first = (
            page.begins_stream and page.at < _SEARCHED_BYTES and numbers.get(page.serial) == page.number
        )
        if not is_first and page.number <= numbers.get(page.serial, math.inf):
            return True
        numbers[page.serial] = page.number
    return False


def _pages(source: ByteSource, at: int, deadline: Deadline) -> Iterator[_Page]:
    """By their headers alone, from the first one at or after `at` on."""
    while len(header := source.read_at(at, _HEADER_BYTES)) >= 27:
        deadline.check()
        if header.startswith(_PAGE_START):
            yield _Page(at, bool(header[5] & 2), header[14:18], int.from_bytes(header[18:22], "little"))
            stop = at + 27 + header[26] + sum(header[27 : 27 + header[26]])
            # A page that was cut off claims bytes of the link that follows it.
            if stop == source.size or source.read_at(stop, len(_PAGE_START)) == _PAGE_START:
                at = stop
                continue
        found = source.read_at(at + 1, _SEARCHED_BYTES + len(_PAGE_START)).find(_PAGE_START)
        at += 1 + (found if found >= 0 else _SEARCHED_BYTES)
