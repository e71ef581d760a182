"""Streams joined from several encodes by copying packets, as editors, recorders and ad servers make them."""

import io
import re
from dataclasses import dataclass, replace
from fractions import Fraction

import av

from framewire._core.cpus import keeping_priority
from tests.support.clips import DEFAULTS, paint

TICK = Fraction(1, 25)
NAMES = {"libx264": "h264", "libx265": "hevc", "libsvtav1": "av1"}
BARE_FORMATS = {"mpeg2video": "mpegvideo", "mpeg4": "m4v", "av1": "obu"}
# How the units begin that a decoder keeps for later frames.
SETS = {
    "h264": b"\0+\1[\x67\x68]",
    "hevc": b"\0+\1[\x40\x42\x44]",
    "mpeg2video": b"\0+\1(\xb3|\xb5[\x10-\x2f])",
    "mpeg4": b"\0+\1[\0\x20\xb0\xb2\xb5]",
    "mjpeg": rb"\xff[\xdb\xc4]",
    "av1": rb"\x0a",
}


@dataclass(frozen=True)
class Coded:
    sets: list[bytes]
    rest: list[bytes]
    pts: int
    dts: int
    key: bool


def encode(encoder_name, numbers, options, size=(96, 64), **attributes):
    """The packets of frames that have these numbers painted in. Each keyframe has its sets."""
    encoder = av.CodecContext.create(encoder_name, "w")
    encoder.options = {**DEFAULTS.get(encoder_name, {}), **options}
    (encoder.width, encoder.height), encoder.time_base, encoder.framerate = size, TICK, 1 / TICK
    encoder.pix_fmt, encoder.thread_count = "yuvj420p" if encoder_name == "mjpeg" else "yuv420p", 1
    for name, value in attributes.items():
        setattr(encoder, name, value)
    with keeping_priority():
        encoder.open()
    packets = []
    for at, number in enumerate(numbers):
        frame = av.VideoFrame.from_ndarray(paint(number, size), format="rgb24")
        frame.pts, frame.time_base = at, TICK
        packets += encoder.encode(frame)
    packets += encoder.encode()
    codec = NAMES.get(encoder_name, encoder_name)
    return [Coded(*split(codec, bytes(it)), it.pts, it.dts, it.is_keyframe) for it in packets]


def split(codec, data):
    """A packet's parameter sets, and its other units."""
    if codec == "av1":
        data = data.removeprefix(b"\x12\0")
        units = [data[: 2 + data[1]], data[2 + data[1] :]] if data[0] == 0x0A else [data]
    elif codec == "mjpeg":
        units = re.split(rb"(?=\xff[\xc0\xc4\xda\xdb])", data[2:])
    else:
        units = re.split(b"(?<!\0)(?=\0?\0\0\1)" if codec in ("h264", "hevc") else b"(?=\0\0\1)", data)
    is_set = [bool(re.match(SETS[codec], unit)) for unit in units]
    return [
        [unit for unit, it in zip(units, is_set, strict=True) if unit and it == kind]
        for kind in (True, False)
    ]


def without_repeats(packets):
    """Each set only where it differs from the one that the last keyframe had in its place."""
    before = []
    for packet in packets:
        changed = [unit for at, unit in enumerate(packet.sets) if before[at : at + 1] != [unit]]
        # A new sequence's set voids the others.
        yield replace(packet, sets=packet.sets if packet.sets[:-1] != before[:-1] else changed)
        before = packet.sets or before


def from_keyframe(packets, which):
    """A copy that starts at a keyframe, with any frames that lead it."""
    return packets[[at for at, packet in enumerate(packets) if packet.key][which] :]


def join(pieces):
    """One after the other, on one clock."""
    joined = []
    for piece in pieces:
        rank = {pts: len(joined) + at for at, pts in enumerate(sorted(packet.pts for packet in piece))}
        joined += [replace(packet, pts=rank[packet.pts]) for packet in piece]
    delay = max(at - packet.pts for at, packet in enumerate(joined))
    return [replace(packet, dts=at - delay) for at, packet in enumerate(joined)]


def write(path, encoder_name, packets, header, mux=None):
    """`header` holds the sets that the container keeps, if it keeps any."""
    codec = NAMES.get(encoder_name, encoder_name)
    opening = {"mjpeg": b"\xff\xd8", "av1": b"\x12\0"}.get(codec, b"")
    bare = io.BytesIO(b"".join([opening, *header, *packets[0].rest]))
    with (
        av.open(bare, format=BARE_FORMATS.get(codec, codec)) as template,
        av.open(str(path), "w", container_options=mux or {}) as out,
    ):
        stream = out.add_stream_from_template(template.streams.video[0], opaque=True)
        stream.time_base = TICK
        if path.suffix == ".ts":
            # Or the muxer would put the header before each keyframe.
            stream.codec_context.extradata = None
        for coded in packets:
            packet = av.Packet(b"".join([opening, *coded.sets, *coded.rest]))
            packet.pts, packet.dts, packet.duration, packet.time_base = coded.pts, coded.dts, 1, TICK
            packet.is_keyframe, packet.stream = coded.key, stream
            out.mux(packet)
    return path
