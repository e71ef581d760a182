"""The flags that give a model a video's words."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

import framewire as fw
from framewire._core.options import field_names, pick
from framewire.cli.reading import print_notes, source_of
from framewire.understand.words.options import WordOptions

SubtitlesFlag = Annotated[
    bool | None,
    typer.Option(
        "--subtitles/--no-subtitles",
        help="Give the model the video's own subtitles, as --transcribe does.",
    ),
]
SubtitleFileFlag = Annotated[
    str | None, typer.Option(metavar="SOURCE", help="Give it those of an SRT, WebVTT or ASS file.")
]


def word_keywords(subtitles: bool | None, file: str | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """A file is read at once, so that a mistake in it is found before a model is loaded."""
    keywords = {name: flags[name] for name in field_names(WordOptions) if name in flags}
    keywords["subtitles"] = subtitles
    if file is not None:
        if subtitles is False:
            raise fw.InvalidRequest("--no-subtitles and --subtitle-file contradict each other. Drop one.")
        keywords["subtitles"] = cues = fw.load_subtitles(
            source_of(file), language=flags.get("language"), limits=pick(fw.Limits, flags)
        )
        print_notes(cues.report)
    pick(WordOptions, keywords)
    return keywords
