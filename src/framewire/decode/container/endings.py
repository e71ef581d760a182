"""Whether a file is cut short, for formats whose demuxers just stop when the cut spares the last picture."""

from collections.abc import Callable

from framewire.decode.container import mp4, transport
from framewire.sources.base import ByteSource

# An Ogg page has the longest header.
_HEADER_BYTES = 27 + 255
_MOST_UNITS = 1024
_ASF_DATA = bytes.fromhex("3626b2758e66cf11")


def is_cut_short(source: ByteSource, format: str, last_packet_at: int) -> bool:
    if format == "mov":
        return mp4.is_truncated(source)
    if format == "avi":
        return source.size < int.from_bytes(source.read_at(4, 4), "little") < 0xFFFFFFFF
    if format == "gif":
        # A frame ends with a zero byte. The trailer after the last one is often left out, or padded.
        tail = source.read_at(max(0, source.size - 256), 256)
        return not (tail.endswith(b"\0") or b"\0;" in tail)
    if format == "asf":
        data_at = min(int.from_bytes(source.read_at(16, 8), "little"), source.size)
        header = source.read_at(data_at, 24)
        return header.startswith(_ASF_DATA) and data_at + int.from_bytes(header[16:], "little") > source.size
    if format in _UNIT_SIZES and last_packet_at >= 0:
        return _ends_inside_unit(source, last_packet_at, _UNIT_SIZES[format])
    return format == "mpegts" and transport.is_truncated(source)


def _ends_inside_unit(source: ByteSource, at: int, unit_size: Callable[[bytes], int]) -> bool:
    """Follow units that state their own size. Anything else, such as padding, says nothing."""
    for _ in range(_MOST_UNITS):
        size = unit_size(source.read_at(at, _HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))
        at += size
        if not size or at >= source.size:
            break
    # Some writers leave out the four bytes that follow the last FLV tag.
    return at > source.size + 4


def _flv_tag(header: bytes) -> int:
    if header[0] not in (8, 9, 18) or any(header[8:11]):
        return 0
    return 11 + int.from_bytes(header[1:4]) + 4


def _ogg_page(header: bytes) -> int:
    return 27 + header[26] + sum(header[27 : 27 + header[26]]) if header.startswith(b"OggS") else 0


def _mxf_item(header: bytes) -> int:
    if not header.startswith(b"\x06\x0e\x2b\x34"):
        return 0
    if header[16] < 0x80:
        return 17 + header[16]
    value_at = 17 + header[16] - 0x80
    return value_at + int.from_bytes(header[17:value_at])


_UNIT_SIZES = {"flv": _flv_tag, "live_flv": _flv_tag, "ogg": _ogg_page, "mxf": _mxf_item}
