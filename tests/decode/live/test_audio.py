"""The audio of a watch, against the sound that went into the stream."""

import itertools

import numpy as np
import pytest

import framewire as fw
from framewire.decode.live import backlog
from tests.support.clips import ffmpeg
from tests.support.live import piped
from tests.support.needs import media
from tests.support.sounds import sound, write_wav

FORMATS = {
    "mpegts": "-c:v copy -c:a aac",
    "mp4": "-c:v copy -c:a aac -movflags frag_keyframe+delay_moov",
    "matroska": "-c:v copy -c:a flac",
}
RATE = 48_000


@pytest.fixture
def with_sound(stream, tmp_path):
    def make(format, *more):
        (video := tmp_path / "a.ts").write_bytes(stream("plain.ts"))
        wav = write_wav(tmp_path / "a.wav", sound(3, RATE), RATE)
        return ffmpeg("-i", video, "-i", wav, *FORMATS[format].split(), *more, "-f", format, "-")

    return make


def audio_of(data, **options):
    with piped(data) as pipe:
        clips = list(fw.watch(pipe, audio=True, drop=False, **options))
    parts = [clip.audio for clip in clips if clip.audio]
    for before, after in itertools.pairwise(parts):
        assert after.start >= before.start + before.duration - 1e-9
    return clips, parts


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("form", [{}, {"sample_rate": 16_000, "channels": 1}], ids=["own", "mono"])
def test_the_clips_audio_joins_into_the_sound_at_its_true_time(with_sound, format, form):
    clips, parts = audio_of(with_sound(format), fps=2, **form)
    heard, rate = np.concatenate([it.samples for it in parts], axis=1), form.get("sample_rate", RATE)
    true = sound(3, RATE)[:, :: RATE // rate]
    true = true.mean(axis=0, keepdims=True) if form else true
    assert parts[0].start == 0
    assert 2 * rate < heard.shape[1] < 3.1 * rate
    # Matroska's times are whole milliseconds.
    part, lags = slice(rate // 10, 2 * rate), range(-rate // 1000, rate // 1000 + 1)
    assert min(np.abs(np.roll(heard, lag, 1)[:, part] - true[:, part]).mean() for lag in lags) < 0.03
    assert not any(clip.report.notes() for clip in clips)


def test_a_fragment_s_audio_is_in_time_for_its_frames(with_sound):
    clips, parts = audio_of(with_sound("mp4"), end=2)
    assert len(parts) == len(clips)
    assert sum(it.duration for it in parts) == pytest.approx(2, abs=0.01)


def test_missing_audio_is_silence_and_is_reported(with_sound):
    clips, parts = audio_of(with_sound("matroska", "-af", "aselect='not(between(t,1,1.5))'"), batch_size=90)
    (gap,) = clips[0].report.damage
    assert (gap.start, gap.end) == pytest.approx((1, 1.5), abs=0.1)
    assert not parts[0].samples[:, round(1.1 * RATE) : round(1.4 * RATE)].any()
    assert parts[0].samples[:, round(1.6 * RATE) :].std() > 0.1


def test_audio_that_no_clip_takes_is_bounded_and_reported(with_sound, monkeypatch):
    monkeypatch.setattr(backlog, "_AUDIO_SECONDS", -99.5)
    clips, (audio,) = audio_of(with_sound("matroska"), batch_size=100)
    (gap,) = audio.report.damage
    assert 0.5 <= audio.duration <= 1.5
    assert (gap.start, gap.end) == pytest.approx((0, audio.start), abs=1e-4)
    assert "dropped" in clips[0].report.notes()[0]


def test_a_silent_video_has_no_audio(stream):
    clips, parts = audio_of(stream("plain.ts"), fps=1)
    assert (len(clips), parts) == (3, [])


def test_a_browser_s_recording_sounds_as_its_file_does():
    path = media("chrome57.webm")
    _, parts = audio_of(path.read_bytes(), fps=1, width=32, end=2.5)
    heard = np.concatenate([it.samples for it in parts], axis=1)
    assert heard.shape[1] > RATE
    assert np.abs(heard - fw.load_audio(path).samples[:, : heard.shape[1]]).max() < heard.std() / 10
