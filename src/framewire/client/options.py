"""The reading keywords that the server and the encode worker take from their clients."""

from typing import TypedDict

from framewire._core.options import Groups
from framewire.decode.options import Colors, ColorsKeywords, Decoding, SoundKeywords, SoundOptions
from framewire.sampling.options import Sampling, SamplingKeywords, Sizing, SizingKeywords

REMOTE_VIDEO: Groups = (Sampling, Sizing, Colors, Decoding)
# Only /v1/media/frames gives audio.
REMOTE_CLIP: Groups = (*REMOTE_VIDEO, SoundOptions)
# Threads and devices are the operator's to spend.
OPERATOR_ONLY = ("threads", "device")


class RemoteProbeKeywords(TypedDict, total=False):
    stream: int | None


class RemoteVideoKeywords(SamplingKeywords, SizingKeywords, ColorsKeywords, RemoteProbeKeywords, total=False):
    strict: bool
    tone_map: bool


class RemoteClipKeywords(RemoteVideoKeywords, SoundKeywords): ...
