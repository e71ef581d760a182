"""A span is that slice of the whole, and the whole is what was encoded."""

import itertools
import random
import zlib

import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from tests.support.clips import ffmpeg
from tests.support.needs import case, media
from tests.support.sounds import ENCODINGS, heard_by_ffmpeg, restamp, slice_of, sound, write_wav

FORMS = [{"sample_rate": 16_000, "channels": 1}, {"sample_rate": 48_000}, {"sample_rate": 11_127}]
NOISY = [name for name in ENCODINGS if name.startswith(("aac", "fragments", "ac3", "eac3", "wma"))]
# These say where the encoder's padding lies.
GAPLESS = ["aac.m4a", "constant.mp3", "variable.mp3", "mp3.mp4", "opus.ogg", "opus.webm", "opus.mp4"]
GAPLESS += ["vorbis.ogg", "flac.flac", "flac.mka", "alac.m4a", "pcm.wav", "pcm.mov"]


def spans(path, count=1, earliest=0.0, is_brief=False):
    """Seeded spans, each with its slice of the whole: in the file's own form, and in another."""
    chance = random.Random(zlib.crc32(path.name.encode()))
    for form in ({}, chance.choice(FORMS))[is_brief:]:
        whole = fw.load_audio(path, **form)
        for _ in range(count):
            start = chance.uniform(earliest, 0.95) * whole.duration
            end = (
                chance.uniform(start + 0.01, min(start + 1, whole.duration))
                if chance.random() < 0.7
                else None
            )
            yield fw.load_audio(path, start=start, end=end, **form), slice_of(whole, start, end)


@pytest.mark.parametrize("name", ENCODINGS)
def test_any_span_is_that_slice(sounds, name):
    for part, expected in spans(sounds / name, 2, is_brief=name in NOISY):
        np.testing.assert_array_equal(part.samples, expected)
        assert not part.report.notes()


@pytest.mark.parametrize(
    "name", ["aac.m4a", "aac.aac", "aac.ts", "ac3.ac3", "wma.wma", "mp2.mpg", "opus.ogg", "opus.webm"]
)
def test_far_into_a_file_only_noise_and_rounding_differ(sounds, name, far):
    for part, expected in spans(sounds / name, earliest=0.85):
        assert part.samples.shape == expected.shape
        if name in NOISY:
            assert np.std(part.samples - expected) < 0.02
            assert "noise" in part.report.fallback
        else:
            assert np.abs(part.samples - expected).max() < 1e-4


@pytest.mark.parametrize("name", ["vorbis.webm", "constant.mp3", "aac.m4a"])
def test_spans_join(sounds, name):
    marks = [0, 0.00001, 1 / 3, 4.00003, 6.54321, None]
    parts = [
        fw.load_audio(sounds / name, start=start, end=end, sample_rate=22_000).samples
        for start, end in itertools.pairwise(marks)
    ]
    np.testing.assert_array_equal(np.hstack(parts), fw.load_audio(sounds / name, sample_rate=22_000).samples)


def test_the_whole_is_ffmpegs(sounds, tmp_path):
    inputs = [word for name in ENCODINGS for word in ("-threads", 1, "-i", sounds / name)]
    outputs = [("-map", number, "-f", "f32le", tmp_path / name) for number, name in enumerate(ENCODINGS)]
    ffmpeg(*inputs, *(word for output in outputs for word in output))
    for name in ENCODINGS:
        ours, theirs = fw.load_audio(sounds / name).samples, np.fromfile(tmp_path / name, np.float32)
        theirs = theirs.reshape(-1, 2).T
        # Older versions of the command keep an MP4's padding.
        assert 0 <= theirs.shape[1] - ours.shape[1] < (1152 if name.endswith(("m4a", "mp4")) else 1), name
        assert np.abs(ours - theirs[:, : ours.shape[1]]).max() < 1e-4, name


@pytest.mark.parametrize("name", GAPLESS)
def test_no_padding_at_either_end(sounds, name):
    audio = fw.load_audio(sounds / name)
    tone = sound(8, audio.sample_rate)[1]
    assert audio.samples.shape == (2, len(tone))
    # A shift by one sample would add 0.013.
    assert np.std(audio.samples[1] / audio.samples[1].std() * tone.std() - tone) < 0.008


def test_packets_that_share_a_stamp_are_all_kept(sounds, tmp_path):
    path = restamp(
        sounds / "flac.mka", tmp_path / "a.mka", lambda number, _: number // 40 * 40 * 1024 / 44_100
    )
    np.testing.assert_array_equal(fw.load_audio(path).samples, fw.load_audio(sounds / "flac.mka").samples)


