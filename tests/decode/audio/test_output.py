"""Mixing, changes of form, and the limit on the result's size."""

import tracemalloc

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg
from tests.support.needs import case
from tests.support.sounds import heard_by_ffmpeg, slice_of, write_wav


def test_six_microphones():
    each = heard_by_ffmpeg(case("six-microphones.wav"), channels=6)
    mixed = fw.load_audio(case("six-microphones.wav"), channels=1)
    np.testing.assert_allclose(mixed.samples[0], each.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("count", [3, 6, 9, 32])
def test_no_channel_of_a_file_without_a_layout_is_lost(tmp_path, count):
    # Each channel has its own stretch of time.
    each = np.repeat(np.eye(count), 400, axis=1) * 0.9
    path = write_wav(tmp_path / "a.wav", each, 8000)
    np.testing.assert_allclose(fw.load_audio(path).samples, each, atol=1e-4)
    for channels in (1, 2):
        mixed = fw.load_audio(path, channels=channels, sample_rate=16_000).samples
        assert len(mixed) == channels
        assert mixed[:, 400::800].max(axis=0).min() > 0.89 / count
    part = fw.load_audio(path, channels=1, sample_rate=11_025, start=0.11)
    np.testing.assert_array_equal(
        part.samples, slice_of(fw.load_audio(path, channels=1, sample_rate=11_025), 0.11, None)
    )


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize("suffix", ["ogg", "flac", "mp3", "aac"])
def test_joined_audio_changes_its_rate_and_channels(tmp_path, suffix, far):
    forms = [(500, 48_000, 2), (1000, 32_000, 1), (1500, 48_000, 2)]
    words = [word for hertz, _, _ in forms for word in ("-f", "lavfi", "-i", f"sine={hertz}:d=3")]
    for number, (_, rate, channels) in enumerate(forms):
        # With `bitexact`, all links of an Ogg file have the same serial.
        words += [
            "-map",
            number,
            "-ar",
            rate,
            "-ac",
            channels,
            "-fflags",
            "+bitexact",
            tmp_path / f"{number}.{suffix}",
        ]
    ffmpeg(*words)
    data = b"".join((tmp_path / f"{number}.{suffix}").read_bytes() for number in range(3))
    audio = fw.load_audio(data, strict=True)
    assert (audio.sample_rate, len(audio.samples)) == (48_000, 2)
    assert audio.duration == pytest.approx(9, abs=0 if suffix in ("ogg", "flac") else 0.25)
    assert any("change midway" in note for note in audio.report.repairs)
    for number, (hertz, _, _) in enumerate(forms):
        span = {"start": 3 * number + 1.5, "end": 3 * number + 2.5}
        part = fw.load_audio(data, **span).samples
        assert pitch(part[1], 48_000) == hertz
        np.testing.assert_allclose(part, slice_of(audio, **span), atol=0.004)


@pytest.mark.parametrize("states_length", [True, False])
def test_the_limit_is_checked_before_the_memory_is_spent(states_length, tmp_path):
    silence = ("-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono:n=65535:d=900", "-frame_size", 65535)
    piped = ffmpeg(*silence, "-f", "flac", tmp_path / "a.flac" if states_length else "-")
    source, limits = piped or tmp_path / "a.flac", fw.Limits(max_output_bytes=24 << 20)
    assert fw.load_audio(source, start=5, end=6, limits=limits).duration == 1
    tracemalloc.start()
    try:
        with pytest.raises(fw.LimitExceeded, match="max_output_bytes"):
            fw.load_audio(source, limits=limits)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_the_limit_goes_by_the_result_and_not_by_the_header(sounds):
    data = (sounds / "flac.flac").read_bytes()
    assert fw.load_audio(data[: len(data) // 4], limits=fw.Limits(max_output_bytes=1 << 20)).duration < 2.5
    exact = fw.Limits(max_output_bytes=8 * 44_100)
    assert fw.load_audio(data, start=3, end=4, limits=exact).samples.nbytes == 8 * 44_100


@pytest.mark.parametrize("layout", ["FL+LFE", "FL+FC", "BL+BR"])
def test_speakers_that_ffmpeg_cannot_mix_are_all_heard(tmp_path, layout):
    path = write_wav(tmp_path / "a.wav", np.repeat(np.eye(2), 400, axis=1) * 0.8, 8000)
    ffmpeg("-i", path, "-af", f"channelmap=0|1:{layout}", tmp_path / "b.wav")
    np.testing.assert_allclose(fw.load_audio(tmp_path / "b.wav", channels=1).samples, 0.4, atol=1e-4)


def test_channels_in_an_unusual_order_keep_it(tmp_path):
    """FFmpeg reads its own 7.1 in a MOV so, and an older PyAV would free that order twice."""
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        f"aevalsrc={'|'.join(f'0.{n}' for n in range(1, 9))}:d=1",
        "-c:a",
        "pcm_s16le",
        tmp_path / "a.mov",
    )
    assert fw.load_audio(tmp_path / "a.mov").samples.mean(1) == pytest.approx(np.arange(1, 9) / 10, abs=1e-3)
    for _ in range(20):
        assert fw.load_audio(tmp_path / "a.mov", channels=1).samples.min() > 0.2
