"""Whether NVDEC can decode a track, found by comparing its first frame with the CPU's."""

import av
import numpy as np

from framewire._core import pyav
from framewire._core.options import gpu_number
from framewire.decode.codec.checking import SeekFailure
from framewire.decode.codec.cuda import NoContext
from framewire.decode.codec.seeking import SeekingDecoder
from framewire.decode.codec.track import Track
from framewire.decode.context import ReadContext
from framewire.decode.pixels.scalers import rows_of
from framewire.errors import InvalidRequest

# The older standards leave the rounding of their transform to the decoder.
_BIT_EXACT, _ROUNDING = ("h264", "hevc", "vp8", "vp9", "av1"), 2


def try_gpu(context: ReadContext, track: Track, seeker: SeekingDecoder) -> None:
    """Move `seeker` to the GPU that the call names. Only `device="auto"` may stay on the CPU."""
    if context.decoding.strict:
        context.note_fallback("decoded on the CPU, because NVDEC does not tell of damage, as strict needs")
    elif reason := _why_unusable(context, track, seeker):
        _use_cpu(context, seeker, reason)


def leave_gpu(context: ReadContext, track: Track, seeker: SeekingDecoder) -> None:
    """After a span has failed there that the CPU decodes."""
    reason = _why_unusable(context, track, seeker)
    _use_cpu(context, seeker, reason or f"NVDEC cannot decode a part of this {track.codec} stream")


def _use_cpu(context: ReadContext, seeker: SeekingDecoder, reason: str) -> None:
    if (device := context.decoding.device) != "auto":
        raise InvalidRequest(f'device="{device}" failed: {reason}. Use device="auto" or "cpu".')
    seeker.release()
    seeker.starter.gpu = None
    context.note_fallback(f"decoded on the CPU, because {reason}")


def _why_unusable(context: ReadContext, track: Track, seeker: SeekingDecoder) -> str:
    if not pyav.CAN_USE_NVDEC:
        return f"NVDEC needs PyAV 18 or later, and this is {pyav.NAME}"
    seeker.starter.gpu = gpu_number(context.decoding.device)
    [span] = seeker.plan(np.array([seeker.index.timeline.lost.argmin()]))
    try:
        if not track.new_decoder(1, gpu=seeker.starter.gpu).is_hwaccel:
            raise SeekFailure("the codec has no NVDEC decoder")
        [(_, frame)] = seeker.decode(span, 1)
        [(_, expected)] = seeker.decode_plainly(span)
    except SeekFailure:
        return f"NVDEC cannot decode this {track.codec} stream"
    except NoContext as exc:
        return str(exc)
    if not _are_alike(frame, expected, _ROUNDING * (track.codec not in _BIT_EXACT)):
        return f"NVDEC gives another picture than the CPU for this {track.codec} stream"
    return ""


def _are_alike(one: av.VideoFrame, other: av.VideoFrame, tolerance: int) -> bool:
    # The "j" only repeats the frame's range.
    if len({(it.width, it.height, it.format.name.replace("yuvj", "yuv")) for it in (one, other)}) > 1:
        return False
    dtype = "u1" if one.format.components[0].bits == 8 else "<u2"
    for planes in zip(one.planes, other.planes, strict=True):
        rows, others = (rows_of(plane, dtype, plane.width) for plane in planes)
        if (np.maximum(rows, others) - np.minimum(rows, others)).max() > tolerance:
            return False
    return True
