"""What a keyframe does not tell where streams were joined or cut: its parameter sets, and if it is a splice.

A decoder that starts at a keyframe lacks the sets that came since the container's header, and with the wrong
ones it may give wrong pixels and no error. A decoder that runs through a splice drops, reorders or garbles
frames. A scan shows every packet to a `KeyframeWatcher`. An MP4 is not scanned, so the heads of its packets
are read instead, as far as that is cheap.
"""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from framewire.decode.codec.headers.bitstream import Bitstream, Mpeg4Stream, ParameterSets, Sliced
from framewire.decode.codec.headers.nal import NalStream
from framewire.decode.codec.headers.splices import RECENT, Seen, is_splice, may_be_splices
from framewire.decode.container.demuxer import Packet
from framewire.decode.container.packet_table import KEY, SPLICE, PacketTable
from framewire.decode.context import ReadContext
from framewire.media import Indices
from framewire.sources.base import ByteSource

# An MP4 with no more packets has them all looked at when it is opened, in a few milliseconds.
_FEW_PACKETS = 2048
# Each keyframe of a remote MP4 costs a request and a block, so these cost up to 1 MiB.
_FEW_KEYFRAMES = 16
_HEADERS_BYTES = 1024
_MAX_RECORDED_BYTES = 1 << 20
_NONE = np.zeros(0, np.int64)
TOO_MANY_CHANGES = "its parameter sets change too often"


class KeyframeWatcher:
    """Notes the splices, the sets at the first keyframe, and those that later ones inherit if they differ."""

    def __init__(self, bitstream: Bitstream) -> None:
        self._bitstream, self._recent = bitstream, deque[Packet](maxlen=RECENT)
        # A codec with no sets has nothing to note after its first keyframe.
        self._is_opaque, self._is_only_picture = type(bitstream) is Bitstream, bitstream.is_only_picture
        self._sets, self._recorded = dict(bitstream.header), ParameterSets()
        self._records, self._record_at, self._count = bytearray(), list[int](), 0
        self._splices: list[int] = []
        # What `_recent` is to `see`, for `see_many`.
        self._earlier: list[Seen] = []

    def see(self, number: int, packet: Packet) -> None:
        if self._is_opaque and self._count:
            return
        if packet.is_keyframe or not self._is_only_picture(memoryview(packet)):
            self.examine(number, memoryview(packet), packet.is_keyframe, map(_as_seen, self._recent))
        self._recent.append(packet)

    def see_many(
        self,
        number: int,
        data: memoryview,
        starts: Indices,
        stops: Indices,
        pts: Indices,
        keys: NDArray[np.bool_],
    ) -> None:
        if self._is_opaque and self._count:
            return

        def seen(at: int) -> Seen:
            return data[starts.item(at) : stops.item(at)], pts.item(at), keys.item(at)

        def before(stop: int) -> Iterator[Seen]:
            yield from self._earlier[max(0, len(self._earlier) + stop - RECENT) :]
            yield from map(seen, range(max(0, stop - RECENT), stop))

        for at in np.flatnonzero(keys | ~self._bitstream.are_only_pictures(data, starts, stops)).tolist():
            content, _, is_key = seen(at)
            self.examine(number + at, content, is_key, before(at))
        self._earlier = list(before(len(starts)))

    def examine(self, number: int, data: Sliced, is_key: bool, before: Iterable[Seen]) -> None:
        if own := self._bitstream.sets_in(data):
            self._sets |= own
        if is_key and is_splice(self._bitstream, self._sets, data, before):
            self._splices.append(number)
        if is_key and len(self._records) <= _MAX_RECORDED_BYTES:
            # The first change is recorded even if it is not inherited, to tell that there was one.
            told = self._sets.items() - own.items() if self._count > 1 else self._sets.items()
            if not self._count or not told <= self._recorded.items():
                self._record(number)

    def _record(self, number: int) -> None:
        self._recorded, self._count = dict(self._sets), self._count + 1
        self._records += (
            json.dumps([(*name, unit.hex()) for name, unit in self._sets.items()]).encode() + b"\n"
        )
        self._record_at += [number] * (len(self._records) - len(self._record_at))

    def annotate(self, table: PacketTable) -> PacketTable:
        flags = table.flags
        if self._splices:
            flags = flags.copy()
            flags[self._splices] |= SPLICE
        return replace(
            table,
            flags=flags,
            parameters=np.array(self._records, np.uint8),
            parameters_at=np.array(self._record_at, np.int64),
            distrust=TOO_MANY_CHANGES if len(self._records) > _MAX_RECORDED_BYTES else table.distrust,
        )


