"""Complete playlists, against the ffmpeg program's own reading of them."""

import itertools
import pickle
import re
import shutil
from collections import Counter

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers
from tests.support.playlists import film, listing, package, package_apart, publish, seen_by_ffmpeg
from tests.support.sounds import heard_by_ffmpeg

RATE = 44_100
KINDS = ["mpegts", "fmp4"]
PARTIAL_READS = [
    {"num_frames": 4, "exact": False},
    {"num_frames": 4, "exact": False, "tolerance": 1},
    {"start": 13.3, "end": 14.5, "stride": 1, "exact": False},
    {"last": 3, "exact": False},
    {"first": 3},
    {"first": 3, "start": 5.0},
]


def segments_sent(server):
    return [it.target for it in server.seen if not it.target.endswith((".m3u8", "init.mp4"))]


def assert_true_frames(clip):
    assert painted_numbers(clip.frames) == clip.indices.tolist()
    assert clip.timestamps == pytest.approx(clip.indices / 25, abs=1e-6)


def lag(audio, reference, start):
    """By how many samples the audio from `start` seconds on is early, and the greatest difference then."""
    at, piece = round(start * RATE), audio[0, 8000:12_000]
    around = reference[0, at + 4000 : at + 16_000]
    energy = np.correlate(around.astype(float) ** 2, np.ones(4000))
    best = int((energy - 2 * np.correlate(around.astype(float), piece)).argmin())
    return best - 4000, np.abs(around[best : best + 4000] - piece).max()


@pytest.mark.parametrize(
    ("kind", "flags"),
    [*itertools.product(KINDS, ["independent_segments", "single_file"]), ("mpegts", "split_by_time")],
)
def test_frames_and_times_are_ffmpegs(server, movie, tmp_path, kind, flags):
    playlist = package(movie, tmp_path, "-hls_flags", flags, kind=kind, seconds=1.7)
    numbers, times = seen_by_ffmpeg(playlist)
    url = publish(server, playlist)
    clip = fw.load_video(url, stride=1)
    assert painted_numbers(clip.frames) == numbers == list(range(600))
    assert clip.timestamps == pytest.approx(times, abs=1e-6)
    assert clip.report.notes() == []
    assert clip.report.bytes_read == server.bytes_sent == sum(it.stat().st_size for it in tmp_path.iterdir())
    for options in PARTIAL_READS:
        assert_true_frames(part := fw.load_video(url, **options))
        assert part.report.notes() == []


@pytest.mark.parametrize("name", ["ts", "fmp4"])
def test_a_playlist_reads_as_its_segments_in_one_file(request, name):
    playlist = request.getfixturevalue(name)
    names = re.findall(r"[\w]+\.(?:ts|m4s|mp4)", playlist.read_text())
    whole = b"".join(playlist.with_name(it).read_bytes() for it in names)
    assert fw.probe(playlist) == fw.probe(whole)
    for options in ({"fps": 1}, {"first": 30, "start": 3.0}):
        ours, theirs = (fw.load_video(it, audio=True, **options) for it in (playlist, whole))
        assert np.array_equal(ours.frames, theirs.frames)
        assert np.array_equal(ours.timestamps, theirs.timestamps)
        assert np.array_equal(ours.audio.samples, theirs.audio.samples)


@pytest.mark.parametrize("options", PARTIAL_READS)
def test_a_part_fetches_only_its_segments_and_each_once(server, ts, options):
    fw.load_video(publish(server, ts), audio=options.get("num_frames") is None, **options)
    assert set(Counter(segments_sent(server)).values()) == {1}
    assert len(segments_sent(server)) <= 6


@pytest.fixture(scope="module")
def ten_minutes(tmp_path_factory):
    """One minute, ten times over."""
    folder = tmp_path_factory.mktemp("long")
    options = {"g": "20", "sc_threshold": "0", "preset": "veryfast", "crf": "12"}
    minute = numbered_clip(folder / "minute.mp4", 600, fps=10, options=options)
    ffmpeg("-stream_loop", 9, "-i", minute, "-c", "copy", folder / "long.mp4")
    return folder / "long.mp4"


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [2, 6, 10])
@pytest.mark.parametrize("kind", KINDS)
def test_eight_frames_of_ten_minutes_fetch_a_fifth_at_most(server, ten_minutes, tmp_path, kind, seconds):
    url = publish(server, package(ten_minutes, tmp_path, kind=kind, seconds=seconds))
    clip = fw.load_video(url, num_frames=8, exact=False)
    assert clip.timestamps == pytest.approx(np.linspace(0, 599.9, 8), abs=0.11)
    assert painted_numbers(clip.frames) == (np.rint(clip.timestamps * 10) % 600).tolist()
    assert server.bytes_sent <= 0.2 * sum(it.stat().st_size for it in tmp_path.iterdir())
    assert server.most_at_once <= 4


