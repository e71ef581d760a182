"""`select="changes"`: spend a budget of frames where the picture changes.

Feed a `ChangeFinder` the video at `SCAN_FPS` and `scan_size`, then let it `choose`.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from framewire.changes import regions, rules
from framewire.changes.moments import Moment, Shortlist
from framewire.changes.motion import Motion
from framewire.changes.pointer import SHAPE_MARGIN, Pointer, is_small
from framewire.changes.regions import (
    CELL,
    LINE_HEIGHT,
    MAX_BOXES,
    Box,
    Grey,
    changed_boxes,
    enclose,
    mean_difference,
)
from framewire.media import Clip, Pixels

# Two looks at a state that lasts a fifth of a second, at a size that keeps each stroke of a 1080p screen.
SCAN_FPS = 10
SCAN_PIXELS = 1920 * 1080
# One look with no change.
SETTLE_SECONDS = 0.15
# A state's frame is this late, since a picture fades in, or is sharpened by the codec, too faintly to see.
FADE_SECONDS = 0.25
# A small change so soon after another is the program catching up, as a status bar does.
CATCH_UP_SECONDS = 0.25
# Sooner than a person acts again: the release of a button, or the next notch of a wheel.
FOLLOW_UP_SECONDS = 0.35
# Less than a person looks at the result of a click, and more than a pointer rests before one.
BRIEF_SECONDS = 0.45
# The longest way of a pointer. Brief changes that go on for longer may hold a click.
GLIDE_SECONDS = 0.9
# The longest pause within typing, or before a slow page.
LONG_PAUSE_SECONDS = 1.0
# A change to this share of the screen is another page.
PAGE_SHARE = 0.2
# Less than a caret takes to blink. Sooner after typing, what looks like one is an "l".
THIN_LETTER_SECONDS = 0.45
# A recorder that repeats a frame stops the pointer for this long, in the middle of its way.
STALL_SECONDS = 0.25
# How long after the pointer stops a click usually comes, and at most.
CLICK_SECONDS, LATE_CLICK_SECONDS = 0.5, 1.0
# The mean difference in grey level at which a slow fade has become another picture.
DRIFT = 6
# How many states back a picture is known when it returns: a menu, a submenu and a dialog.
RECENT_STATES = 3
# It has returned if it differs by this share of what the change did. The rest is noise and the pointer.
RESTORED_SHARE = 0.25


def scan_size(width: int, height: int) -> tuple[int, int]:
    """The (width, height) at which to feed frames that are displayed at this size."""
    scale = min(1.0, math.sqrt(SCAN_PIXELS / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


@dataclass(kw_only=True)
class _Look:
    """What differs from the look before, and which of those boxes may be letters."""

    seconds: float
    boxes: Sequence[Box]
    strokes: Sequence[Box]
    is_key: bool = False


@dataclass(kw_only=True)
class _Change:
    """Looks in a row that each differ from the one before. In a glide, the pointer moves.

    `began` is when the first of the changes did that this one goes on from.
    """

    moment: Moment
    before: Grey
    began: float
    first: _Look
    last: _Look
    is_glide: bool = False
    is_like_tooltip: bool = False
    is_typed: bool = False


class ChangeFinder:
    """Watches frames go by, keeping a few of them and a bounded list of candidates."""

    def __init__(self) -> None:
        self._is_started = False
        self._pointer = Pointer()
        self._pointer_moved_at = -math.inf
        self._set_out_from: Box | None = None
        self._caret: list[Box] = []
        self._unsettled: _Change | None = None
        # The change that led to the latest state, and where the pointer was in that state.
        self._settled: _Change | None = None
        self._state_pointer: list[Box] = []
        self._recent_states: deque[Grey] = deque(maxlen=RECENT_STATES)

    def feed(self, index: int, seconds: float, frame: Pixels) -> None:
        """Take the next frame: uint8 (H, W, 3) or (H, W), of the same size each time. It may be kept."""
        now = Moment(kind="still", index=int(index), seconds=float(seconds), before_index=int(index))
        grey = regions.to_grey(frame)
        if not self._is_started:
            self._start(now, grey)
            return
        if self._unsettled and seconds - self._unsettled.last.seconds >= SETTLE_SECONDS:
            self._settle()
        if self._motion.has_stopped(seconds) and (not self._unsettled or self._unsettled.is_glide):
            self._keep_latest(self._state)
        self._compare(replace(now, before_index=self._list.latest.index), grey)
        self._list.note_look(now)

    def feed_clip(self, clip: Clip) -> None:
        """Take a batch of the scan, whose frames have one channel."""
        for index, seconds, frame in zip(clip.indices, clip.timestamps, clip.frames, strict=True):
            self.feed(index, seconds, frame[..., 0])

    def choose(self, budget: int) -> list[int]:
        """The indices of at most `budget` frames, ascending. A video with few changes gives fewer."""
        return [moment.index for moment in self.moments(budget)]

    def moments(self, budget: int) -> list[Moment]:
        """What `choose` chooses, with the change that led to each frame. The last shows how it all ends."""
        if not self._is_started:
            return []
        self._settle()
        self._keep_latest(self._kept)
        return self._list.best(budget)

    def count_changes(self) -> int:
        """How many changes have settled so far, of those that are still candidates."""
        return sum(it.kind == "settled" for it in self._list.candidates) if self._is_started else 0

    def _start(self, now: Moment, grey: Grey) -> None:
        self._is_started = True
        # The latest look, what the next is compared with, the latest state, and the latest lasting candidate.
        self._grey = self._reference = self._state = self._kept = grey
        # From where a slow fade is measured.
        self._unfaded = grey
        self._list, self._motion = Shortlist(now, grey.size), Motion(grey.shape)

    def _compare(self, now: Moment, grey: Grey) -> None:
        boxes, carets = regions.boxes_and_carets(self._reference, grey)
        is_busy = now.seconds - self._pointer_moved_at <= CLICK_SECONDS
        news = self._motion.news_among(boxes, now.seconds, self._pointer.at if is_busy else None)
        news, is_glide = self._follow_pointer(now, news, grey)
        if news:
            self._extend(now, news, grey, is_glide)
        # A tint that fades in may be too faint from one look to the next, so a quiet look is passed over.
        self._reference, self._grey = grey if boxes or carets else self._grey, grey
        if not news and self._unsettled:
            self._unsettled.moment = replace(self._unsettled.moment, index=now.index, seconds=now.seconds)
        elif carets and not news:
            self._note_carets(now, carets)
        elif not boxes and self._settled and now.seconds - self._settled.last.seconds < FADE_SECONDS:
            self._show_later(self._settled, now, self._settled.moment.first_index)
        self._caret = carets or self._caret
        tallest_minor = rules.HOVER_HEIGHT if is_glide else LINE_HEIGHT
        if large := [box for box in boxes if box.height > tallest_minor and not is_small(box)]:
            self._list.add_motion(replace(now, kind="moving", boxes=(enclose(large),)))
            self._kept, self._unfaded = self._kept if self._unsettled else grey, grey
        elif news:
            self._unfaded = grey
        elif mean_difference(self._unfaded, grey) > DRIFT:
            self._list.add(replace(now, kind="moving", boxes=(Box(0, 0, grey.shape[1], grey.shape[0]),)))
            self._kept = self._unfaded = grey

    def _follow_pointer(self, now: Moment, boxes: list[Box], grey: Grey) -> tuple[list[Box], bool]:
        """The boxes without a pointer that only hid or changed shape, and whether they belong to a glide."""
        if not boxes:
            return [], False
        pointer, change = self._pointer, self._unsettled
        left, was_seen = pointer.at, pointer.is_seen
        is_gliding = bool(change and change.is_glide)
        has_stalled = now.seconds - self._pointer_moved_at <= STALL_SECONDS and all(map(is_small, boxes))
        if pointer.follow(
            boxes, self._grey, grey, was_moving=is_gliding or (has_stalled and len(boxes) == 2)
        ):
            if not is_gliding and was_seen:
                self._settle(left)
            elif not is_gliding:
                # It may have set out before it was known for the pointer.
                self._state_pointer += filter(is_small, change.moment.boxes if change else boxes)
                del self._state_pointer[1:-MAX_BOXES]
            self._pointer_moved_at, self._set_out_from = (
                now.seconds,
                self._set_out_from if is_gliding else left,
            )
            return boxes, True
        if left and was_seen and not pointer.is_seen:
            boxes = [box for box in boxes if not left.grown(SHAPE_MARGIN).holds(box)]
        if change and is_gliding and boxes:
            fading = [box.grown(CELL) for box in change.last.boxes if not is_small(box)]
            if all(any(old.holds(box) for old in fading) for box in boxes):
                return boxes, True
            self._settle()
        return boxes, False

    def _extend(self, now: Moment, boxes: list[Box], grey: Grey, is_glide: bool) -> None:
        strokes = [] if is_glide else rules.strokes_among(boxes, self._grey, grey)
        look = _Look(seconds=now.seconds, boxes=boxes, strokes=strokes)
        if earlier := self._unsettled or self._settled:
            look.is_key = rules.is_slight(boxes) and rules.goes_on_typing(earlier.last.strokes, strokes)
            if earlier is self._unsettled and earlier.last.is_key and not look.is_key:
                # A quick Enter would take the text away before it had rested.
                earlier.is_typed = True
                self._settle()
        change = self._unsettled or _Change(
            moment=now, before=self._reference, began=now.seconds, first=look, last=look
        )
        joined = _join([*change.moment.boxes, *boxes])
        change.moment = replace(now, kind="settled", before_index=change.moment.before_index, boxes=joined)
        change.last, change.is_glide, self._unsettled = look, is_glide, change

    def _show_later(self, state: _Change, now: Moment, since: int | None = None) -> None:
        if self._list.withdraw(state.moment):
            state.moment = replace(state.moment, index=now.index, seconds=now.seconds, since=since)
            self._keep_state(state.moment, self._pointer.at)

    def _note_carets(self, now: Moment, carets: list[Box]) -> None:
        state, pointer = self._settled, self._pointer.at
        if state and state.last.seconds > self._pointer_moved_at:
            is_letter = state.last.strokes and now.seconds - state.last.seconds < THIN_LETTER_SECONDS
            if is_letter and rules.adds_ink(enclose(carets), self._state, self._grey):
                state.last.seconds = now.seconds
                self._show_later(state, now)
        elif pointer and now.seconds - self._pointer_moved_at <= LATE_CLICK_SECONDS:
            # A click in a text field may do no more than put the caret there.
            known = [*self._caret, *(state.last.boxes if state else ())]
            if placed := [it for it in carets if rules.is_level(it, pointer) and not it.touches_any(known)]:
                self._keep_state(replace(now, kind="settled", boxes=tuple(placed)), pointer)

    def _settle(self, pointer: Box | None = None) -> None:
        change, self._unsettled, pointer = self._unsettled, None, pointer or self._pointer.at
        if not change:
            return
        # A glide is held against the latest state, so a click that passed for a hover shows once it is left.
        before = self._state if change.is_glide else change.before
        # Only what is still different counts: a flicker, or a hover on the pointer's way, leaves nothing.
        places = [*change.moment.boxes, *filter(None, [pointer])]
        boxes = self._without_tooltip(
            [it for it in changed_boxes(before, self._grey) if it.touches_any(places)]
        )
        if not boxes or self._motion.has_taken_over(area := enclose(boxes), change.last.seconds):
            return
        if change.is_glide and pointer:
            is_drag = self._set_out_from and rules.is_drag(boxes, self._set_out_from, pointer)
            if not is_drag and rules.is_hover(boxes, self._state_pointer, pointer, len(before)):
                return
        now = self._grey[area.slices]
        least = RESTORED_SHARE * mean_difference(before[area.slices], now)
        restores = any(mean_difference(it[area.slices], now) < least for it in self._recent_states)
        change.moment = replace(change.moment, boxes=tuple(boxes), restores=restores)
        state = self._settled
        if state and self._goes_on(state, change) and self._list.withdraw(state.moment):
            joined = _join([*state.moment.boxes, *boxes])
            change.moment = replace(change.moment, before_index=state.moment.before_index, boxes=joined)
            change.began = state.began
        else:
            self._recent_states.append(self._state)
            if pointer and not change.is_glide:
                change.is_like_tooltip = rules.is_like_tooltip(boxes, pointer, before, self._grey)
        self._settled = change
        self._keep_state(change.moment, pointer)

    def _without_tooltip(self, boxes: list[Box]) -> list[Box]:
        """If the latest state looked like a tooltip and these take it away, it was one."""
        state = self._settled
        if state and state.is_like_tooltip:
            tooltip = enclose(state.moment.boxes)
            if any(box.grown(CELL).holds(tooltip) for box in boxes):
                if self._list.withdraw(state.moment):
                    self._state = self._kept = state.before
                return [box for box in boxes if not tooltip.grown(CELL).holds(box)]
        return boxes

    def _goes_on(self, earlier: _Change, later: _Change) -> bool:
        """Whether both are parts of one action, so that the state between them needs no frame."""
        pause, old, new = later.first.seconds - earlier.last.seconds, earlier.moment.boxes, later.moment.boxes
        is_still = self._pointer_moved_at <= earlier.last.seconds
        if pause >= LONG_PAUSE_SECONDS:
            return False
        if is_still and rules.goes_on_typing(earlier.last.strokes, later.first.strokes):
            # Among the many places that Enter changes, one may look like the next letter.
            later.is_typed = pause <= FOLLOW_UP_SECONDS or rules.is_slight(later.first.boxes)
            return later.is_typed
        is_taken_back = later.moment.restores and any(it.touches_any(old) for it in new)
        if earlier.is_typed and rules.erases_line(old, new):
            return False
        if rules.is_minor(old) and not earlier.is_typed:
            # A press, a lost focus or a spinner, while the next page loads.
            is_click = is_still and earlier.last.seconds - earlier.began <= CLICK_SECONDS
            if is_click and sum(it.area for it in new) > PAGE_SHARE * self._grey.size:
                return True
            # What a pointer does on its way, even one that is not known for it.
            is_brief = pause <= BRIEF_SECONDS and later.first.seconds - earlier.began < GLIDE_SECONDS
            if is_brief and (not is_taken_back or any(map(is_small, old))):
                return True
        if not is_still or is_taken_back or pause > FOLLOW_UP_SECONDS:
            return False
        was_press = not earlier.is_glide and earlier.last.seconds - self._pointer_moved_at <= CLICK_SECONDS
        catches_up = pause <= CATCH_UP_SECONDS and rules.adds_little(old, new)
        return was_press or catches_up or rules.goes_on_scrolling(earlier.last.boxes, later.first.boxes)

    def _keep_latest(self, before: Grey) -> None:
        """Keep the latest look, unless it differs from `before` only by the pointer."""
        pointers = [it.grown(SHAPE_MARGIN) for it in (*self._state_pointer, self._pointer.at) if it]
        boxes = [
            box for box in changed_boxes(before, self._grey) if not any(it.holds(box) for it in pointers)
        ]
        if boxes:
            latest, candidates = self._list.latest, self._list.candidates
            earlier = next((it for it in reversed(candidates) if it.index < latest.index), latest)
            moment = replace(latest, kind="settled", before_index=earlier.index, boxes=tuple(boxes))
            self._keep_state(moment, self._pointer.at)

    def _keep_state(self, moment: Moment, pointer: Box | None) -> None:
        self._state = self._kept = self._grey
        self._state_pointer = [pointer] if pointer else []
        self._list.add(moment)


def _join(boxes: list[Box]) -> tuple[Box, ...]:
    merged = regions.merge(boxes, CELL)
    return tuple(merged) if len(merged) <= MAX_BOXES else (enclose(merged),)
