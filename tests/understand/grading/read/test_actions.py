"""What the "read" method makes of pixels, before any model is asked."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import framewire as fw
from framewire.understand.grading.read.actions import find_actions
from framewire.understand.grading.read.phrases import find_phrases
from framewire.understand.grading.recording import Recording
from tests.understand.screens import ASIDE, FIELD, FONT, App, session, write_video


def actions_in(path, frames):
    recording = Recording(fw, write_video(path / "app.mp4", frames), {})
    recording.scan(256, None, None, lambda done, total: None)
    return find_actions(recording)


def starts_near(phrase, x, y):
    return abs(phrase.box.left - x) <= 4 and 0 <= phrase.box.top - y <= 8


@pytest.mark.parametrize("dark", [False, True])
def test_clicks_typing_menus_and_toggles_are_told_apart(tmp_path, dark):
    focus, typing, tick, menu, pick, untick = actions_in(tmp_path, session(dark))
    assert (focus.clicked, focus.shown) == (True, [])
    assert not typing.clicked
    assert [starts_near(it, 54, 50) for it in typing.shown] == [True]
    assert (tick.turned_on, untick.turned_on, untick.undoes) == (True, False, tick)
    assert starts_near(tick.target, 76, 119)
    assert starts_near(menu.target, 54, 180)
    assert len(menu.offered) == 3
    assert starts_near(pick.target, 58, 256)


def test_erasing_undoes_typing(tmp_path):
    app = App().click(FIELD, focus=True).keys(text="Total").keys(text="").click(ASIDE)
    _, typing, erasing = actions_in(tmp_path, app.frames)
    assert erasing.undoes is typing


def phrase(text, *, caret=False, colours=(255, 0)):
    image = Image.new("L", (200, 60), colours[0])
    draw = ImageDraw.Draw(image)
    draw.text((20, 20), text, colours[1], FONT)
    if caret:
        end = 21 + FONT.getlength(text)
        draw.line((end, 20, end, 37), colours[1])
    [found] = find_phrases(np.asarray(image).astype(np.int16))
    return found


def test_a_phrase_is_the_same_in_other_colours_or_with_a_caret_but_not_with_another_digit():
    assert phrase("1250").looks_like(phrase("1250", colours=(40, 220)))
    assert phrase("1250").looks_like(phrase("1250", caret=True))
    assert not phrase("1250").looks_like(phrase("1520"))
    assert not phrase("B2").looks_like(phrase("B3"))
