"""What `cut` takes, refuses, reports, fetches and leaves behind."""

import errno
import io
import itertools
import subprocess
import sys
import time

import av
import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from framewire._core.cancellation import Cancellation
from tests.cutting.judging import RATE, played, with_sound
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers, remux
from tests.support.disk import disk_with_room_for
from tests.support.http import FileServer
from tests.support.needs import case

both_ways = pytest.mark.parametrize("copy", [False, True])


def numbers_in(source, **options):
    return painted_numbers(fw.load_video(source, stride=1, **options).frames)


@pytest.fixture
def old(tmp_path):
    """A file that a failed cut must leave as it is, with nothing beside it."""
    (path := tmp_path / "kept" / "old.mp4").parent.mkdir()
    path.write_bytes(b"old")
    yield path
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


@both_ways
def test_every_kind_of_source(talk, out, copy):
    data = talk.read_bytes()
    pipe = type("Pipe", (), {"read": io.BytesIO(data).read})()
    with FileServer() as server, talk.open("rb") as file:
        urls = server.serve("/a", data), server.serve("/b", data, ranges=False), fw.to_data_url(data)
        for source in (talk, str(talk), talk.as_uri(), data, np.frombuffer(data, "u1"), file, pipe, *urls):
            cut = fw.cut(source, out, start=1.1, end=1.3, copy=copy)
            assert (cut.path, cut.start, cut.end, cut.num_frames, cut.copied) == (out, 1.12, 1.32, 5, copy)
            assert numbers_in(out) == [28, 29, 30, 31, 32]


@both_ways
@pytest.mark.parametrize(
    ("span", "numbers"),
    [({}, range(100)), ({"start": 3.9, "end": 99}, [98, 99]), ({"end": 0.01}, [0]), ({"start": 3.96}, [99])],
)
def test_the_ends_of_the_video(talk, out, copy, span, numbers):
    fw.cut(talk, out, copy=copy, **span)
    assert numbers_in(out) == list(numbers)
    assert (fw.probe(out).duration, fw.load_audio(out).duration) == pytest.approx([len(numbers) / 25] * 2)


@both_ways
def test_a_frame_that_stays_for_a_minute_is_held_only_for_the_span(variable, out, copy):
    for start, end, numbers, begins in ((20, 22, [35], 20), (7.5, 22, [34, 35], 7.8)):
        cut = fw.cut(variable, out, start=start, end=end, copy=copy)
        assert numbers_in(out) == numbers == played(out, sound=False).numbers
        assert (cut.start, cut.end, fw.probe(out).duration) == pytest.approx((begins, end, end - begins))
        assert "would stay until 65.000 s" in str(cut.report.repairs)


@pytest.mark.parametrize("name", ["b.mp4", "b.webm"])
def test_frames_that_share_a_time_are_all_kept(tmp_path, name):
    def tie(packets):
        packets[4].pts = packets[4].dts = packets[3].pts
        return packets

    source = remux(numbered_clip(tmp_path / "a.webm", 8, codec="libvpx-vp9"), tmp_path / "tied.webm", tie)
    cut = fw.cut(source, tmp_path / name, copy="auto")
    old, new = (fw.load_video(it, stride=1) for it in (source, cut.path))
    assert painted_numbers(new.frames) == list(range(8))
    assert new.timestamps == pytest.approx(old.timestamps, abs=2e-5)


@both_ways
def test_a_cut_of_a_copied_cut_shows_nothing_that_the_first_one_hid(talk, tmp_path, out, copy):
    first = fw.cut(talk, tmp_path / "first.mp4", start=1.2, end=2.45, copy=True)
    assert first.report.notes() == [
        "the file also holds 6 frames from outside the span, which its edit list hides"
    ]
    fw.cut(first.path, out, copy=copy)
    assert played(out).numbers == numbers_in(out) == list(range(30, 62))


@pytest.mark.parametrize("name", ["joined-hevc.mp4", "parameters-updated-once.mp4"])
def test_a_copy_brings_the_parameter_sets_that_its_keyframe_inherits(out, name):
    wanted = fw.load_video(case(name), indices=range(45, 50))
    fw.cut(case(name), out, start=wanted.timestamps[0], end=wanted.timestamps[-1] + 0.001, copy=True)
    assert np.array_equal(fw.load_video(out, stride=1).frames, wanted.frames)
    assert np.abs(played(out, sound=False).frames.astype(int) - wanted.frames).mean() < 2


