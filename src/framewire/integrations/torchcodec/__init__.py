"""`VideoDecoder` and the clip samplers of torchcodec 1.0, over `open_video`. torch is imported on first use.

decoders.py has the decoder and samplers.py the samplers. pictures.py reads frames and puts them through
transforms.py, and clock.py tells their times as torchcodec does. metadata.py and frames.py hold what is
returned, arguments.py checks what is passed, and errors.py gives our errors the types of torchcodec's.
"""

from framewire.integrations.torchcodec.decoders import AudioDecoder as AudioDecoder
from framewire.integrations.torchcodec.decoders import SimpleVideoDecoder as SimpleVideoDecoder
from framewire.integrations.torchcodec.decoders import VideoDecoder
from framewire.integrations.torchcodec.decoders import set_cuda_backend as set_cuda_backend
from framewire.integrations.torchcodec.frames import Frame, FrameBatch
from framewire.integrations.torchcodec.metadata import VideoStreamMetadata
from framewire.integrations.torchcodec.samplers import (
    clips_at_random_indices,
    clips_at_random_timestamps,
    clips_at_regular_indices,
    clips_at_regular_timestamps,
)
from framewire.integrations.torchcodec.transforms import CenterCrop, RandomCrop, Resize
from framewire.integrations.torchcodec.transforms import DecoderTransform as DecoderTransform

__all__ = [
    "CenterCrop",
    "Frame",
    "FrameBatch",
    "RandomCrop",
    "Resize",
    "VideoDecoder",
    "VideoStreamMetadata",
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]
