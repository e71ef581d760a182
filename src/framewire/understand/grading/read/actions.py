"""What the person at a screen did at each change, as far as pixels tell it without being read.

Lengths are in pixels of a 1080p screen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from framewire.changes.finder import Moment
from framewire.changes.regions import Box, Grey, edges, enclose, find_boxes, to_grey
from framewire.media import Pixels
from framewire.understand.grading.read.phrases import Phrase, find_phrases
from framewire.understand.grading.recording import RecordedFrame, Recording

# Screens with more pixels than this nearly always draw everything larger too.
SCREEN_PIXELS = 1920 * 1200
POINTER_CONTRAST = 70
CHANGE_CONTRAST = 30
CONTROL_WIDTH, CONTROL_HEIGHT = 60, 36
# So many new phrases at once are a menu or a dialog, and more than the second are a new page.
OFFER_PHRASES, PAGE_PHRASES = 3, 10


@dataclass(kw_only=True, eq=False)
class Action:
    """One change. `target` is the label that was clicked, or the one beside a toggled control.

    `shown` is text that came of it. `offered` is a menu or dialog that it opened: to see a choice there is
    not to have made it. `undoes` is the earlier action whose toggle or typing it took back.
    """

    moment: Moment
    before_seconds: float
    clicked: bool = False
    target: Phrase | None = None
    shown: list[Phrase] = field(default_factory=list)
    offered: list[Phrase] = field(default_factory=list)
    control: Box | None = None
    turned_on: bool | None = None
    undoes: "Action | None" = None


class _Toggle(NamedTuple):
    box: Box
    turned_on: bool


@dataclass(kw_only=True)
class _Screen:
    """A stretch in which only the pointer moved: `left` is where it was at first, `reached` at last."""

    phrases: list[Phrase]
    last_seconds: float
    left: Box | None
    reached: Box | None
    changed: list[Box]
    toggles: list[_Toggle]


def find_actions(recording: Recording) -> list[Action]:
    moments = [recording.moments[0], *(it for it in recording.moments[1:] if it.kind == "settled")]
    screens = list(_screens(recording, moments))
    actions: list[Action] = []
    pointer = None
    for n, moment in enumerate(moments[1:], 1):
        before, after = screens[n - 1], screens[n]
        if before.reached:
            # The frame before a click may catch the pointer on its way. Where it next leaves from is exact.
            pointer = next((screen.left for screen in screens[n:] if screen.left), before.reached)
        action = Action(moment=moment, before_seconds=before.last_seconds)
        # What a menu or dialog covered is not new when it closes.
        covered = [screens[k].phrases for k in range(max(n - 5, 0), n - 1) if actions[k].offered]
        new = [it for it in after.phrases if not any(map(it.is_among, [before.phrases, *covered]))]
        gone = [phrase for phrase in before.phrases if not phrase.is_among(after.phrases)]
        # A pointer that never moved could not be taken out of the picture.
        new = new if after.left else _without_pointer(new, pointer)
        gone = gone if before.left else _without_pointer(gone, pointer)
        was_on_control = bool(actions and actions[-1].control)
        if pointer and (before.reached or was_on_control):
            _note_toggle(action, after, gone, pointer, actions)
        if pointer and before.reached and not action.control:
            _note_click(action, before, after, new, pointer)
        if not action.clicked:
            _note_keys(action, new, gone, pointer, actions)
        if (
            actions
            and action.target
            and len(actions[-1].shown) > 1
            and action.target.is_among(actions[-1].shown)
        ):
            actions[-1].offered, actions[-1].shown = actions[-1].shown, []
        actions.append(action)
    return actions


def _without_pointer(phrases: list[Phrase], pointer: Box | None) -> list[Phrase]:
    return [it for it in phrases if not (pointer and it.box.touches(pointer) and it.box.width < 30)]


def _screens(recording: Recording, moments: Sequence[Moment]) -> Iterator[_Screen]:
    ends = [*(moment.before_index for moment in moments[1:]), recording.last_index]
    indices = [
        index for it, end in zip(moments, ends, strict=True) for index in (it.index, max(it.index, end))
    ]
    frames = recording.frames(indices, max_pixels=SCREEN_PIXELS)
    previous: Pixels | None = None
    pointer: Box | None = None
    was_hidden: Box | None = None
    known: list[Phrase] = []
    for first, last in zip(frames, frames, strict=True):
        left, reached = _pointer_path(first, last)
        pixels = first.pixels.copy()
        if left:
            pixels[left.grown(2).slices] = last.pixels[left.grown(2).slices]
        elif previous is not None:
            pointer = _find_resting_pointer(to_grey(previous), to_grey(pixels), pointer)
        hidden = None if left else pointer
        # Phrases that stay share their pictures, or a long recording would keep each hundreds of times.
        same = {phrase.box: phrase for phrase in known}
        known = [
            replace(it, ink=same[it.box].ink) if it.box in same and it.looks_like(same[it.box]) else it
            for it in find_phrases(to_grey(pixels), hidden)
        ]
        changed, toggles = (
            ([], []) if previous is None else _differences(previous, pixels, [was_hidden, hidden])
        )
        yield _Screen(
            phrases=known,
            last_seconds=last.seconds,
            left=left,
            reached=reached,
            changed=changed,
            toggles=toggles,
        )
        previous, pointer, was_hidden = pixels, reached or pointer, hidden


def _pointer_like(first: Grey, second: Grey) -> list[Box]:
    boxes = find_boxes(np.abs(first - second) > POINTER_CONTRAST, gap=3, row_gap=3)
    return [box for box in boxes if 5 <= box.width <= 40 and 10 <= box.height <= 48]


def _pointer_path(first: RecordedFrame, last: RecordedFrame) -> tuple[Box | None, Box | None]:
    early, late = to_grey(first.pixels), to_grey(last.pixels)
    boxes = sorted(_pointer_like(early, late), key=lambda box: edges(late, box) - edges(early, box))
    return (boxes[0], boxes[-1]) if len(boxes) >= 2 else (None, None)


def _find_resting_pointer(clean: Grey, now: Grey, last_seen: Box | None) -> Box | None:
    """Where the pointer came to rest: the nearest thing of its size that the screen before did not have."""
    if last_seen is None:
        return None
    boxes = [box for box in _pointer_like(clean, now) if box.touches(last_seen, 120)]
    boxes = [it for it in boxes if abs(it.width - last_seen.width) + abs(it.height - last_seen.height) <= 4]
    return min(boxes, key=lambda box: _distance(box, last_seen), default=last_seen)


def _differences(
    before: Pixels, after: Pixels, pointers: list[Box | None]
) -> tuple[list[Box], list[_Toggle]]:
    """What changed, and the parts of it that are of the size of a control. One that is on stands out more."""
    changed = np.abs(to_grey(after) - to_grey(before)) > CHANGE_CONTRAST
    for pointer in filter(None, pointers):
        changed[pointer.slices] = False
    boxes = [box for box in find_boxes(changed, gap=12) if box.width > 3 and box.height > 3]
    small = [box for box in boxes if box.width <= CONTROL_WIDTH and box.height <= CONTROL_HEIGHT]

    def weight(pixels: Pixels, box: Box) -> float:
        background = np.median(pixels[box.grown(16).slices], axis=(0, 1))
        return float(np.abs(pixels[box.slices][changed[box.slices]] - background).sum())

    return boxes, [_Toggle(box, weight(after, box) > weight(before, box)) for box in small]


def _note_toggle(
    action: Action, after: _Screen, gone: list[Phrase], pointer: Box, earlier: list[Action]
) -> None:
    # A click on a label works the control beside it.
    near = [
        it for it in after.toggles if _on_one_line(it.box, _tip(pointer)) and it.box.touches(pointer, 300)
    ]
    near = [it for it in near if it.box.touches(pointer, 12) or len(after.changed) <= 2]
    if not near:
        return
    box, turned_on = min(near, key=lambda it: _distance(it.box, pointer))
    if sum(not phrase.box.touches(box, 12) for phrase in gone) > 1:
        return
    labels = [it for it in after.phrases if _on_one_line(it.box, box) and it.box.width > box.width + 16]
    action.target = min(labels, key=lambda phrase: _distance(phrase.box, box), default=None)
    action.control, action.turned_on, action.clicked = box, turned_on, True
    last = next((it for it in earlier[::-1] if it.control and _same_control(it, action)), None)
    if last and last.turned_on != turned_on:
        action.undoes = last


def _same_control(first: Action, second: Action) -> bool:
    assert first.control and second.control
    if first.target and second.target:
        # A label may share its phrase with the box before it, so only its end is sure to stay the same.
        same_end = abs(first.target.box.right - second.target.box.right) <= 1
        return same_end and first.control.touches(second.control)
    return first.control.touches(second.control)


def _note_click(action: Action, before: _Screen, after: _Screen, new: list[Phrase], pointer: Box) -> None:
    tip = _tip(pointer)
    line = [
        it for it in before.phrases if _on_one_line(it.box, tip) and it.box.left - 16 <= tip.left < it.reach
    ]
    action.target = max(line, key=lambda phrase: phrase.box.left, default=None)
    # People also push the pointer aside before they type.
    on_label = action.target is not None and action.target.box.touches(pointer, 100)
    action.clicked = on_label or any(box.touches(pointer, 40) for box in after.changed)
    if not action.clicked:
        action.target = None
    elif len(new) < OFFER_PHRASES:
        action.shown = new
    elif len(new) <= PAGE_PHRASES:
        action.offered = new


def _note_keys(
    action: Action, new: list[Phrase], gone: list[Phrase], pointer: Box | None, earlier: list[Action]
) -> None:
    if len(new) < OFFER_PHRASES:
        action.shown = new
    elif pointer:
        # Typing that filters a list changes a whole page, but the typed text is where the last click was.
        action.shown = [phrase for phrase in new if _on_one_line(phrase.box, _tip(pointer))][:2]
    typing = next((it for it in earlier[::-1] if not it.clicked and it.shown), None)
    if typing and len(gone) <= len(typing.shown) and all(phrase.is_among(gone) for phrase in typing.shown):
        action.undoes = typing


def _tip(pointer: Box) -> Box:
    return Box(pointer.left, pointer.top, pointer.left + 1, pointer.top + 1)


def _on_one_line(first: Box, second: Box) -> bool:
    return first.top - 12 < second.bottom and second.top < first.bottom + 12


def _distance(first: Box, second: Box) -> int:
    both = enclose([first, second])
    return both.width - first.width - second.width + 3 * (both.height - max(first.height, second.height))
