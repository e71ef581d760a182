"""Each kind of live source, with its breaks and its policy."""

import io
import os
import threading
import traceback
import urllib.request

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, paint
from tests.support.http import FileServer
from tests.support.live import CUT, StreamServer, free_port, gaps_in, joined, piped


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "a.ts"
    return numbered_clip(path, 30, options={"g": "10", "bf": "0"}).read_bytes()


def watched(source, **options):
    return list(fw.watch(source, drop=False, **options))


def test_a_named_pipe(data, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Timer(0.1, path.write_bytes, [data]).start()
    assert joined(watched(path))[0] == list(range(30))
    with pytest.raises(fw.AccessDenied):
        watched(path, access=fw.Access.untrusted())


def test_an_object_that_can_only_read_and_gives_what_it_has(data):
    class Messages:
        left = iter([data[:5000], data[5000:]])

        def read(self, size):
            return next(self.left, b"") if size else b""

    assert joined(watched(Messages()))[0] == list(range(30))


def test_a_response_of_urllib(data):
    with StreamServer([data]) as server, urllib.request.urlopen(server.url) as response:
        assert joined(watched(response))[0] == list(range(30))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "before its first byte"),
        (b"<!doctype html><html>Log in</html>", "an HTML page"),
        (bytes(range(256)) * 50, "does not start as a video"),
        (b"\0\0\0\x10ftypisom\0\0\0\0" + b"\0\0\1\0mdat" + bytes(248), "frag_keyframe"),
    ],
)
def test_what_is_no_stream_is_named(content, words):
    with piped(content) as pipe, pytest.raises(fw.InvalidMedia, match=words):
        watched(pipe)


def test_other_sources_that_cannot_be_watched(tmp_path):
    with pytest.raises(fw.InvalidRequest, match="Pipe it in"):
        fw.watch("rtmp://127.0.0.1/live")
    with pytest.raises(fw.InvalidRequest, match="text mode"):
        watched(io.StringIO("text"))
    with pytest.raises(FileNotFoundError):
        watched(tmp_path / "absent.ts")


def test_an_http_stream_ends_when_it_says_so_and_gets_the_headers(data):
    with StreamServer([data]) as server:
        clips = watched(server.url, headers={"Authorization": "Bearer key"})
    assert joined(clips)[0] == list(range(30))
    assert [it["Authorization"] for it in server.requests] == ["Bearer key"]
    assert sum(clip.report.bytes_read for clip in clips) == len(data)


@pytest.mark.parametrize("fault", [CUT, threading.Event()], ids=["cut", "silent"])
def test_after_a_break_frames_resume_and_the_gap_is_reported(data, fault, caplog):
    with StreamServer([data, fault], 503, [b"<html>Starting</html>"], [data]) as server:
        clips = watched(server.url, timeout=3)
    numbers, times, indices = joined(clips)
    assert numbers == [*range(28), *range(30)]
    assert indices == list(range(58))
    (gap,) = gaps_in(clips)
    assert clips[28].report.damage == [gap]
    assert (gap.start, gap.end) == pytest.approx((28 / 30, times[28]), abs=1e-4)
    # Three pauses, each longer than the last.
    assert gap.end - gap.start > 0.4
    assert times[28:] - times[28] == pytest.approx(np.arange(30) / 30, abs=1e-4)
    assert caplog.text.count("Connecting again.") == 1


def test_a_source_that_stays_away_meets_the_deadline_with_its_reason(data):
    with StreamServer([data, CUT]) as server, pytest.raises(fw.DeadlineExceeded, match="404 Not Found"):
        watched(server.url, timeout=0.7)
    assert 2 <= len(server.requests) <= 6


def test_without_reconnect_a_break_is_an_error_after_the_frames(data):
    with (
        StreamServer([data, CUT], [data]) as server,
        fw.watch(server.url, reconnect=False, batch_size=99) as clips,
    ):
        assert len(next(clips)) == 28
        with pytest.raises(fw.SourceUnavailable):
            next(clips)
    assert len(server.requests) == 1


