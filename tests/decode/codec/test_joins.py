"""Streams that change midway give the frames of their pieces, however they are read."""

import io
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import framewire as fw
from tests.decode.codec.joining import encode, from_keyframe, join, without_repeats, write
from tests.decode.codec.test_properties import FRAGMENTED, check_requests, parameters, seeds
from tests.support.clips import painted_numbers, plain_decode
from tests.support.http import FileServer
from tests.support.needs import case


def x264(rng, **more):
    settings = {
        "keyint": rng.choice([8, 11]),
        "bframes": rng.choice([0, 3]),
        "b-adapt": 0,
        "scenecut": 0,
        "ref": rng.choice([1, 3]),
        "cabac": rng.choice([0, 1, 1]),
        "crf": rng.randint(15, 35),
        "cqm": rng.choice(["flat", "jvt"]),
    }
    return "libx264", {"x264-params": parameters(settings | more)}


def x265(rng, **more):
    settings = {
        "log-level": "none",
        "pools": "none",
        "repeat-headers": 1,
        "info": 0,
        "open-gop": 0,
        "keyint": rng.choice([8, 11]),
        "bframes": rng.choice([0, 3]),
        "b-adapt": 0,
        "cbqpoffs": rng.randint(-8, 8),
        "temporal-layers": rng.choice([0, 2]),
    }
    return "libx265", {"preset": "ultrafast", "x265-params": parameters(settings | more)}


def mpeg4(rng):
    flags = rng.choice(["+qpel", "-qpel"])
    return "mpeg4", {"g": "9", "b": "500k", "mpeg_quant": rng.choice("01"), "flags": flags}


def mpeg2(rng):
    return "mpeg2video", {"g": "9", "b": "500k"}


def mjpeg(rng):
    quantiser = str(rng.randint(2, 12))
    return "mjpeg", {"qmin": quantiser, "qmax": quantiser, "huffman": "default"}


def svt(rng):
    return "libsvtav1", {"g": "9", "svtav1-params": f"enable-cdef={rng.choice('01')}"}


CONTAINERS = {
    x264: ["mp4", "mp4", "frag", "mkv", "ts", "flv"],
    x265: ["mp4", "mp4", "frag", "mkv", "ts"],
    mpeg4: ["mp4", "mkv", "ts", "avi"],
    mpeg2: ["mp4", "mkv", "ts"],
    mjpeg: ["mov", "mkv", "avi"],
    svt: ["mp4", "mkv"],
}


def with_intra_matrix(packet, weight):
    """FFmpeg's MPEG-2 encoder takes no matrix as an option, so a flat one is put in its sequence header."""
    if not packet.sets:
        return packet
    header = int.from_bytes(packet.sets[0][:12]) >> 2 << 1 | 1
    matrix = int.from_bytes(bytes([8] + [weight] * 63))
    return replace(packet, sets=[((header << 512 | matrix) << 1).to_bytes(76), *packet.sets[1:]])


def write_as(rng, folder, family, encoder, packets, header):
    container = rng.choice(CONTAINERS[family])
    mux = FRAGMENTED if container == "frag" else None
    return write(folder / f"joined.{container.replace('frag', 'mp4')}", encoder, packets, header, mux)


