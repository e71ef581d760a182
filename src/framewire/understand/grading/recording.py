"""A video as the list of its changes, whose frames are fetched a few at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from framewire._core.progress import Progress
from framewire.changes.finder import ChangeFinder, scan_size
from framewire.changes.moments import Moment
from framewire.changes.regions import Box
from framewire.decode.reader import Reader, scan_video
from framewire.decode.subtitles.cues import Cue
from framewire.media import Pixels
from framewire.understand.words.finding import WordFinder
from framewire.understand.words.options import WordOptions

FETCH_BYTES = 128 << 20
# Motion has no natural steps, so it is sampled this often, and short videos at least MIN_SAMPLES times.
MOTION_SECONDS = 2.0
MIN_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class RecordedFrame:
    index: int
    seconds: float
    pixels: Pixels


class Recording:
    """`moments` are the first frame and then each change. Their boxes are in displayed pixels."""

    def __init__(self, reader: Reader, source: Any, reading: Mapping[str, Any]) -> None:
        self._reader, self._source, self._reading = reader, source, reading
        self.info = reader.probe(source, **reading)
        self.moments: list[Moment] = []
        self.cues: list[Cue] = []
        self.warnings: list[str] = []
        # False once part of it is known to be missing, where any step may have happened.
        self.is_whole = True

    @property
    def is_screen(self) -> bool:
        """Whether the picture mostly rests between changes, as a screen does and a camera's does not."""
        kinds = [moment.kind for moment in self.moments]
        return kinds.count("settled") >= kinds.count("moving")

    def scan(
        self, max_changes: int, start: float | None, end: float | None, progress: Progress[int | None]
    ) -> None:
        finder = ChangeFinder()
        for clip in scan_video(self._reader, self._source, start=start, end=end, **self._reading):
            finder.feed_clip(clip)
            progress(0, None)
            damage = [f"Part of the video could not be read: {part}." for part in clip.report.damage]
            self.warnings += [text for text in damage if text not in self.warnings]
        moments = finder.moments(max_changes + 1)
        if finder.count_changes() > max_changes:
            self.warnings.append(
                f"The video has more than {max_changes} changes, and only the largest were looked at. "
                "Raise max_changes to see them all."
            )
        self.is_whole = not self.warnings
        scale = self.info.width / scan_size(self.info.width, self.info.height)[0]
        moments = _thin_motion([moments[0], *(it for it in moments[1:] if it.kind != "still")])
        self.moments = [replace(it, boxes=tuple(_scaled(box, scale) for box in it.boxes)) for it in moments]

    def listen(
        self, options: WordOptions, start: float | None, end: float | None, progress: Progress[int | None]
    ) -> None:
        finder = WordFinder(
            reader=self._reader,
            source=self._source,
            info=self.info,
            options=options,
            reading=self._reading,
            tick=lambda: progress(0, None),
        )
        words = finder.find(start, end)
        self.cues = words.cues
        self.warnings += words.notes
        self.is_whole &= words.is_whole

    def needs_larger_model(self, reason: str) -> None:
        self.warnings.append(
            f"{reason} Full grading needs a larger vision-language model. Name one with --model or "
            "--upstream (to framewire serve, --vlm or --upstream; in Python, backend=)."
        )

    def frames(self, indices: Sequence[int]) -> Iterator[RecordedFrame]:
        count = max(2, FETCH_BYTES // (3 * self.info.width * self.info.height))
        for at in range(0, len(indices), count):
            wanted = indices[at : at + count]
            clip = self._reader.load_video(self._source, indices=wanted, **self._reading)
            for index, seconds, pixels in zip(clip.indices, clip.timestamps, clip.frames, strict=True):
                yield RecordedFrame(int(index), float(seconds), pixels)


def _scaled(box: Box, scale: float) -> Box:
    left, top, right, bottom = (side * scale for side in box)
    return Box(int(left), int(top), math.ceil(right), math.ceil(bottom))


def _thin_motion(moments: list[Moment]) -> list[Moment]:
    gap = min(MOTION_SECONDS, (moments[-1].seconds - moments[0].seconds) / MIN_SAMPLES)
    kept = moments[:1]
    for moment, following in zip(moments[1:], [*moments[2:], None], strict=False):
        if moment.kind == "settled":
            kept.append(moment)
        else:
            ends_soon = following and following.kind == "settled" and following.seconds - moment.seconds < gap
            if following is None or (moment.seconds - kept[-1].seconds >= gap and not ends_soon):
                kept.append(replace(moment, before_index=kept[-1].index))
    return kept
