"""What a scan lists, and when a cache may keep it."""

from dataclasses import replace

import numpy as np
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


def test_a_watcher_sees_every_packet_and_what_it_adds_is_kept(tmp_path):
    class Watcher(list):
        def see(self, number, packet):
            self += [number] * packet.is_keyframe

        def annotate(self, table):
            return replace(table, parameters_at=np.array(self))

    path = numbered_clip(tmp_path / "a.ts", 25, options={"x264-params": "keyint=10:scenecut=0"})
    source = Remembering(path.read_bytes())
    scan(source, new_watcher=lambda stream: Watcher([-1]))
    assert PacketTable.from_bytes(*source.kept.values()).parameters_at.tolist() == [-1, 0, 10, 20]


@pytest.mark.parametrize("suffix", ["mkv", "avi", "nut"])
def test_a_short_read_is_an_error_and_leaves_no_table(tmp_path, suffix):
    source = Remembering(numbered_clip(tmp_path / f"a.{suffix}", 100, codec="ffv1").read_bytes())
    assert (len(scan(source)), len(source.kept)) == (100, 1)
    source.kept.clear()
    with pytest.raises(fw.SourceUnavailable, match="ended after"):
        scan(source, before=lambda: setattr(source, "data", source.data[: source.size * 3 // 4]))
    assert not source.kept
