"""Whatever stretch of whatever file is spoilt, a frame is a plain decode's or the report covers its loss."""

import io
import random
from contextlib import suppress

import av
import numpy as np
import pytest

import framewire as fw
from tests.support import holes
from tests.support.clips import ONE_THREAD, numbered_clip, painted_numbers, plain_decode
from tests.support.needs import case

SPOILT = (
    *("h264.mp4", "fragments.mp4", "h264.mkv", "mpeg4.avi", "h264.flv", "theora.ogv", "wmv2.wmv"),
    *("mpeg2.vob", "h264.ts", "mpeg2.mxf", "vp9.ivf", "mpeg4.nut", "rv20.rm", "bare.hevc"),
    *("msmpeg4.avi", "av1.mkv", "raw.y4m", "moving.gif"),
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    return lambda name: (
        folder / name if (folder / name).exists() else holes.write(folder / name, holes.KINDS[name])
    ).read_bytes()


def read(source, **options):
    return fw.load_video(source, num_frames=1000, **options)


def plain_frames(data):
    with av.open(io.BytesIO(data)) as container, suppress(av.FFmpegError, IndexError):
        container.streams.video[0].codec_context.thread_count = 1
        for packet in container.demux(video=0):
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    yield frame.to_ndarray(format="rgb24", interpolation="BICUBIC", **ONE_THREAD).tobytes()


def zeroed(data, *stretches):
    copy = bytearray(data)
    for start, stop in stretches:
        copy[start:stop] = bytes(stop - start)
    return bytes(copy)


def places(data):
    with av.open(io.BytesIO(data)) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", SPOILT)
def test_frames_are_true_or_their_loss_is_reported(written, name):
    data, rng = written(name), random.Random(name)
    intact = read(data, strict=True)
    # Nothing tells that a bare stream lacks bytes, or has wrong ones, unless its decoder objects.
    for how in ("zeroed",) * 2 if name.startswith("bare") else ("zeroed", "removed", "random"):
        spoilt = holes.spoil(data, rng, how, lowest=0.25)
        clip = read(spoilt, threads=1)
        loss = holes.compare(clip, intact)
        if not any("estimates" in repair for repair in clip.report.repairs):
            assert (loss.uncovered, loss.moved) == ([], []), how
        if loss.changed:
            assert {clip.frames[number].tobytes() for number in loss.changed} <= set(plain_frames(spoilt)), (
                how
            )
        if loss.missing:
            with pytest.raises(fw.InvalidMedia, match="strict"):
                read(spoilt, strict=True)
            again = read(spoilt, threads=2)
            assert (again.indices.tolist(), again.report.notes()) == (
                clip.indices.tolist(),
                clip.report.notes(),
            )


@pytest.mark.parametrize(
    "name", ["fragments.mp4", "mpeg4.avi", "h264.flv", "vp9.ivf", "theora.ogv", "mpeg2.mxf"]
)
@pytest.mark.parametrize("hit", [[(26, 33)], [(17, 19), (41, 47)]], ids=["one", "two"])
def test_reading_resumes_after_holes_at_the_true_times(written, name, hit):
    data = written(name)
    at = places(data)
    spoilt = zeroed(data, *((at[first] + 30, at[last] + 30) for first, last in hit))
    clip = read(spoilt)
    numbers = painted_numbers(clip.frames)
    assert {*range(10), *range(62, 75)} <= set(numbers)
    assert np.rint((clip.timestamps - clip.timestamps[0]) * holes.RATE).tolist() == numbers
    assert painted_numbers(fw.load_video(spoilt, last=1).frames) == [74]
    assert fw.load_video(spoilt, first=35).report.damage


@pytest.mark.parametrize(
    "name", ["fragments.mp4", "h264.flv", "mpeg4.avi", "h264.ts", "theora.ogv", "wmv2.wmv"]
)
@pytest.mark.parametrize("padding", [bytes(188 * 204), b"TAG" + b"\xfe" * 373], ids=["zeros", "tag"])
def test_padding_after_a_file_is_no_damage(written, name, padding):
    assert len(read(written(name) + padding, strict=True)) == holes.COUNT


@pytest.mark.parametrize("suffix", ["flv", "ivf", "nut", "ogv", "wmv", "mpg"])
def test_an_uneven_rate_is_no_damage(tmp_path, suffix):
    keep = r"-vf select=not(between(n\,8\,17)+eq(n\,30)) -fps_mode passthrough" + " -an" * (suffix == "ivf")
    path = holes.write(tmp_path / f"a.{suffix}", keep, range(40))
    assert len(read(path, strict=True)) == 29


def test_a_long_hole_in_a_transport_stream_is_no_jump_of_the_clock(tmp_path):
    data = numbered_clip(tmp_path / "a.ts", 60, fps=2, options={"x264-params": "keyint=5"}).read_bytes()
    at = places(data)
    clip = read(zeroed(data, (at[12], at[42])))
    assert (clip.timestamps * 2).tolist() == painted_numbers(clip.frames)
    assert clip.timestamps[-1] == 29.5


@pytest.mark.parametrize("suffix", ["nut", "wtv"])
def test_sound_during_a_pause_of_the_picture_is_no_hole(tmp_path, suffix):
    keep = r"-vf select=not(between(n\,20\,55)) -fps_mode passthrough -c:v mpeg2video -c:a mp2"
    assert len(read(holes.write(tmp_path / f"a.{suffix}", keep), strict=True)) == 39


def test_a_hole_is_found_where_the_rate_is_uneven(tmp_path):
    keep = r"-vf select=mod(n\,4) -fps_mode passthrough -c:v mpeg4 -g 1 -q:v 2 -c:a mp2"
    data = holes.write(tmp_path / "a.nut", keep).read_bytes()
    at = places(data)
    clip = read(zeroed(data, (at[15], at[35])))
    loss = holes.compare(clip, read(data, strict=True))
    assert (bool(loss.missing), loss.uncovered) == (True, [])


@pytest.mark.parametrize(
    ("name", "options", "tail"),
    [
        ("a.mpg", "-f vcd", b""),
        ("a.vob", "", bytes(1000)),
        ("a.amv", "-pix_fmt yuvj420p -ar 22050 -block_size 882", b""),
        ("a.dv", "-s 720x576 -an", b"\r\n"),
        ("a.mp4", "-movflags frag_keyframe+empty_moov", b"TAGMy title".ljust(128, b"\0")),
    ],
    ids=["vcd", "padded", "amv", "dv", "id3"],
)
def test_an_unusual_ending_is_no_cut(tmp_path, name, options, tail):
    data = holes.write(tmp_path / name, options, range(5)).read_bytes()
    assert painted_numbers(read(data + tail, strict=True, width=96, height=64).frames)[:5] == [*range(5)]


@pytest.mark.parametrize("name", ["h264.ts", "hevc.ts", "mpeg2.m2ts"])
def test_units_that_a_network_dropped_are_reported(written, name):
    data = written(name)
    intact, at = read(data, strict=True), places(data)
    for first, last in [(17, 19), (22, 23), (33, 38), (48, 50)]:
        clip = read(data[: at[first]] + data[at[last] :])
        loss = holes.compare(clip, intact)
        assert loss.missing
        assert (loss.uncovered, loss.moved, loss.changed) == ([], [], [])


def test_segments_that_count_their_units_afresh_are_no_damage(tmp_path):
    keep = rf"-vf select=not(between(n\,15\,19)) -fps_mode passthrough {holes.X264}"
    holes.write(tmp_path / "%d.ts", f"{keep} -f segment -segment_time 0.5")
    data = b"".join(path.read_bytes() for path in sorted(tmp_path.glob("*.ts")))
    assert len(read(data, strict=True)) == 70


def test_a_transport_stream_is_read_across_megabytes_of_zeros(written):
    data = written("h264.ts")
    at, zeros = places(data), bytes(188 * 30000)
    assert painted_numbers(fw.load_video(data[: at[20]] + zeros + data[at[25] :], last=1).frames) == [74]
    assert painted_numbers(read(data[: at[1]] + zeros).frames) == [0]


@pytest.mark.parametrize(("name", "first", "last"), [("fragments.mp4", 0, 9), ("mpeg4.nut", 71, 73)])
def test_a_hole_at_either_end_is_reported(written, name, first, last):
    at = places(written(name))
    assert read(zeroed(written(name), (at[first] + 30, at[last]))).report.damage


def test_one_fragments_index_is_spoilt(written):
    data = written("fragments.mp4")
    run = data.index(b"trun", places(data)[29])
    clip = read(zeroed(data, (run + 24, run + 100)))
    assert painted_numbers(clip.frames) == [*range(30), *range(45, 75)]
    assert [damage.end for damage in clip.report.damage] == [pytest.approx(1.8)]


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_damaged_last_packet_takes_only_its_own_frame(threads):
    clip = read(case("last-packet-damaged.avi"), threads=threads)
    assert len(clip) == 59
    assert np.array_equal(clip.frames, plain_decode(case("last-packet-damaged.avi"))[0])
    assert clip.report.damage
    assert sum(map(len, fw.iter_video(case("last-packet-damaged.avi"), threads=threads))) == 59


def test_fragments_after_a_hole_are_read():
    clip = read(case("hole-in-fragments.mp4"))
    assert np.rint(clip.timestamps * 25).tolist() == [*range(40), *range(60, 100)]
    assert np.array_equal(clip.frames[:40], plain_decode(case("hole-in-fragments.mp4"))[0])
    [damage] = clip.report.damage
    assert damage.start <= 1.6 < 2.36 < damage.end
    with pytest.raises(fw.InvalidMedia, match="part of the file is missing"):
        read(case("hole-in-fragments.mp4"), strict=True)


def test_a_hole_in_a_gif_is_reported():
    clip = read(case("hole.gif"))
    assert np.array_equal(clip.frames, plain_decode(case("hole.gif"))[0][:16])
    assert [(damage.start <= 0.64, damage.end) for damage in clip.report.damage] == [(True, None)]
    with pytest.raises(fw.InvalidMedia, match="part of the file is missing"):
        read(case("hole.gif"), strict=True)
