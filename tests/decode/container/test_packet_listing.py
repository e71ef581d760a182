"""What a scan lists, and when a cache may keep it."""

import pytest

import framewire as fw
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.packet_listing import list_packets
from framewire.decode.container.packet_table import PacketTable
from framewire.limits import Deadline
from framewire.sources.base import ByteSource
from tests.support.clips import numbered_clip


class Remembering(ByteSource):
    label = "the clip"

    def __init__(self, data):
        self.data, self.size, self.kept = data, len(data), {}

    def read_at(self, offset, size):
        return self.data[offset : offset + size]

    def remember(self, name, data):
        self.kept[name] = data


def scan(source, before=lambda: None, **keywords):
    with Demuxer(source, Deadline(60)) as demuxer:
        before()
        return list_packets(source, demuxer, demuxer.choose_video(None), None, in_place=False, **keywords)


def test_parameters_are_kept_with_their_packets(tmp_path):
    path = numbered_clip(tmp_path / "a.ts", 25, options={"x264-params": "keyint=10:scenecut=0"})
    table = scan(
        Remembering(path.read_bytes()), new_parameters=lambda data: b"ab" * (b"\0\0\1\x67" in bytes(data))
    )
    stored = PacketTable.from_bytes(table.to_bytes())
    assert (bytes(stored.parameters), stored.parameters_at.tolist()) == (b"ababab", [0, 0, 10, 10, 20, 20])


@pytest.mark.parametrize("suffix", ["mkv", "avi", "nut"])
def test_a_short_read_is_an_error_and_leaves_no_table(tmp_path, suffix):
    source = Remembering(numbered_clip(tmp_path / f"a.{suffix}", 100, codec="ffv1").read_bytes())
    assert (len(scan(source)), len(source.kept)) == (100, 1)
    source.kept.clear()
    with pytest.raises(fw.SourceUnavailable, match="ended after"):
        scan(source, before=lambda: setattr(source, "data", source.data[: source.size * 3 // 4]))
    assert not source.kept
