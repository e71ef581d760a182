"""The keywords of `load_subtitles`."""

import codecs
import math
import re
import reprlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, SupportsFloat

from framewire._core.checks import CountOrZero, Flag, NonNegative, Positive
from framewire._core.options import Groups, Options, option
from framewire.decode.options import CallKeywords, CallOptions
from framewire.errors import InvalidRequest
from framewire.sampling.options import check_span
from framewire.sampling.timeline import overlaps

LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,6}")
# Python's codecs that no file is saved in. Some of them take quadratic time.
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined")


def _language(name: str, value: Any) -> Any:
    if isinstance(value, str) and LANGUAGE_TAG.fullmatch(value):
        return value
    raise InvalidRequest(f"{name} must be a code such as 'en', 'deu' or 'pt-BR', not {reprlib.repr(value)}.")


def _encoding(name: str, value: Any) -> Any:
    with suppress(LookupError, TypeError, ValueError):
        if codecs.lookup(value).name not in _NOT_CHARSETS and "a".encode(value):
            return value
    raise InvalidRequest(
        f"{name} must be one such as 'cp1251', 'gb18030' or 'shift_jis', not {reprlib.repr(value)}."
    )


@dataclass(frozen=True, kw_only=True)
class SubtitleOptions(Options):
    """Which subtitles to take."""

    language: Annotated[str, _language] | None = option(
        None, "The track's language, such as en, deu or pt-BR. Default: the track that a viewer would want."
    )
    start: NonNegative | None = option(None, "Where the span begins, in seconds.")
    end: Positive | None = option(None, "Where the span ends, in seconds (exclusive).")
    encoding: Annotated[str, _encoding] | None = option(
        None, "The encoding of text that is not Unicode, such as cp1251. Default: Windows-1252, if it fits."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_span(self.start, self.end)

    def overlaps(self, start: float, end: float) -> bool:
        return overlaps(start, end, self.start or 0.0, self.end or math.inf)


@dataclass(frozen=True, kw_only=True)
class SubtitleDecoding(Options):
    """The fields of `Decoding` that mean something for text. The read gets them from its context."""

    stream: CountOrZero | None = option(None, "The track to read, by its stream's number in the file.")
    strict: Flag = option(False, "Fail where a cue may be lost, instead of giving the others.")


SUBTITLES: Groups = (SubtitleOptions, SubtitleDecoding, CallOptions)


class SubtitleKeywords(CallKeywords, total=False):
    language: str | None
    start: SupportsFloat | None
    end: SupportsFloat | None
    encoding: str | None
    stream: int | None
    strict: bool
