"""decord's other classes. Many programs import them and use only `VideoReader`, so they fail when called."""

from framewire.errors import InvalidRequest


class _Unsupported:
    _instead: str

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise InvalidRequest(f"framewire's decord has no {type(self).__name__}. Use {self._instead}.")


class AudioReader(_Unsupported):
    _instead = "framewire.load_audio"


class AVReader(_Unsupported):
    _instead = "VideoReader and framewire.load_audio"


class VideoLoader(_Unsupported):
    _instead = "a VideoReader for each file, or framewire.load_video with a Cache"
