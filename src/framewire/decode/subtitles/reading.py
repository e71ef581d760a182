"""One read of subtitles, from a file of their own or from a video's track."""

from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.subtitles.cues import Cue, Subtitles
from framewire.decode.subtitles.embedded import read_track
from framewire.decode.subtitles.files import read_file
from framewire.decode.subtitles.losses import LostCues
from framewire.decode.subtitles.options import SubtitleOptions
from framewire.decode.subtitles.repeats import without_repeats
from framewire.decode.subtitles.tracks import choose_track, tracks_of
from framewire.errors import InvalidMedia
from framewire.sources.base import ByteSource
from framewire.sources.hls.source import PlaylistSource
from framewire.sources.signatures import signature_of


def read_subtitles(context: ReadContext, source: ByteSource, options: SubtitleOptions) -> Subtitles:
    """`context.decoding.stream` is the subtitles' stream."""
    if isinstance(source, PlaylistSource):
        context.note_fallback("the subtitles of an HLS playlist are not read")
        return Subtitles(report=context.report)
    if not source.size:
        raise InvalidMedia(f"Cannot read {source.label}: it is empty (0 bytes).")
    signature, lost = signature_of(source), LostCues(options)
    if signature and signature.kind == "other":
        raise InvalidMedia(
            f"Cannot read {source.label}: it is {signature.name}. Send a video, or SRT, WebVTT or ASS."
        )
    found = Subtitles()
    with context.stage("decode"):
        if signature and signature.kind == "subtitles":
            found = read_file(context, source, signature.name, options, lost)
        elif not signature or signature.kind != "image":
            with Demuxer(source, context.deadline) as demuxer:
                if track := choose_track(context, source.label, tracks_of(source, demuxer), options.language):
                    found = read_track(context, source, demuxer, track, options, lost)
        cues = [
            _from_zero(cue) for cue in without_repeats(context, found) if options.overlaps(cue.start, cue.end)
        ]
    context.set_damage(source.label, [*context.report.damage, *lost.damage])
    context.limits.check_output_bytes(sum(len(cue.text.encode()) for cue in cues))
    if context.call.progress:
        context.call.progress(source.size, source.size)
    return Subtitles(
        cues, language=found.language, stream=found.stream, partial=found.partial, report=context.report
    )


def _from_zero(cue: Cue) -> Cue:
    """A cue may be on screen already when the first frame comes."""
    return cue if cue.start >= 0 else Cue(0.0, cue.end, cue.text)
