"""Mending SubRip and WebVTT text into the one form that FFmpeg's SubRip demuxer reads without loss.

Left to themselves, its demuxers take a line of times that they do not know for text, stop at a stray line of
WebVTT, and say nothing of either. Every pattern here takes linear time.
"""

import re

from framewire.decode.context import ReadContext
from framewire.decode.subtitles.losses import LostCues, check_amount
from framewire.errors import InvalidMedia

# Translation sites put spaces and full-width signs into times.
_COLON, _COMMA = "[:\uff1a] ?", "[,.:\uff0c] ?"
_TIME = rf"(-?)(?:(\d{{1,4}}){_COLON})?(\d{{1,3}}){_COLON}(\d\d?)(?:{_COMMA}(\d{{1,9}}))?(?!\d|{_COMMA}\d)"
# With a lesser arrow the times must be exact, since "10:30 -> 11:00" may be what somebody says.
_ARROW = r"(?:[ \t]*+-->|(?<=\d{3}) *+(?:[-\u2013\u2014]{1,3} ?>|\u2192))[ \t]*+"
_TIMES = rf"(?:\d++[ ]++)?{_TIME}{_ARROW}{_TIME}(?![^ \t\n]).*+"
_HAS_ARROW = r"(?=[^\n>]{0,40}-->)"
# The start of a cue, from the end of the line before. A number that stands by itself is a cue's own only if a
# blank line is before it. So the blank line of a file that has one after every line goes with the times.
_READABLE = rf"(?:\n\n\d++\n\n|\n\n?\d++\n|\n\n?){_TIMES}(?:\n(?=\n))?"
_UNREADABLE = "|".join(
    (
        r"\n\n\d++\n(?!\n)",
        rf"\n\d++\n{_HAS_ARROW}",
        rf"\n\n{_HAS_ARROW}(?=.{{0,40}}\d:\d)",
        r"\n\n(?=\d\d:\d\d:\d\d[,.]\d{3})",
    )
)
_HEAD = re.compile(rf"{_READABLE}|(?:{_UNREADABLE})(?P<unread>.*+)", re.ASCII)
# A block that is no cue, or a cue's name.
_WEBVTT_BLOCK = rf"(?:WEBVTT|NOTE|STYLE|REGION)(?![^ \t\n]).*+\n(?:(?!{_TIMES}).++\n)*+"
_WEBVTT_EXTRA = re.compile(rf"(?<=\n\n)(?:{_WEBVTT_BLOCK}|(?!{_TIMES}).++\n{_HAS_ARROW})", re.ASCII)
# FFmpeg would break a longer line within a letter.
_LONGEST_LINE = 1000
# A cue that ends before zero is never shown.
_NEVER = "\n0\n-1:00:00,000 --> -1:00:00,001"


def mended(context: ReadContext, label: str, text: str, lost: LostCues, *, is_webvtt: bool) -> str:
    """`text` has no space at the ends of its lines."""
    text = f"\n\n{text.strip()}\n"
    if is_webvtt:
        text = _WEBVTT_EXTRA.sub("", text)
    count = backwards = 0

    def rewrite(head: re.Match[str]) -> str:
        nonlocal count, backwards
        count += 1
        check_amount(label, count, "cues")
        context.deadline.check()
        if head["unread"] is not None:
            lost.add_untimed(head["unread"], "is not a start and an end")
            return _NEVER
        start, end = _milliseconds(*head.groups()[:5]), _milliseconds(*head.groups()[5:10])
        lost.reach(start / 1000, end / 1000)
        backwards += end < start
        return f"\n0\n{_stamp(start)} --> {_stamp(end)}" if end >= 0 else _NEVER

    text = _HEAD.sub(rewrite, re.sub(r"\n\n\n++", "\n\n", text))
    if not count and not is_webvtt:
        raise InvalidMedia(f"Cannot read {label}: it has no line such as 00:00:01,000 --> 00:00:02,500.")
    if backwards:
        context.report.repairs.append("a cue that ends before its start was made to last until the next one")
    return re.sub(rf"(?m)^.{{{_LONGEST_LINE},}}+", _wrapped, text)


def _milliseconds(sign: str, hours: str | None, minutes: str, seconds: str, decimals: str | None) -> int:
    # Scripts that round 0.9996 write it as ",1000".
    rest = 1000 if decimals == "1000" else round(float(f"0.{decimals or 0}") * 1000)
    return (-1 if sign else 1) * (((int(hours or 0) * 60 + int(minutes)) * 60 + int(seconds)) * 1000 + rest)


def _stamp(milliseconds: int) -> str:
    seconds, rest = divmod(max(0, milliseconds), 1000)
    return f"{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60},{rest}"


def _wrapped(line: re.Match[str]) -> str:
    return "\n".join(re.findall(rf".{{{_LONGEST_LINE - 100}}}\S{{0,100}}|.+", line[0]))
