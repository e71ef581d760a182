"""The finder on drawn screens, fed at ten frames a second, so that an index is a tenth of a second."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageDraw

from framewire.changes import finder as changes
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
    monkeypatch.setattr(changes, "MAX_CANDIDATES", 64)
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
    assert scan_size(1920, 1080) == scan_size(3840, 2160) == (960, 540)
    assert scan_size(320, 200) == (320, 200)
