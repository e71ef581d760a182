"""Whether NVDEC can decode a track, found by decoding its first keyframe there."""

from collections import deque

import av

from framewire._core import pyav
from framewire._core.options import gpu_number
from framewire.decode.codec.checking import SeekFailure
from framewire.decode.codec.planning import PacketSpan
from framewire.decode.codec.seeking import SeekingDecoder
from framewire.decode.codec.track import Track
from framewire.decode.context import ReadContext
from framewire.errors import InvalidRequest


def try_gpu(context: ReadContext, track: Track, seeker: SeekingDecoder) -> None:
    """Move `seeker` to the GPU that the call names. Only `device="auto"` may stay on the CPU."""
    device = context.decoding.device
    if reason := _why_unusable(device, track, seeker):
        seeker.starter.gpu = None
        if device != "auto":
            raise InvalidRequest(f'device="{device}" failed: {reason}. Use device="auto" or "cpu".')
        context.note_fallback(f"decoded on the CPU, because {reason}")


def _why_unusable(device: str, track: Track, seeker: SeekingDecoder) -> str:
    if not pyav.CAN_USE_NVDEC:
        return f"NVDEC needs PyAV 18 or later, and this is {pyav.NAME}"
    seeker.starter.gpu, key = gpu_number(device), seeker.index.table.first_key
    try:
        if not track.new_decoder(1, gpu=seeker.starter.gpu).is_hwaccel:
            raise SeekFailure("the codec has no NVDEC decoder")
        deque(seeker.decode(PacketSpan(key, key, frozenset()), 1), maxlen=0)
    except SeekFailure:
        return f"NVDEC cannot decode this {track.codec} stream"
    except (av.FFmpegError, RuntimeError, ValueError):
        return f"no CUDA device{' of that number' * (':' in device)} could be opened"
    return ""
