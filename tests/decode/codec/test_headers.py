"""The short ways to what packets tell, against the long ones."""

import random

import av
import numpy as np
import pytest

from framewire.decode.codec.headers.nal import H264Stream
from framewire.decode.codec.track import Track
from framewire.decode.container.packet_reader import as_packet
from framewire.limits import Limits
from tests.support.needs import media


@pytest.mark.parametrize("name", ["hdr10-av1.mp4", "dolbyVision-hdr.MOV", "hevc.ts", "sar_2x1.mp4"])
def test_a_keyframe_without_its_picture_is_described_as_the_whole_one(name):
    def described(cut):
        with av.open(str(media(name))) as container:
            stream = container.streams.video[0]
            track, whole = Track(stream, Limits()), bytes(next(container.demux(stream)))
            content = track.bitstream.headers_only(whole) if cut else whole
            assert (len(content) < len(whole)) == cut
            packet = as_packet(content, 0)
            packet.is_keyframe = True
            return track.first_frame(stream, [packet])

    assert described(cut=True) == described(cut=False) is not None


def test_sifting_keeps_every_packet_that_brings_sets():
    with av.open(str(media("bikes.mp4"))) as container:
        stream = H264Stream(container.streams.video[0].codec_context.extradata)
    plain = [b"\x65" + b"\1" * 90, b"\x41\2\3", b"\x09\x10", b"\6\5" + b"\7" * 80]
    lasting = [*stream.header.values(), b"\6\5\x30" + b"\7" * 16 + b"x264 - core 148"]
    rng = random.Random(1)
    made = [rng.choices(plain * 5 + lasting, k=rng.randint(1, 5)) for _ in range(400)]
    whole = [b"".join(len(unit).to_bytes(4) + unit for unit in units) for units in made]
    packets = whole + [data[: rng.randrange(1, len(data))] for data in whole]
    file, sizes = b"".join(packets), np.array([len(data) for data in packets])

    kept, first_bytes = stream.sift(lambda at, size: file[at : at + size], sizes.cumsum() - sizes, sizes)
    for data, is_kept, first in zip(packets, kept, first_bytes, strict=True):
        assert is_kept or (not stream.sets_in(data) and (stream.first_slice(data) or b"\0")[0] == first)
    assert kept[: len(made)].tolist() == [any(unit in lasting for unit in units) for units in made]
