import numpy as np
import pytest

import framewire as fw
from tests.cutting.judging import NOISE, RATE, described, played, time_in_noise, with_sound
from tests.support.clips import ffmpeg
from tests.support.needs import case
from tests.support.sounds import write_wav

both_ways = pytest.mark.parametrize("copy", [False, True])


@both_ways
def test_no_audio(talk, out, copy):
    for source, options in ((talk.with_name("mute.mp4"), {}), (talk, {"audio": False})):
        assert fw.cut(source, out, start=1, end=2, copy=copy, **options).report.notes() == []
        assert not fw.probe(out).has_audio


@pytest.fixture(scope="module")
def brief(talk):
    """Its sound plays from 1.5 s to 2.5 s."""
    return with_sound(talk.with_name("mute.mp4"), talk.with_name("brief.mp4"), 1, delay=1.5)


@both_ways
def test_audio_that_starts_late_and_ends_early(brief, out, copy):
    fw.cut(brief, out, start=1, end=3, copy=copy)
    theirs = played(out)
    assert time_in_noise(theirs.sound) - theirs.sound_at == pytest.approx(-0.5, abs=0.001)
    assert np.abs(theirs.sound[np.r_[: int(0.4 * RATE), int(1.6 * RATE) : 2 * RATE]]).max() < 0.001
    for start in (0, 3):
        fw.cut(brief, out, start=start, end=start + 1, copy=copy)
        silence = fw.load_audio(out)
        assert (silence.duration, np.abs(silence.samples).max()) == pytest.approx((1, 0), abs=0.001)


def test_a_copy_keeps_the_aac_packets(talk, out):
    cut = fw.cut(talk, out, start=1, end=3, copy=True)

    def packets(path):
        listing = ffmpeg("-i", path, "-vn", "-c", "copy", "-f", "framemd5", "-").decode().splitlines()
        return [line.split(",")[5] for line in listing if not line.startswith("#")]

    assert cut.report.notes() == []
    assert "".join(packets(out)) in "".join(packets(talk))
    assert float(described(out)[1]["duration"]) == pytest.approx(2, abs=0.001)


def test_audio_whose_stamps_jitter_is_where_a_read_puts_it(out):
    cut = fw.cut(case("jittery-sound.mp4"), out, start=0.4, end=0.8, copy=True)
    assert "audio was re-encoded" in cut.report.fallback
    whole, part = (fw.load_audio(it, channels=1, sample_rate=RATE) for it in (case("jittery-sound.mp4"), out))
    assert time_in_noise(part.samples[0], whole.samples[0]) == pytest.approx(cut.start, abs=0.001)


@both_ways
def test_a_track_of_which_nothing_can_be_read_is_left_out(talk, tmp_path, out, copy):
    ffmpeg("-i", talk, "-c", "copy", source := tmp_path / "a.mkv")
    unknown = source.read_bytes().replace(b"A_AAC", b"A_XYZ")
    cut = fw.cut(unknown, out, end=1, copy=copy)
    assert (cut.num_frames, fw.probe(out).has_audio, cut.report.fallback) == (25, False, None)
    assert cut.report.repairs[0].startswith("audio: it was left out")


@pytest.mark.parametrize(("channels", "kept"), [(6, 6), (3, 2), (8, 6)])
def test_many_channels(talk, tmp_path, out, channels, kept):
    samples = np.zeros((channels, RATE))
    samples[1] = NOISE[:RATE]
    wav = write_wav(tmp_path / "a.wav", samples, RATE)
    ffmpeg("-i", talk.with_name("mute.mp4"), "-i", wav, "-c", "copy", source := tmp_path / "a.mkv")
    cut = fw.cut(source, out, start=0.2, end=0.6)
    heard = fw.load_audio(out).samples
    assert (len(heard), heard.std(axis=1).argmax()) == (kept, 1)
    assert ("were mixed" in str(cut.report.repairs)) == (channels != kept)


@both_ways
def test_another_video_stream_has_its_own_clock_and_the_rest_is_reported(talk, tmp_path, out, copy):
    (words := tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    streams = ("-map", 0, "-map", "1:v", "-map", 2, "-c", "copy", "-c:s", "mov_text")
    ffmpeg("-i", talk, "-itsoffset", 0.6, "-i", talk, "-i", words, *streams, source := tmp_path / "a.mp4")
    cut = fw.cut(source, out, start=1, end=2, stream=2, copy=copy)
    theirs = played(out)
    assert theirs.numbers == list(range(25, 50))
    assert time_in_noise(theirs.sound) - theirs.sound_at == pytest.approx(1.6, abs=0.001)
    assert cut.report.repairs == ["left out streams 0 (video), 3 (subtitle)"]
