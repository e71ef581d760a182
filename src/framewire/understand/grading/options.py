"""The keywords of `grade`. Importing this loads no decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from framewire._core.checks import Whole
from framewire._core.options import Options, option
from framewire.changes.moments import MAX_CANDIDATES
from framewire.limits import Limits
from framewire.sampling.options import check_span
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache
from framewire.understand.words.options import WordKeywords

Method = Literal["auto", "judge", "read"]


@dataclass(frozen=True, kw_only=True)
class GradeOptions(Options):
    """How a recording is graded."""

    method: Method = option(
        "auto",
        "judge: a large model gives the verdicts. read: OCR checks exact values only, with no model.",
    )
    max_changes: Annotated[int, Whole(1, MAX_CANDIDATES // 4)] = option(
        256, "Look at no more than this many changes, the largest first."
    )
    start: float | None = option(None, "Where the span begins, in seconds.")
    end: float | None = option(None, "Where the span ends, in seconds (exclusive).")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_span(self.start, self.end)


class GradeKeywords(WordKeywords, total=False):
    method: Method
    max_changes: int
    start: float | None
    end: float | None
    # These are passed on to each read of the video.
    access: Access | None
    limits: Limits | None
    threads: int | None
    headers: Mapping[str, str] | None
    cache: Cache | None
    stream: int | None
    strict: bool
