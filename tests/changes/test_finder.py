"""The finder on drawn screens, fed at ten frames a second, so that an index is a tenth of a second."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from framewire.changes import moments
from framewire.changes.finder import ChangeFinder, scan_size

ARROW = np.array([(0, 0), (0, 9), (2, 7), (4, 10), (5, 9), (4, 6), (6, 6)])


def screen(text="", *, dialog=False, caret=False, pointer=None, ticked=False, spinner=None, clock=None):
    image = Image.new("RGB", (480, 270), "white")
    draw = ImageDraw.Draw(image)
    draw.text((20, 20), "Quarterly figures", "black")
    draw.text((20, 60), text, "black")
    draw.rectangle((200, 200, 208, 208), "blue" if ticked else "white", "grey")
    if caret:
        draw.line((150, 60, 150, 70), "black")
    if dialog:
        draw.rectangle((260, 80, 420, 160), "grey")
    if spinner is not None:
        draw.arc((40, 200, 70, 230), 70 * spinner, 70 * spinner + 120, "black", 4)
    if clock is not None:
        draw.text((440, 5), f"0:{clock % 10}", "black")
    if pointer:
        draw.polygon([tuple(point) for point in ARROW + pointer], "black")
    return np.asarray(image)


def watch(frames):
    finder = ChangeFinder()
    for index, frame in enumerate(frames):
        finder.feed(index, index / 10, frame)
    return finder


def settled(frames, budget=32):
    return [moment for moment in watch(frames).moments(budget) if moment.kind == "settled"]


def test_a_dialog_that_lasts_a_third_of_a_second_is_chosen_from_a_minute():
    idle, dialog = screen(), screen(dialog=True)
    chosen = watch(dialog if 333 <= n < 336 else idle for n in range(600)).choose(4)
    assert any(333 <= index < 336 for index in chosen)
    assert chosen == sorted(set(chosen))
    assert len(chosen) <= 4


def test_a_change_knows_its_place_and_the_frame_before_it():
    [change] = settled([screen()] * 10 + [screen(dialog=True)] * 10)
    assert change.before_index == 9
    assert 10 <= change.index <= 12
    assert change.boxes == ((260, 80, 421, 161),)


def test_one_digit_counts():
    assert len(settled([screen()] * 10 + [screen("7")] * 10)) == 1


@pytest.mark.parametrize("size", [14, 15])
def test_a_digit_that_differs_by_a_thin_stroke_is_no_caret(size):
    def digit(text):
        image = Image.new("RGB", (480, 270), "white")
        ImageDraw.Draw(image).text((20, 60), text, "black", ImageFont.load_default(size))
        return np.asarray(image)

    pairs = ["83", "65", "86", "89"]
    assert [len(settled([digit(old)] * 10 + [digit(new)] * 10)) for old, new in pairs] == [1] * len(pairs)


@pytest.mark.parametrize("text", ["Subtotal", "walnut table"])
def test_text_that_a_quick_enter_takes_away_is_seen_whole(text):
    frames = [screen()] * 10 + [screen(text[: n + 1]) for n in range(len(text))] + [screen(clock=3)] * 10
    assert [change.index for change in settled(frames)] == [9 + len(text), 12 + len(text)]


def test_a_typed_word_gives_one_frame_with_all_of_it():
    frames = [screen("Subtotal"[: max(0, n // 3 - 2)]) for n in range(50)]
    [change] = settled(frames)
    assert np.array_equal(frames[change.index], screen("Subtotal"))


def test_a_word_that_is_typed_and_erased_at_once_is_still_seen():
    lengths = [0, 0, 0, 1, 2, 3, 4, 5, 5, 4, 3, 2, 1, 0, 0, 0]
    frames = [screen("Total"[:length]) for length in lengths for _ in range(2)]
    assert any(np.array_equal(frames[change.index], screen("Total")) for change in settled(frames))


@pytest.mark.parametrize(
    "draw",
    [
        lambda n: screen(caret=n // 5 % 2),
        lambda n: screen(pointer=(30 + 17 * (n % 24), 100 + n)),
        lambda n: screen(pointer=(30 + 2 * n, 120)),
        lambda n: screen(pointer=(30 + 60 * (n // 10), 120)),
    ],
    ids=["caret", "fast pointer", "slow pointer", "jumping pointer"],
)
def test_a_caret_or_a_pointer_is_no_change(draw):
    assert settled(map(draw, range(60))) == []


def test_a_box_ticked_under_the_pointer_counts():
    path = [(100 + 20 * n, 203) for n in range(6)] + [(204, 203)] * 10 + [(240, 203), (280, 203)] * 5
    found = settled(screen(pointer=at, ticked=n >= 10) for n, at in enumerate(path))
    assert found
    assert all(change.index >= 10 for change in found)


@pytest.mark.parametrize("restless", [lambda n: {"spinner": n}, lambda n: {"clock": n // 10}])
def test_a_spinner_or_a_clock_does_not_hide_a_brief_change(restless):
    finder = watch(screen(dialog=200 <= n < 204, **restless(n)) for n in range(300))
    assert any(200 <= index < 204 for index in finder.choose(6))


def test_over_budget_the_large_changes_win_and_the_span_stays_covered():
    frames = [screen(str(n // 15 * 7919), dialog=100 <= n < 110) for n in range(450)]
    frames += [frames[-1]] * 400 + [screen("end")] * 50
    chosen = watch(frames).choose(8)
    assert len(chosen) == 8
    assert any(100 <= index < 110 for index in chosen)
    assert chosen[0] == 0
    assert chosen[-1] >= 850


def test_camera_footage_is_covered_about_evenly():
    rng = np.random.default_rng(0)
    scene = np.kron(rng.integers(0, 240, (12, 150), np.uint8), np.ones((8, 8), np.uint8))
    frames = (scene[:, 3 * n : 3 * n + 160] + rng.integers(0, 12, (96, 160), np.uint8) for n in range(300))
    chosen = watch(frames).choose(16)
    assert len(chosen) == 16
    assert np.diff([0, *chosen, 299]).max() <= 2 * 300 / 16


def test_a_slow_fade_is_followed():
    chosen = watch(np.full((54, 96), n, np.uint8) for n in range(250)).choose(8)
    assert len(chosen) == 8


@pytest.mark.parametrize(("count", "budget"), [(0, 4), (1, 4), (2, 1), (50, 1), (50, 10**9)])
def test_any_length_and_budget(count, budget):
    chosen = watch(screen(dialog=n // 10 % 2) for n in range(count)).choose(budget)
    assert min(count, 1) <= len(chosen) <= min(count, budget)


def test_memory_does_not_grow_with_length(monkeypatch):
    monkeypatch.setattr(moments, "MAX_CANDIDATES", 64)
    frames = np.random.default_rng(0).integers(0, 255, (7, 32, 32), np.uint8)

    def held(count):
        tracemalloc.start()
        finder = watch(frames[n % 7] for n in range(count))
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert np.diff([0, *finder.choose(16), count]).max() < count / 4
        return size

    assert held(1200) < held(200) + 100_000


def test_scan_size_keeps_the_shape_and_never_enlarges():
    assert scan_size(1920, 1080) == scan_size(3840, 2160) == (1920, 1080)
    assert scan_size(320, 200) == (320, 200)


def drawn(*shapes, pointer=None):
    """The usual screen, with boxes as (corners, fill, perhaps an outline) and texts as (corner, text)."""
    image = Image.fromarray(screen())
    draw = ImageDraw.Draw(image)
    for place, *look in shapes:
        draw.rectangle(place, *look) if len(place) == 4 else draw.text(place, *look, "black")
    if pointer:
        draw.polygon([tuple(point) for point in 2 * ARROW + pointer], "black", "white")
    return np.asarray(image.convert("L"))


def indices(frames):
    return watch(frames).choose(32)


ROW = (240, 120, 440, 146)
# To a rest on the row from look 6 to 15, and away to one from look 18 on.
VISIT = [(40 + 45 * n, 230 - 17 * n) for n in range(6)] + [(310, 124)] * 10 + [(250, 170), (200, 190)]
VISIT += [(150, 210)] * 6


def visit(shapes_at):
    return [drawn(*shapes_at(n), pointer=at) for n, at in enumerate(VISIT)]


def test_a_hover_and_its_hint_in_the_status_bar_are_no_change():
    hover = [(ROW, "steelblue"), ((10, 255), "Opens the file")]
    assert indices(visit(lambda n: hover * (6 <= n < 16))) == [0]


def test_a_click_on_a_hovered_row_counts():
    assert indices(visit(lambda n: [(ROW, "steelblue" if n >= 10 else "silver")] * (n >= 6))) == [0, 12]


def test_a_click_that_comes_with_the_pointer_shows_once_it_has_left():
    assert indices(visit(lambda n: [(ROW, "steelblue")] * (n >= 6))) == [0, 20]


def test_a_press_and_its_release_give_one_frame():
    pressed, result = [(ROW, "grey")], [((20, 100, 200, 180), "grey")]
    assert indices(visit(lambda n: result if n >= 11 else pressed * (n >= 8))) == [0, 13]


@pytest.mark.parametrize(("until", "expected"), [(16, [0]), (99, [0, 13])])
def test_a_framed_line_by_the_pointer_is_a_tooltip_if_it_goes_again(until, expected):
    tooltip = [((320, 150, 420, 170), "lightyellow", "black"), ((326, 154), "Make the text bold")]
    assert indices(visit(lambda n: tooltip * (11 <= n < until))) == expected


def test_a_press_and_a_slow_page_give_one_frame():
    frames = visit(lambda n: [(ROW, "grey")] * (n >= 8))[:16]
    frames += [drawn(((0, 40, 480, 270), "silver"), pointer=VISIT[15])] * 5
    assert indices(frames) == [0, 18]


def test_marks_that_follow_the_pointer_on_two_rulers_add_no_frame_to_a_click():
    def shapes(n):
        x, y = VISIT[n]
        return [((x, 40, x + 8, 48), "black"), ((4, y, 12, y + 8), "black"), *[(ROW, "grey")] * (n >= 8)]

    assert indices(visit(shapes)[:16]) == [0, 10]


def test_a_tick_is_kept_when_its_dialog_is_left_at_once():
    dialog, tick = ((100, 90, 400, 250), "silver"), ((120, 110, 130, 120), "blue")
    marks = [((140 + 30 * n, 200, 150 + 30 * n, 210), "black") for n in range(4)]
    states = [[dialog]] * 8 + [[dialog, tick]] * 3 + [[dialog, tick, it] for it in marks for _ in range(2)]
    frames = [drawn(*shapes) for shapes in [*states, *[[]] * 5]]
    assert any(8 <= index < len(states) for index in indices(frames))


def test_a_caret_that_a_click_places_counts_once():
    assert indices(visit(lambda n: [((250, 124, 250, 138), "black")] * (9 <= n < 14 or n >= 19))) == [0, 9]


def test_what_is_dragged_out_counts():
    frames = visit(lambda n: [])[:12]
    frames += [drawn(((x, 124, 310, 140), "skyblue"), pointer=(x, 124)) for x in (270, 230, *[190] * 5)]
    assert indices(frames)[:2] == [0, 16]


def test_typing_goes_on_beside_a_status_bar_and_ends_on_a_thin_letter():
    counts = [min(n // 3, 6) for n in range(30)]
    frames = [drawn(((20, 60), "Annual"[:n]), ((400, 255), f"Col {min(n, 5)}")) for n in counts]
    assert indices(frames) == [0, 20]


def test_a_typed_value_is_kept_when_what_follows_also_adds_to_its_line():
    typed, entered = [((20, 60), "35")], [((20, 60), "35.0"), ((200, 80, 400, 180), "grey")]
    assert indices(drawn(*shapes) for shapes in [[]] * 5 + [typed] * 7 + [entered] * 5) == [0, 7, 14]


def test_a_status_bar_that_catches_up_makes_no_second_state():
    frames = [drawn(*[(ROW, "grey")] * (n >= 5), *[((400, 255), "Sum = 12")] * (n >= 7)) for n in range(15)]
    assert indices(frames) == [0, 9]


def test_a_tint_that_fades_in_counts():
    levels = [255] * 5 + [246, 237] + [228] * 5
    assert len(settled(drawn((ROW, (level,) * 3)) for level in levels)) == 1


@pytest.mark.parametrize(("looks", "every"), [(5, 1), (20, 1), (9, 3)], ids=["short", "long", "by notches"])
def test_a_scroll_gives_only_its_end(looks, every):
    page = np.kron(
        np.random.default_rng(0).integers(0, 2, (200, 80), np.uint8), np.full((4, 4), 255, np.uint8)
    )
    tops = [0] * 5 + [20 * (n // every + 1) for n in range(looks)]
    tops += tops[-1:] * 10
    first, end = watch(page[top : top + 200] for top in tops).moments(32)
    assert (first.index, end.kind, tops[end.index]) == (0, "settled", tops[-1])


def test_the_last_frame_shows_where_a_clock_ends():
    assert indices(screen(clock=n // 10) for n in range(85))[-1] == 84


@pytest.mark.parametrize(("seconds", "count"), [(25, 1), (95, 3)])
def test_only_long_stillness_gets_frames(seconds, count):
    assert len(indices([np.zeros((8, 8), np.uint8)] * 10 * seconds)) == count
