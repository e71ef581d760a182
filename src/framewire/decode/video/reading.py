"""Reading clips from one open video, and the only place where a read is revised.

What the index promised can turn out wrong, in four ways, and each sends a read back to an earlier stage:

- Decoding finds damage, or other frames than were listed, and raises `Revised`: frames are chosen again.
- On that new timeline a preset asks for another size or count: the clip is read again.
- A seek index proves unusable while frames are chosen, and the file is scanned: they are chosen again.
- Only the file's start was listed, for `first=`, and too few frames of it decode: the whole is listed.

Batches cannot be taken back, so the timeline is settled before the first is handed on.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from framewire.changes.finder import ChangeFinder, scan_size
from framewire.changes.shots import Shots, shots_between
from framewire.decode.context import ReadContext
from framewire.decode.options import Out
from framewire.decode.pixels.scalers import ScalerPool
from framewire.decode.video import selection
from framewire.decode.video.base import Revised
from framewire.decode.video.clips import ClipBuilder, Pick, with_own_report
from framewire.decode.video.cuts import CutScan
from framewire.decode.video.opening import opened, video_in
from framewire.media import Clip, Indices, Pixels, Plan, VideoInfo
from framewire.presets.recipe import Recipe, follow_preset, notes_of
from framewire.sampling.frames import pad_frames
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.shots import spread_over_shots
from framewire.sampling.size import Rect, Size, by_width_or_height, output_size, region_of

# Gives the frames to read, for the timeline as it stands when it is called.
Choose = Callable[[], Indices]
# The finder keeps some of the scan's frames, and each keeps its whole batch.
_SCAN_BATCH = 2


@contextmanager
def open_reader(
    context: ReadContext, source: Any, first: int | None = None, start: float | None = None
) -> Iterator["ClipReader"]:
    """With `first`, a file that has no index is scanned only until it has so many frames from `start` on."""
    with opened(context, source) as data, closing(ClipReader(context, data, first, start)) as reader:
        yield reader


class ClipReader:
    """Its reads share the index, the warm decoders and whatever earlier reads found out."""

    def __init__(self, context: ReadContext, source: Any, first: int | None, start: float | None) -> None:
        self._context, self._source = context, source
        self._scalers = ScalerPool()
        # The latest builder, with what it was made for: as `_builder` was asked, and as `frame` was.
        self._latest: tuple[object, ClipBuilder] | None = None
        self._latest_of_frame: object = None
        self.video = video_in(context, source, first, start)

    def release(self) -> None:
        """Drop the scalers and decoders, which are made again when they are needed."""
        self.drop_scalers()
        self.video.release()

    def close(self) -> None:
        self.drop_scalers()
        self.video.close()

    def drop_scalers(self) -> None:
        self._scalers.clear()
        if self._latest:
            # An error's traceback may hold the builder.
            self._latest[1].release()
        self._latest = self._latest_of_frame = None

    def info(self, *, exact: bool = True) -> VideoInfo:
        if exact:
            self.video.settle()
        return self.video.info()

    def plan(self, sampling: Sampling, sizing: Sizing) -> Plan:
        return selection.plan_video(self._context, self.video, self._recipe(sampling, sizing))

    def read(self, sampling: Sampling, sizing: Sizing, out: Out = None) -> Clip:
        used, recipe, region = None, self._recipe(sampling, sizing), self._region(sizing)
        while recipe != used:
            builder = self._builder(region, recipe.size, recipe.fit)
            clip = self._fill(builder, self._chooser(recipe.sampling, region), out)
            used, recipe = recipe, self._recipe(sampling, sizing)
        if selection.needs_whole_listing(self.video, sampling, clip.indices):
            self.close()
            self.video = video_in(self._context, self._source)
            return self.read(sampling, sizing, out)
        span = selection.span_read(self.video, sampling, clip)
        return replace(clip, preset=recipe.sampling.preset, _span=span)

    def frame(self, index: int, sizing: Sizing) -> Pixels:
        """What `frames` gives for one index, as (H, W, 3)."""
        context, latest = self._context, self._latest
        # These are compared by identity first, which is all that a loop pays for.
        asked = sizing, context.colors, context.limits, context.decoding
        is_alike = asked == self._latest_of_frame and not self.video.is_estimated
        if latest and is_alike and not self.video.timeline.lost[index]:
            try:
                return latest[1].one(index)
            except Revised:
                pass
        picture: Pixels = self.frames([index], sizing)[0]
        self._latest_of_frame = asked
        return picture

    def frames(self, indices: Sequence[int] | Indices, sizing: Sizing) -> Pixels:
        """The pixels that `read` gives for these `indices`, which lie within the video."""
        context, picks = self._context, np.asarray(indices, np.int64)
        region = self._region(sizing)
        builder = self._builder(region, output_size(region.size, sizing), sizing.fit)

        def choose() -> Indices:
            lost = self.video.timeline.lost
            if self.video.is_estimated or any(pick >= len(lost) or lost[pick] for pick in picks.tolist()):
                return selection.select_frames(context, self.video, Sampling(indices=picks.tolist()))
            return picks

        return self._decode(builder, choose)[0]

    def read_chosen(self, choose: Choose, size: Size) -> Clip:
        """For a caller with rules of its own: the frames that `choose` gives, stretched to `size`."""
        return self._fill(self._builder(None, size, "stretch"), choose)

    def batches(self, sampling: Sampling, sizing: Sizing, batch_size: int) -> Generator[Clip, None, None]:
        """What `read` gives, so many frames at a time, but every frame unless `sampling` says otherwise."""
        if sampling.preset:
            self.video.settle()
        recipe, region = self._recipe(sampling, sizing), self._region(sizing)
        builder = self._builder(region, recipe.size, recipe.fit)
        if sampling == Sampling(
            start=sampling.start, end=sampling.end, pad=sampling.pad, exact=sampling.exact
        ):
            every_frame = partial(selection.every_frame, self._context, self.video, sampling)
            return self._batches(builder, every_frame, batch_size)
        return self._batches(builder, self._chooser(recipe.sampling, region), batch_size)

    def scan(self, sampling: Sampling, region: Rect | None = None) -> Generator[Clip, None, None]:
        """The span as a `ChangeFinder` wants it, in batches of grey frames that are not for users."""
        size = Size(*scan_size(*(region or self.video.view).size))
        scanned = partial(selection.scanned_frames, self._context, self.video, sampling)
        builder = self._builder(region, size, "stretch", is_grey=True)
        self._context.is_scanning = True
        try:
            yield from self._batches(builder, scanned, _SCAN_BATCH)
        finally:
            self._context.is_scanning = False

    def shots(self, start: float | None, end: float | None) -> Shots:
        cuts = CutScan(self._context, self.video, self._scalers, self._region(Sizing()), start, end).cuts()
        timeline = self.video.timeline
        return Shots(shots_between(cuts, timeline, timeline.span(start, end)), report=self._context.report)

    def _region(self, sizing: Sizing) -> Rect:
        return region_of(self.video.view.size, sizing)

    def _builder(self, region: Rect | None, size: Size, fit: str, *, is_grey: bool = False) -> ClipBuilder:
        context = self._context
        asked = region, size, fit, context.colors, is_grey
        key = *asked, context.limits, context.decoding.tone_map
        if self._latest is None or self._latest[0] != key:
            self._latest = key, ClipBuilder(context, self.video, self._scalers, *asked)
            self._latest_of_frame = None
        return self._latest[1]

    def _recipe(self, sampling: Sampling, sizing: Sizing) -> Recipe:
        """The request, with its preset and token budget worked out for the timeline as it stands."""
        video, region = self.video, self._region(sizing)
        if sampling.select != "even":
            video.scan(f'select="{sampling.select}" chooses among all of its frames')
        if sampling.preset is None:
            return Recipe(sampling, output_size(region.size, sizing), sizing.fit)
        info = replace(video.info(), width=region.width, height=region.height)
        by_sides = by_width_or_height(region.size, sizing)
        timeline = video.timeline

        def choose(sampling: Sampling) -> Indices:
            picks = self._chooser(sampling, region)()
            if video.timeline is not timeline:
                raise Revised
            return picks

        with suppress(Revised):
            recipe = follow_preset(timeline, info, sampling, by_sides, choose)
            self._context.note_of_request(notes_of(timeline, recipe.sampling, info.fps))
            return recipe
        return self._recipe(sampling, sizing)

    def _chooser(self, sampling: Sampling, region: Rect) -> Choose:
        context, video = self._context, self.video
        if sampling.select == "even":
            return partial(selection.select_frames, context, video, sampling)
        if sampling.select == "shots":
            scan = CutScan(context, video, self._scalers, region, sampling.start, sampling.end)
            cuts = scan.cuts()

            def spread() -> Indices:
                picks = spread_over_shots(scan.frames(), cuts, video.timeline, sampling.budget)
                return pad_frames(picks, sampling, context.limits)

            return spread
        finder = ChangeFinder()
        with closing(self.scan(sampling, region)) as batches:
            for batch in batches:
                finder.feed_clip(batch)
        changes = np.array(finder.choose(sampling.budget), np.int64)
        return lambda: pad_frames(changes[~video.timeline.lost[changes]], sampling, context.limits)

    def _fill(self, builder: ClipBuilder, choose: Choose, out: Out = None) -> Clip:
        return builder.clip(*self._decode(builder, choose, out))

    def _decode(self, builder: ClipBuilder, choose: Choose, out: Out = None) -> tuple[Pixels, Indices]:
        """The frames and their numbers. After a revision, only slots with a wrong frame are decoded again."""
        frames: Pixels | None = None
        while True:
            picks = choose()
            if len(picks) == 1 and out is None:
                try:
                    return builder.one(int(picks[0]))[None], picks
                except Revised:
                    frames = None
                    continue
            if frames is None or len(picks) > len(frames):
                frames, held = builder.allocate(len(picks), out), np.full(len(picks), -1)
            try:
                return builder.fill(picks, frames, held), picks
            except Revised as revision:
                if revision.renumbered:
                    held[:] = -1

    def _batches(self, builder: ClipBuilder, choose: Choose, batch_size: int) -> Generator[Clip, None, None]:
        self.video.settle()
        picks = choose()
        if (np.diff(picks) >= 0).all():
            yield from self._batches_in_order(builder, choose, batch_size)
            return
        for at in range(0, len(picks), batch_size):
            yield with_own_report(self._fill(builder, lambda: choose()[at : at + batch_size]))  # noqa: B023

    def _batches_in_order(self, builder: ClipBuilder, choose: Choose, size: int) -> Iterator[Clip]:
        """If frames are renumbered, the unfinished batch is dropped, and reading goes on by time."""
        reached, given, done, seconds = -1, 0, 0, 0.0
        while True:
            with suppress(Revised), closing(self._in_order(choose, reached, given)) as picks:
                for batch in builder.batches(picks, size, done):
                    last, seconds = int(batch.indices[-1]), float(batch.timestamps[-1])
                    given = given * (last == reached) + int((batch.indices == last).sum())
                    reached, done = last, done + len(batch)
                    yield batch
                return
            self.video.settle()
            timeline = self.video.timeline
            if done and seconds not in timeline.times[reached : reached + 1]:
                reached = int(timeline.on_screen(seconds)[0])

    def _in_order(self, choose: Choose, reached: int, given: int) -> Generator[Pick, None, None]:
        """The picks after frame `reached`, which was `given` so many times. They go on so after damage."""
        while True:
            self.video.settle()
            picks = choose()
            # Damage can make the last frame that was given stand in for later picks too.
            picks = np.concatenate((picks[picks == reached][given:], picks[picks > reached]))
            wanted, counts = np.unique(picks, return_counts=True)
            if not len(wanted):
                return
            left = int(counts.sum())
            with closing(self.video.stream(wanted)) as frames:
                while True:
                    try:
                        with self._context.stage("decode"):
                            item = next(frames, None)
                    except Revised as revision:
                        if revision.renumbered:
                            raise
                        break
                    if item is None:
                        return
                    number, frame = item
                    reached, given = number, given if number == reached else 0
                    for _ in range(counts[np.searchsorted(wanted, number)]):
                        yield number, frame, left
                        left, given = left - 1, given + 1
