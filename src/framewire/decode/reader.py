"""Where decoding happens: in this process, or in whatever offers the same calls, such as a `Loader`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from framewire._core.options import field_names
from framewire.decode.options import (
    PROBE,
    SCAN_KEYWORD,
    AudioKeywords,
    CallOptions,
    ImageKeywords,
    ProbeKeywords,
    VideoKeywords,
)
from framewire.decode.subtitles.cues import Subtitles
from framewire.decode.subtitles.options import SubtitleKeywords
from framewire.media import Audio, Clip, VideoInfo
from framewire.sources.local import rereadable

if TYPE_CHECKING:
    from PIL.Image import Image


class Reader(Protocol):
    """The `framewire` module, or a `Loader`."""

    def probe(self, source: Any, /, *, exact: bool = True, **options: Unpack[ProbeKeywords]) -> VideoInfo: ...
    def load(self, source: Any, /, **options: Unpack[VideoKeywords]) -> "Clip | Image | Audio": ...
    def load_image(self, source: Any, /, **options: Unpack[ImageKeywords]) -> "Image": ...
    def load_video(self, source: Any, /, **options: Unpack[VideoKeywords]) -> Clip: ...
    def load_audio(self, source: Any, /, **options: Unpack[AudioKeywords]) -> Audio: ...
    def load_subtitles(self, source: Any, /, **options: Unpack[SubtitleKeywords]) -> Subtitles: ...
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


@contextmanager
def opened_once(reader: Reader, source: Any, options: Mapping[str, Any]) -> Iterator[Any]:
    """The source for several reads. In this process they share one download, and a `Loader` has its cache."""
    if reader is not default_reader() or isinstance(source, Clip):
        with rereadable(source, options.get("limits")) as again:
            yield again
        return
    from framewire.decode.context import start_read
    from framewire.decode.video.opening import opened

    context = start_read({name: options[name] for name in field_names(CallOptions) if name in options}, PROBE)
    with opened(context, source) as data:
        yield data
