"""`find_shots`."""

from typing import Unpack

from framewire._core.options import Groups, takes
from framewire.changes.shots import Shots
from framewire.decode.options import PROBE, ProbeKeywords
from framewire.decode.reuse.handle import VideoSource

SHOTS: Groups = PROBE


class ShotKeywords(ProbeKeywords): ...


@takes(*SHOTS)
def find_shots(source: VideoSource, **options: Unpack[ShotKeywords]) -> Shots:
    """Find the hard cuts of a video."""
    raise NotImplementedError
