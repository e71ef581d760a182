"""What reading needs from an opened video, whatever decodes it."""

from abc import ABC, abstractmethod
from contextlib import closing

import av
import numpy as np

from framewire.decode.codec.track import DecodedFrames, OnFrame
from framewire.decode.container.header import VideoHeader
from framewire.decode.pixels.converter import View
from framewire.media import Indices, VideoInfo
from framewire.sampling.timeline import Timeline
from framewire.sampling.tolerance import Costs


class Revised(Exception):
    """Decoding has changed the timeline, so the frames have to be chosen again. `ClipReader` does that.

    Unless `renumbered`, the frames that were already handed on still have the right numbers.
    """

    def __init__(self, *, renumbered: bool = False) -> None:
        self.renumbered = renumbered


class OpenedVideo(ABC):
    """`is_partial` is true where `timeline` holds only the first frames.

    Where it `is_estimated`, only the frames of the latest selection have their true times, and can be read.
    """

    view: View
    timeline: Timeline
    is_partial = is_estimated = False
    # What the container states, where FFmpeg reads it.
    header: VideoHeader | None = None

    @abstractmethod
    def info(self) -> VideoInfo: ...

    @abstractmethod
    def stream(self, wanted: Indices) -> DecodedFrames:
        """The `wanted` frames, which ascend, one by one with their numbers. May raise `Revised`."""

    def deliver(self, wanted: Indices, take: OnFrame) -> None:
        """Call `take` for each wanted frame, in any order and from any thread. May raise `Revised`."""
        with closing(self.stream(wanted)) as frames:
            for number, frame in frames:
                take(number, frame)

    def frame(self, number: int) -> av.VideoFrame:
        """May raise `Revised`."""
        frames: list[av.VideoFrame] = []
        self.deliver(np.array([number]), lambda _, frame: frames.append(frame))
        return frames[0]

    def costs(self) -> Costs | None:
        """None where no frame is cheaper than its neighbours."""
        return None

    def frames_to_decode(self, wanted: Indices) -> int:
        """The most frames that have to be decoded to get these."""
        return int(wanted.max()) + 1

    def keyframes(self) -> Indices:
        """The frames that need no other."""
        count = len(self.timeline)
        return np.arange(count if self.frames_to_decode(np.array([count - 1])) == 1 else 1)

    def scan(self, reason: str) -> None:  # noqa: B027
        """Replace an estimated timeline with the true one, and report the `reason`."""

    def settle(self) -> None:  # noqa: B027
        """Make the timeline final, unless it is estimated, even if that takes a decode of everything."""

    def release(self) -> None:  # noqa: B027
        """Drop the decoders, which take much memory and may have threads. The video can still be read."""

    def close(self) -> None:  # noqa: B027
        pass
