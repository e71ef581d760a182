"""One audio track's blocks, with as little as can be of what lies before a span."""

import bisect
import itertools
import math
from collections.abc import Generator, Iterator
from typing import Any

import av

from framewire._core import pyav
from framewire.decode.audio import bare
from framewire.decode.audio.clock import AudioClock, VideoBeside
from framewire.decode.audio.decoding import EVEN, Decoder, SeekFailed
from framewire.decode.audio.output import REACH_SECONDS
from framewire.decode.audio.placing import RUN, Block, Placer
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.matroska import has_cues
from framewire.decode.context import ReadContext
from framewire.decode.index.timestamps import JITTER_SECONDS
from framewire.sources.base import ByteSource

# A decoder that starts midway needs this much audio to catch up.
_LEAD_SECONDS = 0.75 + REACH_SECONDS
# In its mode for speech, Opus predicts a held tone from long before.
_OPUS_LEAD_SECONDS = 4.0
# Codecs whose decoders forget what came before that. Any other is decoded from the start.
_FORGETFUL = ("pcm_", "flac", "alac", "wavpack", "tta", "vorbis", "mp3", "adpcm_ms", "adpcm_ima_wav")
# These keep a trace of it, in their rounding or in the state of a noise generator. So they start midway only
# where that saves much.
_ROUNDING, _NOISY = ("mp2", "opus", "dts"), ("aac", "ac3", "eac3", "wmav")
_NEAR_SECONDS, _NEAR_BYTES = 30.0, 4 << 20
# Formats that know their times after a seek. The clocks of others may have jumped on the way.
_SEEKABLE = ("mov", "matroska", "ogg", "flac", "caf", "wv", "tta", "avi", "nut", "asf")