def test_a_span_that_cannot_be_copied_is_refused_or_encoded(talk, tmp_path, old):
    with pytest.raises(fw.InvalidRequest, match=r"start=1 or start=2, with end=3\. Or write a \.mp4"):
        fw.cut(talk, old.with_suffix(".mkv"), start=1.5, end=3, copy=True)
    with pytest.raises(fw.InvalidRequest, match="h264 is not copied to a webm"):
        fw.cut(talk, old.with_suffix(".webm"), copy=True)
    with pytest.raises(fw.InvalidRequest, match="hevc was asked for"):
        fw.cut(talk, old, copy=True, codec="hevc")
    cut = fw.cut(talk, tmp_path / "a.mkv", start=1.5, end=3, copy="auto")
    assert (cut.copied, numbers_in(cut.path)) == (False, list(range(38, 75)))
    assert cut.report.fallback.startswith("re-encoded, because the span needs frames from outside it")


def test_av1_is_copied_only_where_nothing_has_to_be_hidden(tmp_path, out):
    source = numbered_clip(tmp_path / "a.mp4", 20, fps=10, codec="libsvtav1", options={"g": "10"})
    with pytest.raises(fw.InvalidRequest, match=r"start=0 or start=1, with end=1\.5"):
        fw.cut(source, out, start=0.5, end=1.5, copy=True)
    fw.cut(source, out, start=1, end=1.5, copy=True)
    assert played(out, sound=False).numbers == [10, 11, 12, 13, 14]


@pytest.mark.parametrize("packet", [25, 40])
def test_damage_leaves_the_frames_that_a_read_gives_and_all_of_the_sound(talk, out, old, packet):
    data = bytearray(talk.read_bytes())
    with av.open(str(talk)) as file:
        hit = next(itertools.islice(file.demux(video=0), packet, None))
        data[hit.pos + 4 : hit.pos + hit.size] = b"\xff" * (hit.size - 4)
    wanted = fw.load_video(data, start=1.2, end=3, stride=1)
    cut = fw.cut(data, out, start=1.2, end=3)
    got = fw.load_video(out, stride=1, audio=True)
    assert painted_numbers(got.frames) == wanted.indices.tolist()
    assert len(got) == cut.num_frames < 45
    assert got.timestamps == pytest.approx(wanted.timestamps - cut.start)
    assert (cut.report.damage, cut.end) == (wanted.report.damage, 3)
    assert got.audio.duration == pytest.approx(3 - cut.start, abs=0.001)
    for copy in (False, True):
        with pytest.raises(fw.InvalidMedia, match="Damage"):
            fw.cut(data, old, start=1.2, end=3, copy=copy, strict=True)


@pytest.mark.parametrize(
    ("options", "error", "advice"),
    [
        ({"start": 2, "end": 1}, fw.InvalidRequest, "must come after"),
        ({"start": 9}, fw.InvalidRequest, "video ends at 4"),
        ({"copy": "yes"}, fw.InvalidRequest, "False, True, 'auto'"),
        ({"copy": True, "quality": 50}, fw.InvalidRequest, "encodes nothing"),
        ({"strat": 1}, fw.InvalidRequest, "start"),
        ({"format": "webm"}, fw.InvalidRequest, "contradicts"),
        ({"stream": 1}, fw.InvalidRequest, "not video"),
        ({"codec_options": {"nonsense": 1}}, fw.InvalidRequest, "no option"),
        ({"access": fw.Access.untrusted()}, fw.AccessDenied, ""),
        ({"limits": fw.Limits(max_output_frames=99)}, fw.LimitExceeded, "100 frames"),
        ({"limits": fw.Limits(max_output_bytes=9000)}, fw.LimitExceeded, "max_output_bytes"),
        ({"limits": fw.Limits(max_output_bytes=9000), "copy": True}, fw.LimitExceeded, "max_output_bytes"),
    ],
)
def test_bad_requests(talk, old, options, error, advice):
    with pytest.raises(error, match=advice or None):
        fw.cut(talk, old, **options)


def test_what_is_no_video_or_no_video_format(talk, old):
    for source in (b"not a video", talk.with_suffix(".wav")):
        with pytest.raises(fw.InvalidMedia):
            fw.cut(source, old)
    with pytest.raises(fw.InvalidRequest, match="save_video"):
        fw.cut(talk, old.parent / "new" / "a.gif")


def test_the_source_is_never_the_destination(old, tmp_path):
    (link := tmp_path / "link.mp4").symlink_to(old)
    with old.open("rb") as file:
        for source in (old, str(old), old.as_uri(), link, file, [old]):
            with pytest.raises(fw.InvalidRequest, match="source itself"):
                fw.cut(source, old)


