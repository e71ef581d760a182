"""The cues of an SRT, WebVTT or ASS file, as FFmpeg's demuxers find them."""

import io
import re
from collections.abc import Iterator

from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.subtitles import markup, subrip
from framewire.decode.subtitles.charsets import charset_of
from framewire.decode.subtitles.cues import Cue, Subtitles
from framewire.decode.subtitles.languages import language_distance, stated_language
from framewire.decode.subtitles.losses import LostCues, check_amount
from framewire.decode.subtitles.options import SubtitleOptions
from framewire.errors import InvalidRequest
from framewire.sources.base import ByteSource
from framewire.sources.local import MemorySource

_HEADER_CHARACTERS, _BATCH_CHARACTERS = 4096, 1 << 16
# Padding, the marks of joined files, and halves of characters.
_FILLER = re.compile("[\0\x1a\ufeff\ud800-\udfff]+")
_NO_LENGTH = re.compile(r"[^,]*+, ?([\d:.]++), ?\1,")


def read_file(
    context: ReadContext, source: ByteSource, format: str, options: SubtitleOptions, lost: LostCues
) -> Subtitles:
    label = source.label
    if context.decoding.stream:
        raise InvalidRequest(f"stream={context.decoding.stream} is not in {label}, which is a subtitle file.")
    check_amount(label, source.size, "bytes")
    source.will_read_all()
    data = source.read_at(0, source.size)
    charset = charset_of(context, label, data, options.encoding)
    text = _plain_lines(context, data.decode(charset, "replace"))
    language = _language_of(text)
    if options.language and language and language_distance(options.language, language) is None:
        raise InvalidRequest(
            f"There are no {options.language!r} subtitles in {label}: it is in {language!r}."
        )
    if format == "ASS":
        cues = _ass_cues(context, label, text, lost)
    else:
        text = subrip.mended(context, label, text, lost, is_webvtt=format == "WebVTT")
        cues = [
            Cue(it.start, it.end, markup.from_tags(it.text)) for _, it in _demux(context, label, text, "srt")
        ]
    lost.reach(None)
    lost.check_letters(cues, data, charset)
    return Subtitles(cues, language=language)


def _plain_lines(context: ReadContext, text: str) -> str:
    """With one kind of line end, and no space beside it."""
    # Two carriage returns are what Windows makes of a CRLF that is written as text.
    stream, parts = io.StringIO(text.replace("\r\r\n", "\n"), newline=None), []
    while lines := stream.readlines(_BATCH_CHARACTERS):
        context.deadline.check()
        parts += ["\n".join(_FILLER.sub("", line).strip() for line in lines), "\n"]
    return "".join(parts)


def _language_of(text: str) -> str | None:
    """YouTube's WebVTT and some ASS scripts state it in their first block."""
    header = text[:_HEADER_CHARACTERS].lstrip().partition("\n\n")[0].partition("-->")[0]
    stated = re.search(r"(?m)^Language:(.*)", header)
    return stated_language(stated[1] if stated else None)


def _demux(context: ReadContext, label: str, text: str, format: str) -> Iterator[tuple[int | None, Cue]]:
    """Each cue with its markup, and the byte at which it begins."""
    with Demuxer(MemorySource(text.encode(), label), context.deadline, format=format) as demuxer:
        for packet in demuxer.packets():
            context.deadline.check()
            check_amount(label, packet.size, "bytes in one cue")
            start, rate = packet.pts or 0, packet.time_base.denominator
            end = start + max(0, packet.duration or 0)
            yield packet.pos, Cue(start / rate, end / rate, bytes(packet).decode(errors="replace"))


def _ass_cues(context: ReadContext, label: str, text: str, lost: LostCues) -> list[Cue]:
    check_amount(label, text.count("\nDialogue:"), "cues")
    names = re.search(r"(?im)^Format:(?=.*\bStart\b).*", text)
    # FFmpeg puts the event's number in place of its two times.
    fields = names[0].count(",") if names else 9
    # An event of no length is how scripts keep a line from being shown. A newer FFmpeg drops it.
    lines = [line for line in re.findall(r"(?m)^Dialogue:.*", text) if not _NO_LENGTH.match(line)]
    # FFmpeg would take thousandths for hundredths.
    events = [re.sub(r"(?<=:\d\d\.\d\d)\d+,(?= ?\S)", ",", line[:48]) + line[48:] + "\n" for line in lines]
    header = "[Events]\n"
    found = dict(_demux(context, label, header + "".join(events), "ass"))
    cues, at = [], len(header)
    for line, event in zip(lines, events, strict=True):
        context.deadline.check()
        cue = found.get(at)
        at += len(event.encode())
        if cue is None or cue.text.count(",") < fields - 1:
            lost.add_untimed(line.removeprefix("Dialogue:").strip(), "does not follow the format")
        elif cue.end > cue.start:
            cues.append(Cue(cue.start, cue.end, markup.from_ass(cue.text, fields)))
            lost.reach(cue.start, cue.end)
    return cues
