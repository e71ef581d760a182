"""The values that `find_shots` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from framewire.media import Indices, Report
from framewire.sampling.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class Shot:
    """The frames from `first_index` to `last_index`, on screen from `start` until `end`, in seconds."""

    start: float
    end: float
    first_index: int
    last_index: int


class Shots(list[Shot]):
    """A list of shots in order, with the `report` of the read."""

    def __init__(self, shots: Iterable[Shot] = (), *, report: Report | None = None) -> None:
        super().__init__(shots)
        self.report = report or Report()


def shots_between(cuts: Indices, timeline: Timeline, span: range) -> list[Shot]:
    """The shots that tile `span`. Frames that share a time stay together, as no `start` could part them."""
    times = timeline.times
    firsts = {timeline.first_from(times.item(cut)) for cut in cuts.tolist()}
    bounds = [span.start, *sorted(first for first in firsts if first in span[1:]), span.stop]
    return [
        Shot(
            start=times.item(first),
            end=timeline.start_of(stop),
            first_index=first,
            last_index=stop - 1,
        )
        for first, stop in pairwise(bounds)
    ]