def test_every_call_takes_a_playlist(server, ts, tmp_path):
    url = publish(server, ts)
    assert (fw.probe(url).num_frames, fw.probe(url, exact=False).duration) == (600, 24)
    assert fw.plan(url, num_frames=3).indices.tolist() == fw.load(url, num_frames=3).indices.tolist()
    batches = list(fw.iter_video(url, start=1, end=3, batch_size=20, exact=False, audio=True))
    assert [it for batch in batches for it in painted_numbers(batch.frames)] == list(range(25, 75))
    assert sum(batch.audio.samples.shape[1] for batch in batches) == 2 * RATE
    assert [(shot.start, shot.end) for shot in fw.find_shots(url, end=2)] == [(0, 2)]
    assert len(fw.load_subtitles(url)) == 0
    cut = fw.load_video(fw.cut(url, tmp_path / "cut.mp4", start=4, end=5).path, stride=1, audio=True)
    assert painted_numbers(cut.frames) == list(range(100, 125)) and cut.audio.duration == pytest.approx(1)
    with pytest.raises(fw.InvalidMedia, match="it is video"):
        fw.load_image(url)


def test_an_open_video_fetches_as_it_goes_and_can_be_pickled(server, ts, monkeypatch):
    monkeypatch.chdir(ts.parent)
    with fw.open_video(publish(server, ts), exact=False) as remote, fw.open_video(ts.name) as local:
        assert painted_numbers(remote[[305, 306]]) == [305, 306]
        assert painted_numbers(remote.read(indices=[310], limits=fw.Limits()).frames) == [310]
        assert segments_sent(server).count("/a6.ts") == 1 and len(segments_sent(server)) <= 4
        monkeypatch.chdir("/")
        for video in (remote, local):
            with pickle.loads(pickle.dumps(video)) as copy:
                assert painted_numbers(copy[[599, 7]]) == [599, 7]


@pytest.mark.slow
def test_a_loader_reads_one_under_its_policy(server, ts):
    with fw.Loader(1, access=fw.Access.untrusted(allow_hosts=[server.host])) as loader:
        assert_true_frames(loader.load_video(publish(server, ts), num_frames=4, exact=False))
        with pytest.raises(fw.AccessDenied):
            loader.load_video(ts)


def with_packed_audio(movie, folder):
    """As Apple's tools write it: ADTS segments, each behind an ID3 tag with its time."""
    master = package_apart(movie, folder)
    for segment in folder.glob("s1*.ts"):
        packets = ffmpeg("-copyts", "-i", segment, "-c", "copy", "-f", "framecrc", "-").decode()
        ticks = int(re.search(r"(?m)^0, *(\d+)", packets)[1])
        frame = b"com.apple.streaming.transportStreamTimestamp\0" + ticks.to_bytes(8)
        tag = (
            b"ID3\4\0\0" + (10 + len(frame)).to_bytes(4) + b"PRIV" + len(frame).to_bytes(4) + b"\0\0" + frame
        )
        segment.with_suffix(".aac").write_bytes(tag + ffmpeg("-i", segment, "-c", "copy", "-f", "adts", "-"))
    (folder / "s1.m3u8").write_text((folder / "s1.m3u8").read_text().replace(".ts", ".aac"))
    return master


