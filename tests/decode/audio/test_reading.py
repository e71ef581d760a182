"""Sound against the ffmpeg command, and against the picture that it belongs to."""

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg
from tests.support.needs import case
from tests.support.sounds import heard_by_ffmpeg, sound, write_wav

# A white frame and a beep, both from 2.0 to 2.2 s.
FLASH = ("-f", "lavfi", "-i", "color=black:64x64:r=25:d=4,drawbox=c=white:t=fill:enable='between(n,50,54)'")
BEEP = "aevalsrc='0.8*sin(6000*t)*between(t,{0},{0}+0.2)':s=48000:d={1}"
CODECS = {"mp4": "aac", "mkv": "flac", "webm": "libopus", "ts": "mp2", "mov": "pcm_s16le", "flv": "aac"}


def onset(audio):
    return np.argmax(np.abs(audio.samples[0]) > 0.3) / audio.sample_rate


@pytest.mark.parametrize("late", [0, 0.5])
@pytest.mark.parametrize("suffix", CODECS)
def test_the_beep_meets_the_flash(tmp_path, suffix, late):
    path = tmp_path / f"a.{suffix}"
    sound = ("-itsoffset", late, "-f", "lavfi", "-i", BEEP.format(2 - late, 3))
    ffmpeg(*FLASH, *sound, "-c:a", CODECS[suffix], "-output_ts_offset", 7, path)
    clip = fw.load_video(path, fps=25, start=1.5, end=3.9)
    flash = clip.timestamps[np.argmax(clip.frames.mean(axis=(1, 2, 3)) > 128)]
    assert flash == pytest.approx(2)

    assert onset(fw.load_audio(path)) == pytest.approx(2, abs=0.008)
    part = fw.load_audio(path, start=1.5, end=3.9, sample_rate=16000, channels=1)
    assert 1.5 + onset(part) == pytest.approx(2, abs=0.008)
    assert (part.samples.shape, part.samples.dtype) == ((1, 38400), np.float32)


def test_nothing_past_the_stated_end():
    audio = fw.load(case("one-second.m4a"))
    theirs = heard_by_ffmpeg(case("one-second.m4a"), channels=1)
    np.testing.assert_allclose(audio.samples, theirs[:, :16_000], atol=1e-6)


@pytest.mark.parametrize("milliseconds", [500, 990])
def test_nothing_past_the_end_of_an_edit(milliseconds):
    data = bytearray(case("one-second.m4a").read_bytes())
    at = data.index(b"elst") + 12
    data[at : at + 4] = (int.from_bytes(data[at : at + 4]) * milliseconds // 1000).to_bytes(4)
    assert fw.load_audio(data).samples.shape == (1, 16 * milliseconds)


def test_the_length_in_an_itunes_tag(tmp_path):
    tag = f"iTunSMPB= 00000000 00000400 00000000 {14_321:016X}"
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "sine=d=1:r=16000",
        "-metadata",
        tag,
        "-movflags",
        "use_metadata_tags",
        tmp_path / "a.m4a",
    )
    assert fw.load_audio(tmp_path / "a.m4a").samples.shape == (1, 14_321)


@pytest.mark.parametrize(("name", "channels"), [("vorbis.webm", 1), ("jittery-sound.mp4", 2)])
def test_no_silence_is_added(name, channels):
    theirs = heard_by_ffmpeg(case(name), channels=channels)
    np.testing.assert_allclose(fw.load_audio(case(name)).samples, theirs, atol=1e-6)


def test_every_link_of_a_chain(tmp_path):
    data = case("chained.ogg").read_bytes()
    (tmp_path / "second.ogg").write_bytes(data[data.rindex(b"OggS\0\2") :])
    audio = fw.load_audio(data)
    assert (audio.sample_rate, audio.duration) == (48_000, 4)
    theirs = heard_by_ffmpeg(tmp_path / "second.ogg", "-ar", 48_000, channels=1)
    np.testing.assert_allclose(audio.samples[:, 96_000:], theirs, atol=1e-5)
    assert "rate" in audio.report.repairs[-1]


