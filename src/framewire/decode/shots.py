"""`find_shots`."""

from typing import SupportsFloat, Unpack

from framewire._core.cpus import working
from framewire._core.options import Groups, pick, takes
from framewire.changes.shots import Shots
from framewire.decode.context import start_read
from framewire.decode.options import PROBE, ProbeKeywords
from framewire.decode.reuse.cached import reader_for
from framewire.decode.reuse.handle import VideoSource
from framewire.sampling.options import ShotOptions

SHOTS: Groups = (ShotOptions, *PROBE)


class ShotKeywords(ProbeKeywords, total=False):
    start: SupportsFloat | None
    end: SupportsFloat | None


@takes(*SHOTS)
def find_shots(source: VideoSource, **options: Unpack[ShotKeywords]) -> Shots:
    """Find the shots between a video's hard cuts, exact to the frame.

    They follow each other with no gap, from `start` to `end`. Flashes, fast motion, fades and dissolves are
    not cuts. Every frame is decoded, but only a few are held, so the limits on a result do not apply.
    """
    context = start_read(options, SHOTS)
    span = pick(ShotOptions, options)
    with working(), reader_for(context, source) as reader:
        return reader.shots(span.start, span.end)
