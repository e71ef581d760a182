"""The audio of an HLS playlist: which segments hold a span, and their place on the video's clock."""

import bisect
import itertools
import math
from functools import cache
from typing import NamedTuple

from framewire.decode.audio.clock import VideoBeside
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.index.timestamps import JITTER_SECONDS
from framewire.decode.options import AudioOptions
from framewire.errors import InvalidMedia
from framewire.sources.base import ByteSource
from framewire.sources.hls.segments import WRAP_SECONDS
from framewire.sources.hls.source import PlaylistSource, SegmentRun

# A decoder needs some audio before the span, and a read looks a little past its end.
_LEAD_SECONDS, _TRAIL_SECONDS = 0.5, 1.25
# The most by which a segment's stated length is taken to be rounded.
_ROUNDING_SECONDS = 0.5
_JUMP_SECONDS = _ROUNDING_SECONDS + JITTER_SECONDS


class ClockedAudio(NamedTuple):
    """Audio whose times count from `after`, or from the end of the one before, on the `picture`'s clock."""

    source: ByteSource
    after: float | None
    picture: VideoBeside | None


class _Stamp(NamedTuple):
    """When a segment begins by its own clock, and the ids of its audio streams."""

    seconds: float
    ids: set[int]


class _ClockJumps(Exception):
    """The segments' own times are missing, far from the playlist's, or those of another recording."""


def recordings_of(
    context: ReadContext, playlist: PlaylistSource, options: AudioOptions, picture: VideoBeside
) -> list[ClockedAudio]:
    """More than one where the span reaches past a discontinuity, and none where it is read as any file."""
    audio, video = playlist.separate_audio() or playlist, picture.times(whole=False)
    slack = playlist.slack if picture.is_estimated else None
    numbers = _within_first_recording(context, audio, options, video.origin if video else None, slack)
    if not numbers and audio is playlist and not audio.changes:
        return []
    if numbers:
        run = audio.excerpt(numbers.start, numbers.stop)
        if not audio.changes or has_audio(context, run):
            # Whole seconds are a whole number of samples.
            after = math.floor(audio.starts[numbers.start])
            return [ClockedAudio(run, after, _beside(context, run, picture, after))]
    edges = [0, *audio.changes, len(audio.segments)]
    # A new header may bring a new clock without saying so. Where the video has it too, that tells.
    is_paired = list(audio.changes.values()) == list(playlist.changes.values())
    own_clocks, clocks = (
        [at for at, new in it.changes.items() if new or is_paired] for it in (audio, playlist)
    )
    if video and audio.changes and len(own_clocks) != len(clocks):
        raise InvalidMedia(f"The audio and the video of {playlist.label} differ in their discontinuities.")
    pictures = _pictures(context, playlist, picture, clocks) if video and audio.changes else [(0.0, picture)]
    audio.whole()
    found = []
    for first, stop in itertools.pairwise(edges):
        run = audio.excerpt(first, stop)
        if video:
            shown_at, own = pictures[bisect.bisect_right(own_clocks, first)]
            found.append(ClockedAudio(run, shown_at, _beside(context, run, own, 0)))
        else:
            found.append(ClockedAudio(run, None if first else 0.0, None))
    return found


def has_audio(context: ReadContext, source: ByteSource) -> bool:
    with Demuxer(source, context.deadline) as demuxer:
        return bool(demuxer.container.streams.audio)


def _pictures(
    context: ReadContext, playlist: PlaylistSource, picture: VideoBeside, clocks: list[int]
) -> list[tuple[float, VideoBeside]]:
    """From the start and from each of these segments: when its first frame is shown, and the video."""
    if (whole := picture.times(whole=True)) is None:
        raise InvalidMedia(f"The audio of {playlist.label} cannot be timed, because its video is unreadable.")
    places = dict(zip(playlist.changes, playlist.joins, strict=True))
    return [
        (
            next((it for at, it in whole.firsts if at >= places[first]), whole.duration) if first else 0.0,
            VideoBeside(context, playlist.excerpt(first, stop)),
        )
        for first, stop in itertools.pairwise([0, *clocks, len(playlist.segments)])
    ]


def _within_first_recording(
    context: ReadContext,
    audio: PlaylistSource,
    options: AudioOptions,
    origin: float | None,
    slack: float | None,
) -> range | None:
    """The segments for the span, found by their own times. None if it takes all.

    Those before it are passed over only where the video's were, and on the same terms: the `slack`.
    """
    count = min(audio.changes, default=len(audio.segments))
    end = (options.end or math.inf) + _TRAIL_SECONDS
    if audio.changes and end >= audio.starts[count]:
        return None

    @cache
    def stamp(number: int) -> _Stamp:
        return _stamp(context, audio.excerpt(number, number + 1))

    def begins_at(number: int) -> float:
        zero = stamp(0).seconds if origin is None else origin
        error = _unwrapped(stamp(number).seconds - zero - audio.starts[number])
        if stamp(number).ids != stamp(0).ids or (slack is not None and abs(error) > slack):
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
        start = 0 if slack is None or origin is None else (options.start or 0) - _LEAD_SECONDS
        first = min(near(start), last) if start > 0 else 0
        while first and begins_at(first) > start:
            first -= 1
        if audio.changes and begins_at(last) + audio.segments[last].seconds - _ROUNDING_SECONDS < end:
            return None
        if not first and last == len(audio.segments) - 1:
            return None
        if abs(begins_at(last) - audio.starts[last]) > _JUMP_SECONDS or first:
            # Rounded lengths add up little by little, unlike a jump.
            audio.fetch(numbers := range(first, last + 1))
            errors = (begins_at(it) - audio.starts[it] for it in numbers)
            if any(abs(one - other) > _JUMP_SECONDS for one, other in itertools.pairwise(errors)):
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


def _stamp(context: ReadContext, run: SegmentRun) -> _Stamp:
    if run.tagged_time is not None:
        return _Stamp(run.tagged_time, set())
    try:
        with Demuxer(run, context.deadline) as demuxer:
            if demuxer.format in ("mpegts", "mov"):
                return _Stamp(_start_of(demuxer), {it.id for it in demuxer.container.streams.audio})
    except InvalidMedia:
        pass
    raise _ClockJumps


def _start_of(demuxer: Demuxer) -> float:
    packet = next(demuxer.packets(), None)
    return float(packet.pts * packet.time_base) if packet is not None and packet.pts is not None else 0.0


def _unwrapped(seconds: float) -> float:
    return math.remainder(seconds, WRAP_SECONDS)
