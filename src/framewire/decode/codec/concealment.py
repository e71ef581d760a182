"""Making H.264's frame threads tell of every frame that they concealed.

One thread may hand on a frame that another is still decoding, and it then comes without its mark. So frames
are held back until each thread has moved on: by a longer delay, and at the end by packets that are skipped.
"""

from collections.abc import Iterator

from av.video.codeccontext import VideoCodecContext

from framewire.decode.container.demuxer import Packet
from framewire.decode.container.packet_reader import Stored, as_packet
from framewire.decode.container.packet_table import MAX_REORDER

# The decoder delays no frame by more than `MAX_REORDER`, and ordinary streams need up to four of those.
MAX_THREADS = MAX_REORDER - 4


def output_delay(reorder_depth: int, threads: int) -> int:
    return min(reorder_depth + threads * (threads > 1), MAX_REORDER)


def draining(decoder: VideoCodecContext, last: Stored) -> Iterator[Packet | None]:
    """What to give a decoder after its `last` packet, to get the rest of its frames."""
    if decoder.name == "h264" and decoder.thread_count > 1:
        decoder.skip_frame, content = "ALL", bytes(last)
        yield from (as_packet(content, -1) for _ in range(decoder.thread_count))
        decoder.skip_frame = "DEFAULT"
    yield None