@pytest.mark.parametrize("kind", [*KINDS, pytest.param("packed", marks=pytest.mark.slow)])
def test_separate_audio_is_in_step_with_the_frames(server, movie, tmp_path, kind):
    master = with_packed_audio(movie, tmp_path) if kind == "packed" else package_apart(movie, tmp_path, kind)
    url, heard = publish(server, master), heard_by_ffmpeg(movie)
    info = fw.probe(url, exact=False)
    assert (info.has_audio, info.audio_sample_rate, info.audio_channels) == (True, RATE, 2)
    span = {"start": 15.3, "end": 16.3}
    for audio in (fw.load_audio(url, **span), fw.load_video(url, audio=True, exact=False, **span).audio):
        early, difference = lag(audio.samples, heard, 15.3)
        # FFmpeg rounds the start of an MP4's tracks to a millisecond.
        assert abs(early) <= (45 if kind == "fmp4" else 0) and difference < 1e-4
        assert audio.samples.shape == (2, RATE) and not audio.report.damage
    assert fw.load_audio(f"{server.base}/s1.m3u8", end=1).duration == 1
    assert not any(it.startswith("/s110") for it in segments_sent(server))
    cut = fw.cut(url, tmp_path / "cut.mp4", start=2, end=3)
    assert abs(lag(fw.load_audio(cut.path).samples, heard, 2)[0]) <= 45
    assert fw.load(f"{server.base}/s1.m3u8").duration == pytest.approx(24, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fmp4", "packed"])
def test_separate_audio_is_in_step_while_the_playlist_grows(movie, tmp_path, kind):
    master = with_packed_audio(movie, tmp_path) if kind == "packed" else package_apart(movie, tmp_path, kind)
    texts = {path: path.read_text() for path in tmp_path.glob("s?.m3u8")}
    for path, text in texts.items():
        path.write_text("#EXTINF".join(text.split("#EXTINF")[:2]))
    with fw.watch(master, audio=True, fps=1, end=8, drop=False) as watch:
        clips = [next(watch)]
        for path, text in texts.items():
            (draft := tmp_path / "draft").write_text(text)
            draft.replace(path)
        clips += watch
    assert [painted_numbers(clip.frames) for clip in clips] == [[25 * at] for at in range(8)]
    samples = np.concatenate([clip.audio.samples for clip in clips], axis=1)
    early, difference = lag(samples[:, 6 * RATE :], heard_by_ffmpeg(movie), 6)
    assert abs(early) <= 45 and difference < 1e-4


def with_advert(main, advert):
    """The advert's first four seconds, put in after six."""
    lines = [
        [it for it in path.read_text().splitlines() if it[0] != "#" or "MAP" in it] for path in (main, advert)
    ]
    (header, own), (other, theirs) = ((it[: "MAP" in it[0]], it["MAP" in it[0] :]) for it in lines)
    inserted = [it.replace('="', '="ad/') for it in other] + [f"ad/{it}" for it in theirs[:2]]
    tag = "#EXT-X-DISCONTINUITY"
    main.write_bytes(listing(*header, *own[:3], tag, *inserted, tag, *header, *own[3:]))


@pytest.fixture(scope="module")
def advert(tmp_path_factory):
    return film(tmp_path_factory.mktemp("advert"), 6, size=(144, 96))


@pytest.mark.slow
@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_an_advert_with_its_own_clock_and_size_takes_its_place(movie, advert, tmp_path, kind, is_apart):
    make = (lambda *it: package_apart(*it, kind)) if is_apart else (lambda *it: package(*it, kind=kind))
    playlist = make(movie, tmp_path)
    make(advert, tmp_path / "ad")
    for name in ("s0.m3u8", "s1.m3u8") if is_apart else ("a.m3u8",):
        with_advert(tmp_path / name, tmp_path / "ad" / name)
    numbers = [*range(150), *range(100), *range(150, 600)]
    clip = fw.load_video(playlist, stride=1, audio=True)
    assert painted_numbers(clip.frames) == numbers and not clip.report.damage
    assert clip.timestamps == pytest.approx(np.arange(700) / 25, abs=1e-6)
    for at, source, start in ((2, movie, 2), (7, advert, 1), (20, movie, 16)):
        assert abs(lag(clip.audio.samples[:, at * RATE :], heard_by_ffmpeg(source), start)[0]) <= 45
    for options in ({"num_frames": 7, "exact": False}, {"first": 2, "start": 10.4, "audio": True}):
        part = fw.load_video(playlist, **options)
        assert painted_numbers(part.frames) == [numbers[it] for it in part.indices]
        assert part.timestamps == pytest.approx(part.indices / 25, abs=1e-6)
    assert part.timestamps[0] == pytest.approx(10.4)


@pytest.mark.parametrize("length", ["2.4", "1.6", "2.000"])
def test_rounded_lengths_change_no_time(server, ts, movie, length):
    url = publish(server, ts)
    server.serve("/a.m3u8", re.sub(rb"EXTINF:[\d.]+", b"EXTINF:" + length.encode(), ts.read_bytes()))
    clip = fw.load_video(url, start=19, end=20, stride=1, exact=False, audio=True)
    assert painted_numbers(clip.frames) == list(range(475, 500)) and clip.info.duration == 24
    assert clip.report.notes() == [] and lag(clip.audio.samples, heard_by_ffmpeg(movie), 19)[0] == 0
    assert "/a3.ts" not in segments_sent(server)


def test_a_clock_that_wraps_runs_on(movie, tmp_path):
    playlist = package(movie, tmp_path, "-output_ts_offset", 2**33 / 90_000 - 8)
    clip = fw.load_video(playlist, start=15, end=16, exact=False, audio=True)
    assert_true_frames(clip)
    assert clip.report.notes() == [] and lag(clip.audio.samples, heard_by_ffmpeg(movie), 15)[0] == 0


def test_a_jump_that_the_playlist_does_not_declare_is_scanned_and_reported(server, ts):
    publish(server, ts)
    url = server.serve("/twice.m3u8", listing(*(f"a{it}.ts" for it in [*range(4), *range(4)])))
    clip = fw.load_video(url, timestamps=[1, 9], exact=False)
    assert painted_numbers(clip.frames) == [25, 25] and "scanned" in clip.report.fallback


def test_segments_that_are_cut_within_frames_are_read_as_one_file(server, ts):
    whole = b"".join(ts.with_name(f"a{it}.ts").read_bytes() for it in range(12))
    step = len(whole) // 188 // 12 * 188 + 188
    names = [server.serve(f"/{at}.ts", whole[at : at + step]) for at in range(0, len(whole), step)]
    clip = fw.load_video(server.serve("/a.m3u8", listing(*names)), fps=2, exact=False)
    assert np.array_equal(clip.frames, fw.load_video(whole, fps=2).frames)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (None, "answered 404"),
        (b"", "is empty"),
        (b"<html>Sorry</html>", "an HTML page"),
        ("gap", "10 to 12 s"),
    ],
)
def test_a_missing_segment_is_an_error_only_where_it_is_needed(server, ts, content, error):
    url = publish(server, ts)
    del server.resources["/a5.ts"]
    if content == "gap":
        server.serve("/a.m3u8", ts.read_bytes().replace(b"a5.ts", b"#EXT-X-GAP\na5.ts"))
    elif content is not None:
        server.serve("/a5.ts", content)
    for options in ({}, {"timestamps": [11], "exact": False}):
        with pytest.raises((fw.SourceUnavailable, fw.InvalidMedia), match=error):
            fw.load_video(url, **options)
    assert painted_numbers(fw.load_video(url, timestamps=[15], exact=False).frames) == [375]


