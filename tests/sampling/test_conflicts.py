"""Options that cannot go together: refused in one request, and dropped from defaults."""

import random

import numpy as np
import pytest

import framewire as fw
from framewire._core.options import pick
from framewire.sampling.conflicts import over_defaults
from framewire.sampling.options import Sampling, Sizing

VALUES = {
    "num_frames": 4,
    "fps": 2,
    "max_frames": 3,
    "indices": np.arange(3),
    "timestamps": [0],
    "first": 2,
    "last": 2,
    "stride": 2,
    "start": 1,
    "end": 2,
    "spacing": "time",
    "repeat": True,
    "pad": True,
    "match": "nearest",
    "tolerance": "auto",
    "select": "changes",
    "preset": "qwen3-vl",
    "max_visual_tokens": 99,
    "width": 8,
    "height": 8,
    "short_side": 8,
    "crop": (0, 0, 1, 1),
}


def is_valid(options):
    try:
        pick(Sampling, options), pick(Sizing, options)
    except fw.InvalidRequest:
        return False
    return True


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_frames": 4, "stride": 2}, "at a stride, use first"),
        ({"indices": [1], "stride": 2}, "indices and stride each choose"),
        ({"first": 2, "stride": 2, "max_frames": 1}, "not with first"),
        ({"match": "nearest"}, "match goes with timestamps"),
        ({"fps": 2, "pad": True}, "give max_frames or end"),
        ({"stride": 2, "pad": True}, "give first, last or max_frames"),
        ({"preset": "qwen3-vl", "pad": True}, "With a preset"),
        ({"short_side": 8, "height": 8}, "short_side sets the size"),
        ({"crop": (0, 0, 8)}, "four numbers"),
        ({"crop": 224}, "For the middle"),
        ({"crop": (0, 0, 8, 0)}, "at least 1"),
        ({"crop": (-1, 0, 8, 8)}, "at least 0, not -1"),
        ({"indices": [1, 2.5]}, "whole number of at least 0, not 2.5"),
        ({"indices": np.array([np.nan])}, "not nan"),
        ({"indices": np.array([True, False])}, "not True"),
    ],
)
def test_a_refusal_says_what_to_do(options, words):
    with pytest.raises(fw.InvalidRequest, match=words):
        fw.load_video("never opened.mp4", **options)


@pytest.mark.parametrize(
    ("defaults", "given", "kept"),
    [
        ({"fps": 2, "repeat": True, "start": 1, "strict": True}, {"indices": [1]}, {"strict"}),
        ({"fps": 2, "repeat": True, "start": 1}, {"first": 1}, {"start"}),
        ({"stride": 4, "first": 16, "pad": True}, {"last": 8}, {"stride", "pad"}),
        ({"first": 16}, {"stride": 2}, {"first"}),
        ({"num_frames": 8, "pad": True}, {"fps": 2}, set()),
        ({"match": "nearest", "fps": None}, {"timestamps": [1]}, {"match", "fps"}),
        ({"indices": [1]}, {"start": 1}, set()),
        ({"fps": 2, "repeat": True}, {"fps": None}, set()),
        ({"fps": 2}, {"indices": None, "select": "even"}, {"fps"}),
        ({"start": 1, "end": 2}, {"start": 3}, set()),
        ({"width": 8, "height": 8, "fit": "crop"}, {"short_side": 4}, {"fit"}),
        ({"short_side": 4}, {"width": 8}, set()),
    ],
)
def test_defaults_give_way(defaults, given, kept):
    assert over_defaults(defaults, given) == {name: defaults[name] for name in kept} | given


def test_a_valid_request_stays_valid_over_any_defaults_and_loses_none_without_need():
    rng = random.Random(0)
    sets = ({name: VALUES[name] for name in rng.sample(list(VALUES), rng.randint(0, 5))} for _ in range(1500))
    valid = list(filter(is_valid, sets))
    for _ in range(3000):
        defaults, given = rng.choice(valid), rng.choice(valid)
        merged = over_defaults(defaults, given)
        assert is_valid(merged | {"pad": False} if "pad" in given else merged), (defaults, given)
        assert merged.keys() >= (defaults | given if is_valid(defaults | given) else given).keys()
