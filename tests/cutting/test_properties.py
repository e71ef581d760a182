"""Random spans of videos whose frames and sound tell their own times, judged by ffmpeg and by our reader."""

import os
import random
import re
from fractions import Fraction

import av
import numpy as np
import pytest

import framewire as fw
from tests.cutting.judging import RATE, played, time_in_noise, with_sound
from tests.support.clips import numbered_clip, painted_numbers

SPANS = int(os.environ.get("FRAMEWIRE_CUT_SPANS", "2"))
COUNT = 90
# With FFmpeg 7, Opus in Matroska runs on in silence to the end of its last packet.
KEEPS_OPUS_PADDING = av.library_versions["libavcodec"][0] < 62
UNEVEN = np.cumsum(
    [0, *random.Random(1).choices([7, 20, 33, 34, 50, 90, 400], [2, 3, 5, 5, 3, 2, 1], k=COUNT - 1)]
)
CLOSED = {"x264-params": "keyint=15:scenecut=0:b-adapt=0:bframes=3"}
OPEN = {"x264-params": "keyint=15:scenecut=0:b-adapt=0:bframes=3:open-gop=1"}
OPEN_HEVC = {"x265-params": "log-level=none:keyint=15:scenecut=0", "preset": "ultrafast"}
PCM = ("-c:a", "pcm_s16le")
# The frames, and how the sound is stored.
SOURCES = {
    "ntsc.mp4": ({"fps": Fraction(30000, 1001), "options": CLOSED}, ()),
    "uneven.mp4": ({"times": UNEVEN, "options": CLOSED}, ()),
    "open-gop.mov": ({"fps": 24, "options": OPEN}, PCM),
    "open-gop-hevc.mp4": ({"fps": 25, "codec": "libx265", "options": OPEN_HEVC}, ()),
    "uneven.mkv": ({"times": UNEVEN, "codec": "libvpx-vp9", "options": {"g": "15", "cpu-used": "8"}}, PCM),
    "broadcast.ts": ({"fps": 25, "options": CLOSED}, ("-c:a", "aac")),
}


@pytest.fixture(scope="module", params=SOURCES)
def source(request, tmp_path_factory):
    """The file, and its frames' true times."""
    folder, (video, sound) = tmp_path_factory.mktemp("source"), SOURCES[request.param]
    times = video["times"] / 1000 if "times" in video else np.arange(COUNT) / float(video["fps"])
    mute = numbered_clip(folder / "mute.mp4", COUNT, **video)
    return with_sound(mute, folder / request.param, times[-1] + 1, *sound), times


def check(cut, times, start, end):
    wanted = np.flatnonzero((times >= start) & (times < end))
    begins, ends = times[wanted[0]], times[wanted[-1] + 1]
    # Matroska has only milliseconds.
    tick = 0.00051 if cut.path.suffix == ".mkv" else 1e-6
    assert (cut.num_frames, cut.start, cut.end) == pytest.approx((len(wanted), begins, ends), abs=1e-6)

    theirs = played(cut.path)
    assert theirs.numbers == wanted.tolist()
    assert theirs.times == pytest.approx(times[wanted] - begins, abs=tick)
    assert time_in_noise(theirs.sound) - theirs.sound_at == pytest.approx(begins, abs=0.001)

    ours = fw.load_video(cut.path, stride=1, audio=True, sample_rate=RATE, channels=1, strict=True)
    assert painted_numbers(ours.frames) == wanted.tolist()
    assert ours.timestamps == pytest.approx(times[wanted] - begins, abs=tick)
    assert ours.info.duration == pytest.approx(ends - begins, abs=2 * tick)
    assert time_in_noise(ours.audio.samples[0]) == pytest.approx(begins, abs=0.001)
    padding = 0.02 if cut.path.suffix == ".mkv" and KEEPS_OPUS_PADDING else 0
    assert -0.001 <= ours.audio.duration - (ends - begins) <= 0.001 + padding


def spans(times, *seed):
    rng = random.Random(repr(seed))
    for _ in range(SPANS):
        first = rng.randrange(COUNT - 12)
        stop = rng.randrange(first + 4, min(first + 50, COUNT - 1))
        # On a frame's own time, or anywhere since the frame before.
        yield tuple(
            float(times[at] - rng.choice([0, rng.uniform(0.2, 0.8)]) * (times[at] - times[max(0, at - 1)]))
            for at in (first, stop)
        )


@pytest.mark.parametrize("suffix", [".mp4", pytest.param(".mkv", marks=pytest.mark.slow)])
def test_an_encoded_cut_has_the_spans_frames_times_and_sound(source, tmp_path, suffix):
    path, times = source
    for start, end in spans(times, path.name, suffix):
        check(fw.cut(path, tmp_path / f"cut{suffix}", start=start, end=end), times, start, end)


def test_a_copied_cut_has_them_too_and_the_very_same_pixels(source, tmp_path):
    path, times = source
    for start, end in spans(times, path.name, "copy"):
        cut = fw.cut(path, tmp_path / "cut.mp4", start=start, end=end, copy=True)
        check(cut, times, start, end)
        original = fw.load_video(path, start=start, end=end, stride=1).frames
        assert cut.copied
        assert np.array_equal(fw.load_video(cut.path, stride=1).frames, original)


@pytest.mark.slow
def test_the_times_that_a_refusal_names_can_be_copied(source, tmp_path):
    path, times = source
    for start, end in spans(times, path.name, "refusal"):
        try:
            cut = fw.cut(path, tmp_path / "cut.mkv", start=start, end=end, copy=True)
        except fw.InvalidRequest as refusal:
            starts, ends = (re.findall(rf"{name}=(\d+(?:\.\d+)?)", str(refusal)) for name in ("start", "end"))
            for start in map(float, starts):
                for end in map(float, ends):
                    assert fw.cut(path, tmp_path / "cut.mkv", start=start, end=end, copy=True).copied
            start, end = float(starts[0]), float(ends[0])
            cut = fw.cut(path, tmp_path / "cut.mkv", start=start, end=end, copy=True)
            start, end = start - 1e-6, end - 1e-6
        check(cut, times, start, end)
