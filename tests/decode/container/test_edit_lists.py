"""An MP4's packets as read from its index alone, against those that FFmpeg's demuxer gives."""

import io
import random
import struct

import av
import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from framewire.decode.container import mp4
from framewire.decode.container.packet_table import HIDDEN
from framewire.limits import Deadline
from framewire.sources.opening import open_source
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.needs import media

STREAMS = {
    "no B-frames": ("libx264", {"x264-params": "keyint=12:bframes=0"}, {}),
    "B-frames": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0"}, {}),
    "open GOP": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:open-gop=1"}, {}),
    "HEVC": ("libx265", {"x265-params": "log-level=none:keyint=12:bframes=3:b-adapt=0"}, {}),
    "negative offsets": (
        "libx264",
        {"x264-params": "keyint=12:b-adapt=0"},
        {"movflags": "negative_cts_offsets"},
    ),
    "no keyframe table": ("mpeg4", {"g": "1"}, {}),
}


@pytest.fixture(params=["as installed", "without FFmpeg's index"])
def table_of(request, monkeypatch):
    """Each PyAV also runs the rules that the older ones need, so that they meet each FFmpeg."""
    if request.param != "as installed":
        monkeypatch.setattr(pyav, "HAS_INDEX_ENTRIES", False)

    def table_of(data):
        """Our shown packets and FFmpeg's, as (position, size, pts), or None where we would scan."""
        source = open_source(data, access=fw.Access.trusted(), limits=fw.Limits(), deadline=Deadline(None))
        with source, av.open(io.BytesIO(data)) as container:
            stream = container.streams.best("video")
            table = mp4.read_table(source, stream)
            theirs = [(p.pos, p.size, p.pts) for p in container.demux(stream) if p.size and not p.is_discard]
        ours = table and np.column_stack((table.pos, table.size, table.pts))[~table.has(HIDDEN)].tolist()
        return ours and list(map(tuple, ours)), theirs

    return table_of


def with_edits(data, edits):
    """The file with this edit list. Its index is at the end, so no packet moves."""
    at = data.rindex(b"elst") - 4
    rows = b"".join(struct.pack(">Iii", length, start, 1 << 16) for length, start in edits)
    box = struct.pack(">I4sII", 16 + len(rows), b"elst", 0, len(edits)) + rows
    old = int.from_bytes(data[at : at + 4])
    edited = bytearray(data[:at] + box + data[at + old :])
    for parent in (b"moov", b"trak", b"edts"):
        at = data.rindex(parent) - 4
        edited[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(box) - old).to_bytes(4)
    return bytes(edited)


@pytest.mark.parametrize("kind", STREAMS)
def test_any_single_edit_shows_ffmpegs_packets_at_ffmpegs_times(tmp_path, table_of, kind):
    codec, options, mux = STREAMS[kind]
    mux = {**mux, "video_track_timescale": "3000", "movie_timescale": "1000"}
    whole = numbered_clip(tmp_path / "a.mp4", 60, size=(64, 32), codec=codec, options=options, mux=mux)
    rng, data, indexed = random.Random(kind), whole.read_bytes(), 0
    for _ in range(30):
        start = rng.choice([0, 100 * rng.randrange(50), rng.randrange(5000)])
        edits = [(rng.choice([2000, 5000, rng.randrange(300, 2000), 100 * rng.randrange(3, 20)]), start)]
        edits[:0] = [(rng.randrange(1, 3000), -1)] * (rng.random() < 0.3)
        ours, theirs = table_of(with_edits(data, edits))
        assert ours in (None, theirs), edits
        indexed += ours is not None
    assert indexed >= 28
    ours, theirs = table_of(data.replace(b"edts", b"free"))
    assert ours == theirs


@pytest.mark.parametrize(
    "name", ["bikes.mp4", "cursed-vfr.mp4", "dolbyVision-hdr.MOV", "nasa_13013.mp4", "sample_edit_list.mp4"]
)
def test_real_files_need_no_scan(table_of, name):
    ours, theirs = table_of(media(name).read_bytes())
    assert ours == theirs


@pytest.mark.parametrize("kind", STREAMS)
def test_an_edit_gives_its_own_frames(tmp_path, table_of, kind):
    codec, options, mux = STREAMS[kind]
    mux = {**mux, "video_track_timescale": "3000", "movie_timescale": "3000"}
    data = numbered_clip(tmp_path / "a.mp4", 60, codec=codec, options=options, mux=mux).read_bytes()
    (delay,) = struct.unpack_from(">i", data, data.rindex(b"elst") + 16)
    for first in range(20, 27):
        clip = fw.load_video(with_edits(data, [(1400, delay + 100 * first)]), num_frames=60)
        assert painted_numbers(clip.frames) == list(range(first, first + 14))
        assert clip.timestamps == pytest.approx(np.arange(14) / 30)
