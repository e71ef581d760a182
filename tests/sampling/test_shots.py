"""Spreading a budget over shots."""

import numpy as np
import pytest

from framewire.sampling.shots import spread_over_shots
from framewire.sampling.timeline import Timeline


def spread(lengths, budget, times=None):
    count = sum(lengths)
    times = np.arange(count + 1) / 25 if times is None else times
    timeline = Timeline(times[:-1], times[-1], np.zeros(count, bool))
    return spread_over_shots(np.arange(count), np.cumsum(lengths)[:-1], timeline, budget).tolist()


def test_each_shot_gets_its_middle_and_the_rest_go_by_length():
    assert spread([10, 60, 3], 3) == [5, 40, 71]
    assert spread([10, 60, 3], 5) == [5, 20, 40, 60, 71]


def test_length_is_time_and_not_frames():
    assert spread([8, 4], 3, np.r_[np.arange(8) / 8, 1:6]) == [4, 9, 11]


def test_with_more_shots_than_frames_each_stretch_gives_its_longest():
    assert spread([30, 40, 30, 10, 20, 10, 10, 10, 10, 10, 10, 10], 2) == [50, 120]


@pytest.mark.parametrize("seed", range(5))
def test_the_budget_is_spent_on_distinct_frames_of_as_many_shots_as_it_can(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        lengths = rng.choice([1, 2, 5, 40], rng.integers(1, 12)).tolist()
        times = np.cumsum([0, *rng.choice([0, 0.04, 3], sum(lengths))])
        picks = spread(lengths, budget := int(rng.integers(1, 60)), times)
        assert picks == sorted(set(picks) & set(range(sum(lengths))))
        assert len(picks) == min(budget, sum(lengths))
        assert len(set(np.searchsorted(np.cumsum(lengths), picks, "right"))) == min(budget, len(lengths))