def test_resampling_is_ffmpegs(sounds):
    ours = fw.load_audio(sounds / "pcm.wav", sample_rate=16_000).samples
    np.testing.assert_allclose(ours, heard_by_ffmpeg(sounds / "pcm.wav", "-ar", 16_000), atol=1e-6)


STAMPS = {
    "jitter": lambda number, at: at + 0.009 * np.sin(number**2),
    "a stall": lambda number, at: at + (0.1 - 0.0125 * (number - 60)) * (60 <= number < 68),
    "drift": lambda _, at: at * 1.01,
    "a dropped packet": lambda number, at: None if number == 70 else at,
    "a pause": lambda number, at: at + 0.3337 * (number > 70),
}


@pytest.mark.parametrize(
    ("name", "stamps"),
    [
        *itertools.product(["mp3.mp4"], STAMPS),
        ("opus.webm", "jitter"),
        ("vorbis.webm", "drift"),
        ("vorbis.webm", "a pause"),
    ],
)
def test_uneven_stamps(sounds, tmp_path, name, stamps):
    path = restamp(sounds / name, tmp_path / name, STAMPS[stamps])
    for part, expected in spans(path, earliest=0.6, is_brief=True):
        np.testing.assert_array_equal(part.samples, expected)
    audio, even = fw.load_audio(path, strict=True), fw.load_audio(sounds / name)
    if stamps in ("jitter", "a stall"):
        np.testing.assert_array_equal(audio.samples[:, :340_000], even.samples[:, :340_000])
        assert not audio.report.notes()
    elif stamps == "a pause":
        assert audio.duration == pytest.approx(even.duration + 0.3337, abs=0.027)
        assert "gaps" in audio.report.repairs[0]
    elif stamps == "a dropped packet":
        np.testing.assert_array_equal(slice_of(audio, 5, 7), slice_of(even, 5, 7))


@pytest.mark.parametrize("name", ["jittery-sound.mp4", "vorbis.webm", "chained.ogg", "one-second.m4a"])
def test_spans_of_the_cases(name):
    for part, expected in spans(case(name), 4):
        np.testing.assert_array_equal(part.samples, expected)


@pytest.mark.parametrize("name", ["chrome57.webm", "bear-id3.mp3", "sample_edit_list.mp4"])
def test_spans_of_real_files(name):
    for part, expected in spans(media(name), is_brief=True):
        np.testing.assert_array_equal(part.samples, expected)


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("pcm.wav", 0),
        ("adpcm.wav", 0),
        ("constant.mp3", 0),
        ("ac3.ac3", 0),
        ("aac.m4a", 1024),
        ("aac.mka", 1024),
    ],
)
def test_a_late_span_reads_a_part_of_a_long_file(sounds, tmp_path, name, frame):
    ffmpeg("-stream_loop", 11, "-i", sounds / name, "-c", "copy", path := tmp_path / f"0{name}")
    if frame:
        # The copies overlap by their padding.
        path = restamp(path, tmp_path / name, lambda number, _: number * frame / 44_100)
    part = fw.load_audio(path, start=80, end=81)
    assert part.samples.std() > 0.05
    assert part.report.bytes_read < path.stat().st_size / 3


@pytest.mark.parametrize("suffix", ["flac", "oga"])
def test_a_late_span_is_found_by_halving(tmp_path, suffix):
    noise = np.random.default_rng(0).uniform(-1, 1, (1, 48_000 * 60))
    ffmpeg("-i", write_wav(tmp_path / "a.wav", noise, 48_000), "-c", "flac", path := tmp_path / f"a.{suffix}")
    part = fw.load_audio(path, start=50, end=51)
    np.testing.assert_allclose(part.samples, noise[:, 50 * 48_000 : 51 * 48_000], atol=1e-4)
    assert part.report.bytes_read < path.stat().st_size / 2


@pytest.mark.skipif(not pyav.HAS_INDEX_ENTRIES, reason="this PyAV does not show an MP4's index")
def test_an_mp4_that_jitters_is_counted_by_its_index(sounds, tmp_path):
    ffmpeg("-stream_loop", 7, "-i", sounds / "headerless.mp3", "-c", "copy", tmp_path / "a.mp3")
    path = restamp(tmp_path / "a.mp3", tmp_path / "a.mp4", STAMPS["jitter"])
    part = fw.load_audio(path, start=55, end=56)
    np.testing.assert_array_equal(part.samples, slice_of(fw.load_audio(path), 55, 56))
    assert part.report.bytes_read < path.stat().st_size / 2
