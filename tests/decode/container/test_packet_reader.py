"""Any sequence of reads gives the packets of a plain demux, with as few demuxers as can be."""

import itertools
import random
from contextlib import closing

import av
import pytest

from framewire.decode.container import packet_reader
from framewire.decode.context import start_read
from framewire.decode.video.indexing import IndexedTrack
from tests.support.clips import numbered_clip
from tests.support.needs import media

GOP = {"x264-params": "keyint=100:scenecut=0", "preset": "ultrafast"}


@pytest.fixture
def opened(monkeypatch):
    """Gives a file's reader, its packets, and a list of the demuxers that the reader opens from then on."""
    demuxers, real = [], packet_reader.Demuxer
    monkeypatch.setattr(packet_reader, "Demuxer", lambda *args: demuxers.append(real(*args)) or demuxers[-1])

    def open_file(path):
        with av.open(str(path)) as container:
            expected = [bytes(packet) for packet in container.demux(video=0) if packet.size]
        context = start_read({}, ())
        track = IndexedTrack(context, context.open(path.read_bytes()), None)
        demuxers.clear()
        return track.packets, expected, demuxers

    return open_file


def read_at_random(reader, expected):
    rng, at = random.Random(1), 0
    for _ in range(40):
        at = at % len(expected) if rng.random() < 0.4 else rng.randrange(len(expected))
        with closing(reader.read(at, len(expected) - 1)) as packets:
            taken = [(number, bytes(it)) for number, it in itertools.islice(packets, rng.randint(1, 5))]
        assert taken == list(enumerate(expected))[at : at + len(taken)] != []
        at += len(taken)
        if rng.random() < 0.1:
            reader.close()
    reader.close()


@pytest.mark.parametrize("name", ["annex-b-avc.mkv", "chrome57.webm", "firefox55nightly.webm"])
def test_matroska_is_read_with_no_demuxer(opened, name):
    reader, expected, demuxers = opened(media(name))
    read_at_random(reader, expected)
    assert not demuxers


def test_blocks_that_the_demuxer_adds_to_are_left_to_it(opened, tmp_path):
    path = numbered_clip(tmp_path / "a.mkv", 8, codec="prores", pix_fmt="yuv422p10le")
    reader, expected, demuxers = opened(path)
    read_at_random(reader, expected)
    assert demuxers


@pytest.mark.parametrize("suffix", ["ts", "flv"])
def test_a_read_that_is_left_early_keeps_its_demuxer(opened, tmp_path, suffix):
    reader, expected, demuxers = opened(numbered_clip(tmp_path / f"a.{suffix}", 400, options=GOP))
    for number in (*range(350, 360), 130, 131, 399, 210):
        with closing(reader.read(number, 399)) as packets:
            assert bytes(next(packets)[1]) == expected[number]
    assert len(demuxers) == 1
    read_at_random(reader, expected)
