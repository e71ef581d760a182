"""Seeded sequences of reads on one open video: jumps, runs, repeats, steps back and strides."""

import pickle

import numpy as np

import framewire as fw


def random_keys(rng, count, reads):
    at = rng.randrange(count)
    for _ in range(reads):
        step = rng.choice([1, 1, 1, 2, 3, 7, 0, -1, -4])
        if rng.random() < 0.3:
            at = rng.choice([rng.randrange(count), rng.randrange(count), 0, max(0, count - 4)])
        if rng.random() < 0.6:
            for _ in range(rng.choice([1, 1, 3, 20]) if step > 0 else 1):
                yield at
                at = min(max(at + step, 0), count - 1)
        elif rng.random() < 0.7:
            stop = min(count, at + rng.randint(1, 24))
            yield slice(at, stop, max(step, 1))
            at = min(stop, count - 1)
        else:
            yield [rng.randrange(-count, count) for _ in range(rng.randint(1, 5))]


def check_any_sequence(rng, path, pixels, reads=12):
    """On a `VideoReader`, and on the one that a cache keeps."""
    numbers, cache = np.arange(len(pixels)), fw.Cache()
    video = fw.open_video(path, threads=rng.choice([1, 2]))
    for key in random_keys(rng, len(pixels), reads):
        assert np.array_equal(video[key], pixels[key]), key
        if rng.random() < 0.01:
            video = pickle.loads(pickle.dumps(video))
    assert len(video) == len(pixels)
    video.close()
    for key in random_keys(rng, len(pixels), reads // 2):
        indices = np.atleast_1d(numbers[key])
        clip = fw.load_video(path, indices=indices, cache=cache, threads=rng.choice([1, 1, 2]))
        assert np.array_equal(clip.frames, pixels[indices]), key