@pytest.mark.parametrize("codec", [b"A_XXX", b"A_AC3"])
def test_the_default_track_is_one_that_decodes(tmp_path, codec):
    tones = ("-f", "lavfi", "-i", "sine=500:d=1", "-f", "lavfi", "-i", "sine=1000:d=1", "-map", 0, "-map", 1)
    ffmpeg(
        *tones,
        "-c:0",
        "aac",
        "-c:1",
        "flac",
        "-disposition:0",
        "default",
        "-disposition:1",
        0,
        tmp_path / "a.mka",
    )
    data = (tmp_path / "a.mka").read_bytes().replace(b"A_AAC", codec)
    audio = fw.load_audio(data)
    np.testing.assert_array_equal(
        audio.samples, heard_by_ffmpeg(tmp_path / "a.mka", "-map", "0:1", channels=1)
    )
    assert "stream 0 does not decode" in audio.report.fallback
    with pytest.raises(fw.InvalidMedia, match="decode"):
        fw.load_audio(data, stream=0)


def test_mixing_down_does_not_clip(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "aevalsrc='0.9*sin(2000*t)':c=5.1:d=1", tmp_path / "a.wav")
    assert fw.load_audio(tmp_path / "a.wav").samples.shape == (6, 44100)
    for channels in (1, 2):
        mixed = fw.load_audio(tmp_path / "a.wav", channels=channels, sample_rate=8000)
        assert mixed.samples.shape == (channels, 8000)
        assert np.abs(mixed.samples).max() == pytest.approx(0.9, abs=0.03)


def test_a_gap_in_the_sound_becomes_silence(tmp_path):
    gap = "aselect='not(between(t,0.5,1.5))'"
    ffmpeg(
        *FLASH, "-f", "lavfi", "-i", BEEP.format(2, 4), "-af", gap, "-c:a", "pcm_s16le", tmp_path / "a.mkv"
    )
    assert onset(fw.load_audio(tmp_path / "a.mkv")) == pytest.approx(2, abs=0.005)


def test_bad_requests(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=2", tmp_path / "a.wav")
    with pytest.raises(fw.InvalidRequest, match="ends before"):
        fw.load_audio(tmp_path / "a.wav", start=5)
    with pytest.raises(fw.InvalidRequest, match="sample_rate"):
        fw.load_audio(tmp_path / "a.wav", sample_rate=0)
    with pytest.raises(fw.LimitExceeded):
        fw.load_audio(tmp_path / "a.wav", limits=fw.Limits(max_output_bytes=1000))
    assert fw.load_audio(tmp_path / "a.wav", end=1e9).duration == 2


def test_the_beep_meets_the_flash_in_each_of_several_joined_streams(tmp_path):
    ffmpeg(*FLASH, "-f", "lavfi", "-i", BEEP.format(2, 3), tmp_path / "a.ts")
    joined = (tmp_path / "a.ts").read_bytes() * 3
    for start in (0, 4, 8):
        assert fw.load_video(joined, timestamps=[start + 2]).frames.mean() > 128
        assert onset(fw.load_audio(joined, start=start, end=start + 4)) == pytest.approx(2, abs=0.008)


def test_a_long_gap_in_a_transport_streams_sound_is_no_jump_of_the_clock(tmp_path):
    picture = ("-f", "lavfi", "-i", "color=black:64x64:r=25:d=15")
    sound = ("-f", "lavfi", "-i", BEEP.format(14, 15), "-af", "aselect='not(between(t,1,13))'")
    ffmpeg(*picture, *sound, tmp_path / "a.ts")
    assert onset(fw.load_audio(tmp_path / "a.ts")) == pytest.approx(14, abs=0.008)


@pytest.mark.parametrize(("rate", "count"), [(16_000, 100), (16_000, 1500), (16_000, 8000), (44_100, 22_000)])
def test_vorbis_that_fits_in_one_page(tmp_path, rate, count):
    signal = sound(count / rate, rate)[1:]
    ffmpeg("-i", write_wav(tmp_path / "a.wav", signal, rate), "-c", "libvorbis", "-q", 9, tmp_path / "a.ogg")
    np.testing.assert_allclose(fw.load_audio(tmp_path / "a.ogg", strict=True).samples, signal, atol=0.1)
    chained = fw.load_audio((tmp_path / "a.ogg").read_bytes() * 2, strict=True)
    np.testing.assert_allclose(chained.samples, np.tile(signal, 2), atol=0.1)
