"""A `Clip` is written at its own times, with its own audio."""

import dataclasses
import io

import numpy as np
import pytest
from PIL import Image, ImageSequence

import framewire as fw
from tests.cutting.judging import RATE, played, time_in_noise, with_sound
from tests.encode.playback import streams, tone
from tests.support.clips import numbered_clip, painted_numbers

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("talk")
    return with_sound(numbered_clip(folder / "mute.mp4", 300, fps=25), folder / "talk.mp4", 12)


def read_back(video, **options):
    return fw.load_video(fw.encode_video(video, **options), stride=1, audio=True)


@pytest.mark.parametrize(
    "sampling",
    [
        *(
            {},
            {"stride": 1},
            {"stride": 5},
            {"fps": 2},
            {"fps": 0.5},
            {"fps": 10},
            {"fps": 50, "repeat": True},
        ),
        *({"num_frames": count} for count in (1, 2, 4, 11, 16, 21, 84)),
        {"fps": 0.3},
        {"stride": 50},
        {"fps": 3.15},
        {"num_frames": 1, "audio": True},
        {"fps": 0.3, "audio": True},
    ],
    ids=str,
)
def test_a_clip_lasts_as_long_as_its_span(talk, sampling):
    clip = fw.load_video(talk, start=1, end=11, **sampling)
    saved = read_back(clip)
    assert painted_numbers(saved.frames) == np.unique(clip.indices).tolist()
    assert saved.timestamps == pytest.approx(np.unique(clip.timestamps) - 1)
    assert saved.info.duration == pytest.approx(10, abs=0.001)


def test_frames_that_are_counted_off_or_sliced_end_with_their_last(talk):
    assert read_back(fw.load_video(talk, start=1, first=5)).info.duration == pytest.approx(0.2)
    clip = fw.load_video(talk, start=1, end=11, fps=1)
    sliced = {name: getattr(clip, name)[:3] for name in ("frames", "timestamps", "indices")}
    assert read_back(dataclasses.replace(clip, **sliced)).info.duration == pytest.approx(3)


@pytest.mark.parametrize("options", [{}, {"codec": "hevc"}, {"format": "mkv"}, {"format": "webm"}], ids=str)
def test_a_variable_rate_is_kept(variable, uneven_times, tmp_path, options):
    clip = fw.load_video(variable, stride=1, width=96)
    path = fw.save_video(clip, tmp_path / "a", **options)
    theirs = played(path, sound=False)
    assert (theirs.numbers, theirs.times) == (list(range(60)), pytest.approx(uneven_times))
    assert fw.probe(path).duration == pytest.approx(clip.info.duration, abs=0.0005)


@pytest.mark.parametrize("format", ["gif", "webp"])
def test_an_animation_gets_the_times_too(talk, format):
    with Image.open(
        io.BytesIO(fw.encode_video(fw.load_video(talk, indices=[0, 5, 20]), format=format))
    ) as image:
        delays = [frame.load() and frame.info["duration"] for frame in ImageSequence.Iterator(image)]
    assert (len(delays), delays[:2]) == (3, [200, 600])


def test_a_steady_rate_stays_exact(tmp_path):
    source = numbered_clip(tmp_path / "a.mp4", 20, fps="24000/1001")
    (video,) = streams(fw.encode_video(fw.load_video(source, start=0.2, end=0.7)))
    assert (video["r_frame_rate"], video["avg_frame_rate"]) == ("24000/1001", "24000/1001")


