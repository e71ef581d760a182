"""The decoding thread: from packets to frames that can be trusted, with their times and numbers."""

import heapq
import math
import time
from contextlib import suppress

import av

from framewire._core import pyav
from framewire.decode.codec.headers import h264
from framewire.decode.codec.headers.common import Unsupported
from framewire.decode.codec.headers.nal import H264Stream
from framewire.decode.codec.track import INTRA_ONLY
from framewire.decode.live.backlog import Backlog
from framewire.decode.live.frames import FrameChooser, LiveFrame
from framewire.decode.live.options import WatchRequest
from framewire.decode.live.packets import AudioPacket, Ending, Opening, PacketQueue, VideoPacket
from framewire.decode.live.skipping import Skipper
from framewire.errors import InvalidMedia
from framewire.media import Damage
from framewire.sources.live.opening import LiveSource

# Further behind a live source than this, decoding goes on at the newest keyframe.
_MAX_LAG_SECONDS = 1.0
# A screen recorder sends nothing while the picture stands. So long after a tick, the latest frame is taken.
_STILL_SECONDS = 0.2
# It may be this process that stood still, as for the garbage collector, so the reader gets time to catch up.
_SECOND_LOOK_SECONDS = 0.1
# More than a decoder holds back, so that no frame is still to be shown before the earliest of these.
_MAX_UNCOUNTED = 64
_DAMAGED, _TOO_SLOW = "the stream is damaged", "decoding fell behind the source"