@both_ways
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_full_disk_wherever_it_strikes(talk, tmp_path, old, copy, suffix):
    size = fw.cut(talk, tmp_path / f"a{suffix}", end=1, copy=copy).path.stat().st_size
    for room in (0, size // 2, size - 1):
        with pytest.raises(fw.WriteFailed, match="old") as caught, disk_with_room_for(room):
            fw.cut(talk, old.with_suffix(suffix), end=1, copy=copy)
        assert caught.value.errno == errno.EFBIG


@both_ways
def test_an_interruption_or_a_cancellation(talk, old, copy):
    for error in (KeyboardInterrupt(), OSError("the caller's own")):

        def interrupt(done, total, error=error):
            if done == 50:
                raise error

        with pytest.raises(type(error)) as caught:
            fw.cut(talk, old, copy=copy, progress=interrupt)
        assert caught.value is error
    cancellation = Cancellation()
    with cancellation.in_force(), pytest.raises(fw.DeadlineExceeded, match="stopped"):
        fw.cut(talk, old, copy=copy, progress=lambda *_: cancellation.cancel())


@both_ways
def test_the_default_deadline_is_for_each_frame_and_a_given_one_for_all(talk, out, old, copy, monkeypatch):
    counts, now = [], time.monotonic
    monkeypatch.setattr(
        "framewire.limits.time", type("Clock", (), {"monotonic": lambda: now() + 600 * len(counts)})
    )
    fw.cut(talk, out, end=1, copy=copy, progress=lambda *count: counts.append(count))
    assert counts == [(done, 25) for done in range(1, 26)]
    with pytest.raises(fw.DeadlineExceeded):
        fw.cut(talk, old, end=1, copy=copy, progress=lambda *count: counts.append(count), limits=fw.Limits())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_does_not_grow_with_the_span(tmp_path):
    sources = ("-f", "lavfi", "-i", "color=s=320x240:r=5:d=2", "-f", "lavfi", "-i", "anullsrc=r=48000:d=2")
    ffmpeg(*sources, "-c:a", "flac", tmp_path / "part.mkv")
    ffmpeg("-stream_loop", 89, "-i", tmp_path / "part.mkv", "-c", "copy", tmp_path / "a.mkv")
    script = """
import re, framewire as fw
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
options = dict(threads=1, codec_options={"preset": "ultrafast"})
fw.cut("a.mkv", "b.mp4", end=10, **options)
before = peak()
assert fw.cut("a.mkv", "b.mp4", **options).num_frames == 900
print(peak() - before)
"""
    # The frames would take 100 MB, and the samples 69.
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) < 15_000


@pytest.mark.slow
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_copy_from_a_long_remote_mp4_fetches_little_more_than_its_span(tmp_path, out, is_joined):
    """Where the file was joined from parts, its audio is unevenly timed, and is decoded."""
    if is_joined and not pyav.CAN_SKIP_STREAMS:
        pytest.skip("this PyAV reads uneven audio from the start")
    noise = np.random.default_rng(0).integers(0, 256, (20, 96, 128, 3), np.uint8)
    part = with_sound(fw.save_video(noise, tmp_path / "a.mp4", fps=10, quality=100), tmp_path / "b.mp4", 2)
    long = tmp_path / "long.mp4"
    (sound := tmp_path / "a.aac").write_bytes(
        ffmpeg("-i", part, "-vn", "-c", "copy", "-f", "adts", "-") * 300
    )
    inputs = ("-stream_loop", 299, "-i", part, "-i", sound, "-map", "0:v", "-map", 1)
    ffmpeg(*inputs[: 4 if is_joined else None], "-c", "copy", long)
    with av.open(str(long)) as file:
        own = sum(it.size for it in file.demux() if it.size and 301 <= it.pts * it.time_base < 331)
    with FileServer() as server:
        cut = fw.cut(
            server.serve("/a.mp4", long.read_bytes(), etag='"1"'), out, start=301, end=331, copy=True
        )
        fetched = server.bytes_sent
    assert cut.copied
    assert cut.report.bytes_read <= fetched < (2 if is_joined else 1.3) * own < long.stat().st_size / 10
    got, wanted = (
        fw.load_video(*it, stride=1, audio=True, **span)
        for *it, span in ((out, {}), (long, {"start": cut.start, "end": cut.end}))
    )
    assert np.array_equal(got.frames, wanted.frames)
    assert abs(got.audio.samples.size - wanted.audio.samples.size) < RATE / 1000


@pytest.mark.parametrize("place", ["s3://bucket/part.mp4", "-"])
def test_a_destination_that_is_no_file_is_refused(clip, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fw.InvalidRequest, match="local file"):
        fw.cut(clip, place)
    assert not list(tmp_path.iterdir())
