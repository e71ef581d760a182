"""`load_subtitles`."""

from typing import Unpack

from framewire._core.options import pick, takes
from framewire.decode.context import start_read
from framewire.decode.subtitles.cues import Subtitles
from framewire.decode.subtitles.options import SUBTITLES, SubtitleKeywords, SubtitleOptions
from framewire.decode.subtitles.reading import read_subtitles
from framewire.decode.video.opening import opened
from framewire.errors import InvalidRequest
from framewire.sources.base import ByteSource
from framewire.sources.opening import Source, url_scheme


@takes(*SUBTITLES)
def load_subtitles(source: Source, **options: Unpack[SubtitleKeywords]) -> Subtitles:
    """Read a video's text track, or an SRT, WebVTT or ASS file, as plain text.

    The times are on the clock of the video's timestamps. `start` and `end` give the cues that overlap that
    span, with their own times. A video with no text track gives no cues.
    """
    # A Loader gives every call its share of the threads.
    context = start_read({name: value for name, value in options.items() if name != "threads"}, SUBTITLES)
    subtitle_options = pick(SubtitleOptions, options)
    if isinstance(source, str) and not url_scheme(source) and "\n" in source and ":" in source:
        raise InvalidRequest(
            "A string is a path, a URL or base64. Give the subtitles' text as bytes or a data URL."
        )
    with opened(context, source) as data:
        if not isinstance(data, ByteSource):
            raise InvalidRequest("Frames have no subtitles. Give a path, a URL, bytes or a file.")
        return read_subtitles(context, data, subtitle_options)