class LiveDecoder:
    """Times are the clock's, of which `_origin` is the first frame's. Frames are numbered as they came."""

    _opening: Opening
    _skipper: Skipper
    _last: VideoPacket

    def __init__(
        self, source: LiveSource, request: WatchRequest, packets: PacketQueue, backlog: Backlog
    ) -> None:
        self._source, self._request, self._packets, self._backlog = source, request, packets, backlog
        self._chooser = FrameChooser(request, backlog)
        self._is_open = self._is_showing = self._may_skip = False
        self._origin: float | None = None
        self._shown_at, self._highest, self._count = -math.inf, -math.inf, 0
        # The packets that were left out and are not yet counted: the time, and whether we were too slow.
        self._skipped: list[tuple[float, bool]] = []
        # The time of the keyframe that decoding began at, or None while it waits for one.
        self._key_at: float | None = None
        # Why frames are missing, up to this time at least.
        self._gap: tuple[str, float] | None = None
        self._previous_slice = b""

    def run(self) -> None:
        error: BaseException | None
        try:
            error = self._decode_all()
        except BaseException as exc:
            error = exc
        self._backlog.end(error)
        self._source.waiter.closed.cancel()
        self._chooser.close()

    def _decode_all(self) -> BaseException | None:
        while not self._chooser.is_done:
            match item := self._packets.get(self._patience()) or self._packets.get(_SECOND_LOOK_SECONDS):
                case VideoPacket():
                    self._take(item)
                case AudioPacket():
                    self._backlog.add_audio(item)
                case Opening():
                    self._drain()
                    self._open(item)
                case Ending(error):
                    return error if self._source.waiter.closed.cancelled else self._finish(error)
                case None:
                    self._release()
                    self._chooser.take_latest()
        return None

    def _finish(self, error: BaseException | None) -> BaseException | None:
        self._drain()
        self._count_skipped(math.inf)
        self._chooser.finish()
        if error is None and self._origin is None:
            return InvalidMedia(
                f"{self._source.label} ended before a frame that decodes. Send it from a keyframe on."
            )
        if self._gap and self._origin is not None:
            self._backlog.note(
                damage=Damage(start=self._gap_start(self._origin), end=None, reason=self._gap[0])
            )
        return error

    def _patience(self) -> float | None:
        if not self._is_showing or self._source.is_playlist:
            return None
        if not (self._chooser.has_latest or self._skipper.is_holding):
            return None
        return max(
            0.0, self._last.due + self._tick() - self._last.seconds + _STILL_SECONDS - time.monotonic()
        )

    def _tick(self) -> float:
        return -math.inf if self._origin is None else self._origin + self._chooser.ticks.next

    def _open(self, opening: Opening) -> None:
        self._opening, self._is_open, codec = opening, True, opening.track.codec
        self._skipper = Skipper(opening.track, self._note_skipped)
        # Never read, but needed: it lives as long as the decoder.
        self._fork_guard = pyav.LeakedAfterFork(opening.decoder)
        self._key_at, self._is_showing, self._previous_slice = None, False, b""
        self._may_skip = opening.is_timed or codec in INTRA_ONLY
        if codec in ("hevc", "mjpeg"):
            # These have no concealment to mark a frame as corrupt, and by default pass over errors.
            opening.decoder.options["err_detect"] = "explode"

    def _take(self, item: VideoPacket) -> None:
        packet, self._last = item.packet, item
        if item.gap:
            self._gap = item.gap, item.seconds
        # Cut off anywhere else, a frame would be shown before those that precede it are counted.
        is_foremost, self._highest = item.seconds > self._highest, max(item.seconds, self._highest)
        if is_foremost and self._is_behind(item):
            self._drain()
            self._lose(_TOO_SLOW)
        elif packet.is_corrupt or self._follows_a_hole(item):
            self._drain(until_hole=True)
            self._lose(_DAMAGED)
        elif self._key_at is None and packet.is_keyframe and packet.pts is not None:
            self._key_at = item.seconds
        # Frames that are shown before a keyframe refer to what came before it.
        if self._key_at is None or item.seconds < self._key_at:
            self._pass_over(item)
            return
        tick = self._tick()
        is_wanted = (
            not (self._is_showing and self._may_skip) or item.seconds + item.step > tick or packet.pts is None
        )
        for ready in self._skipper.offer(item, tick if self._may_skip else -math.inf, is_wanted=is_wanted):
            self._decode(ready)
        if self._is_showing and not is_wanted:
            self._backlog.note_life()

    def _is_behind(self, item: VideoPacket) -> bool:
        is_late = time.monotonic() - item.played > _MAX_LAG_SECONDS
        return is_late and self._packets.keyframes > 0 and self._request.options.drop

    def _follows_a_hole(self, item: VideoPacket) -> bool:
        """A server leaves out frames for a slow reader, and H.264's decoder goes on without a word."""
        bitstream = self._opening.track.bitstream
        if not isinstance(bitstream, H264Stream) or not (
            own := bitstream.first_slice(memoryview(item.packet))
        ):
            return False
        previous, self._previous_slice = self._previous_slice, own
        with suppress(Unsupported, KeyError):
            return (
                bool(previous)
                and not item.packet.is_keyframe
                and h264.skips_frames(self._skipper.sets, previous, own)
            )
        return False

    def _pass_over(self, item: VideoPacket) -> None:
        is_missed = self._gap is not None and self._gap[0] == _TOO_SLOW
        if is_missed:
            self._backlog.note_life()
        self._note_skipped(item.seconds, is_missed)

    def _note_skipped(self, seconds: float, is_missed: bool = False) -> None:
        heapq.heappush(self._skipped, (seconds, is_missed))
        if len(self._skipped) > _MAX_UNCOUNTED:
            self._count_skipped(self._skipped[0][0])

    def _count_skipped(self, until: float) -> None:
        while self._skipped and self._skipped[0][0] <= until:
            seconds, is_missed = heapq.heappop(self._skipped)
            if self._origin is not None and seconds >= self._origin:
                self._count += 1
                if is_missed:
                    self._chooser.miss(seconds - self._origin, self._last.step)

    def _lose(self, reason: str) -> None:
        """Give nothing until the next keyframe, since the frames before it may refer to a wrong one."""
        if self._key_at is not None:
            self._skipper.discard()
            self._opening.decoder.flush_buffers()
        self._key_at, self._is_showing, self._backlog.trouble = None, False, f"{reason.capitalize()}."
        if self._origin is not None:
            self._gap = self._gap or (reason, -math.inf)

    def _release(self) -> None:
        for ready in self._skipper.release(self._tick()):
            self._decode(ready)

    def _drain(self, *, until_hole: bool = False) -> None:
        if self._is_open and self._key_at is not None:
            self._release()
            self._decode(None, until_hole)

    def _decode(self, item: VideoPacket | None, until_hole: bool = False) -> None:
        if self._key_at is None:
            return
        opening = self._opening
        if item and not opening.is_timed:
            # A frame gets the decoding time of the packet that lets it out, so those stay in order.
            item.packet.pts, item.packet.dts = None, item.packet.pts
        try:
            frames = opening.decoder.decode(item.packet if item else None)
        except av.FFmpegError:
            opening.track.check_refused_size(opening.decoder)
            self._lose(_DAMAGED)
            return
        for frame in frames:
            # A frame that was sent ahead of lost ones would hide the start of their gap.
            is_past_hole = until_hole and (frame.pts or 0) / 1e9 > self._shown_at + 1.5 * self._last.step
            if frame.is_corrupt or is_past_hole:
                self._lose(_DAMAGED)
                return
            self._show(frame)

    def _show(self, frame: av.VideoFrame) -> None:
        last, ticks = self._last, frame.pts if self._opening.is_timed else frame.dts
        seconds = self._shown_at + last.step if ticks is None else ticks / 1e9
        if seconds < self._shown_at:
            # As when an RTSP server's first report moves the video's clock to match the audio's.
            self._backlog.note(repair="a frame was stamped earlier than the last, and was given its time")
            seconds = self._shown_at
        if self._origin is None:
            self._origin = seconds = last.seconds if seconds == -math.inf else seconds
            self._backlog.start_audio(seconds)
        if not self._is_showing:
            self._chooser.start(self._opening, frame, self._origin - last.offset)
            # The two fields of a frame may be packets of their own.
            self._may_skip &= not frame.interlaced_frame
        if self._gap and seconds >= self._gap[1] - 1e-6:
            start = min(self._gap_start(self._origin), end := seconds - self._origin)
            if self._gap[0] != _TOO_SLOW:
                self._backlog.note(damage=Damage(start=start, end=end, reason=self._gap[0]))
            else:
                self._backlog.note(fallback=f"{_TOO_SLOW}, and went on at its newest keyframe")
            self._gap = None
        self._count_skipped(seconds)
        self._is_showing, self._shown_at, self._count = True, seconds, self._count + 1
        self._backlog.note_life(decoded=True)
        self._chooser.offer(LiveFrame(frame, seconds - self._origin, self._count - 1, last.step, last.due))

    def _gap_start(self, origin: float) -> float:
        return self._shown_at + self._last.step - origin
