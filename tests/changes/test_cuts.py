"""What is a cut and what is not, behind a real codec."""

import weakref

import numpy as np
import pytest

import framewire as fw
from framewire.changes.cuts import find_cuts
from framewire.changes.likeness import PIXELS, Thumbnail
from tests.support.clips import ffmpeg
from tests.support.needs import media
from tests.support.scenes import HEIGHT, WIDTH, cuts_of, scene, scenes, view, write

BLACK = np.zeros((HEIGHT, WIDTH, 3))


@pytest.fixture
def cuts_in(tmp_path):
    return lambda frames, **how: cuts_of(fw.find_shots(write(tmp_path / "a.mp4", frames, **how)))


def mixed(one, other, shares):
    return [(1 - share) * one + share * other for share in shares]


def flashed(frames, first, count, kind):
    for age in range(count):
        light = np.full((HEIGHT, WIDTH, 1), {"white": 3.0, "fading": 0.55**age}.get(kind, 0.6))
        light[:, : WIDTH // 2] *= kind != "partial"
        frames[first + age] = frames[first + age] * (1 + light) + 90 * light
    return frames


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("bikes.mp4", [30, 76, 137, 187, 242]),
        ("nasa_13013.mp4", [240]),
        # The exposure changes, and the picture pulses at keyframes.
        ("car-detection.mp4", []),
        ("chrome57.webm", []),
    ],
)
def test_real_footage(name, cuts):
    assert cuts_of(fw.find_shots(media(name))) == cuts


@pytest.mark.slow
def test_a_keyframe_that_clears_away_coding_errors_is_no_cut(tmp_path):
    coding = "-s", "480x204", "-preset", "veryfast", "-crf", "42", "-sc_threshold", "0", "-g", "180"
    ffmpeg("-i", media("bikes.mp4"), "-frames:v", "185", *coding, "-threads", "1", path := tmp_path / "a.mp4")
    assert cuts_of(fw.find_shots(path)) == [30, 76, 137]


@pytest.mark.parametrize("speed", [0, 1, 10])
@pytest.mark.parametrize("kind", ["white", "bright", "fading", "partial"])
def test_a_flash_is_no_cut(cuts_in, kind, speed):
    frames = scene(0, 36, speed) + scene(1, 8)
    for first, count in [(4, 1), (14, 2), (25, 4)]:
        flashed(frames, first, count, kind)
    assert cuts_in(frames) == [36]


@pytest.mark.parametrize("first", [8, 9, 10, 11])
def test_a_flash_neither_hides_nor_moves_a_cut(cuts_in, first):
    assert cuts_in(flashed(scenes(10, 10), first, 2, "bright")) == [10]


def shaking():
    rng = np.random.default_rng(0)
    return [view(seed, *rng.integers(0, 12, 2)) for seed in (0, 1) for _ in range(20)]


def captioned():
    frames = scene(0, 30)
    for frame in frames[10:20]:
        frame[-16:-4, 20:-20] = 255
    return frames


CASES = {
    "fast pans": (lambda: scene(0, 20, 24) + scene(1, 20, 16), [20]),
    "a pan that starts at once": (lambda: scene(0, 10, 0) + scene(0, 10, 20) + [view(0, 180)] * 10, []),
    "shake": (shaking, [20]),
    "a knock": (lambda: [view(0)] * 10 + [view(0, 8, 6)] * 10, []),
    "a light is switched on": (
        lambda: [it * (0.4 + 0.6 * (at > 9)) for at, it in enumerate(scene(0, 20))],
        [],
    ),
    "a caption": (captioned, []),
    "a jump within a scene": (lambda: scene(0, 120)[:12] + scene(0, 120)[100:], [12]),
    "short shots": (lambda: scenes(10, 3, 3, 3, 10, 1, 10, 2, 10), [10, 13, 16, 19, 29, 30, 40, 42]),
    "shots of two frames": (lambda: scenes(10, 2, 2, 2, 2, 10), [10, 12, 14, 16, 18]),
    "a short, bright shot": (lambda: [*scene(0, 9), *(it + 30 for it in scene(1, 3)), *scene(2, 9)], [9, 12]),
    "cuts at both ends": (lambda: scenes(1, 12, 1), [1, 13]),
    "one stray frame": (lambda: [*scene(0, 10), view(1), *scene(0, 20)[11:]], []),
    "there and back": (lambda: scene(0, 10) + scene(1, 8) + scene(0, 10), [10, 18]),
    "repeated frames": (lambda: np.repeat(scene(0, 8, 12) + scene(1, 8, 12), 3, 0), [24]),
    "stills": (lambda: np.repeat([view(seed) for seed in range(5)], 7, 0), [7, 14, 21, 28]),
    "dark": (lambda: [it / 8 for it in scenes(12, 12)], [12]),
    "letterboxed": (lambda: np.pad(scenes(12, 12), ((0, 0), (60, 60), (0, 0), (0, 0))), [12]),
    "pillarboxed": (lambda: np.pad(scenes(12, 12), ((0, 0), (0, 0), (160, 160), (0, 0))), [12]),
    "plain colours": (lambda: [BLACK + it for it in np.repeat([[200, 0, 0], [0, 102, 0]], 9, 0)], [9]),
    "to black and back": (lambda: [*scene(0, 10), *[BLACK] * 10, *scene(1, 10)], [10, 20]),
    "a fade": (lambda: mixed(view(0), BLACK, np.r_[[0] * 8, 0:1:7j, [1] * 8, 1:0:7j, [0] * 8]), []),
    "a dissolve": (lambda: mixed(view(0), view(1), np.r_[[0] * 8, 0:1:8j, [1] * 8]), []),
    "a cut with one blended frame": (lambda: mixed(view(0), view(1), [0] * 8 + [0.6] + [1] * 8), [8]),
    "noise": (lambda: np.random.default_rng(0).integers(0, 255, (20, HEIGHT, WIDTH, 3)), []),
}


@pytest.mark.parametrize("name", CASES)
def test_the_cuts_of(name, cuts_in):
    frames, cuts = CASES[name]
    assert cuts_in(frames()) == cuts


def test_dropped_frames_are_no_cut(cuts_in):
    kept = np.r_[0:10, 25:35, 50:70]
    frames = scene(0, 60, 4) + scene(1, 10)
    assert cuts_in([frames[at] for at in kept], times=40 * kept) == [30]


def test_a_flash_of_many_frames_at_a_high_rate(cuts_in):
    assert cuts_in(flashed(scenes(30, 10), 10, 9, "white"), times=np.arange(40) * 17) == [30]


def test_few_pictures_are_held():
    held, most = weakref.WeakSet(), 0
    thumbnails = np.random.default_rng(0).uniform(0, 200, (10, PIXELS * 3 // 2)).astype(np.float32)

    def pictures():
        nonlocal most
        for number in range(1000):
            held.add(picture := Thumbnail(number, number / 25, thumbnails[number // 100] + number % 100))
            most = max(most, len(held))
            yield picture

    assert list(find_cuts(pictures())) == list(range(100, 1000, 100))
    assert most < 32
