"""A read that comes back short is an error, whatever the source, and leaves nothing wrong behind."""

import errno
import io
import json
import os
import resource
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager
from unittest import mock

import av
import numpy as np
import pytest

import framewire as fw
from framewire.sources import spool
from framewire.sources.cache.cache import Cache, store_of
from framewire.sources.local import rereadable
from tests.sources.reading import KiB, MiB, noise, opened, read_all

FRAMES = 400


@pytest.fixture(scope="module")
def video():
    """Too large for the spool's memory, and in a container that has to be scanned."""
    file = io.BytesIO()
    with av.open(file, "w", "nut") as container:
        stream = container.add_stream("rawvideo", 25, width=128, height=128, pix_fmt="gray")
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(np.full((128, 128), number % 251, np.uint8), "gray")
            frame.pts = number
            container.mux(stream.encode(frame))
    return file.getvalue()


def is_whole(clip):
    return clip.info.num_frames == FRAMES and clip.frames[-1, 0, 0, 0] == (FRAMES - 1) % 251


@contextmanager
def room_for(size):
    """No file of this process grows past `size`. Python ignores the signal, so the write fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        # Python would put a cut .pyc in place for a module that is first imported here.
        with mock.patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room", [0, MiB + 1, 5 * MiB + 1])
def test_a_spool_keeps_what_it_has_when_a_write_fails_and_goes_on_when_there_is_room(room):
    content, kept = noise(6 * MiB), spool.Spool()
    with room_for(room), pytest.raises(fw.SourceUnavailable, match="TMPDIR"):
        while True:
            kept.append(content[kept.size :][: 300 * KiB])
    assert kept.read_at(0, len(content)) == content[: kept.size]
    for size in (10, len(content)):
        kept.append(content[kept.size :][:size])
    assert kept.read_at(0, len(content)) == content
    kept.close()


@pytest.mark.parametrize("room", [0, MiB, 5 * MiB])
@pytest.mark.parametrize("ranges", [True, False])
def test_a_full_temporary_folder_is_an_error_and_spoils_no_cache(server, video, tmp_path, room, ranges):
    url, cache = server.serve("/a", video, ranges=ranges), Cache(folder=tmp_path)
    with room_for(room), pytest.raises(fw.SourceUnavailable, match="Free some space"):
        fw.load_video(url, last=1, cache=cache)
    assert is_whole(fw.load_video(url, last=1, cache=cache))
    assert is_whole(fw.load_video(url, last=1, cache=Cache(folder=tmp_path)))


def test_a_stream_that_cannot_be_spooled_is_an_error(video):
    class Stream:
        def __init__(self):
            self.read = io.BytesIO(video).read

    with room_for(MiB):
        with pytest.raises(fw.SourceUnavailable, match="TMPDIR"):
            fw.probe(Stream())
        with pytest.raises(fw.SourceUnavailable, match="TMPDIR"), rereadable(Stream(), None):
            pass
    with rereadable(Stream(), None) as again:
        assert read_all(again) == read_all(again) == video


def test_a_batch_tries_again_what_a_full_folder_stopped(server, video, tmp_path):
    (tmp_path / "list.txt").write_text(server.serve("/a.nut", video))
    command = [sys.executable, "-m", "framewire", "batch", "list.txt", "-o", "out", "--last", "1"]

    def last_record():
        subprocess.run([*command, "--workers", "1"], cwd=tmp_path, capture_output=True, check=False)
        return json.loads((tmp_path / "out/manifest.jsonl").read_text().splitlines()[-1])

    with room_for(3 * MiB):
        record = last_record()
    assert (record["status"], record["error"]) == ("failed", "SourceUnavailable")
    assert last_record()["duration"] == FRAMES / 25


def test_a_full_cache_folder_changes_no_answer(server, tmp_path):
    content = noise(MiB)
    url = server.serve("/a", content)
    with room_for(10 * KiB):
        assert read_all(url, cache=Cache(folder=tmp_path)) == content
    assert not list(tmp_path.glob("*/partial"))
    assert read_all(url, cache=Cache(folder=tmp_path)) == content


@pytest.mark.parametrize("ranges", [True, False])
def test_cache_entries_that_were_cut_are_fetched_again(server, tmp_path, ranges):
    content = noise(MiB)
    url = server.serve("/a", content, ranges=ranges)
    read_all(url, cache=Cache(folder=tmp_path))
    blocks = [path for path in sorted(tmp_path.glob("*/*")) if path.stat().st_size > 64 * KiB]
    for path, size in zip(blocks, (0, 5, 16, 64 * KiB), strict=False):
        os.truncate(path, size)
    assert read_all(url, cache=Cache(folder=tmp_path)) == content


def test_an_index_that_an_earlier_release_made_from_a_short_read_is_not_used(server, video, tmp_path):
    url, cache = server.serve("/a", video), Cache(folder=tmp_path)
    short = Cache()
    (tmp_path / "short").write_bytes(video[:MiB])
    assert fw.probe(tmp_path / "short", cache=short).num_frames < FRAMES
    [table] = store_of(short)._entries.values()
    with opened(url, cache=cache) as data:
        data.remember("packets-v1-0", table)
    assert is_whole(fw.load_video(url, last=1, cache=Cache(folder=tmp_path)))


@pytest.mark.parametrize("as_object", [False, True])
def test_a_file_that_shrinks_is_an_error(video, tmp_path, as_object):
    path = tmp_path / "a"
    path.write_bytes(video)
    with path.open("rb") as file:
        batches = fw.iter_video(file if as_object else path, batch_size=1, threads=1)
        next(batches)
        os.truncate(path, MiB)
        with pytest.raises(fw.SourceUnavailable, match="ask again"):
            list(batches)


def test_reads_and_writes_that_come_in_parts_are_joined(video, tmp_path, monkeypatch):
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 9999))

    class Stream:
        read = Trickle(video).read

    (tmp_path / "a").write_bytes(video)
    monkeypatch.setattr(os, "pread", lambda file, size, at, read=os.pread: read(file, min(size, 30_001), at))
    monkeypatch.setattr(os, "pwrite", lambda file, data, at, put=os.pwrite: put(file, data[:30_001], at))
    for source in (tmp_path / "a", Trickle(video), Stream()):
        assert is_whole(fw.load_video(source, last=1))


def test_a_spool_that_cannot_be_read_back_is_an_error(server, video, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "pread", fail)
    with pytest.raises(fw.SourceUnavailable, match="temporary file"):
        fw.probe(server.serve("/a", video, ranges=False))


def test_a_response_from_urlopen_that_breaks_off_is_an_error(server, video):
    url = server.serve("/a", video, faults=["cut"])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url) as response, pytest.raises(fw.SourceUnavailable, match="ended before"):
        fw.probe(response)
    with opener.open(url) as response:
        assert fw.probe(response).num_frames == FRAMES


def test_a_body_that_ends_only_with_its_connection_is_not_cached():
    content = noise(300 * KiB)

    def serve():
        for body in (content[:100_000], content):
            with listener.accept()[0] as connection:
                unchanged = b"If-None-Match" in connection.recv(9999)
                head = b'HTTP/1.0 %d \r\nETag: "a"\r\n\r\n' % (304 if unchanged else 200)
                connection.sendall(head if unchanged else head + body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url, cache = f"http://127.0.0.1:{listener.getsockname()[1]}/a", Cache()
        read_all(url, cache=cache)
        assert read_all(url, cache=cache) == content
