"""Other recordings within a playlist, with and without the tag that declares them."""

import re

import pytest

import framewire as fw
from tests.support.clips import ffmpeg, painted_numbers
from tests.support.playlists import listing, package
from tests.support.sounds import heard_by_ffmpeg

TAG = "#EXT-X-DISCONTINUITY"
OTHER_IDS = ["-streamid", "0:481", "-streamid", "1:482"]


@pytest.fixture(scope="module")
def heard(movie):
    return heard_by_ffmpeg(movie)


def entries(playlist, first=0, stop=None):
    text = playlist.read_text()
    header = [f'#EXT-X-MAP:URI="{playlist.with_name(it)}"' for it in re.findall(r'URI="(.*)"', text)]
    return header + [str(playlist.with_name(it)) for it in re.findall(r"(?m)^[^#].*", text)[first:stop]]


def advert(movie, folder, kind, *options):
    """The film's first two seconds, as a recording of its own."""
    if kind == "fmp4":
        return entries(package(movie, folder, "-frames:v", 50, *options, kind=kind), 0, 1)
    ffmpeg("-i", movie, "-c", "copy", "-frames:v", 50, "-t", 2, *options, folder / "advert.ts")
    return [str(folder / "advert.ts")]


def written(folder, *lines):
    (folder / "all.m3u8").write_bytes(listing(*lines))
    return folder / "all.m3u8"


def assert_shows_and_sounds(playlist, start, second, heard, slack=45, **options):
    """From `start` on comes that `second` of the film."""
    clip = fw.load_video(playlist, start=start, end=start + 0.5, stride=1, audio=True, **options)
    assert painted_numbers(clip.frames[:1]) == [second * 25]
    piece, at = clip.audio.samples[0, 4000:6000], second * 44_100 + 4000
    # FFmpeg rounds the start of an MP4's tracks to a millisecond.
    assert min(abs(heard[0, it : it + 2000] - piece).max() for it in range(at - slack, at + slack + 1)) < 1e-3


@pytest.mark.parametrize("exact", [True, False])
def test_audio_follows_a_clock_that_restarts_untold(ts, heard, tmp_path, exact):
    playlist = written(tmp_path, *entries(ts, 0, 4), *entries(ts))
    for start in (18, 30):
        # As in one file, a step of under 40 ms passes for jitter.
        assert_shows_and_sounds(playlist, start, start - 8, heard, slack=1764, exact=exact)


@pytest.mark.parametrize(
    ("name", "options"), [("fmp4", []), ("ts", OTHER_IDS), ("ts", [*OTHER_IDS, "-output_ts_offset", -2])]
)
def test_audio_goes_on_after_an_advert_with_no_tag(request, movie, heard, tmp_path, name, options):
    lines = *advert(movie, tmp_path, name, *options), *entries(request.getfixturevalue(name))
    assert_shows_and_sounds(written(tmp_path, *lines), 12, 10, heard)


@pytest.mark.parametrize("name", ["ts", "fmp4"])
def test_a_silent_advert_at_the_start_is_silence(request, movie, heard, tmp_path, name):
    playlist = written(
        tmp_path, *advert(movie, tmp_path, name, "-an"), TAG, *entries(request.getfixturevalue(name), 0, 3)
    )
    for exact in (True, False):
        info = fw.probe(playlist, exact=exact)
        assert (info.has_audio, info.audio_sample_rate, info.audio_channels) == (True, 44_100, 2)
    silence = fw.load_audio(playlist, end=0.5).samples
    assert silence.shape == (2, 22_050) and not silence.any()
    assert_shows_and_sounds(playlist, 4, 2, heard)
    assert fw.load_audio(fw.cut(playlist, tmp_path / "cut.mp4", start=3, end=4).path).samples.any()


@pytest.mark.parametrize("before", [0, 2])
@pytest.mark.parametrize(
    "options",
    [["-map", "0:a", "-map", "0:v"], OTHER_IDS, ["-c:v", "mpeg2video"]],
    ids=["swap", "ids", "codec"],
)
def test_an_advert_with_other_streams_is_no_damage(ts, movie, heard, tmp_path, options, before):
    lines = (
        *entries(ts, 0, before),
        TAG,
        *advert(movie, tmp_path, "ts", *options),
        TAG,
        *entries(ts, before, 4),
    )
    playlist = written(tmp_path, *lines)
    assert_shows_and_sounds(playlist, 8, 6, heard, strict=True)
    assert fw.load_audio(playlist).duration == pytest.approx(10, abs=0.1)
    assert fw.probe(fw.cut(playlist, tmp_path / "cut.mp4", start=7, end=8).path).num_frames == 25