@pytest.mark.parametrize("seed", seeds(40, quick=8))
def test_joined_encodes_equal_a_plain_decode(tmp_path, seed):
    """Their parameter sets stand before every keyframe, or only where they change."""
    rng, pieces = random.Random(seed), []
    family = [x264, x265, mpeg4, x264, x265, mpeg2, mjpeg, svt][seed % 8]
    for _ in range(rng.choice([2, 3])):
        (encoder, options), first = family(rng), sum(map(len, pieces))
        pieces.append(encode(encoder, range(first, first + rng.randint(20, 30)), options))
        if family is mpeg2:
            weight = rng.randint(12, 20)
            pieces[-1] = [with_intra_matrix(packet, weight) for packet in pieces[-1]]
    packets = join(pieces)
    if rng.random() < 0.8:
        packets = list(without_repeats(packets))
    path = write_as(rng, tmp_path, family, encoder, packets, pieces[0][0].sets)
    if family in (x264, x265) and path.suffix != ".ts" and rng.random() < 0.5:
        path = write(path, encoder, [replace(packets[0], sets=[]), *packets[1:]], pieces[0][0].sets)
    pixels, times = plain_decode(path)
    assert painted_numbers(pixels) == list(range(len(packets)))

    check_requests(rng, path, pixels, times)
    last = fw.load_video(path, last=1, strict=True)
    assert np.array_equal(last.frames[0], pixels[-1])
    assert last.report.fallback is None or "PyAV 15" in last.report.fallback


@pytest.mark.parametrize("name", ["joined-hevc.mp4", "parameters-updated-once.mp4"])
@pytest.mark.parametrize("threads", [1, 2])
def test_sets_that_are_not_repeated(name, threads):
    pixels, _ = plain_decode(case(name))
    for indices in ([45], [45, 5, 59, 29, 30, 15]):
        clip = fw.load_video(case(name), indices=indices, threads=threads, strict=True)
        assert np.array_equal(clip.frames, pixels[indices])
        assert clip.report.notes() == []


def updated_once(rng, family, frames=30, **settings):
    """Two encodes that differ only in their picture set, which one packet brings."""
    seed, pieces = rng.random(), []
    for first, differs in ((0, -8), (frames, 8)):
        offset = {"chroma-qp-offset" if family is x264 else "cbqpoffs": differs}
        encoder, options = family(random.Random(seed), **offset, **settings)
        pieces.append(encode(encoder, range(first, first + frames), options, size=(64, 32)))
    packets = list(without_repeats(join(pieces)))
    return encoder, [replace(packets[0], sets=[]), *packets[1:]], pieces[0][0].sets


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("behind_the_slice", [False, True])
@pytest.mark.parametrize("family", [x264, x265])
def test_a_set_may_come_with_a_frame_that_nothing_refers_to(tmp_path, family, behind_the_slice, suffix):
    encoder, packets, header = updated_once(random.Random(0), family, 29, keyint=12, bframes=3)
    carrier, key = packets[28], packets[29]
    assert carrier.pts < 28
    units = carrier.rest + key.sets if behind_the_slice else key.sets + carrier.rest
    packets[28:30] = replace(carrier, rest=units), replace(key, sets=[])
    path = write(tmp_path / f"a.{suffix}", encoder, packets, header)
    pixels, _ = plain_decode(path)
    for indices in ([57], [28, 29, 40], [41, 3]):
        assert np.array_equal(fw.load_video(path, indices=indices).frames, pixels[indices])


@pytest.fixture(scope="module")
def long_updated(tmp_path_factory):
    """Too many packets to look at each, and too many keyframes to fetch each."""
    encoder, packets, header = updated_once(random.Random(0), x264, 1100, keyint=11, crf=1, bframes=0)
    path = write(tmp_path_factory.mktemp("long") / "a.mp4", encoder, packets, header)
    assert path.stat().st_size > 1 << 20
    return path, plain_decode(path)[0]


def test_a_long_mp4_has_its_keyframes_looked_at(long_updated):
    path, pixels = long_updated
    for source in (path, io.BytesIO(path.read_bytes())):
        clip = fw.load_video(source, indices=[2000, 7, 1500])
        assert np.array_equal(clip.frames, pixels[[2000, 7, 1500]])
        assert clip.report.bytes_read < path.stat().st_size / 4


@pytest.mark.parametrize("order", [(30, 2100, 1200), (1200, 1190, 2100)])
def test_an_open_reader_looks_at_later_keyframes_once_it_gets_there(long_updated, order):
    path, pixels = long_updated
    with fw.open_video(path) as video:
        assert all(np.array_equal(video[index], pixels[index]) for index in order)