class TrackPass:
    """One pass over a stream."""

    trusts_lattice = True

    def __init__(
        self,
        context: ReadContext,
        source: ByteSource,
        demuxer: Demuxer,
        stream: Any,
        picture: VideoBeside | None,
    ) -> None:
        self._context, self.source, self._demuxer, self.stream = context, source, demuxer, stream
        demuxer.read_only(stream)
        self.clock = AudioClock(demuxer.format, picture)
        self.decoder = Decoder(source, demuxer, stream, self.clock, context.deadline)
        self._tick = float(stream.time_base)
        # By the header, or 0.
        self.stated_seconds: float = (
            stream.duration * self._tick
            if stream.duration
            else (demuxer.container.duration or 0) / av.time_base
        )

    def blocks(self, start: float, end: float, *, may_seek: bool) -> Generator[Block, None, None]:
        """The track's first blocks, which give its form, and then at least those from before `start` on."""
        decoder, format = self.decoder, self._demuxer.format
        lead = _OPUS_LEAD_SECONDS if decoder.codec == "opus" else _LEAD_SECONDS
        needed = start - lead if self._may_start_midway(start) else -math.inf
        if needed < 0:
            self._will_read(0.0, end)
        placer = Placer(0.0 if decoder.is_bare else self._tick, self._unit())
        blocks = placer.place(decoder.blocks(self._demuxer.packets(self.stream)))
        for block in blocks:
            yield block
            if placer.is_settled:
                break
        else:
            return
        sought = (
            self._seek(placer, block, needed) if may_seek and self.trusts_lattice and placer.lattice else None
        )
        if decoder.codec.startswith(_NOISY) and (sought or (decoder.codec in EVEN and needed > block.end)):
            self._context.note_fallback(
                f"began midway, so the noise that {decoder.codec} fills in may differ from a whole read's"
            )
        if sought:
            self._will_read_samples(needed, end)
            yield from sought
            return
        decoder.passes_until = needed
        decoder.may_seek = may_seek and format == "mov" and pyav.HAS_INDEX_ENTRIES and decoder.codec in EVEN
        if start > _NEAR_SECONDS and not decoder.may_seek:
            self._context.note_fallback(
                "read from the start, because a seek could not be exact to the sample"
            )
        if needed >= 0:
            self._will_read(needed if decoder.may_seek else 0.0, end)
        yield from blocks

    def is_cut_short(self) -> bool:
        """Asked once the blocks have run out."""
        decoder, format = self.decoder, self._demuxer.format
        if format in ("flac", "wv", "tta"):
            is_short = self.stated_seconds > (decoder.seconds or 0) + 0.001
            # A part that FFmpeg copies out of a FLAC file keeps the length of the whole in its header.
            if is_short and format == "flac" and decoder.losses.ends_with_flac_frame():
                self._context.note_fallback("ended with the last frame, though the header states more audio")
                return False
            return is_short
        if format == "mp3" and decoder.first_places:
            return bare.is_cut_short(self.source, decoder.first_places[0])
        return decoder.losses.is_cut_short()

    def _unit(self) -> int:
        """What divides the length of every frame, where the first ones may not show it."""
        codec = self.decoder.codec
        if codec.startswith("pcm_") and self._demuxer.format in ("mov", "caf", "avi"):
            return 1
        return 64 if codec == "vorbis" else 0

    def _bytes_until(self, seconds: float) -> int:
        """A guess."""
        return int(
            self.source.size * min(1.0, seconds / self.stated_seconds if self.stated_seconds > 0 else 1)
        )

    def _will_read(self, start: float, end: float) -> None:
        if self._demuxer.format == "mov":
            self._will_read_samples(start, end)
        else:
            self.source.will_read([(0, self._bytes_until(end))])

    def _will_read_samples(self, start: float, end: float) -> None:
        """An MP4's video is passed over, so unannounced, each of its chunks of audio costs a round trip."""
        if self._demuxer.format != "mov" or self.source.is_local or not pyav.HAS_INDEX_ENTRIES:
            return
        entries, origin = self.stream.index_entries, self.clock.origin or 0.0
        first, stop = (
            bisect.bisect_left(entries, (origin + seconds) / self._tick, key=lambda it: it.timestamp)
            for seconds in (start, end + JITTER_SECONDS)
        )
        ranges: list[tuple[int, int]] = []
        for entry in map(entries.__getitem__, range(first, stop)):
            follows = ranges and ranges[-1][1] == entry.pos
            ranges.append((ranges.pop()[0] if follows else entry.pos, entry.pos + entry.size))
        self.source.will_read(ranges)

    def _may_start_midway(self, start: float) -> bool:
        if self.decoder.codec.startswith(_ROUNDING + _NOISY):
            return start > _NEAR_SECONDS or self._bytes_until(start) > _NEAR_BYTES
        return self.decoder.codec.startswith(_FORGETFUL)

    def _go_to(self, stamp: float) -> bool:
        demuxer = self._demuxer
        if demuxer.format == "matroska" and (videos := demuxer.video_streams()) and has_cues(self.source):
            # Cues list only the video. FFmpeg would read on from the latest audio that it has seen, so it is
            # shown some that lies shortly before.
            ticks = (stamp - JITTER_SECONDS) / float(videos[0].time_base or 1)
            if demuxer.seek(videos[0], ticks=int(min(max(ticks, 0), 2**62))):
                next(demuxer.packets(self.stream), None)
        return demuxer.seek(self.stream, ticks=int(min(stamp / self._tick, 2**62)))

    def _seek(self, placer: Placer, latest: Block, needed: float) -> Iterator[Block] | None:
        """The blocks from before `needed` on, or None if the demuxer has been left where it was."""
        decoder, demuxer, rate = self.decoder, self._demuxer, latest.rate
        needed = min(needed, self.stated_seconds or needed)
        run_seconds = RUN * placer.longest / rate
        # A few uneven stamps may spoil the first try.
        targets = [
            at for runs in (0.5, 3, 20) if (at := needed - runs * run_seconds) > latest.end + 2 * run_seconds
        ]
        constant = None
        if targets and decoder.is_bare:
            constant = bare.constant_rate(
                self.source, decoder.codec, decoder.first_places, decoder.samples, rate
            )
        if not targets or not (constant or demuxer.format in _SEEKABLE):
            return None
        origin = self.clock.origin or 0.0
        for target in targets:
            if constant:
                number, packets = constant.seek(
                    demuxer, self.stream, int(target * rate / constant.samples), RUN
                )
                decoder.restart(
                    number * constant.samples / rate - origin, constant.stop and constant.stop / rate - origin
                )
            elif self._go_to(origin + target):
                self.clock.origin, packets = origin, demuxer.packets(self.stream)
                decoder.restart()
            else:
                break
            blocks = placer.place(decoder.blocks(packets), found_by=needed)
            if first := next(blocks, None):
                return itertools.chain([first], blocks)
        raise SeekFailed
