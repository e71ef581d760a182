"""One open video, read more than once, or revised while it is read."""

from dataclasses import replace

import numpy as np
import pytest

import framewire as fw
from framewire.decode.context import start_read
from framewire.decode.options import PROBE
from framewire.decode.video.reading import open_reader
from framewire.sampling.options import Sampling, Sizing
from tests.decode.codec.joining import Coded, encode, write
from tests.support.clips import numbered_clip, painted_numbers


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("reading") / "clip.mp4", 60, options={"g": "20"})


def test_an_open_video_serves_several_reads(video):
    with open_reader(start_read({}, PROBE), video) as reader:
        for indices in ([45, 3], [21], [3, 59]):
            assert painted_numbers(reader.read(Sampling(indices=indices), Sizing()).frames) == indices


def test_a_failed_read_does_not_stop_the_next(video):
    faults = [ZeroDivisionError()]

    def progress(done, total):
        if faults:
            raise faults.pop()

    sampling = Sampling(indices=[5, 25, 45])
    with open_reader(start_read({"progress": progress, "threads": 2}, PROBE), video) as reader:
        with pytest.raises(ZeroDivisionError):
            reader.read(sampling, Sizing())
        assert painted_numbers(reader.read(sampling, Sizing()).frames) == [5, 25, 45]


@pytest.mark.parametrize("batch_size", [1, 4, 64])
def test_batches_keep_their_times_when_a_fallback_renumbers_the_frames(tmp_path, batch_size):
    """Two packets of filler count as frames until decoding meets the second."""
    packets = encode("libx265", range(30), {"x265-params": "log-level=none:keyint=10:bframes=0:open-gop=0"})
    packets.insert(10, Coded([], [b"\0\0\0\1\x4c\1\xff\xff\x80"], 0, 0, False))
    packets.insert(26, packets[10])
    packets = [replace(packet, pts=at, dts=at) for at, packet in enumerate(packets)]
    path = write(tmp_path / "a.mp4", "libx265", packets, packets[0].sets)
    batches = list(fw.iter_video(path, start=0.48, batch_size=batch_size, threads=1))
    assert "decoded from the start" in batches[-1].report.fallback
    assert painted_numbers(np.concatenate([batch.frames for batch in batches])) == list(range(11, 30))
    times = np.concatenate([batch.timestamps for batch in batches])
    assert times == pytest.approx(np.r_[12:26, 27:32] / 25)


def test_a_cut_file_whose_packets_each_give_two_frames(tmp_path):
    single = encode("libsvtav1", range(20), {"svtav1-params": "pred-struct=1"})
    pairs = zip(single[::2], single[1::2], strict=True)
    packets = [replace(first, rest=[*first.rest, b"\x12\0", *second.rest]) for first, second in pairs]
    path = write(tmp_path / "a.ivf", "libsvtav1", packets, packets[0].sets)
    clip = fw.load_video(path.read_bytes()[:-5])
    assert painted_numbers(clip.frames) == list(range(len(clip)))
    assert len(clip) >= 16
    assert clip.report.damage[-1].end is None