def test_a_gap_beside_a_discontinuity_gets_advice_that_works(server, ts):
    publish(server, ts)
    lines = ["a0.ts", "a1.ts", "#EXT-X-GAP", "a2.ts", "#EXT-X-DISCONTINUITY", "a3.ts"]
    url = server.serve("/gap.m3u8", listing(*lines))
    with pytest.raises(fw.SourceUnavailable, match=r"With first=, the frames before it can be read\.$"):
        fw.load_video(url, end=1, exact=False)
    assert_true_frames(fw.load_video(url, first=2))


def test_of_a_single_file_only_the_ranges_count_against_the_limit(server, movie, tmp_path):
    playlist = package(movie, tmp_path, "-hls_flags", "single_file")
    limits = fw.Limits(max_source_bytes=playlist.with_name("a.ts").stat().st_size // 2)
    part = {"num_frames": 2, "exact": False, "limits": limits, "cache": fw.Cache()}
    for source in (playlist, publish(server, playlist)):
        assert_true_frames(fw.load_video(source, **part))
        with pytest.raises(fw.LimitExceeded):
            fw.load_video(source, limits=limits)
    with pytest.raises(fw.LimitExceeded):
        fw.load_video(publish(server, playlist, "/whole", ranges=False), **part)


def test_a_broken_download_is_tried_again(server, ts):
    url = publish(server, ts)
    server.resources["/a2.ts"].faults, server.resources["/a4.ts"].faults = ["cut"], [503]
    assert painted_numbers(fw.load_video(url, stride=1).frames) == list(range(600))


def test_a_server_that_ignores_ranges_sends_a_single_file_once(server, movie, tmp_path):
    url = publish(server, package(movie, tmp_path, "-hls_flags", "single_file"), ranges=False)
    assert_true_frames(fw.load_video(url))
    assert segments_sent(server) == ["/a.ts"]


@pytest.mark.parametrize("cache", [None, fw.Cache()])
def test_entries_count_from_where_a_redirect_led(server, other_server, ts, cache):
    url = server.serve("/watch", redirect=publish(other_server, ts, "/some/where"))
    for _ in range(2):
        assert_true_frames(fw.load_video(url, first=2, cache=cache))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_playlist_as_an_editor_saves_it(ts, tmp_path, encoding):
    shutil.copy(ts.with_name("a0.ts"), tmp_path / "é 0.ts")
    shutil.copy(ts.with_name("a1.ts"), tmp_path / "a 1.ts")
    text = listing("#EXT-X-PROGRAM-DATE-TIME:today", "é 0.ts ", "# A note", "a%201.ts?token=1").decode()
    (tmp_path / "list.M3U8").write_bytes(f"\n{text}".replace("\n", "\r\n").encode(encoding))
    assert painted_numbers(fw.load_video(tmp_path / "list.M3U8", stride=1).frames) == list(range(100))


def test_a_cache_spares_the_segments_until_they_change(server, ts):
    publish(server, ts)
    url, cache = server.serve("/two.m3u8", listing("a0.ts", "a1.ts")), fw.Cache()
    assert painted_numbers(fw.load_video(url, last=1, cache=cache).frames) == [99]
    assert fw.load_video(url, last=1, cache=cache).report.bytes_read == 0
    for number in (0, 1):
        server.serve(f"/a{number}.ts", ts.with_name(f"a{number + 4}.ts").read_bytes())
    assert painted_numbers(fw.load_video(url, last=1, cache=cache).frames) == [299]
