import base64
import gzip
import io
import os
import threading
from urllib.parse import quote

import pytest
from PIL import Image

from framewire import DeadlineExceeded, InvalidMedia, InvalidRequest, LimitExceeded, SourceUnavailable
from framewire.sources.cache.cache import Cache
from framewire.sources.signatures import sniff
from tests.sources.reading import MiB, noise, opened, read_all
from tests.support.needs import media


def jpeg():
    file = io.BytesIO()
    Image.frombytes("RGB", (40, 30), noise(3600)).save(file, "JPEG")
    return file.getvalue()


JPEG = jpeg()
BASE64 = base64.b64encode(JPEG).decode()


class Stream:
    """Cannot seek, and gives less than it is asked for."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 100_000))


FORMS = {
    "path": lambda path: path,
    "text": str,
    "file URL": lambda path: path.as_uri(),
    "localhost file URL": lambda path: "file://localhost" + quote(str(path)),
    "bytes": lambda _: JPEG,
    "bytearray": lambda _: bytearray(JPEG),
    "memoryview": lambda _: memoryview(JPEG),
    "BytesIO": lambda _: io.BytesIO(JPEG),
    "stream": lambda _: Stream(JPEG),
    "gzip file": lambda _: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(JPEG))),
    "data URL": lambda _: "data:image/jpeg;base64," + BASE64,
    "data URL with a comma in its type": lambda _: "data:video/webm;codecs=vp8,opus;base64," + BASE64,
    "percent-encoded data URL": lambda _: "data:image/jpeg," + quote(JPEG),
    "base64": lambda _: BASE64,
    "wrapped base64": lambda _: base64.encodebytes(JPEG).decode().replace("\n", "\r\n"),
    "URL-safe base64": lambda _: base64.urlsafe_b64encode(JPEG).decode().rstrip("="),
}


@pytest.fixture(params=FORMS)
def source(request, tmp_path):
    path = tmp_path / "naïve #1 100%.jpg"
    path.write_bytes(JPEG)
    return FORMS[request.param](path)


def test_every_form_gives_the_same_bytes(source):
    with opened(source) as data:
        assert data.size == len(JPEG)
        assert data.read_at(7, 50) == JPEG[7:57]
        assert data.read_at(0, MiB) == JPEG
        assert data.read_at(len(JPEG) + 5, 1) == b""
        assert BASE64[:20] not in data.label


def test_every_form_meets_the_size_limit(source):
    with pytest.raises(LimitExceeded, match="max_source_bytes"):
        opened(source, max_source_bytes=len(JPEG) - 1)


def test_a_source_of_exactly_the_limit_is_read(source):
    assert read_all(source, max_source_bytes=len(JPEG)) == JPEG


def test_a_long_stream_is_spooled():
    data = noise(6 * MiB)
    assert read_all(Stream(data)) == data


def test_a_callers_file_stays_open_and_where_it_was():
    file = io.BytesIO(JPEG)
    file.seek(11)
    assert read_all(file) == JPEG
    assert file.tell() == 11


def test_a_pipe_is_read_and_a_silent_one_meets_the_deadline(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with pytest.raises(DeadlineExceeded):
        opened(pipe, deadline_seconds=0.1)
    threading.Thread(target=pipe.write_bytes, args=(JPEG,), daemon=True).start()
    assert read_all(pipe) == JPEG


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        ("", InvalidRequest, "empty"),
        ("a\0b", InvalidRequest, "NUL"),
        (7, InvalidRequest, "not int"),
        (io.StringIO("text"), InvalidRequest, "text mode"),
        ("no/such/file.mp4", SourceUnavailable, "No such file"),
        (".", SourceUnavailable, "folder"),
        (os.devnull, SourceUnavailable, "device"),
        ("file://elsewhere/a.mp4", InvalidRequest, "another host"),
        ("data:video/mp4", InvalidRequest, "no comma"),
        ("data:video/mp4;base64,@@@@", InvalidMedia, "not valid base64"),
        (base64.b64encode(b"%PDF-" + noise(3000)).decode(), InvalidMedia, "PDF"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | int) else "",
)
def test_bad_sources_say_what_is_wrong_without_quoting_a_payload(bad, error, words):
    with pytest.raises(error, match=words) as caught:
        opened(bad)
    assert len(str(caught.value)) < 200


def test_what_is_remembered_of_a_file_goes_when_the_file_changes(tmp_path):
    path, cache = tmp_path / "a", Cache()
    path.write_bytes(b"one")
    with opened(path, cache=cache) as data:
        data.remember("index", b"facts")
    with opened(path, cache=cache) as data:
        assert data.recall("index") == b"facts"
    path.write_bytes(b"other")
    with opened(path, cache=cache) as data:
        assert data.recall("index") is None


@pytest.mark.parametrize(
    ("name", "kind", "container"),
    [
        ("Landscape_6.jpg", "image", "jpeg"),
        ("arrow.heic", "image", "heic"),
        ("iss634.webp", "image", "webp"),
        ("bear-id3.mp3", "audio", "mp3"),
        ("chrome57.webm", "video", "matroska"),
        ("dolbyVision-hdr.MOV", "video", "mp4"),
        ("hevc.ts", "video", "mpegts"),
    ],
)
def test_real_files_are_told_by_their_first_bytes(name, kind, container):
    assert sniff(media(name).read_bytes()[:4096]) == (kind, container)


def test_a_source_tells_whether_scattered_reads_are_cheap(tmp_path, server):
    content, path = noise(MiB), tmp_path / "a"
    path.write_bytes(content)
    with path.open("rb") as file:
        for source in (path, content, file, io.BytesIO(content), Stream(content), server.serve("/a", JPEG)):
            with opened(source) as data:
                assert data.is_local
    with opened(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(content)))) as data:
        assert not data.is_local
    with opened(server.serve("/b", content)) as data:
        assert not data.is_local
        data.read_at(0, MiB)
        assert data.is_local
