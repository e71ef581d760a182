"""`load_subtitles` on every kind of source, through a `Loader`, and with wrong arguments."""

import asyncio
import base64
import io
import os
from urllib.parse import quote

import numpy as np
import pytest

import framewire as fw
from tests.support.http import FileServer
from tests.support.needs import need_module
from tests.support.subtitles import CUES, ass, listed, srt, subtitled, vtt


@pytest.fixture(scope="module")
def files(clip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("subtitles")
    for write in (srt, vtt, ass):
        (folder / write.__name__).write_text(write(), "utf-8")
    named = ["-metadata:s:s", "language=eng"]
    videos = {kind: subtitled(clip, folder / f"a.{kind}", flags=named) for kind in ("mp4", "mkv")}
    return {kind: folder / kind for kind in ("srt", "vtt", "ass")} | videos


def pipe_of(data):
    reading, writing = os.pipe()
    assert os.write(writing, data) == len(data)
    os.close(writing)
    return os.fdopen(reading, "rb")


@pytest.mark.parametrize("kind", ["srt", "vtt", "ass", "mp4", "mkv"])
def test_every_kind_of_source_gives_the_same(files, kind):
    path = files[kind]
    data = path.read_bytes()
    encoded = base64.b64encode(data).decode()
    with FileServer() as server, pipe_of(data) as pipe:
        for source in (
            path,
            str(path),
            path.as_uri(),
            data,
            np.frombuffer(data, np.uint8),
            io.BytesIO(data),
            pipe,
            encoded,
            f"data:text/plain;base64,{encoded}",
            f"data:text/plain,{quote(data)}",
            server.serve("/ranged", data),
            server.serve("/zipped", data, ranges=False, length=False, encoding="gzip"),
        ):
            assert listed(fw.load_subtitles(source)) == CUES


@pytest.mark.extras
@pytest.mark.parametrize("kind", ["srt", "mp4"])
def test_an_object_store_gives_the_same(files, kind):
    store = need_module("fsspec").filesystem("memory")
    store.pipe(f"/subtitles/a.{kind}", files[kind].read_bytes())
    assert listed(fw.load_subtitles(f"memory://subtitles/a.{kind}")) == CUES
    store.rm("/subtitles", recursive=True)


def test_a_loader_gives_the_same_under_its_own_policy(files):
    with fw.Loader(
        workers=1, threads=1, access=fw.Access(allow_folders=[str(files["mp4"].parent)])
    ) as loader:
        cues = loader.load_subtitles(files["mp4"], language="en", start=2)
        assert (listed(cues), cues.language, cues.stream) == (CUES[1:], "eng", 1)
        assert cues.report.bytes_read > 0
        damaged = asyncio.run(loader.aload_subtitles(io.BytesIO(f"{srt()}4\nno times\n".encode())))
        assert (listed(damaged), len(damaged.report.damage)) == (CUES, 1)
        with pytest.raises(fw.AccessDenied):
            loader.load_subtitles(__file__)


@pytest.mark.parametrize("kind", ["srt", "vtt", "ass"])
@pytest.mark.parametrize("call", [fw.load, fw.load_video, fw.load_audio, fw.load_image, fw.probe])
def test_other_calls_point_to_load_subtitles(files, call, kind):
    with pytest.raises(fw.InvalidMedia, match=r"subtitles\. Read it with load_subtitles"):
        call(files[kind])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Just words.", "plain text"),
        (b"10:30 -> 11:00 lunch\n", "it has no line such as"),
        (b"<html><pre>\n" + srt().encode(), "an HTML page"),
        (b'<?xml version="1.0"?><tt/>', "an XML document"),
        (b"#EXTM3U\n#EXTINF:4,\nother.vtt\n", "an HLS playlist"),
        (b"PK\x03\x04" + bytes(26) + b"\n" + srt().encode(), "a ZIP archive"),
    ],
)
def test_what_is_no_subtitles_is_named(data, cause):
    with pytest.raises(fw.InvalidMedia, match=cause):
        fw.load_subtitles(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "English"}, "language must be a code such as 'en'"),
        ({"language": ["en"]}, "language must be"),
        ({"encoding": "klingon"}, "encoding must be"),
        ({"encoding": "zlib"}, "encoding must be"),
        ({"encoding": "punycode"}, "encoding must be"),
        ({"encoding": 1251}, "encoding must be"),
        ({"start": 2, "end": 1}, "must come after"),
        ({"stream": 2}, "is a subtitle file"),
        ({"langauge": "en"}, "Did you mean language"),
        ({"device": "cpu"}, "Unknown option"),
    ],
)
def test_a_wrong_keyword_is_refused(options, message):
    with pytest.raises(fw.InvalidRequest, match=message):
        fw.load_subtitles(srt().encode(), **options)


def test_a_wrong_source_is_refused():
    with pytest.raises(fw.InvalidRequest, match="as bytes or a data URL"):
        fw.load_subtitles(srt())
    with pytest.raises(fw.InvalidRequest, match="Frames have no subtitles"):
        fw.load_subtitles(np.zeros((2, 8, 8, 3), np.uint8))


@pytest.mark.parametrize("kind", ["srt", "ass", "mp4", "mkv"])
def test_the_deadline_holds_and_progress_ends_at_the_total(files, kind):
    calls, size = [], files[kind].stat().st_size
    fw.load_subtitles(files[kind], progress=lambda *counts: calls.append(counts))
    assert calls[-1] == (size, size)
    with pytest.raises(fw.DeadlineExceeded):
        fw.load_subtitles(files[kind].read_bytes(), limits=fw.Limits(deadline_seconds=1e-6))
