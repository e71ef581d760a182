"""One source as the parts of a message: an image, or a video's frames with its words between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

from framewire._core.options import field_names, pick
from framewire.decode.reader import Reader, default_reader, opened_once
from framewire.errors import InvalidRequest
from framewire.media import Clip, span_of
from framewire.sampling.conflicts import UNSPREAD_RULES
from framewire.understand.backends.base import Backend, Part, capacity_of, count_tokens
from framewire.understand.loading import fitting, frame_tokens, load_for
from framewire.understand.words.finding import WordFinder, check_source
from framewire.understand.words.options import WordOptions
from framewire.understand.words.quoting import INTRODUCTION, SpokenLine, lines_of, tokens_of, within

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Shown:
    """`notes` are about the words. The frames have their own report."""

    media: "Clip | Image"
    parts: Sequence[Part]
    notes: Sequence[str] = ()


def show(
    backend: Backend,
    source: Any,
    keywords: Mapping[str, Any],
    *,
    kind: Literal["video", "image"] | None = None,
    reader: Reader | None = None,
) -> Shown:
    """`keywords` are those of `WordOptions` and of `load_for`.

    The words may take half of the budget from the frames, and whatever those leave of the rest.
    """
    words, reader = pick(WordOptions, keywords), reader or default_reader()
    reading = {
        name: it for name, it in keywords.items() if name not in field_names(WordOptions) and it is not None
    }
    if not words.are_wanted or kind == "image":
        media = load_for(backend, source, kind=kind, reader=reader, **reading)
        return Shown(media, [media])
    check_source(source, words)

    def cost(line: SpokenLine) -> int:
        return count_tokens(backend, _quoted(line))

    with opened_once(reader, source, reading) as again:
        clip = load_for(backend, again, kind=kind, reader=reader, **reading)
        if not isinstance(clip, Clip):
            return Shown(clip, [clip])
        finder = WordFinder(reader=reader, source=again, info=clip.info, options=words, reading=reading)
        found = finder.find(*_span(clip, None if clip is source else reading))
        times = sorted(clip.timestamps)
        if not (lines := lines_of(found.cues, times)):
            return Shown(clip, [clip], found.notes)
        room = reading.get("max_visual_tokens") or capacity_of(backend).tokens
        fixed = count_tokens(backend, INTRODUCTION)
        share = fixed + tokens_of(lines, cost, max(0, room // 2 - fixed))
        if not isinstance(source, Clip) and frame_tokens(backend, clip) + share > room:
            clip = _making_room(backend, again, clip, reader, reading, room - share, share)
            times = sorted(clip.timestamps)
            lines = lines_of(found.cues, times)
    kept = within(lines, times, cost, max(share, room - frame_tokens(backend, clip)) - fixed)
    if len(kept) < len(lines):
        advice = "Raise max_visual_tokens" if "max_visual_tokens" in reading else "Ask about a shorter span"
        found.notes.append(
            f"{len(kept):,} of the {len(lines):,} lines of words fit the model's {room:,} tokens, from those "
            f"nearest to the frames on. {advice} for the rest."
        )
    return Shown(clip, _interleaved(backend, clip, kept), found.notes)


def _span(clip: Clip, reading: Mapping[str, Any] | None) -> tuple[float, float | None]:
    """A clip that was given has no `reading`."""
    if reading is not None and reading.keys().isdisjoint(UNSPREAD_RULES):
        return reading.get("start", 0.0), reading.get("end")
    if clip.audio:
        return clip.audio.start, clip.audio.start + clip.audio.duration
    if span := span_of(clip):
        return span.start, span.end
    first, last = float(clip.timestamps.min()), float(clip.timestamps.max())
    # Where the end is not known, the last frame stands for as long as the others do.
    return first, last + max((last - first) / max(1, len(clip) - 1), 1 / clip.info.fps)


def _making_room(
    backend: Backend,
    source: Any,
    clip: Clip,
    reader: Reader,
    reading: Mapping[str, Any],
    tokens: int,
    share: int,
) -> Clip:
    if not (changes := fitting(backend, clip, reading, max(1, tokens))):
        return clip
    try:
        smaller = load_for(backend, source, kind="video", reader=reader, **{**reading, **changes})
    except InvalidRequest as exc:
        raise InvalidRequest(f"The words take {share:,} tokens of the budget. For the frames, {exc}") from exc
    assert isinstance(smaller, Clip)
    return smaller


def _quoted(line: SpokenLine) -> str:
    return line.quoted(lambda seconds: f"{seconds:.1f} s")


def _interleaved(backend: Backend, clip: Clip, lines: Sequence[SpokenLine]) -> list[Part]:
    if not lines:
        return [clip]
    times = clip.timestamps
    # A model's own video encoding has no room between its frames.
    if getattr(backend, "transport", "images") != "images" or (times[1:] < times[:-1]).any():
        return [clip, INTRODUCTION + "".join(map(_quoted, lines))]

    def frames(part: slice) -> list[Part]:
        some = replace(
            clip, frames=clip.frames[part], timestamps=times[part], indices=clip.indices[part], audio=None
        )
        return [some] if len(some) else []

    parts, shown = list[Part]([INTRODUCTION]), 0
    for after, group in groupby(lines, lambda line: line.after):
        parts += [*frames(slice(shown, after)), "".join(map(_quoted, group))]
        shown = after
    return [*parts, *frames(slice(shown, None))]