def test_strict_looks_at_the_keyframes_of_a_long_remote_mp4(long_updated):
    path, pixels = long_updated
    with FileServer() as server:
        clip = fw.load_video(server.serve("/a.mp4", path.read_bytes()), indices=[2000], strict=True)
    assert np.array_equal(clip.frames[0], pixels[2000])


def test_a_remote_mp4_is_decoded_again_if_its_keyframes_turn_out_to_bring_sets(tmp_path):
    encoder, packets, header = updated_once(random.Random(0), x264, 33, keyint=11, bframes=0)
    filler = b"\0\0\1\x0c" + b"\xff" * 40_000 + b"\x80"
    packets = [replace(packet, rest=[*packet.rest, filler]) for packet in packets]
    path = write(tmp_path / "a.mp4", encoder, packets, header)
    pixels, _ = plain_decode(path)
    with FileServer() as server:
        url = server.serve("/a.mp4", path.read_bytes())
        clip, [batch] = fw.load_video(url, indices=[56, 1]), fw.iter_video(url, indices=[56])
    assert np.array_equal(clip.frames, pixels[[56, 1]])
    assert np.array_equal(batch.frames, pixels[[56]])
    assert clip.report.bytes_read < path.stat().st_size


def test_a_long_mp4_is_examined_when_a_read_meets_a_splice(tmp_path):
    encoder, options = x264(random.Random(0), **{"open-gop": 1, "bframes": 3, "keyint": 10})
    packets = encode(encoder, range(2100), options, size=(48, 16))
    cut = from_keyframe(packets, 5)
    head = packets[: -len(from_keyframe(packets, 2))]
    path = write(tmp_path / "a.mp4", encoder, join([head, cut]), packets[0].sets)
    clip = fw.load_video(path, first=50)
    leading = sum(packet.pts < cut[0].pts for packet in cut)
    assert painted_numbers(clip.frames) == [*range(len(head)), *range(50, 100 - len(head))]
    assert (leading > 0, len(clip.report.damage), clip.report.fallback) == (True, 1, None)


def test_a_cached_index_keeps_the_sets(tmp_path):
    encoder, packets, header = updated_once(random.Random(1), x265)
    path = write(tmp_path / "a.mkv", encoder, packets, header)
    pixels, _ = plain_decode(path)
    cold, warm = (fw.load_video(path, indices=[58], cache=fw.Cache(folder=tmp_path / "c")) for _ in "ab")
    assert np.array_equal(warm.frames, pixels[[58]])
    assert warm.report.bytes_read < cold.report.bytes_read


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_an_untagged_piece_does_not_take_later_colour_tags(tmp_path, suffix):
    plain = encode("libx264", range(20), {"g": "10"})
    tagged = encode("libx264", range(20, 40), {"g": "10"}, colorspace=1, color_range=2, color_primaries=1)
    path = write(tmp_path / f"a.{suffix}", "libx264", join([plain, tagged]), plain[0].sets)
    alone = [write(tmp_path / f"{id(it)}.mp4", "libx264", join([it]), it[0].sets) for it in (plain, tagged)]
    pixels = np.concatenate([fw.load_video(piece, first=20).frames for piece in alone])
    indices = [0, 12, 39, 29]
    assert np.array_equal(fw.load_video(path, indices=indices, threads=1).frames, pixels[indices])