@pytest.mark.parametrize("read", [fw.load_video, fw.iter_video])
@pytest.mark.parametrize("sampling", [{"stride": 1}, {"fps": 10}], ids=str)
def test_its_audio_is_in_step(talk, tmp_path, read, sampling):
    """The first frame comes after the audio's start in one case, and before it in the other."""
    theirs = played(fw.save_video(read(talk, start=1.01, end=4, audio=True, **sampling), tmp_path / "a.mp4"))
    begins = theirs.numbers[0] / 25
    for at in (0, 2):
        heard = time_in_noise(theirs.sound[at * RATE :][: RATE // 2]) - theirs.sound_at
        assert heard == pytest.approx(begins + at, abs=0.001)


def test_audio_that_was_read_apart_for_the_same_span_is_in_step_too(talk):
    span = {"start": 1.01, "end": 2}
    saved = read_back(fw.load_video(talk, **span), audio=fw.load_audio(talk, **span))
    assert time_in_noise(saved.audio.samples[0]) == pytest.approx(1.04, abs=0.001)


def test_a_list_of_clips_is_joined(talk):
    saved = read_back([fw.load_video(talk, start=at, end=at + 1, audio=True) for at in (2, 3)])
    assert (painted_numbers(saved.frames), saved.audio.duration) == (list(range(50, 100)), 2)


def test_clips_that_were_read_apart_follow_each_other_with_their_audio(talk):
    spans = [(8, 9), (2, 3), (6, 7)]
    saved = read_back([fw.load_video(talk, start=start, end=end, audio=True) for start, end in spans])
    assert painted_numbers(saved.frames) == [n for start, end in spans for n in range(25 * start, 25 * end)]
    assert (saved.timestamps, saved.info.duration) == (pytest.approx(np.arange(75) / 25), 3)
    for at, (start, _) in enumerate(spans):
        assert time_in_noise(saved.audio.samples[0, at * RATE :][: RATE // 2]) == pytest.approx(
            start, abs=0.001
        )
    assert len(read_back([fw.load_video(talk, first=1) for _ in range(3)])) == 3


def test_a_frame_from_the_middle_of_a_shot_stands_for_all_of_it(talk):
    saved = read_back(fw.load_video(talk, start=1, end=11, select="shots", num_frames=1, audio=True))
    assert (len(saved), saved.info.duration) == (1, 10)
    assert time_in_noise(saved.audio.samples[0, : RATE // 2]) == pytest.approx(1, abs=0.001)


def test_a_refusal_names_the_keyword_of_the_read(talk, tmp_path):
    with pytest.raises(fw.InvalidRequest, match="Read it with channels=2"):
        fw.encode_video(fw.load_video(talk, end=1, audio=True, channels=4))
    with pytest.raises(fw.InvalidRequest, match="Read it with a lower fps"):
        fw.encode_video(fw.load_video(numbered_clip(tmp_path / "a.mp4", 6, fps=60)), format="gif")


def test_fps_and_other_audio_overrule_the_clips_own(talk):
    clip = fw.load_video(talk, start=1, end=11, audio=True)
    with pytest.warns(
        RuntimeWarning, match=r"8\.72 s of audio was trimmed, to fit a video of 1\.28 s"
    ) as caught:
        assert fw.probe(fw.encode_video(clip, fps=25)).duration == 1.28
    assert caught[0].filename == __file__
    dubbed = read_back(clip, audio=tone(1, 8000), sample_rate=8000)
    assert (dubbed.audio.sample_rate, dubbed.audio.duration) == (8000, 10)
    with pytest.warns(RuntimeWarning, match="holds no sound"):
        fw.encode_video(clip, format="gif")


def test_a_little_audio_is_trimmed_without_a_word(talk):
    assert read_back(fw.load_video(talk, end=1), audio=tone(1.3, 8000), sample_rate=8000).audio.duration == 1


def test_one_frame_and_frames_that_share_a_time(talk):
    assert read_back(fw.load_video(talk, indices=[7, 7, 7])).info.duration == 0.04
    tied = dataclasses.replace(fw.load_video(talk, first=4), timestamps=np.array([0, 0.04, 0.04, 0.12]))
    saved = read_back(tied)
    assert painted_numbers(saved.frames) == [0, 1, 2, 3]
    assert saved.timestamps == pytest.approx(tied.timestamps, abs=2e-5)


def test_what_has_no_usable_times_needs_fps(talk, tmp_path):
    backwards = fw.load_video(talk, indices=[9, 5, 1])
    for video, advice in (
        (backwards, "step back, to 0.20 s"),
        (backwards.frames, "Give fps"),
        (iter([]), "no frames"),
    ):
        with pytest.raises(fw.InvalidRequest, match=advice):
            fw.save_video(video, tmp_path / "new" / "a.mp4")
    assert not list(tmp_path.iterdir())
    assert painted_numbers(read_back(backwards, fps=5).frames) == [9, 5, 1]
