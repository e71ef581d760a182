"""`load_subtitles`."""

from typing import Unpack

from framewire._core.options import takes
from framewire.decode.subtitles.cues import Subtitles
from framewire.decode.subtitles.options import SUBTITLES, SubtitleKeywords
from framewire.sources.opening import Source


@takes(*SUBTITLES)
def load_subtitles(source: Source, **options: Unpack[SubtitleKeywords]) -> Subtitles:
    """Read a video's text track, or an SRT, WebVTT or ASS file."""
    raise NotImplementedError
