"""The audio of an HLS playlist: which segments hold a span, and their place on the video's clock."""

import itertools
import math
from functools import cache
from typing import NamedTuple

from framewire.decode.audio.clock import VideoBeside
from framewire.decode.container.demuxer import BROADCAST_JUMP_SECONDS, Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.options import AudioOptions
from framewire.errors import InvalidMedia
from framewire.sources.base import ByteSource
from framewire.sources.hls.segments import WRAP_SECONDS
from framewire.sources.hls.source import PlaylistSource, SegmentRun

# A decoder needs some audio before the span, and a read looks a little past its end.
_LEAD_SECONDS, _TRAIL_SECONDS = 0.5, 1.25
# The most by which a segment's stated length is taken to be rounded.
_ROUNDING_SECONDS = 0.5


class ClockedAudio(NamedTuple):
    """Audio whose times count from `after`, or from the end of the one before, on the `picture`'s clock."""

    source: ByteSource
    after: float | None
    picture: VideoBeside | None


class _ClockJumps(Exception):
    """The segments' own times are missing, or far from the playlist's."""


def recordings_of(
    context: ReadContext, playlist: PlaylistSource, options: AudioOptions, picture: VideoBeside
) -> list[ClockedAudio]:
    """More than one where the span reaches past a discontinuity."""
    audio, video = playlist.separate_audio() or playlist, picture.times(whole=False)
    if numbers := _within_first_recording(context, audio, options, video.origin if video else None):
        run = audio.excerpt(numbers.start, numbers.stop)
        # Whole seconds are a whole number of samples.
        after = math.floor(audio.starts[numbers.start])
        return [ClockedAudio(run, after, _beside(context, run, picture, after))]
    edges = [0, *audio.changes, len(audio.segments)]
    pictures = _pictures(context, playlist, picture) if video and audio.changes else [(0.0, picture)]
    if video and len(pictures) != 1 + sum(audio.changes.values()):
        raise InvalidMedia(f"The audio and the video of {playlist.label} differ in their discontinuities.")
    audio.whole()
    found, clock = [], 0
    for first, stop in itertools.pairwise(edges):
        run, clock = audio.excerpt(first, stop), clock + audio.changes.get(first, False)
        if video:
            shown_at, own = pictures[clock]
            found.append(ClockedAudio(run, shown_at, _beside(context, run, own, 0)))
        else:
            found.append(ClockedAudio(run, None if first else 0.0, None))
    return found


def _pictures(
    context: ReadContext, playlist: PlaylistSource, picture: VideoBeside
) -> list[tuple[float, VideoBeside]]:
    """For each of the video's clocks, when its first frame is shown, and the video from there on."""
    whole = picture.times(whole=True)
    firsts, duration = (whole.firsts, whole.duration) if whole else ((), 0.0)
    numbers = [0, *(at for at, restarts in playlist.changes.items() if restarts), len(playlist.segments)]
    return [
        (
            next((seconds for at, seconds in firsts if at >= place), duration if place else 0.0),
            VideoBeside(context, playlist.excerpt(first, stop)),
        )
        for place, (first, stop) in zip([0, *playlist.restarts], itertools.pairwise(numbers), strict=True)
    ]


def _within_first_recording(
    context: ReadContext, audio: PlaylistSource, options: AudioOptions, origin: float | None
) -> range | None:
    """The segments for the span, found by their own times. None if it takes all."""
    count = min(audio.changes, default=len(audio.segments))
    end = (options.end or math.inf) + _TRAIL_SECONDS
    if audio.changes and end >= audio.starts[count]:
        return None

    @cache
    def begins_at(number: int) -> float:
        zero = _stamp(context, audio.opening()) if origin is None else origin
        error = _unwrapped(_stamp(context, audio.excerpt(number, number + 1)) - zero - audio.starts[number])
        if abs(error) > BROADCAST_JUMP_SECONDS + number * _ROUNDING_SECONDS:
            raise _ClockJumps
        return audio.starts[number] + error

    def near(seconds: float) -> int:
        guess = min(audio.number_at(seconds), count - 1)
        return min(audio.number_at(seconds - begins_at(guess) + audio.starts[guess]), count - 1)

    try:
        last = count - 1 if end == math.inf else near(end)
        while last < count - 1 and begins_at(last) + audio.segments[last].seconds - _ROUNDING_SECONDS < end:
            last += 1
        # Only a read from the start is sure to agree to the sample with that of one file.
        start = 0 if context.is_exact or origin is None else (options.start or 0) - _LEAD_SECONDS
        first = min(near(start), last) if start > 0 else 0
        while first and begins_at(first) > start:
            first -= 1
        if audio.changes and begins_at(last) + audio.segments[last].seconds - _ROUNDING_SECONDS < end:
            return None
    except _ClockJumps:
        return None
    return range(first, last + 1)


def _beside(context: ReadContext, run: SegmentRun, picture: VideoBeside, after: float) -> VideoBeside | None:
    """The video as the timestamps of `run` see it. Those of packed audio count from its tag."""
    if (video := picture.times(whole=False)) is None:
        return None
    with Demuxer(run, context.deadline) as demuxer:
        own, is_wrapping = _start_of(demuxer), demuxer.format == "mpegts"
        if not is_wrapping and demuxer.format != "mov" and run.tagged_time is None:
            # It states no time at all.
            return picture.moved(-video.origin)
    ahead = (own if run.tagged_time is None else run.tagged_time) - video.origin - after
    if is_wrapping or run.tagged_time is not None:
        ahead = _unwrapped(ahead)
    return picture.moved(round(own - ahead - video.origin, 9))


def _stamp(context: ReadContext, run: SegmentRun) -> float:
    if run.tagged_time is not None:
        return run.tagged_time
    try:
        with Demuxer(run, context.deadline) as demuxer:
            if demuxer.format in ("mpegts", "mov"):
                return _start_of(demuxer)
    except InvalidMedia:
        pass
    raise _ClockJumps


def _start_of(demuxer: Demuxer) -> float:
    packet = next(demuxer.packets(), None)
    return float(packet.pts * packet.time_base) if packet is not None and packet.pts is not None else 0.0


def _unwrapped(seconds: float) -> float:
    return math.remainder(seconds, WRAP_SECONDS)
