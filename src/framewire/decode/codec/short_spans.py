"""A jump to a frame at or just after a keyframe, in a stream that is stored in the order that it is shown.

Robots' datasets have a keyframe every two frames, and are read one random frame at a time. There the general
way's Python costs a sixth as much as the decoding. This way accepts only the plainest outcome, and leaves
anything else to the general one.
"""

import re

import av
from av.video.codeccontext import VideoCodecContext

from framewire.decode.codec.checking import INTRA
from framewire.decode.codec.headers.bitstream import Bitstream
from framewire.decode.codec.headers.nal import H264Stream
from framewire.decode.container.packet_reader import Stored, as_packet
from framewire.decode.container.packet_table import KEY
from framewire.decode.index.frame_index import FrameIndex

MAX_PACKETS = 3
# An H.264 unit's header, first_mb_in_slice of 0, and slice_type of 5: all slices of the picture are P slices.
_P_SLICE = re.compile(rb".[\x98-\x9b]", re.DOTALL)


def is_plain(index: FrameIndex) -> bool:
    """Whether each packet is the frame of its own number, and nothing is wrong with any."""
    flags = index.table.flags
    return bool(flags[0] == KEY and flags.max() == KEY) and not (index.reorder_depth or index.broken)


def is_shown_after_keyframe(bitstream: Bitstream, next_packet: Stored) -> bool:
    """Whether the packet after a keyframe is known not to lead it, as a B picture might."""
    return isinstance(bitstream, H264Stream) and bool(
        _P_SLICE.match(bitstream.first_slice(memoryview(next_packet)))
    )


def decode_all(decoder: VideoCodecContext, packets: list[Stored]) -> list[av.VideoFrame] | None:
    """The frames of a keyframe and the packets after it. None unless each gives its own, intact, in turn."""
    frames = []
    try:
        for number, stored in enumerate(packets):
            frames += decoder.decode(as_packet(stored, number))
        if len(frames) < len(packets):
            frames += decoder.decode(None)
    except av.FFmpegError:
        return None
    if len(frames) != len(packets) or frames[0].pict_type not in INTRA:
        return None
    for number, frame in enumerate(frames):
        if frame.pts != number or frame.is_corrupt:
            return None
    return frames
