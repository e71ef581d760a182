"""Finding hard cuts in a stream of thumbnails, of which only a few are held at a time.

Three stages follow each other. The first drops repeated frames and the second drops flashes, so that each
step between the pictures that are left is either motion or a cut. The third takes a step for a cut if it is
larger than those around it, and motion and light do not explain it.

The thresholds were chosen on the tuning set of benchmarks/shots.py.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from statistics import median

from framewire.changes.likeness import Thumbnail, changed_area, difference, novelty, tone_difference

# A frame that differs by fewer levels repeats the one before. After so long it counts as a still picture.
REPEAT_LEVELS, REPEAT_SECONDS = 0.5, 0.2
# Amid motion an encoder goes on refining a repeat: by up to this part of a step, and so many levels.
REFINING, REFINING_LEVELS = 0.2, 3.0
# A flash may have so many pictures within so long, or more of them if it is briefer.
FLASH_PICTURES, FLASH_SECONDS = 4, 0.5
BRIEF_FLASH_PICTURES, BRIEF_FLASH_SECONDS = 12, 0.2
# A flash is so much brighter than the pictures on both sides.
FLASH_LEVELS = 6.0
# After a flash, no more than this part of its difference or its light is left.
AFTER_FLASH = 0.35
# A cut changes so many levels, and this part of the picture. A caption or a logo changes less.
LEAST_LEVELS, LEAST_AREA = 2.0, 0.3
# A picture with less contrast has no detail to match, and a cut to it or from it changes so many levels.
BLANK_CONTRAST, BLANK_LEVELS = 2.0, 6.0
# From this novelty on, two pictures are unrelated.
UNRELATED = 0.55
# A cut between those is so many times the usual step, in levels and in novelty, or clearly more in levels.
CUT_LEVELS, CUT_NOVELTY, CLEAR_LEVELS = 1.5, 1.6, 3.0
# From so many levels on, a step that is no larger than usual is matched all the same: if it changes the tones
# by so many times the usual, or the levels by so many times the picture's contrast.
FAST_LEVELS, CUT_TONES, ALL_DETAIL = 20.0, 2.0, 1.5
# A jump cut has this novelty, and is so many times the largest step around it.
LEAST_JUMP, JUMP_LEVELS, JUMP_NOVELTY = 0.15, 1.8, 2.5
# A keyframe clears away the errors of coding and of a skipped loop filter, which may reach either of these.
KEYFRAME_LEVELS, KEYFRAME_NOVELTY = 8.0, 0.25
# Novelty grows with the frames that are missing from a step, up to so many times.
MOST_GAP = 3.0
# A picture that stays so long may be a slide. A step is calm beside one that is so many times as large.
SLIDE_SECONDS, CALM = 0.25, 5.0
# How many steps on each side are looked at: for the usual step, and for the largest.
NEAR, AROUND = 2, 4
# Containers round times to milliseconds.
_SLACK = 0.0015


@dataclass(frozen=True, eq=False)
class PictureStep:
    """From one picture to the next, past any that were `skipped`.

    `interval` is the time since a frame last showed `before`, and `held` is how long it was shown.
    """

    before: Thumbnail
    after: Thumbnail
    levels: float
    interval: float
    held: float
    skipped: tuple[Thumbnail, ...] = ()

    @cached_property
    def novelty(self) -> float:
        return novelty(self.before, self.after)

    @cached_property
    def tones(self) -> float:
        return tone_difference(self.before, self.after)


def find_cuts(pictures: Iterable[Thumbnail]) -> Iterator[int]:
    """The number of the first frame after each cut."""
    past = deque[PictureStep](maxlen=AROUND)
    for coming in _with_next(_without_flashes(_without_repeats(pictures)), AROUND):
        step, *later = coming
        if step.levels >= LEAST_LEVELS and _is_cut(step, list(past), later):
            yield _first_after(step)
        past.appendleft(step)


def _with_next(steps: Iterable[PictureStep], count: int) -> Iterator[deque[PictureStep]]:
    """Each step, followed by up to `count` more. Those that the caller takes from the front are skipped."""
    coming = deque[PictureStep]()
    for step in steps:
        coming.append(step)
        if len(coming) > count:
            yield coming
            coming.popleft()
    while coming:
        yield coming
        coming.popleft()


def _without_repeats(pictures: Iterable[Thumbnail]) -> Iterator[PictureStep]:
    pictures = iter(pictures)
    if (kept := next(pictures, None)) is None:
        return
    appeared = last_seen = kept.seconds
    latest, least = deque[float](maxlen=3 * AROUND), REPEAT_LEVELS
    for picture in pictures:
        levels, now = difference(kept, picture), picture.seconds
        if levels > least or now - kept.seconds > REPEAT_SECONDS - _SLACK:
            yield PictureStep(kept, picture, levels, now - last_seen, now - appeared)
            kept, appeared = picture, now if levels > REPEAT_LEVELS else appeared
            latest.append(levels)
            least = min(max(REPEAT_LEVELS, REFINING * _usual(list(latest))), REFINING_LEVELS)
        last_seen = now


def _without_flashes(steps: Iterable[PictureStep]) -> Iterator[PictureStep]:
    latest = 0.0
    for coming in _with_next(steps, BRIEF_FLASH_PICTURES):
        step = coming[0]
        count = step.levels >= LEAST_LEVELS and (_flash_length(coming, latest) or _is_blend(coming, latest))
        latest = 0.0 if count else step.levels
        if count:
            skipped, after = tuple(coming.popleft().after for _ in range(count)), coming[0].after
            interval = step.interval + after.seconds - step.after.seconds
            step = PictureStep(
                step.before, after, difference(step.before, after), interval, step.held, skipped
            )
        yield step


def _flash_length(coming: Sequence[PictureStep], latest: float) -> int:
    """The pictures of a flash that begins with the first step. The step before had `latest` levels."""
    rise = coming[0]
    before, peak = rise.before, rise.after.brightness
    is_brighter = peak - before.brightness > FLASH_LEVELS
    if not (is_brighter or rise.levels > CUT_LEVELS * latest):
        return 0
    for count, fall in enumerate(islice(coming, 1, None), 1):
        longest = FLASH_SECONDS if count <= FLASH_PICTURES else BRIEF_FLASH_SECONDS
        if fall.after.seconds - rise.after.seconds > longest + _SLACK:
            break
        if difference(before, fall.after) < AFTER_FLASH * rise.levels:
            return count
        # Amid motion the picture does not come back, but the light does.
        peak, now = max(peak, fall.before.brightness), fall.after.brightness
        is_over = now - before.brightness < AFTER_FLASH * (peak - before.brightness)
        if is_brighter and is_over and fall.before.brightness - now > FLASH_LEVELS and _is_light(rise, fall):
            return count
    return 0


def _is_light(rise: PictureStep, fall: PictureStep) -> bool:
    """Whether what lies between these is a flash, and not a short, bright shot."""
    if rise.after.washed_out > 0.5 or rise.novelty < UNRELATED or fall.novelty < UNRELATED:
        return True
    return novelty(rise.before, fall.after) < UNRELATED


def _is_blend(coming: Sequence[PictureStep], latest: float) -> bool:
    """Whether the next picture mixes its neighbours, as interlacing or a change of rate does at a cut."""
    if len(coming) < 3:
        return False
    into, out_of, then = islice(coming, 3)
    smaller, larger = sorted((into.levels, out_of.levels))
    if out_of.held > REPEAT_SECONDS or smaller < max(2 * latest, 2 * then.levels, larger / CALM):
        return False
    return difference(into.before, out_of.after) > 0.9 * (into.levels + out_of.levels)


def _is_cut(step: PictureStep, earlier: list[PictureStep], later: list[PictureStep]) -> bool:
    """Both lists begin with the nearest step."""
    near = _motion(earlier[:NEAR]) + _motion(later[:NEAR])
    usual = _usual([it.levels for it in near])
    if not (step.levels >= CUT_LEVELS * usual or _may_hide_in_motion(step, near)):
        return False
    if changed_area(step.before, step.after, usual) < LEAST_AREA:
        return False
    if min(step.before.contrast, step.after.contrast) < BLANK_CONTRAST:
        # The last step of a fade is no larger than those before it.
        return step.levels > max(BLANK_LEVELS, JUMP_LEVELS * usual)
    # Frames that were dropped or lost, or hidden by a flash, leave a larger step than the others.
    interval = median([it.interval for it in near] or [0.0])
    gap = max(1.0, step.interval / interval) if interval else 1.0
    if step.novelty >= UNRELATED and (
        step.levels > CLEAR_LEVELS * gap * usual
        or step.novelty > CUT_NOVELTY * min(gap, MOST_GAP) * _usual([it.novelty for it in near])
    ):
        return True
    is_refresh = step.after.is_key and not step.before.is_key
    if is_refresh and (step.levels < KEYFRAME_LEVELS or step.novelty < KEYFRAME_NOVELTY):
        return False
    return (
        bool(near)
        and step.novelty >= LEAST_JUMP
        and step.levels > JUMP_LEVELS * gap * max(it.levels for it in _motion(earlier) + _motion(later))
        and step.novelty > JUMP_NOVELTY * max(it.novelty for it in near)
    )


def _motion(side: list[PictureStep]) -> list[PictureStep]:
    """Without what are plainly other cuts: steps to an unrelated picture, from a slide or beside calm."""
    return [
        it
        for at, it in enumerate(side)
        if it.levels < LEAST_LEVELS
        or not (it.held > SLIDE_SECONDS - _SLACK or (at and it.levels > CALM * side[at - 1].levels))
        or (it.novelty < UNRELATED and max(it.before.contrast, it.after.contrast) >= BLANK_CONTRAST)
    ]


def _may_hide_in_motion(step: PictureStep, near: list[PictureStep]) -> bool:
    """In a fast pan each step changes as many levels as a cut does. This spares most of the matching."""
    return step.levels > FAST_LEVELS and (
        step.tones > CUT_TONES * _usual([it.tones for it in near])
        or step.levels > ALL_DETAIL * max(step.before.contrast, step.after.contrast)
    )


def _usual(sizes: list[float]) -> float:
    """The second largest, since one may be the other end of a short shot."""
    return sorted(sizes)[-2] if len(sizes) > 1 else 0.0


def _first_after(step: PictureStep) -> int:
    """Where a flash hides a cut, its pictures go with the shot that they are more like."""
    if not step.skipped:
        return step.after.number
    pairs = pairwise((step.before, *step.skipped, step.after))
    return max(pairs, key=lambda pair: novelty(*pair))[1].number
