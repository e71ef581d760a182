"""decord's other classes."""

from framewire.integrations.unsupported import MissingClass


class AudioReader(MissingClass):
    _instead = "framewire.load_audio"


class AVReader(MissingClass):
    _instead = "VideoReader and framewire.load_audio"


class VideoLoader(MissingClass):
    _instead = "a VideoReader for each file, or framewire.load_video with a Cache"
