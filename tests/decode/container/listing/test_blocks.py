"""A long Matroska file's packets, taken from its blocks, against FFmpeg's own listing."""

from functools import cache

import numpy as np
import pytest

import framewire as fw
from framewire.decode.codec.keyframes import KeyframeWatcher
from framewire.decode.codec.track import bitstream_of
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.listing import clusters
from framewire.decode.container.listing.blocks import list_blocks
from framewire.decode.container.listing.recording import CheckedScan
from framewire.decode.container.packet_table import HIDDEN, SPLICE
from framewire.limits import Deadline
from tests.decode.container.test_packet_listing import Remembering
from tests.support.clips import ffmpeg, plain_decode

X264 = "-c:v", "libx264", "-preset", "veryfast", "-x264-params"
ENCODES = {
    "h264": (*X264, "keyint=25"),
    "slices": (*X264, "keyint=25:slices=2:aud=1:repeat-headers=1"),
    "open": (*X264, "keyint=25:open-gop=1:b-adapt=0:scenecut=0"),
    "hevc": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "keyint=25:log-level=none"),
    "vp8": ("-c:v", "libvpx", "-cpu-used", "8", "-g", "25"),
    "vp9": ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", "8", "-g", "25"),
}
CLUSTER = b"\x1f\x43\xb6\x75"


@pytest.fixture(scope="module")
def looped(tmp_path_factory):
    """Over 2,000 frames, after a track of sound."""
    folder = tmp_path_factory.mktemp("blocks")

    @cache
    def make(name, *muxing):
        piece, cut, path = (folder / f"{name}-{it}.mkv" for it in ("piece", "cut", len(muxing)))
        sources = "-f", "lavfi", "-i", "sine=r=8000:d=4", "-f", "lavfi", "-i", "testsrc2=s=64x48:r=25:d=4"
        ffmpeg(*sources, "-map", "0", "-map", "1", "-c:a", "pcm_u8", *ENCODES[name], piece)
        if name == "hevc":
            # Each turn of the loop is then spliced on at an open GOP.
            ffmpeg("-i", piece, "-ss", "0.7", "-map", "0", "-c", "copy", piece := cut)
        ffmpeg("-stream_loop", 29, "-i", piece, "-map", "0", "-c", "copy", *muxing, path)
        return path.read_bytes()

    return make


def both_ways(data):
    source = Remembering(data)

    def new_watcher(stream):
        return KeyframeWatcher(bitstream_of(stream))

    with Demuxer(source, Deadline(60)) as demuxer:
        stream = demuxer.choose_video(None)
        ours = list_blocks(source, demuxer, stream, new_watcher)
        return ours, CheckedScan(source, demuxer, stream, None, new_watcher).table


def differences(ours, theirs):
    return [name for name, it in vars(ours).items() if not np.array_equal(it, getattr(theirs, name))]


def block_in_middle(data, *, is_key):
    """Where its content begins."""
    table = both_ways(data)[1]
    return table.pos[1000:][table.flags[1000:] == is_key].item(0)


def changed(data, at, new):
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize(
    "made", [("h264",), ("h264", "-live", "1"), ("slices",), ("hevc",), ("vp8",), ("vp9",)], ids=" ".join
)
def test_the_table_is_that_of_a_scan_wherever_a_window_ends(looped, monkeypatch, made):
    for window in (1 << 20, 4999):
        monkeypatch.setattr(clusters, "_WINDOW_BYTES", window)
        ours, theirs = both_ways(looped(*made))
        assert differences(ours, theirs) == ["dts"]
    assert ours.has_any(SPLICE) == (made == ("hevc",))


def test_a_frame_that_is_never_shown_is_hidden(looped):
    data = looped("vp8")
    at = block_in_middle(data, is_key=False) + 4
    ours, theirs = both_ways(changed(data, at, bytes([data[at] & 0xEF])))
    assert (differences(ours, theirs), ours.has(HIDDEN).sum()) == (["dts"], 1)


FLAWS = {
    "cut": lambda data: data[:-30_000],
    "joined": lambda data: data * 2,
    "hole": lambda data: changed(data, len(data) // 2, bytes(3000)),
    "lost bytes": lambda data: data[: len(data) // 2] + data[len(data) // 2 + 7 :],
    "lost cluster header": lambda data: changed(data, data.index(CLUSTER, len(data) // 2), b"\xec"),
    "unknown track": lambda data: changed(data, block_in_middle(data, is_key=False), b"\x85"),
    "laced": lambda data: changed(data, block_in_middle(data, is_key=False) + 3, b"\x04"),
    "false keyframe": lambda data: changed(data, block_in_middle(data, is_key=False) + 3, b"\x80"),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_any_flaw_is_left_to_the_scan(looped, flaw):
    assert both_ways(FLAWS[flaw](looped("h264")))[0] is None


def test_so_are_keyframes_that_only_ffmpeg_can_confirm(looped):
    assert both_ways(looped("open"))[0] is None


def test_so_is_a_track_that_ffmpeg_lists_otherwise(looped):
    # A codec delay of 40 ms takes the place of the track's unique id.
    data = looped("h264")
    at = data.index(b"\xd7\x81\x02\x73\xc5\x88") + 3
    ours, theirs = both_ways(changed(data, at, b"\x56\xaa\x88" + (40_000_000).to_bytes(8)))
    assert (ours, theirs.pts[0]) == (None, both_ways(data)[1].pts[0] - 40)


def test_frames_and_times_are_those_of_a_plain_decode(looped, tmp_path):
    (path := tmp_path / "a.mkv").write_bytes(looped("h264"))
    (frames, times), clip = plain_decode(path), fw.load_video(path, num_frames=9)
    assert (clip.info.num_frames, clip.report.notes()) == (3000, [])
    assert np.array_equal(clip.frames, frames[clip.indices])
    assert clip.timestamps == pytest.approx(times[clip.indices])
