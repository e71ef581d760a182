"""One clock for a whole watch, which runs on across jumps of the source's own and across breaks."""

import math
from collections import deque
from itertools import pairwise

from framewire.decode.container.demuxer import BROADCAST_JUMP_SECONDS

# Until two frames have come.
_USUAL_STEP = 1 / 30
# More than the frames that a codec may reorder.
_RECENT = 17
# Guessed decoding times may go back by a little.
_BACKWARD_SECONDS = 1.0
# After a longer wait, packets are of another burst.
_PAUSE_SECONDS = 0.1
# The most that a playlist's frames are put off, after its server has caught up on a delay.
_MAX_LEAD_SECONDS = 20.0


class StreamClock:
    """Turns the source's times into seconds, and tells when a frame would be shown if it were played.

    Segments and fragments come in bursts. Their frames are `due` one after another, but no later than the
    next burst is expected. So a source that runs faster than real time is never waited for. `step` is the
    shortest time between recent frames.
    """

    def __init__(self) -> None:
        self.offset: float | None = None
        self.step, self.due, self.played = _USUAL_STEP, -math.inf, -math.inf
        self._recent: deque[float] = deque(maxlen=_RECENT)
        # For recent packets, the wall time at which this clock stood at 0.
        self._zeros: deque[float] = deque(maxlen=_RECENT)
        self._decoding_stamp: float | None = None
        self._missed: float | None = 0.0
        self._burst_zero = self._burst_end = -math.inf

    @property
    def latest(self) -> float:
        return max(self._recent, default=0.0)

    def restart(self, missed: float | None) -> None:
        """The next time is on a new clock, `missed` seconds on. With None, the wall clock tells how many."""
        self.offset, self._decoding_stamp, self._missed = None, None, missed

    def jumps(
        self, stamp: float, decoding_stamp: float | None, is_key: bool, now: float, *, may_leap: bool
    ) -> bool:
        """Only a broadcast clock `may_leap` forward. In other formats, the picture stood still that long."""
        before, self._decoding_stamp = self._decoding_stamp, decoding_stamp
        if self.offset is None:
            return False
        ahead = stamp + self.offset - self.latest
        if decoding_stamp is not None and before is not None and decoding_stamp < before - _BACKWARD_SECONDS:
            return True
        return (is_key and ahead < 0) or (may_leap and ahead > self.pause(now) + BROADCAST_JUMP_SECONDS)

    def place(self, stamp: float, now: float) -> float:
        if self.offset is None:
            passed = self.pause(now) if self._missed is None else self._missed + self.step
            self.offset = (self.latest + max(passed, self.step) if self._recent else 0.0) - stamp
        self._recent.append(seconds := stamp + self.offset)
        steps = (later - earlier for earlier, later in pairwise(sorted(self._recent)) if later > earlier)
        self.step = min(steps, default=self.step)
        return seconds

    def arrived(self, now: float, waited: float, *, is_segment: bool = False) -> None:
        """Note that the latest packet has come, after the source was `waited` for."""
        latest = self.latest
        if is_segment:
            # As in a player, where a segment that comes early waits for the last to end.
            self._burst_zero = min(max(self._burst_zero, now - latest), now + _MAX_LEAD_SECONDS - latest)
            self._burst_end = math.inf
        elif waited > _PAUSE_SECONDS or not self._zeros:
            self._burst_zero, self._burst_end = now - latest, now + waited
        # When it is shown at the source's own speed.
        self.played = max(now, self._burst_zero + latest)
        self.due = max(now, min(self.played, self._burst_end))
        self._zeros.append(self.due - latest)

    def pause(self, now: float) -> float:
        """Since the latest frame. A demuxer may have held the last few until the silence was over."""
        return max(0.0, now - min(self._zeros, default=now) - self.latest)
