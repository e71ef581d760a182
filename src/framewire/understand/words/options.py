"""The keywords that give a model a video's words."""

import os
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Annotated, Any, TypeAlias, TypedDict

from framewire._core.checks import Flag, NonNegative, check_class, checked
from framewire._core.options import Options, option
from framewire.decode.subtitles.cues import Cue
from framewire.decode.subtitles.options import SubtitleOptions
from framewire.errors import InvalidRequest

GivenSubtitles: TypeAlias = bool | str | os.PathLike[str] | bytes | IO[bytes] | Sequence[Cue]


def _subtitles(name: str, value: Any) -> Any:
    if isinstance(value, bool | str | os.PathLike | bytes | bytearray | memoryview) or hasattr(value, "read"):
        return value
    if not isinstance(value, list | tuple) or not all(isinstance(cue, Cue) for cue in value):
        raise InvalidRequest(
            f"{name} must be True, a subtitle file or a list of framewire.Cue, not {reprlib.repr(value)}."
        )
    for cue in value:
        checked("A cue's start", cue.start, NonNegative), checked("A cue's end", cue.end, NonNegative)
        if not isinstance(cue.text, str):
            raise InvalidRequest(f"A cue's text must be a str, not {type(cue.text).__name__}.")
    return tuple(value)


def _named(name: str, value: Any) -> Any:
    check_class(name, value, str)
    return value or None


@dataclass(frozen=True, kw_only=True)
class WordOptions(Options):
    """Where a video's words come from."""

    subtitles: Annotated[GivenSubtitles | None, _subtitles] = option(
        None, "Give the model the video's subtitles, or those of a file or a list of cues."
    )
    transcribe: Flag = option(False, "Give it the words that Whisper hears, if there are no subtitles.")
    transcriber: Annotated[str | None, _named] = option(
        None, "The Whisper model's hub id or folder. Default: the best that suits the device."
    )
    language: Annotated[str | None, _named] = option(
        None, "The language of the subtitle track or the speech, such as en."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        SubtitleOptions(language=self.language)
        if self.transcriber and not self.transcribe:
            raise InvalidRequest("transcriber names the model for transcribe. Give that too.")
        if self.language and not self.are_wanted:
            raise InvalidRequest("language is that of the video's words. Give subtitles or transcribe too.")

    @property
    def are_wanted(self) -> bool:
        return self.transcribe or self.subtitles is True or self.are_given

    @property
    def are_given(self) -> bool:
        """Whether the subtitles come from outside the video."""
        return not isinstance(self.subtitles, bool | None)


class WordKeywords(TypedDict, total=False):
    subtitles: GivenSubtitles | None
    transcribe: bool
    transcriber: str | None
    language: str | None
