"""The units of each container that has them: just enough to tell a unit from damage, and to step over it."""

import re
import struct
import zlib
from collections.abc import Callable

from framewire.decode.container.structure.units import UnitLayout
from framewire.sources.base import ByteSource

# As many bytes as were asked for, with zeros past the end.
Read = Callable[[int, int], bytes]

WITH_UNITS = (
    *("mov", "mpegts", "mpeg", "asf", "flv", "live_flv", "ogg", "avi", "mxf", "ivf", "rm"),
    *("yuv4mpegpipe", "dv", "gif"),
)
TS_UNIT_SIZES = (188, 192, 204)
_ASF_HEADER, _ASF_DATA = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("3626b2758e66cf11")
_MIRRORED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MAX_FRAGMENT_HEADER = 16 << 20
_is_name = re.compile(rb"[\w ]{4}").fullmatch


def layout_of(source: ByteSource, format: str, packet_at: int = 0, packet_size: int = 0) -> UnitLayout | None:
    """Some formats are told by their first packet. None where the units are not known, or do not matter."""

    def read(at: int, size: int) -> bytes:
        return (source.read_at(at, size) if 0 <= at < source.size else b"").ljust(size, b"\0")

    match format:
        case "mov":
            return _fragments(read, source.size)
        case "mpegts":
            return _transport_stream(source, packet_at)
        case "mpeg":
            return _program_stream(read, source.size)
        case "asf":
            return _asf(read, source.size, packet_at)
        case "ogg":
            return _ogg(read, source.size)
        case "mxf":
            return _mxf(read, packet_at)
        case "yuv4mpegpipe":
            return _y4m(read, packet_size)
        case "dv":
            return _dv(read, source.size, packet_at, packet_size)
    return _BY_HEADER[format](read) if format in _BY_HEADER else None


def _little(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _is_padding(read: Read, at: int) -> bool:
    return not read(at, 1 << 20).strip(b"\0")


def _fragments(read: Read, file_size: int) -> UnitLayout | None:
    """An MP4's boxes after its index, if fragments may be among them."""

    def box(at: int) -> tuple[bytes, int]:
        header = read(at, 16)
        size = int.from_bytes(header[:4]) or file_size - at
        size = int.from_bytes(header[8:]) if size == 1 else size
        return header[4:8], size if size >= 8 and _is_name(header[4:8]) else 0

    def size_at(at: int) -> int:
        kind, size = box(at)
        if kind != b"moof":
            return 0 if kind in (b"ftyp", b"moov") else size
        if at + size + 8 > file_size:
            return size + 8
        is_whole = size < _MAX_FRAGMENT_HEADER and _adds_up(read(at + 8, size - 8)) and box(at + size)[1]
        return size if is_whole else 0

    def may_end_at(at: int) -> bool:
        header = read(at, 16)
        return header[4:8] != b"moof" and (any(header) or _is_padding(read, at))

    at = 0
    while (found := box(at))[1] and found[0] != b"moov":
        at += found[1]
    if not 0 < found[1] <= file_size - at or b"mvex" not in read(at, found[1]):
        return None
    return UnitLayout(size_at, rb"\0...(moof|mfra)", at + found[1], rb"\0\0\0.ftyp", may_end_at)


def _adds_up(boxes: bytes) -> bool:
    """Whether the content of a `moof` is all boxes, with no stretch of zeros among its samples."""
    at = 0
    while at < len(boxes):
        size, kind = int.from_bytes(boxes[at : at + 4]), boxes[at + 4 : at + 8]
        if size < 8 or not _is_name(kind) or (kind == b"trun" and _lacks_sizes(boxes[at + 8 : at + size])):
            return False
        at += 8 if kind == b"traf" else size
    return at == len(boxes)


def _lacks_sizes(run: bytes) -> bool:
    return bool(int.from_bytes(run[:4]) & 0x200) and bytes(32) in run


def _transport_stream(source: ByteSource, packet_at: int) -> UnitLayout | None:
    """Every unit starts with "G", which Blu-ray puts after four bytes of time."""
    sample = source.read_at(packet_at, 5 * max(TS_UNIT_SIZES))
    forms = [(size, lead) for size in TS_UNIT_SIZES for lead in (0, 4)]
    size, lead = max(forms, key=lambda form: sample[form[1] :: form[0]][:4].count(b"G"))

    def size_at(at: int) -> int:
        syncs = source.read_at(at + lead, 32 * size)[::size] if at + lead < source.size else b""
        return min(size * (len(syncs) - len(syncs.lstrip(b"G"))), source.size - at)

    marker = b".{%d}G(?=.{%d}G.{%d}G)" % (lead, size - 1, size - 1)
    start = re.search(marker, source.read_at(0, 4 * size), re.DOTALL)
    return UnitLayout(size_at, marker, start.start() if start else None, reach=size)


def _program_stream(read: Read, file_size: int) -> UnitLayout | None:
    def size_at(at: int) -> int:
        header = read(at, 14)
        if header[:3] != b"\0\0\1":
            # Zeros may lead up to a pack, or fill a Video CD's sector. A DVD's sector of them is lost.
            found = re.match(rb"(\0+)\0\0\x01\xba|(\0{2324})", read(at, 2348))
            size = len(found[1] or found[2]) if found else 0
            return min(size, file_size - at) if size != 2048 else 0
        if header[3] == 0xBA:
            return 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
        return 4 if header[3] == 0xB9 else (6 + int.from_bytes(header[4:6])) * (header[3] > 0xBA)

    start = read(0, 4)
    # The sectors of a disc image have headers of their own between the packs.
    if start == b"RIFF":
        return None
    return UnitLayout(size_at, rb"\0\0\x01[\xba\xc0\xe0]", 0 if start == b"\0\0\1\xba" else None, reach=2048)


def _flv(read: Read) -> UnitLayout:
    def size_at(at: int) -> int:
        header = read(at, 11)
        is_tag = header[0] & 0xDF in (8, 9, 15, 18) and not any(header[8:11])
        return 11 + int.from_bytes(header[1:4]) + 4 if is_tag else 0

    first, end = int.from_bytes(read(5, 4)) + 4, stated_flv_size(read(0, 4096))
    return UnitLayout(
        size_at, rb"[\x08\x09].{7}\0\0\0", first, rb"FLV\x01.\0\0\0\x09", lambda at: at + 4 >= end
    )


def stated_flv_size(head: bytes) -> float:
    found = re.search(rb"\0\x08filesize\0(.{8})", head, re.DOTALL)
    return float(struct.unpack(">d", found[1])[0]) if found else 0


def _ogg(read: Read, file_size: int) -> UnitLayout:
    def page_size(at: int) -> int:
        header = read(at, 27 + 255)
        return 27 + header[26] + sum(header[27 : 27 + header[26]]) if header.startswith(b"OggS") else 0

    def size_at(at: int) -> int:
        page = read(at, page_size(at))
        if not page or page[5] & 2:
            return 0
        if at + len(page) > file_size:
            return len(page)
        # Ogg's checksum is zlib's with the bits of every byte in the other order.
        mirrored = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED_BITS)
        checksum = zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF
        return len(page) if checksum == int.from_bytes(page[22:26].translate(_MIRRORED_BITS)) else 0

    def may_end_at(at: int) -> bool:
        before = read(max(0, at - 65307), min(at, 65307))
        return read(at, 4) != b"OggS" and bool(re.search(rb"OggS\0[\x04-\x07]", before))

    first = 0
    while read(first, 6) in (b"OggS\0\2", b"OggS\0\6"):
        first += page_size(first)
    return UnitLayout(size_at, b"OggS", first, rb"OggS\0\x02", may_end_at, reach=1)


