"""Where decoding happens: in this process, or in whatever offers the same calls, such as a `Loader`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from framewire.decode.options import (
    SCAN_KEYWORD,
    AudioKeywords,
    ImageKeywords,
    MediaKeywords,
    ProbeKeywords,
    VideoKeywords,
)
from framewire.media import Audio, Clip, VideoInfo

if TYPE_CHECKING:
    from PIL.Image import Image


class Reader(Protocol):
    """The `framewire` module, or a `Loader`."""

    def probe(self, source: Any, /, *, exact: bool = True, **options: Unpack[ProbeKeywords]) -> VideoInfo: ...
    def load(self, source: Any, /, **options: Unpack[MediaKeywords]) -> "Clip | Image | Audio": ...
    def load_image(self, source: Any, /, **options: Unpack[ImageKeywords]) -> "Image": ...
    def load_video(self, source: Any, /, **options: Unpack[VideoKeywords]) -> Clip: ...
    def load_audio(self, source: Any, /, **options: Unpack[AudioKeywords]) -> Audio: ...
    def iter_video(
        self, source: Any, /, *, batch_size: int = 16, **options: Unpack[VideoKeywords]
    ) -> Iterator[Clip]: ...


def scan_video(reader: Reader, source: Any, **options: Any) -> Iterator[Clip]:
    """The grey frames of a span that a `ChangeFinder` is fed, decoded wherever `reader` decodes."""
    options[SCAN_KEYWORD] = True
    return reader.iter_video(source, **options)


def default_reader() -> Reader:
    from framewire.decode import calls

    return calls
