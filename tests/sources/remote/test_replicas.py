"""One URL whose ranges come with differing validators: replicas of one file, or a file that was replaced."""

import io
import itertools

import av
import numpy as np
import pytest

import framewire as fw
from framewire.sources.cache.cache import Cache
from tests.sources.reading import KiB, MiB, noise, opened, read_all
from tests.support.http import Resource

DATA = noise(2 * MiB + 5)


def replicated(server, content, validator="etag"):
    """Each answer comes from another replica."""
    numbers = itertools.count()
    rotating = property(lambda _: f'"{next(numbers)}"', lambda *_: None)
    server.resources["/a"] = type("Replicas", (Resource,), {validator: rotating})(content)
    return server.base + "/a"


def downloads(server):
    return sum("range" not in request.headers for request in server.seen)


@pytest.mark.parametrize("validator", ["etag", "modified"])
@pytest.mark.parametrize("cached", [False, True])
def test_replicas_cost_one_download(server, validator, cached):
    with opened(replicated(server, DATA, validator), cache=Cache() if cached else None) as data:
        data.will_read([(at, at + 10) for at in range(256 * KiB, len(DATA), 256 * KiB)])
        assert data.read_at(MiB, 10) == DATA[MiB:][:10]
        assert data.read_at(0, data.size) == DATA
        assert data.bytes_read == len(DATA) + 128 * KiB
    assert downloads(server) == 1


def test_the_download_is_reported(server):
    file = io.BytesIO()
    pixels = np.frombuffer(noise(40 * 96 * 96), np.uint8).reshape(40, 96, 96)
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("ffv1", 25, width=96, height=96, pix_fmt="gray")
        for picture in (*pixels, None):
            container.mux(
                stream.encode(picture if picture is None else av.VideoFrame.from_ndarray(picture, "gray"))
            )
    url = replicated(server, file.getvalue())
    for clip in (fw.load_video(url, first=40), next(fw.iter_video(url, batch_size=40))):
        assert np.array_equal(clip.frames[..., 0], pixels)
        assert "downloaded the whole file" in clip.report.fallback
    assert fw.load_video(server.serve("/b", file.getvalue())).report.fallback is None


def edited(at):
    return DATA[:at] + b"edit" + DATA[at + 4 :]


def test_a_change_to_bytes_that_were_given_out_is_an_error(server):
    url, cache = server.serve("/a", DATA), Cache()
    with opened(url, cache=cache) as data:
        data.read_at(MiB, 10)
        server.serve("/a", edited(MiB))
        for at in (512 * KiB, 2 * MiB):
            with pytest.raises(fw.SourceUnavailable, match="changed"):
                data.read_at(at, 10)
    assert downloads(server) == 1
    for content in (edited(MiB), DATA):
        assert read_all(server.serve("/a", content), cache=cache) == content


def test_a_change_to_other_bytes_gives_the_new_file_and_keeps_the_two_apart_in_the_cache(server):
    url, cache = server.serve("/a", DATA), Cache()
    with opened(url, cache=cache) as data:
        server.serve("/a", edited(MiB))
        assert data.read_at(0, data.size) == edited(MiB)
        data.remember("index", b"of the new file")
    with opened(url, cache=cache) as data:
        assert (data.read_at(0, data.size), data.recall("index")) == (edited(MiB), b"of the new file")
        assert data.bytes_read <= 1
    with opened(server.serve("/a", DATA), cache=cache) as data:
        assert (data.read_at(0, data.size), data.recall("index")) == (DATA, None)


def test_an_index_of_the_old_file_is_not_used_on_the_new_one(server):
    url, cache = server.serve("/a", DATA), Cache()
    with opened(url, cache=cache) as data:
        data.remember("index", b"of the old file")
        assert data.recall("index")
        server.serve("/a", edited(MiB))
        with pytest.raises(fw.SourceUnavailable, match="changed"):
            data.read_at(MiB, 10)


def test_a_download_that_breaks_off_is_made_again(server):
    url = replicated(server, DATA)
    server.resources["/a"].faults = [None, None, "cut"]
    with opened(url) as data:
        assert data.read_at(MiB, 10) == DATA[MiB:][:10]
        assert data.read_at(0, data.size) == DATA
