from contextlib import nullcontext

import av
import numpy as np
import pytest

from framewire import Audio, InvalidRequest
from framewire.encode.video.audio_track import AudioTrack
from framewire.encode.video.files import encode_video, save_video
from framewire.errors import WriteFailed
from tests.encode import playback
from tests.encode.playback import loudness, numbered, numbers, pitches, streams, tone
from tests.support.needs import need_module

VIDEO = numbered(10)
STEREO = tone(1, 48000, (440, 880))
# The fourth channel is the subwoofer's, which codecs cut off above about 120 Hz.
PITCHES = {1: (440,), 2: (440, 880), 6: (300, 500, 700, 60, 900, 1100)}
RMS = 0.5 / np.sqrt(2)


def heard(video=VIDEO, fps=10, sample_rate=48000, **options):
    return playback.sound(encode_video(video, fps=fps, sample_rate=sample_rate, **options))


@pytest.mark.parametrize("format", ["mp4", "webm"])
@pytest.mark.parametrize("channels", PITCHES)
def test_each_channel_keeps_its_place(channels, format):
    samples = heard(audio=tone(1, 48000, PITCHES[channels]), format=format)
    assert pitches(samples) == pytest.approx(PITCHES[channels], abs=2)


FORMS = {
    "channels last": lambda: STEREO.T.copy(),
    "batch of one": lambda: STEREO[None],
    "float64": lambda: STEREO.astype(np.float64),
    "int16": lambda: (STEREO.T * 32768).astype(np.int16),
    "bfloat16": lambda: need_module("torch").from_numpy(STEREO).bfloat16().requires_grad_(),
    "Audio": lambda: Audio(samples=STEREO, sample_rate=48000),
    "function": lambda: lambda: STEREO,
}


@pytest.mark.parametrize(
    "form", [pytest.param(form, marks=pytest.mark.extras) if form == "bfloat16" else form for form in FORMS]
)
def test_every_form_gives_the_same_samples_at_the_same_time(form):
    samples = heard((VIDEO, FORMS[form]()))
    assert playback.difference(samples, STEREO) < 0.05


@pytest.mark.parametrize("rate", [8000, 12345, 44100, 192000])
def test_any_rate(rate):
    data = encode_video(VIDEO, fps=10, audio=tone(1, rate)[0], sample_rate=rate)
    assert pitches(playback.sound(data)) == pytest.approx([440], abs=2)
    assert float(streams(data)[1]["duration"]) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("seconds", [0, 0.4, 3])
def test_sound_is_padded_or_trimmed_and_no_frame_is_dropped(seconds):
    with pytest.warns(RuntimeWarning, match="2.00 s of audio") if seconds > 1 else nullcontext():
        data = encode_video(VIDEO, fps=10, audio=tone(seconds, 48000), sample_rate=48000)
    assert [float(stream["duration"]) for stream in streams(data)] == pytest.approx([1, 1], abs=0.002)
    assert numbers(playback.frames(data)) == list(range(10))
    assert loudness(playback.sound(data), 0.5, 1) == pytest.approx(RMS if seconds > 1 else 0, abs=0.01)


def test_each_chunks_sound_starts_with_its_frames():
    chunks = [VIDEO, (VIDEO, tone(0.5, 48000)), (VIDEO, tone(3, 48000)), (VIDEO, None)]
    with pytest.warns(RuntimeWarning, match="2.00 s of audio"):
        samples = heard(iter(chunks))
    levels = [loudness(samples, start + 0.05, start + 0.45) for start in np.arange(0, 4, 0.5)]
    assert levels == pytest.approx([0, 0, RMS, 0, RMS, RMS, 0, 0], abs=0.01)


def test_sound_cut_unevenly_stays_continuous():
    pieces = np.split(STEREO, [9000, 20000, 28000, 39000], axis=1)
    samples = heard(zip(np.split(VIDEO, 5), pieces, strict=True))
    assert playback.difference(samples, STEREO) < 0.05


@pytest.mark.parametrize("late", [False, True])
def test_sound_is_interleaved_with_the_frames(tmp_path, late):
    samples = tone(20, 8000)
    audio = (lambda: samples) if late else samples
    path = save_video(iter(numbered(200)), tmp_path / "a.mp4", fps=10, audio=audio, sample_rate=8000)
    with av.open(path) as container:
        stored = sorted((p.pos, float(p.dts * p.time_base)) for p in container.demux() if p.size)
    assert np.diff([seconds for _, seconds in stored]).min() > -1
    assert numbers(playback.frames(path)) == list(range(200))


def test_a_function_may_find_that_there_is_no_sound():
    assert len(streams(encode_video(VIDEO, fps=10, audio=lambda: None))) == 1


def test_nan_is_silenced_with_a_warning_and_the_input_is_untouched():
    audio = STEREO.copy()
    audio[0, 100:103] = np.nan
    with pytest.warns(RuntimeWarning, match="3 NaN"):
        assert loudness(heard(audio=audio), 0, 1) == pytest.approx(RMS, abs=0.01)
    assert np.isnan(audio).sum() == 3


@pytest.mark.parametrize(
    ("video", "options", "advice"),
    [
        (VIDEO, {"audio": STEREO, "sample_rate": None}, "needs its sample_rate"),
        (VIDEO, {"audio": np.zeros((3, 999))}, "not mono, stereo or 5.1"),
        (VIDEO, {"audio": np.zeros((2, 2, 999))}, "split_batch"),
        (VIDEO, {"audio": np.zeros(999, np.int64)}, "floats in -1..1 or int16"),
        (VIDEO, {"audio": STEREO * 32768}, "Scale it"),
        (VIDEO, {"audio": "speech.wav"}, "load_audio"),
        (VIDEO, {"audio": Audio(samples=STEREO, sample_rate=16000)}, "Make them agree"),
        (VIDEO, {"audio": STEREO, "format": "gif"}, "cannot hold sound"),
        ((VIDEO, STEREO), {"audio": STEREO}, "only one"),
        (iter([(VIDEO, STEREO[0]), (VIDEO, STEREO)]), {}, "2 channels.*track of 1"),
    ],
)
def test_sound_that_cannot_be_written_is_an_error(tmp_path, video, options, advice):
    with pytest.raises(InvalidRequest, match=advice):
        save_video(video, tmp_path / "a", fps=10, **{"sample_rate": 48000} | options)
    assert not list(tmp_path.iterdir())


def test_a_mux_that_fails_is_an_error_not_a_silent_film(tmp_path, monkeypatch):
    finish = AudioTrack.finish
    # Times that run backwards make FFmpeg's muxer refuse the sound.
    monkeypatch.setattr(AudioTrack, "finish", lambda track, seconds: finish(track, seconds)[::-1])
    with pytest.raises(WriteFailed):
        save_video(VIDEO, tmp_path / "a.mp4", fps=10, audio=STEREO, sample_rate=48000)
    assert not list(tmp_path.iterdir())