def _as_seen(packet: Packet) -> Seen:
    return memoryview(packet), packet.pts, packet.is_keyframe


@lru_cache(16)
def _sets_of_record(record: bytes) -> ParameterSets:
    return {(kind, id): bytes.fromhex(unit) for kind, id, unit in json.loads(record)}


class _PacketInFile:
    def __init__(self, source: ByteSource, start: int, size: int) -> None:
        self._read, self._start, self._size = source.read_at, start, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice, /) -> bytes:
        start = part.start or 0
        return self._read(self._start + start, min(part.stop, self._size) - start)


class Keyframes:
    """Those of one track. `is_complete` is false while some of an MP4's packets have not been seen."""

    def __init__(
        self, context: ReadContext, source: ByteSource, bitstream: Bitstream, table: PacketTable
    ) -> None:
        self._context, self._source, self._bitstream, self.table = context, source, bitstream, table
        self.is_complete = not table.in_place or type(bitstream) is Bitstream
        self._lock = threading.Lock()
        # What the keyframes up to packet `_seen_until` tell, and those of them that had to be examined.
        self._keyframes_seen: PacketTable | None = None
        self._seen_until, self._telling = -1, _NONE
        self._first_sets: ParameterSets | None = None
        self._is_announced = False
        self._has_few_keyframes = np.count_nonzero(table.flags & KEY) <= _FEW_KEYFRAMES
        self._may_guess = self._has_guessed = False
        is_affordable = len(table) <= _FEW_PACKETS or context.decoding.strict
        # In other codecs only keyframes bring sets.
        if isinstance(bitstream, NalStream) and is_affordable and source.is_local:
            self.see_all()

    def see_all(self) -> bool:
        """Look at every packet, and tell whether that found a splice or a change of sets."""
        if self.is_complete:
            return False
        self._source.will_read_all()
        telling = self._sift(np.arange(len(self.table)), finds_splices=True)
        self.table, self.is_complete = self._watch(telling, len(self.table), finds_splices=True), True
        return self.table.has_any(SPLICE) or self.table.changes_parameters

    def inherited_by(self, key: int, own: ParameterSets) -> ParameterSets | None:
        """The sets in force before a keyframe that brings its `own`. None if there were too many to keep."""
        header, table = self._bitstream.header, self.table
        if not self.is_complete:
            first = self._sets_of_first_keyframe()
            needs_nothing = key == table.first_key or own.keys() >= (header or first).keys()
            if needs_nothing or (seen := self._from_keyframes(key)) is None:
                return header | first
            table = seen
        if table.distrust:
            return None
        owners = table.parameters_at
        if not (stop := owners.searchsorted(key, "right")):
            return dict(header)
        return header | _sets_of_record(
            table.parameters[owners.searchsorted(owners[stop - 1]) : stop].tobytes()
        )

    def allow_frame_threads(self) -> bool:
        """FFmpeg's MPEG-4 decoder does not hand a new header on to all of its threads."""
        if not isinstance(self._bitstream, Mpeg4Stream):
            return True
        table = self.table if self.is_complete else self._from_keyframes()
        return table is not None and not table.changes_parameters

    @contextmanager
    def guessing(self) -> Iterator[None]:
        """Let decoding go on while a remote file's keyframes are fetched. `guessed_wrong` must follow."""
        self._may_guess = not self._source.is_local
        try:
            yield
        finally:
            self._may_guess = False

    def guessed_wrong(self) -> bool:
        has_guessed, self._has_guessed = self._has_guessed, False
        return has_guessed and (seen := self._from_keyframes()) is not None and seen.changes_parameters

    def _sets_of_first_keyframe(self) -> ParameterSets:
        if self._first_sets is None:
            self._first_sets = self._bitstream.sets_in(self._packet(self.table.first_key))
        return self._first_sets

    def _are_worth_seeing(self) -> bool:
        """False for a long remote file, which is trusted to keep to MP4's rule that no keyframe inherits."""
        header = self._bitstream.header
        if self._source.is_local or self._context.decoding.strict or self._has_few_keyframes:
            return True
        return not header or bool(self._sets_of_first_keyframe().keys() & header.keys())

    def _from_keyframes(self, key: int | None = None) -> PacketTable | None:
        """What the keyframes tell, at least up to this one. None if they are not seen, or not yet."""
        end = len(self.table)
        with self._lock:
            if self._seen_until >= (end if key is None else key):
                return self._keyframes_seen
            if not self._are_worth_seeing():
                return None
            keys = np.flatnonzero(self.table.has(KEY))
            if not self._source.is_local and not self._is_announced:
                self._is_announced = True
                self._source.will_read([(at, at + _HEADERS_BYTES) for at in self.table.pos[keys].tolist()])
            if self._may_guess:
                self._has_guessed = True
                return None
            # A file that is read only once needs none after its keyframe.
            until = key if key is not None and self._seen_until < 0 and self._source.is_local else end
            unseen = keys[(keys > self._seen_until) & (keys <= until)]
            telling = np.concatenate((self._telling, self._sift(unseen, finds_splices=False)))
            self._keyframes_seen = self._watch(telling, until, finds_splices=False)
            self._seen_until, self._telling = until, telling if until < end else _NONE
            return self._keyframes_seen

    def _sift(self, numbers: Indices, *, finds_splices: bool) -> Indices:
        """Those of these packets that may bring sets, or be splices."""
        table, stream = self.table, self._bitstream
        tells = table.has(KEY)[numbers]
        if isinstance(stream, NalStream):
            for at in range(0, len(numbers), _FEW_PACKETS):
                self._context.deadline.check()
                part = slice(at, at + _FEW_PACKETS)
                places, sizes = table.pos[numbers[part]], table.size[numbers[part]]
                may_bring_sets, first_bytes = stream.sift(self._source.read_at, places, sizes)
                tells[part] = may_bring_sets | (
                    finds_splices and tells[part] & may_be_splices(stream, first_bytes)
                )
        return numbers[tells]

    def _watch(self, telling: Indices, until: int, *, finds_splices: bool) -> PacketTable:
        """Examine these packets. The first keyframe, and the next after each, inherit what they bring."""
        watcher, table = KeyframeWatcher(self._bitstream), self.table
        (keys,) = table.has(KEY)[: until + 1].nonzero()
        following = keys.searchsorted(telling, "right")
        for number in sorted(
            {*telling.tolist(), *keys[:1].tolist(), *keys[following[following < len(keys)]].tolist()}
        ):
            self._context.deadline.check()
            before = range(max(0, number - RECENT), number) if finds_splices else ()
            watcher.examine(
                number, self._packet(number), bool(table.flags[number] & KEY), map(self._seen, before)
            )
        return watcher.annotate(table)

    def _packet(self, number: int) -> Sliced:
        return _PacketInFile(self._source, self.table.pos.item(number), self.table.size.item(number))

    def _seen(self, number: int) -> Seen:
        return self._packet(number), int(self.table.pts[number]), bool(self.table.flags[number] & KEY)


