"""Holes and cuts are reported, and what follows a hole keeps its time."""

import struct

import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from tests.support.clips import ffmpeg
from tests.support.needs import case
from tests.support.sounds import slice_of

EXACT = ["constant.mp3", "mp3.wav", "opus.ogg", "opus.mp4", "vorbis.ogg"]
EXACT += ["vorbis.webm", "flac.flac", "alac.m4a", "mp2.mpg"]
# These go by their index.
EXACT += ["mp3.avi", "pcm.avi"] * pyav.HAS_INDEX_ENTRIES
NOISY = ["aac.m4a", "aac.ts", "aac.flv", "wma.wma", "eac3.eac3"]


def with_hole(path, filler):
    data = bytearray(path.read_bytes())
    at, size = len(data) // 3, len(data) // 25
    data[at : at + size] = np.random.default_rng(1).bytes(size) if filler == "noise" else bytes(size)
    return bytes(data)


@pytest.mark.parametrize(
    ("name", "filler"),
    [(name, "zeros") for name in EXACT + NOISY]
    + [(name, "noise") for name in ("constant.mp3", "ac3.ac3", "adpcm.wav")],
)
def test_a_hole(sounds, name, filler):
    data = with_hole(sounds / name, filler)
    audio, intact = fw.load_audio(data), fw.load_audio(sounds / name, start=6, end=7.5)
    assert audio.report.damage
    assert 1.5 < audio.report.damage[0].start < audio.report.damage[-1].end < 5.6
    assert np.std(slice_of(audio, 6, 7.5)[1] - intact.samples[1]) < (
        0.01 if name in (*NOISY, "ac3.ac3") else 1e-4
    )
    late = fw.load_audio(data, start=6.5, end=7, strict=True)
    np.testing.assert_array_equal(late.samples, slice_of(audio, 6.5, 7))
    with pytest.raises(fw.InvalidMedia, match="Damage"):
        fw.load_audio(data, start=2, end=3.5, strict=True)


@pytest.mark.parametrize("name", ["aac.aac", "variable.mp3"])
def test_with_no_times_and_a_variable_rate_a_hole_is_estimated(sounds, name):
    audio = fw.load_audio(with_hole(sounds / name, "zeros"))
    assert len(audio.report.damage) == 1
    assert audio.duration == pytest.approx(fw.load_audio(sounds / name).duration, abs=0.1)


@pytest.mark.parametrize(
    "name", ["pcm.wav", "flac.flac", "vorbis.ogg", "opus.webm", "aac.ts", "constant.mp3"]
)
def test_a_cut(sounds, name):
    data = (sounds / name).read_bytes()
    audio = fw.load_audio(data[: len(data) // 2 + 1])
    assert 2.5 < audio.duration < 4.5
    assert audio.report.damage[-1].start == pytest.approx(audio.duration, abs=0.1)


def test_the_tags_of_joined_mp3s_are_no_damage(sounds, tmp_path):
    ffmpeg("-i", sounds / "pcm.wav", "-t", 1, "-write_xing", 0, "-id3v2_version", 0, tmp_path / "a.mp3")
    frames, picture = (tmp_path / "a.mp3").read_bytes(), np.random.default_rng(0).bytes(1 << 16)
    tagged = b"ID3\4\0\0\0\4\0\0" + picture + frames + b"TAG".ljust(128, b"\0")
    audio = fw.load_audio(frames + tagged + tagged, strict=True)
    assert audio.duration == pytest.approx(3 * fw.load_audio(frames).duration, abs=0.06)


def test_sound_goes_on_after_a_hole_in_fragments():
    with pytest.raises(fw.InvalidMedia, match="Damage"):
        fw.load_audio(case("hole-in-fragments.mp4"), strict=True)
    audio = fw.load_audio(case("hole-in-fragments.mp4"))
    assert audio.duration == pytest.approx(fw.probe(case("hole-in-fragments.mp4")).duration, abs=0.1)
    assert audio.samples[:, -8000:-4000].std() > 0.01


@pytest.mark.parametrize("start", [0, 2])
def test_a_part_copied_out_of_a_flac_file_is_not_damaged(sounds, tmp_path, start):
    ffmpeg("-i", sounds / "flac.flac", "-ss", start, "-t", 1, "-c", "copy", tmp_path / "a.flac")
    data = (tmp_path / "a.flac").read_bytes()
    audio = fw.load_audio(data, strict=True)
    assert audio.duration == pytest.approx(1, abs=0.03)
    assert "header states more" in audio.report.fallback
    for cut in (data[:-1], data + b"\xff\xf8", data + bytes(500)):
        assert fw.load_audio(cut).report.damage


def test_the_byte_that_pads_a_wav_file_is_no_damage():
    form = struct.pack("<HHIIHHHH", 0x31, 1, 8000, 1625, 65, 0, 2, 320)
    chunks = b"WAVEfmt \x14\0\0\0" + form + b"data" + struct.pack("<I", 196) + bytes(196)
    audio = fw.load_audio(b"RIFF" + struct.pack("<I", len(chunks)) + chunks, strict=True)
    assert audio.samples.shape == (1, 3 * 320)
