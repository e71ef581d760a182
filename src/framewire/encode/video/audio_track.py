"""Audio in, compressed packets out, held to the video's clock."""

from collections import deque
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.encode.tensors.audio import CHANNEL_LAYOUTS
from framewire.errors import InvalidRequest
from framewire.media import Audio

_BITS_PER_CHANNEL = 80_000
_USUAL_RATE = 48_000
# At this bit rate the default search is slower, and garbles the first moments of a pure tone.
_OPTIONS = {"aac": {"aac_coder": "fast"}}


class AudioTrack:
    """One open audio encoder, as a stream of `container`. Audio waits in it for the video to advance."""

    def __init__(
        self, container: OutputContainer, encoder: str, sample_rate: int, channels: int, *, live: bool = False
    ) -> None:
        self._sample_rate, self._channels = sample_rate, channels
        self._queue: deque[NDArray[np.float32]] = deque()
        self._queued_until = self._encoded_until = self._trimmed = 0
        # The encoder holds back a fixed number of samples, which is less time at a high rate.
        keeps_rate = not live and sample_rate in (av.Codec(encoder, "w").audio_rates or ())
        rate = sample_rate if keeps_rate else _USUAL_RATE
        bit_rate = min(_BITS_PER_CHANNEL, 4 * rate) * channels
        self.stream: Any = container.add_stream(
            encoder,
            rate=rate,
            layout=CHANNEL_LAYOUTS[channels],
            bit_rate=bit_rate,
            options=_OPTIONS.get(encoder),
        )
        self._encoder: Any = self.stream.codec_context
        # An older PyAV resamples for it in a filter graph that has threads.
        self._fork_guard = pyav.LeakedAfterFork(self._encoder)
        self._encoder.open()

    @property
    def trimmed_seconds(self) -> float:
        return self._trimmed / self._sample_rate

    def check(self, audio: Audio) -> None:
        channels = len(audio.samples)
        if audio.sample_rate != self._sample_rate or channels not in (1, self._channels):
            raise InvalidRequest(
                f"Audio of {channels} channels at {audio.sample_rate} Hz arrived in a track of "
                f"{self._channels} at {self._sample_rate} Hz. Convert it, or begin another video."
            )

    def append(self, audio: Audio) -> None:
        self.check(audio)
        self._push(audio.samples)

    def fit(self, seconds: Fraction, *, slack: Fraction = Fraction(0)) -> None:
        """Pad or trim the queued audio to end at `seconds`, unless it is within `slack` of that.

        The slack lets continuous audio that was cut into slightly uneven parts pass without a click.
        """
        surplus = self._queued_until - round(seconds * self._sample_rate)
        if abs(surplus) <= slack * self._sample_rate:
            return
        if surplus < 0:
            self._push(np.broadcast_to(np.float32(0), (1, -surplus)))
        while surplus > 0 and self._queue:
            last = self._queue.pop()
            self._queued_until -= last.shape[1]
            self._push(last[:, : max(0, last.shape[1] - surplus)])
            self._trimmed += min(surplus, last.shape[1])
            surplus -= last.shape[1]

    def skip(self, audio: Audio, seconds: Fraction) -> Audio:
        """`audio` without its first `seconds`, which count as trimmed."""
        count = min(round(seconds * self._sample_rate), audio.samples.shape[1])
        self._trimmed += count
        return Audio(samples=audio.samples[:, count:], sample_rate=audio.sample_rate)

    def encode_until(self, seconds: Fraction) -> list[Any]:
        """Encode the queued audio that lies before `seconds`."""
        packets: list[Any] = []
        while self._queue and (wanted := round(seconds * self._sample_rate) - self._encoded_until) > 0:
            part = self._queue.popleft()
            if part.shape[1] > wanted:
                self._queue.appendleft(part[:, wanted:])
            samples = np.broadcast_to(part[:, :wanted], (self._channels, min(wanted, part.shape[1])))
            frame = av.AudioFrame.from_ndarray(
                np.ascontiguousarray(samples), format="fltp", layout=CHANNEL_LAYOUTS[self._channels]
            )
            frame.sample_rate, frame.time_base = self._sample_rate, Fraction(1, self._sample_rate)
            frame.pts = self._encoded_until
            self._encoded_until += frame.samples
            packets += self._encoder.encode(frame)
        return packets

    def finish(self, seconds: Fraction) -> list[Any]:
        """The remaining packets of a track that lasts exactly `seconds`."""
        self.fit(seconds)
        return [*self.encode_until(seconds), *self._encoder.encode(None)]

    def _push(self, samples: NDArray[np.float32]) -> None:
        if samples.shape[1]:
            self._queue.append(samples)
            self._queued_until += samples.shape[1]