def _avi(read: Read) -> UnitLayout:
    def size_at(at: int) -> int:
        header = read(at, 12)
        if header[:4] in (b"RIFF", b"LIST"):
            if header[8:] in (b"hdrl", b"INFO"):
                # An AMV's lists state no size.
                return max(12, 8 + (_little(header[4:8]) + 1 & ~1))
            return 0 if header[8:] == b"AVI " else 12
        size = 0 if header.startswith(b"AMV_END_") else _little(header[4:8])
        # Some writers leave out the byte that makes a size even.
        size += size % 2 and not re.match(rb"\d\d[a-z]{2}", read(at + 8 + size, 4))
        return 8 + size if _is_name(header[:4]) else 0

    return UnitLayout(size_at, rb"\d\d(d[bc]|wb)|idx1", 12, rb"RIFF....AVI ")


def _mxf(read: Read, packet_at: int) -> UnitLayout | None:
    """None where one unit holds all the frames."""

    def size_at(at: int) -> int:
        header = read(at, 25)
        if not header.startswith(b"\x06\x0e\x2b\x34") or header[16] > 0x88:
            return 0
        value_at = 17 + max(0, header[16] - 0x80)
        return value_at + (int.from_bytes(header[17:value_at]) if header[16] >= 0x80 else header[16])

    return (
        UnitLayout(size_at, rb"\x06\x0e\x2b\x34", 0 if size_at(0) else None) if size_at(packet_at) else None
    )


def _ivf(read: Read) -> UnitLayout:
    def size_at(at: int) -> int:
        header = read(at, 12)
        is_frame = any(header) and header[3] < 16 and header[10:] in (b"\0\0", b"\xff\xff")
        return 12 + _little(header[:4]) if is_frame else 0

    return UnitLayout(size_at, rb"(?!\0{4})...\0.{6}\0\0", max(32, _little(read(6, 2))), rb"DKIF\0\0")


