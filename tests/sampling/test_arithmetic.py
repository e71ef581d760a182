"""Which frames and what size, checked against the definitions on seeded random timelines."""

import random

import numpy as np
import pytest

from framewire import Limits
from framewire.sampling.frames import choose_frames, pad_frames, replace_lost
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.size import Size, output_size
from framewire.sampling.timeline import Timeline
from framewire.sampling.tolerance import Costs, move_to_cheaper


def timeline_of(times, lost=()):
    return Timeline(np.array(times, float), times[-1] + 0.1, np.isin(np.arange(len(times)), lost))


def choose(timeline, **options):
    sampling = Sampling(**options)
    picks = replace_lost(choose_frames(timeline, sampling, Limits()), timeline, sampling)
    return pad_frames(picks, sampling, Limits()).tolist()


def random_times(rng):
    return np.cumsum([0] + [rng.choice([0, 11, 33, 33, 700]) for _ in range(rng.randint(1, 200))]) / 1000


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_frames": 4}, [0, 6, 12, 19]),
        ({}, list(range(20))),
        ({"max_frames": 3}, [0, 9, 19]),
        ({"fps": 2}, [0, 5, 10, 15]),
        ({"fps": 5, "max_frames": 3}, [0, 8, 18]),
        ({"fps": 20, "repeat": True, "end": 0.3}, [0, 0, 1, 1, 2, 2]),
        ({"fps": 1e9, "start": 1.7}, [17, 18, 19]),
        ({"indices": [3, 3, 0]}, [3, 3, 0]),
        ({"timestamps": [1.25, 0.3, 2]}, [12, 3, 19]),
        ({"first": 2, "start": 0.5}, [5, 6]),
        ({"last": 2, "end": 1}, [8, 9]),
        ({"start": 0.51, "end": 0.55}, [5]),
        ({"stride": 6}, [0, 6, 12, 18]),
        ({"stride": 2**53}, [0]),
        ({"stride": 2, "max_frames": 3}, [0, 8, 18]),
        ({"stride": 4, "first": 3, "start": 0.5}, [5, 9, 13]),
        ({"stride": 4, "last": 3, "end": 1}, [1, 5, 9]),
        ({"stride": 8, "first": 4, "pad": True}, [0, 8, 16, 16]),
        ({"stride": 8, "max_frames": 4, "pad": True}, [0, 8, 16, 16]),
        ({"last": 3, "start": 1.8, "pad": True}, [18, 19, 19]),
        ({"num_frames": 3, "end": 0.2, "pad": True}, [0, 1, 1]),
        ({"pad": True}, [*range(20), *[19] * 12]),
        ({"fps": 1, "max_frames": 3, "pad": True}, [0, 10, 10]),
        ({"fps": 5, "start": 1.6, "end": 2.4, "pad": True}, [16, 18, 18, 18]),
        ({"fps": 5, "start": 1.6, "end": 2.4, "max_frames": 3, "pad": True}, [16, 18, 18]),
        ({"indices": [25, 3], "pad": True}, [19, 3]),
        ({"timestamps": [1e200, 0.3], "pad": True}, [19, 3]),
        ({"timestamps": [0.26, 0.25, 0.35, 0, 2], "match": "nearest"}, [3, 2, 3, 0, 19]),
        ({"timestamps": [1e200], "match": "nearest", "pad": True}, [19]),
    ],
)
def test_each_keyword(options, expected):
    assert choose(timeline_of(np.arange(20) / 10), **options) == expected


def test_spacing_by_time_ignores_bursts():
    bursty = timeline_of([0, 0.01, 0.02, 0.03, 0.04, 0.05, 1, 2])
    assert choose(bursty, num_frames=3) == [0, 3, 7]
    assert choose(bursty, num_frames=3, spacing="time") == [0, 6, 7]


def test_lost_frames_are_replaced():
    damaged = timeline_of(np.arange(10) / 10, lost=[4, 5, 6])
    assert choose(damaged, num_frames=4) == [0, 3, 7, 9]
    assert choose(damaged, indices=[6, 7]) == [3, 7]
    assert choose(damaged, first=5) == [0, 1, 2, 3, 7]
    assert choose(damaged, stride=2, first=3) == [0, 2, 8]
    assert choose(damaged, stride=9, start=0.4) == [7]
    assert choose(damaged, timestamps=[0.44, 0.56], match="nearest") == [3, 7]


@pytest.mark.parametrize("seed", range(10))
def test_strides_are_slices_and_the_nearest_frame_is_nearest(seed):
    rng = random.Random(seed)
    timeline = timeline_of(times := random_times(rng))
    every, stride, count = list(range(len(times))), rng.randint(1, 9), rng.randint(1, 40)
    assert choose(timeline, stride=stride, first=count) == every[::stride][:count]
    assert choose(timeline, stride=stride, last=count) == every[::-stride][:count][::-1]
    seconds = np.array([rng.uniform(0, timeline.duration) for _ in range(50)])
    nearest = times[abs(seconds[:, None] - times).argmin(axis=1)]
    assert times[choose(timeline, timestamps=seconds, match="nearest")].tolist() == nearest.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_fps_is_the_frame_on_screen_at_each_tick(seed):
    rng = random.Random(seed)
    times, fps = random_times(rng), rng.uniform(0.2, 60)
    ticks = np.arange(0, times[-1] + 0.1, 1 / fps)
    expected = [max(i for i, time in enumerate(times) if time <= tick + 1e-6) for tick in ticks]
    assert choose(timeline_of(times), fps=fps, repeat=True) == expected
    assert choose(timeline_of(times), fps=fps) == sorted(set(expected))


@pytest.mark.parametrize("seed", range(60))
def test_tolerance_keeps_frames_near_distinct_and_in_order(seed):
    rng = random.Random(seed)
    times, gop, tolerance = random_times(rng), rng.randint(1, 50), rng.choice(["auto", 0.05, 1, 100])
    timeline, numbers = timeline_of(times), np.arange(len(times))
    sampling = Sampling(num_frames=rng.randint(2, 20), tolerance=tolerance)
    picks = choose_frames(timeline, sampling, Limits())
    moved = move_to_cheaper(picks, timeline, Costs(numbers // gop * gop, numbers), sampling)

    assert len(moved) == len(picks)
    assert (np.diff(moved) > 0).all()
    gaps, shifts = np.diff(times[picks]), times[moved] - times[picks]
    if tolerance == "auto":
        assert (shifts <= np.array([gaps[0], *gaps[1:] / 2, 0]) + 1e-5).all()
        assert (-shifts <= np.array([0, *gaps[:-1] / 2, gaps[-1]]) + 1e-5).all()
    else:
        assert (np.abs(shifts) <= tolerance + 1e-5).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (1920, 1080)),
        ({"width": 448}, (448, 252)),
        ({"height": 360}, (640, 360)),
        ({"width": 100, "height": 100}, (100, 100)),
        ({"max_pixels": 640 * 360}, (640, 360)),
        ({"max_pixels": 10**8}, (1920, 1080)),
        ({"width": 500, "multiple_of": 28}, (504, 280)),
        ({"max_pixels": 100_000, "multiple_of": 28}, (420, 224)),
    ],
)
def test_sizes(options, expected):
    assert output_size(Size(1920, 1080), Sizing(**options)) == expected
