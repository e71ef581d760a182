"""decord's other classes."""

from framewire.integrations.unsupported import Unsupported


class AudioReader(Unsupported):
    _instead = "framewire.load_audio"


class AVReader(Unsupported):
    _instead = "VideoReader and framewire.load_audio"


class VideoLoader(Unsupported):
    _instead = "a VideoReader for each file, or framewire.load_video with a Cache"