class UnscannedKeyframes(Keyframes):
    """Those of a track that is read by its seek index. The one at packet `first_key` brings the `first` sets.

    A keyframe that lacks sets of its own gets those, unless others were seen or are likely. `indexed` gives
    the sets of all keyframes that the index lists, or None if that costs too much.
    """

    is_complete = False

    def __init__(
        self, bitstream: Bitstream, first: ParameterSets, indexed: Callable[[], list[ParameterSets] | None]
    ) -> None:
        self._bitstream, self._sets, self._indexed = bitstream, bitstream.header | first, indexed
        self._needed, self._first, self.first_key = (bitstream.header or first).keys(), first, 0
        self._lock = threading.Lock()
        self._has_inherited = self._may_differ = False

    def inherited_by(self, key: int, own: ParameterSets) -> ParameterSets | None:
        """None if the track has to be scanned to know them, or to know that those given earlier were true."""
        with self._lock:
            self._may_differ |= not own.items() <= self._sets.items()
            if not (self._has_inherited or key == self.first_key or own.keys() >= self._needed):
                self._has_inherited, indexed = True, self._indexed()
                if indexed is None:
                    # A stream that carries sets in one packet may carry others in any.
                    self._may_differ |= bool(self._first.keys() & self._needed)
                else:
                    self._may_differ |= not all(sets.items() <= self._sets.items() for sets in indexed)
            return None if self.are_in_doubt else self._sets

    @property
    def are_in_doubt(self) -> bool:
        return self._has_inherited and self._may_differ

    def allow_frame_threads(self) -> bool:
        return not isinstance(self._bitstream, Mpeg4Stream)