def _asf(read: Read, file_size: int, packet_at: int) -> UnitLayout | None:
    data_at = _little(read(16, 8))
    header, properties = read(data_at, 24), read(0, 4096).find(bytes.fromhex("a1dcab8c47a9cf11"))
    size, end = _little(read(properties + 96, 4)), data_at + _little(header[16:])
    if not header.startswith(_ASF_DATA) or properties < 0 or not 32 < size <= 1 << 20:
        return None

    def size_at(at: int) -> int:
        return size if _is_asf_packet(read(at, size)) or (at + size > file_size and end > file_size) else 0

    if not any(size_at(packet_at + size * number) for number in range(8)):
        return None
    return UnitLayout(
        size_at, rb"\x82\0\0", data_at + 50, re.escape(_ASF_HEADER), lambda at: at >= end, reach=1
    )


def _is_asf_packet(data: bytes) -> bool:
    """Whether its payloads all name a stream, and fit in it."""
    if not data.startswith(b"\x82\0\0"):
        return False
    at = 5

    def number(form: int) -> int:
        nonlocal at
        start, at = at, at + (0, 1, 2, 4)[form & 3]
        return _little(data[start:at])

    lengths, properties = data[3:5]
    for shift in (5, 1, 3):
        number(lengths >> shift)
    at += 6
    payloads = number(1) if lengths & 1 else 1
    for _ in range(payloads & 0x3F):
        stream, _, _, skipped = number(1), *(number(properties >> shift) for shift in (4, 2, 0))
        at += skipped
        skipped = number(payloads >> 6)
        at += skipped
        if not stream & 0x7F or at > len(data):
            return False
    return bool(payloads & 0x3F)


def _realmedia(read: Read) -> UnitLayout | None:
    def size_at(at: int) -> int:
        header = read(at, 12)
        if header[:4] in (b"DATA", b"INDX"):
            return 18 if header[:4] == b"DATA" else int.from_bytes(header[4:8])
        size = int.from_bytes(header[2:4])
        return (
            size if size > 12 and int.from_bytes(header[:2]) < 2 and int.from_bytes(header[4:6]) < 32 else 0
        )

    at = 0
    while (header := read(at, 8))[:4] in (b".RMF", b"PROP", b"CONT", b"MDPR") and at < 1 << 20:
        at += max(8, int.from_bytes(header[4:]))
    if header[:4] != b"DATA":
        return None
    first, end = at, at + int.from_bytes(header[4:])
    # FFmpeg's own writer counts a few bytes too many.
    return UnitLayout(
        size_at, rb"\0[\0\x01](?!\0\0)..\0", first, rb"\.RMF\0", lambda at: at + 32 >= end, reach=1
    )


def _y4m(read: Read, frame_size: int) -> UnitLayout:
    def size_at(at: int) -> int:
        line = re.match(rb"FRAME[ -~]*\n", read(at, 80))
        return line.end() + frame_size if line else 0

    return UnitLayout(size_at, b"FRAME", read(0, 4096).find(b"\n") + 1, b"YUV4MPEG2 ")


def _dv(read: Read, file_size: int, packet_at: int, packet_size: int) -> UnitLayout | None:
    """A frame has ten or twelve sequences in each of its channels, and its fourth byte tells which."""

    def channel_size(at: int) -> int:
        header = read(at, 4)
        return 12000 * (12 if header[3] & 0x80 else 10) * (header[0] >> 4 == 1 and header[1:3] == b"\7\0")

    channels = packet_size // (channel_size(packet_at) or packet_size + 1)
    if not channels:
        return None

    def may_end_at(at: int) -> bool:
        return file_size - at < packet_size or _is_padding(read, at)

    return UnitLayout(
        lambda at: channels * channel_size(at), rb"\x1f\x07\0", packet_at, may_end_at=may_end_at
    )


def _gif(read: Read) -> UnitLayout:
    fills_blocks = False

    def palette_size(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    def size_at(at: int) -> int:
        nonlocal fills_blocks
        header = read(at, 10)
        if header[0] not in b"!,":
            # The trailer, or one of the stray zeros that browsers pass over.
            return int(header[0] == 0x3B or (not header[0] and any(header[:4])))
        size = 2 if header[0] == 0x21 else 11 + palette_size(header[9])
        lengths, blocks, offset = [], b"", 0
        while offset >= len(blocks):
            blocks, offset = read(at + size, min(4 * size, 4096)), 0
            while offset < len(blocks) and (length := blocks[offset]):
                lengths.append(length)
                offset += length + 1
            size += offset
        # Wrong bytes pass for blocks of any length, and may well lead back to a true one.
        kinds = set(lengths[:-1])
        fills_blocks = fills_blocks or (len(lengths) > 3 and kinds in ({254}, {255}))
        return 0 if fills_blocks and header[0] == 0x2C and len(kinds) > 8 else size + 1

    def may_end_at(at: int) -> bool:
        return read(at - 1, 1) == b";" or _is_padding(read, at)

    first = 13 + palette_size(read(10, 1)[0])
    return UnitLayout(size_at, rb"!\xf9\x04....\0[!,]", first, rb"GIF8[79]a", may_end_at)


_BY_HEADER: dict[str, Callable[[Read], UnitLayout | None]] = {
    "flv": _flv,
    "live_flv": _flv,
    "avi": _avi,
    "ivf": _ivf,
    "rm": _realmedia,
    "gif": _gif,
}