def test_a_first_connection_that_fails_is_not_tried_again():
    with StreamServer(401) as server, pytest.raises(fw.SourceUnavailable, match="credentials"):
        watched(server.url)
    assert len(server.requests) == 1


def jpeg(number):
    return fw.encode_image(paint(number), format="jpeg")


@pytest.mark.parametrize(
    "form",
    [
        b"--a\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n",
        b"--a\nContent-type: image/jpg\n\n%b",
        b"--aContent-Type: image/jpeg\r\n\r\n%b",
        b"Content-Type: image/jpeg\r\n\r\n%b\0\0\r\n--a\r\n",
        b"%b",
    ],
)
def test_a_jpeg_comes_as_soon_as_it_is_whole_however_it_is_framed(form):
    thumbnail = b"\xff\xe1" + (2 + len(jpeg(9))).to_bytes(2) + jpeg(9)
    pictures = [jpeg(0), b"\xff\xd8" + thumbnail + jpeg(1)[2:], jpeg(2)[:-300], jpeg(3)]
    data = b"".join(form % it for it in pictures)

    class Trickle:
        left, hold = io.BytesIO(data), threading.Event()

        def read(self, size):
            return self.left.read(min(size, 7)) or (size and self.hold.wait(10) and b"") or b""

    with fw.watch(Trickle(), drop=False, timeout=5) as clips:
        taken = [next(clips) for _ in range(3)]
        Trickle.hold.set()
    assert joined(taken)[0] == [0, 1, 3]
    assert [gap.reason for gap in gaps_in(taken)] == ["the stream is damaged"]


def test_multipart_jpeg_is_timed_by_arrival_and_a_closed_connection_is_a_break():
    parts = [b"--a\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n" % jpeg(number) for number in range(7)]
    scripts = [*parts[:3], 0.7, *parts[3:5]], parts[5:]
    with StreamServer(*scripts, chunked=False) as server, fw.watch(server.url, drop=False) as clips:
        taken = [next(clips) for _ in range(7)]
    numbers, times, _ = joined(taken)
    assert numbers == list(range(7))
    assert times[3] > 0.3
    assert "arrival" in taken[0].report.fallback
    assert len(gaps_in(taken)) == 1


def test_a_finished_file_behind_a_url_is_read_as_one(clip):
    with FileServer() as server:
        assert joined(list(fw.watch(server.serve("/a.mp4", clip.read_bytes()))))[0] == list(range(60))


def test_the_policy_holds_at_a_redirect_and_at_each_reconnection(data):
    with FileServer() as other, StreamServer([data, CUT], 302, headers={"Location": other.base}) as server:
        with pytest.raises(fw.AccessDenied):
            watched(server.url, access=fw.Access.untrusted())
        assert not server.requests
        with pytest.raises(fw.AccessDenied):
            watched(server.url, access=fw.Access.untrusted(allow_hosts=[server.url.split("/")[2]]))
        assert len(server.requests) == 2
        assert not other.seen


def test_rtsp_is_for_trusted_callers():
    with pytest.raises(fw.AccessDenied, match="trusted"):
        fw.watch(f"rtsp://127.0.0.1:{free_port()}/cam", access=fw.Access.untrusted(allow_hosts=["127.0.0.1"]))


@pytest.mark.parametrize(
    "form",
    ["admin:{}@{}/cam", "{1}/cam?password={0}", "{1}/user=admin&password={0}&channel=1.sdp"],
)
def test_an_rtsp_password_is_in_no_error(form):
    password, host = "s3" + "cret", f"127.0.0.1:{free_port()}"
    url = "rtsp://" + form.format(password, host)
    with pytest.raises(fw.FramewireError) as caught:
        watched(url)
    assert password not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
