"""One cut of an opened source: copied or encoded, and begun again if decoding proves the index wrong."""

from contextlib import closing
from typing import Any

from framewire.cutting.copying import NotCopyable, copy_span
from framewire.cutting.encoding import encode_span
from framewire.cutting.options import AUTO, CutOptions
from framewire.cutting.output import CutFile, CutTarget
from framewire.cutting.sound import CutSound
from framewire.cutting.span import CutSpan, find_span
from framewire.decode.audio.clock import VideoBeside
from framewire.decode.container.demuxer import Demuxer, identify
from framewire.decode.context import ReadContext
from framewire.decode.video.base import OpenedVideo, Revised
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.indexing import IndexedTrack
from framewire.decode.video.opening import note_variant, video_in
from framewire.errors import InvalidRequest
from framewire.sources.base import ByteSource


def write_cut(
    context: ReadContext, source: Any, options: CutOptions, target: CutTarget
) -> tuple[CutSpan, int, bool]:
    """The span that was written, its count of frames, and whether they were copied."""
    indexed, video = _open(context, source)
    may_copy = bool(options.copy)
    with closing(video):
        context.limits.check_frame_size(*video.view.size)
        has_sound = options.audio and video.info().has_audio
        while True:
            span = find_span(context, video, options)
            sound = CutSound(context, source, video) if has_sound else None
            try:
                with closing(CutFile(context, target, sound)) as file:
                    if not may_copy:
                        count, notes = encode_span(context, video, span, options, target, file)
                    elif indexed and isinstance(video, CodedVideo):
                        count = len(span.frames)
                        notes = copy_span(context, indexed, video, span, options, target, file)
                    else:
                        raise NotCopyable("the source is made of images")
                break
            except Revised:
                pass
            except NotCopyable as refusal:
                if options.copy is True:
                    advice = f"{refusal.advice}. Or use" if refusal.advice else "Use"
                    raise InvalidRequest(
                        f"Cannot copy, because {refusal}. {advice} {AUTO}, which re-encodes."
                    ) from None
                may_copy = False
                context.note_fallback(f"re-encoded, because {refusal}")
        context.report.repairs += [*span.notes, *notes]
        if indexed:
            context.report.repairs += _left_out(context, indexed, video, options)
        if sound:
            sound.add_notes(context.report)
            if may_copy and sound.is_encoded:
                context.note_fallback("the audio was re-encoded, to start and end with the frames")
    return span, count, may_copy


def _open(context: ReadContext, source: Any) -> tuple[IndexedTrack | None, OpenedVideo]:
    """A copy needs the track under the video, which an image file or a list does not have."""
    if not isinstance(source, ByteSource) or ((signature := identify(source)) and signature.kind == "image"):
        return None, video_in(context, source)
    note_variant(context, source)
    indexed = IndexedTrack(context, source, None)
    return indexed, CodedVideo(context, indexed)


def _left_out(
    context: ReadContext, indexed: IndexedTrack, video: OpenedVideo, options: CutOptions
) -> list[str]:
    with Demuxer(indexed.source.opening(), context.deadline) as demuxer:
        ranked = VideoBeside(context, indexed.source, video).ranked_audio(demuxer)
        audio = sorted(ranked, key=lambda it: not it.codec_context)
        wanted = {indexed.header.index, *(it.index for it in (audio[:1] if options.audio else audio))}
        others = [f"{it.index} ({it.type})" for it in demuxer.container.streams if it.index not in wanted]
    if not others:
        return []
    return [f"left out stream{'s' * (len(others) > 1)} {', '.join(others)}"]
