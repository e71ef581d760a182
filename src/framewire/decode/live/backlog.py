"""The frames and the audio that wait for the caller, and what there is to report of them."""

import math
import threading
import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from framewire.decode.audio.soundtrack import add_audio_flaws
from framewire.decode.live.audio import LiveAudio
from framewire.decode.live.options import WatchRequest
from framewire.decode.live.packets import AudioPacket
from framewire.media import Clip, Damage, Pixels, Report, VideoInfo
from framewire.sources.live.opening import LiveSource

# A caller that is back so soon is not slow, though frames may come faster for a while.
_GRACE_SECONDS = 0.02
# Audio is kept for so long beyond the span of a clip.
_AUDIO_SECONDS = 60.0
_MAX_NOTES = 100


class TimedPixels(NamedTuple):
    pixels: Pixels
    seconds: float
    number: int
    step: float


class Backlog:
    """Holds one clip's frames. `alive_at` is when video last came, and `trouble` what went wrong since."""

    _info: VideoInfo

    def __init__(self, source: LiveSource, request: WatchRequest) -> None:
        options = self._options = request.options
        self.alive_at, self.trouble = -math.inf, ""
        self.is_ended = False
        self.error: BaseException | None = None
        self._source, self._closed = source, source.waiter.closed
        self._pictures: deque[TimedPixels] = deque()
        # The time of the frame that waits for room.
        self._upcoming: float | None = None
        self._report, self._bytes_reported = Report(), 0
        self._is_awaited, self._taken_at = True, -math.inf
        self._changed = threading.Condition()
        most_seconds = _AUDIO_SECONDS + options.batch_size / (options.fps or 1)
        self._audio = LiveAudio(request.sound, request.limits, most_seconds) if request.sound.audio else None
        self._closed.on_cancel(self._wake)

    def put(self, picture: TimedPixels, due: float) -> None:
        """If there is no room once the frame is `due`, the oldest one goes."""
        size = self._options.batch_size
        with self._changed:
            self._upcoming = picture.seconds
            while len(self._pictures) >= size and not self._closed.cancelled:
                grace = min(_GRACE_SECONDS, size * picture.step / 2)
                left = max(due, self._taken_at + grace) - time.monotonic()
                if self._is_awaited or not self._options.drop:
                    self._changed.wait()
                elif left > 0:
                    self._changed.wait(left)
                else:
                    self._pictures.popleft()
                    self._report.frames_dropped += 1
            self._pictures.append(picture)
            self._upcoming = None
            self._changed.notify_all()

    def take(self, seconds: float, *, is_last: bool = False) -> Clip | None:
        """None if no clip is ready in time. The last may have fewer frames."""
        with self._changed:
            self._is_awaited = True
            if not (is_last or self._changed.wait_for(self._is_ready, seconds)) or not self._pictures:
                return None
            pictures, self._pictures = list(self._pictures), deque()
            report, self._report = self._report, Report()
            report.bytes_read = self._source.bytes_read - self._bytes_reported
            self._bytes_reported += report.bytes_read
            last, is_last = pictures[-1], is_last or self.is_ended
            until = self._upcoming or (math.inf if is_last else last.seconds + last.step)
            until = min(until, self._options.end or math.inf)
            audio = self._audio.take(until, is_last=is_last) if self._audio else None
            self._is_awaited, self._taken_at, info = False, time.monotonic(), self._info
            self._changed.notify_all()
        fps = last.number / last.seconds if last.number and last.seconds else info.fps
        info = replace(info, num_frames=last.number + 1, duration=last.seconds + 1 / fps, fps=fps)
        if audio:
            info = replace(info, has_audio=True)
            add_audio_flaws(report, audio.report.damage, [])
        return Clip(
            frames=last.pixels[None] if len(pictures) == 1 else np.stack([it.pixels for it in pictures]),
            timestamps=np.array([it.seconds for it in pictures]),
            indices=np.array([it.number for it in pictures], np.int64),
            info=info,
            report=report,
            preset=self._options.preset,
            audio=audio,
        )

    def _is_ready(self) -> bool:
        return self.is_ended or len(self._pictures) >= self._options.batch_size

    def describe(self, info: VideoInfo) -> None:
        self._info = info

    def start_audio(self, origin: float) -> None:
        if self._audio:
            with self._changed:
                self._audio.start(origin)

    def add_audio(self, item: AudioPacket) -> None:
        if self._audio:
            with self._changed:
                self._audio.add(item)

    def note_life(self, *, decoded: bool = False) -> None:
        with self._changed:
            self.alive_at, self.trouble = time.monotonic(), ""
            self._report.frames_decoded += decoded

    def count_dropped(self) -> None:
        with self._changed:
            self._report.frames_dropped += 1

    def note(self, *, damage: Damage | None = None, repair: str = "", fallback: str = "") -> None:
        with self._changed:
            report = self._report
            if damage and len(report.damage) >= _MAX_NOTES:
                damage = replace(damage, start=report.damage.pop().start)
            report.damage += filter(None, [damage])
            report.repairs += [repair] if repair and repair not in report.repairs else []
            if fallback not in (report.fallback or ""):
                report.fallback = "; ".join(filter(None, [report.fallback, fallback]))

    def untold(self) -> Report:
        """What was noted after the last clip."""
        return self._report

    def end(self, error: BaseException | None) -> None:
        with self._changed:
            self.is_ended, self.error = True, error
            self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