@pytest.mark.parametrize("seed", seeds(32, quick=6))
def test_open_gops_spliced_by_copying_give_each_pieces_own_frames(tmp_path, seed):
    """A plain decode drops, reorders or garbles frames there, so the answer is each piece decoded alone."""
    rng = random.Random(seed)
    family = (x264, x265)[seed % 2]
    encoder, options = family(rng, **{"open-gop": 1, "bframes": 3, "keyint": rng.choice([8, 10, 11, 12])})
    head = encode(encoder, range(rng.randint(20, 40)), options)
    tail = from_keyframe(encode(encoder, range(100, 170), options), rng.randint(1, 3))
    if rng.random() < 0.5:
        tail = [packet for packet in tail if packet.pts >= tail[0].pts]
    leading = sum(packet.pts < tail[0].pts for packet in tail)
    alone = [write(tmp_path / f"{id(it)}.ts", encoder, join([it]), it[0].sets) for it in (head, tail)]
    before, after = (plain_decode(piece)[0] for piece in alone)
    assert len(after) == len(tail) - leading
    numbers = np.r_[: len(head), len(head) + leading : len(head) + len(tail)]
    true = dict(zip(numbers.tolist(), [*before, *after], strict=True))
    path = write_as(rng, tmp_path, family, encoder, join([head, tail]), head[0].sets)
    if not fw.load_video(path, indices=[0]).report.repairs:
        # The pictures' numbers happen to run on, so no decoder can tell.
        check_requests(rng, path, *plain_decode(path))
        return

    clips = [fw.load_video(path, indices=[len(head) + step]) for step in (-1, 0, 1, 4, 6, 9)]
    for threads in (1, 2):
        dense = list(fw.iter_video(path, threads=threads))
        assert np.concatenate([batch.indices for batch in dense]).tolist() == numbers.tolist()
        clips += [*dense, fw.load_video(path, num_frames=20, threads=threads)]
    for clip in clips:
        assert np.array_equal(clip.frames, [true[index] for index in clip.indices.tolist()])
        assert clip.timestamps == pytest.approx(clip.indices / 25)
        assert "spliced" in clip.report.repairs[0]
        assert len(clip.report.damage) == bool(leading)


@pytest.mark.parametrize("family", [x264, x265])
@pytest.mark.parametrize("timed", ["not at all", "by decoding"])
def test_open_gops_with_no_presentation_times_are_not_taken_for_splices(tmp_path, family, timed):
    encoder, options = family(random.Random(0), **{"open-gop": 1, "bframes": 3, "keyint": 11})
    packets = encode(encoder, range(60), options)
    path = tmp_path / "a.mp4"
    if timed == "by decoding":
        write(path, encoder, [replace(it, pts=at, dts=at) for at, it in enumerate(packets)], packets[0].sets)
    else:
        path.write_bytes(b"".join(unit for packet in packets for unit in packet.sets + packet.rest))
    clip = fw.load_video(path, num_frames=60, strict=True)
    assert painted_numbers(clip.frames) == list(range(60))
    assert not any("spliced" in note for note in clip.report.notes())


def test_a_change_of_pixel_shape_keeps_a_square_square():
    for selection in ({"first": 1}, {"last": 1}):
        white = fw.load_video(case("pixel-shape-changes.ts"), **selection).frames[0].min(axis=-1) > 200
        assert abs(white.any(axis=0).sum() - white.any(axis=1).sum()) <= 1


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("shapes", [(1, 2), (2, 1), (0, 2), (2, 0)])
@pytest.mark.parametrize("family", [x264, x265, mpeg4])
def test_each_piece_has_its_own_pixel_shape(tmp_path, family, shapes, suffix):
    """The window is that of the first piece, and the second gets bars."""
    encoder, options = family(random.Random(0))
    pieces = [
        encode(encoder, range(12), options, (64, 64), sample_aspect_ratio=Fraction(it)) for it in shapes
    ]
    path = write(tmp_path / f"a.{suffix}", encoder, join(pieces), pieces[0][0].sets)
    clip = fw.load_video(path, indices=range(24))
    assert clip.frames.shape[1:3] == (64, 128 if shapes[0] == 2 else 64)
    for index, frame in enumerate(clip.frames.any(axis=-1)):
        bottom = np.flatnonzero(frame.any(axis=1))[-1] + 1
        assert frame.any(axis=0).sum() / (2 * bottom - 64) == (shapes[index // 12] or 1)
