"""Counts and times where the container's are odd, and streams whose index misleads."""

import av
import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers, plain_decode, remux

NO_B = {"bf": "0", "g": "10"}
WITH_B = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}
# With its default rate control, x264 writes other bytes each time.
SAME_BYTES = {**WITH_B, "qp": "28"}


def everything(path, **options):
    return fw.load_video(path, num_frames=10_000, **options)


def test_variable_rate_keeps_true_times(tmp_path):
    path = numbered_clip(tmp_path / "a.mkv", times=[0, 10, 20, 1500, 1533, 1566, 4000])
    assert everything(path).timestamps.tolist() == [0, 0.01, 0.02, 1.5, 1.533, 1.566, 4]
    assert painted_numbers(fw.load_video(path, fps=1, repeat=True).frames) == [0, 2, 5, 5, 6]
    assert painted_numbers(fw.load_video(path, fps=1).frames) == [0, 2, 5, 6]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_times_count_from_the_first_frame(tmp_path, suffix):
    path = numbered_clip(tmp_path / f"a.{suffix}", times=5000 + 40 * np.arange(30), fps=25, options=WITH_B)
    clip = everything(path)
    assert clip.timestamps == pytest.approx(np.arange(30) / 25)
    assert (clip.info.duration, clip.info.fps) == pytest.approx((1.2, 25))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_ticks_at_the_video_rate_give_every_frame(tmp_path, suffix):
    path = numbered_clip(tmp_path / f"a.{suffix}", 50, fps=30)
    assert fw.load_video(path, fps=30, repeat=True).indices.tolist() == list(range(50))
    assert fw.probe(path).fps == pytest.approx(30)


def test_repeated_times_keep_every_frame_in_order(tmp_path):
    def pair_up(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = packets[number - number % 2].pts
        return packets

    path = remux(numbered_clip(tmp_path / "a.webm", 30, codec="libvpx"), tmp_path / "b.webm", pair_up)
    assert painted_numbers(fw.load_video(path, indices=[5, 4, 29]).frames) == [5, 4, 29]
    assert fw.load_video(path, indices=[4, 5]).timestamps.tolist() == [0.133, 0.133]


@pytest.mark.parametrize("options", [NO_B, WITH_B])
def test_a_bare_stream_takes_its_rate_from_the_codec(tmp_path, options):
    clip = everything(numbered_clip(tmp_path / "a.h264", 30, fps=10, options=options))
    assert painted_numbers(clip.frames) == list(range(30))
    assert clip.timestamps == pytest.approx(np.arange(30) / 10, abs=1e-3)


@pytest.mark.parametrize("second_starts_at", [0, 600_000])
def test_joined_transport_streams_run_on(tmp_path, second_starts_at):
    first = numbered_clip(tmp_path / "a.ts", times=40 * np.arange(100), options=WITH_B)
    second = numbered_clip(tmp_path / "b.ts", times=second_starts_at + 40 * np.arange(100), options=WITH_B)
    clip = fw.load_video(first.read_bytes() + second.read_bytes(), indices=[50, 99, 100, 190])
    assert painted_numbers(clip.frames) == [50, 99, 0, 90]
    assert clip.timestamps == pytest.approx([2, 3.96, 4, 7.6])
    assert "clock jumps" in clip.report.repairs[0]
    assert not clip.report.damage
    opening = fw.load_video(first.read_bytes() + second.read_bytes(), first=2, start=7)
    assert painted_numbers(opening.frames) == [75, 76]


def test_a_header_that_lies_is_ignored(tmp_path):
    data = bytearray(numbered_clip(tmp_path / "a.mp4", 60).read_bytes())
    at = data.rindex(b"mvhd") + 20
    data[at : at + 4] = (999_000).to_bytes(4)
    info = fw.probe(data)
    assert (info.num_frames, info.duration) == (60, 2)


def test_an_edit_list_with_two_parts(tmp_path):
    data = numbered_clip(tmp_path / "a.mp4", 100, fps=25, options=NO_B).read_bytes()
    at = data.rindex(b"elst") - 4
    edits = b"".join(number.to_bytes(4) for part in (13, 72) for number in (400, part * 512, 1 << 16))
    data = bytearray(data[:at] + (40).to_bytes(4) + b"elst" + bytes(7) + b"\2" + edits + data[at + 28 :])
    for parent in (b"edts", b"trak", b"moov"):
        at = data.rindex(parent) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + 12).to_bytes(4)
    clip = everything(data)
    assert painted_numbers(clip.frames) == [*range(13, 23), *range(72, 82)]
    assert clip.timestamps == pytest.approx(np.arange(20) / 25)


def test_negative_composition_offsets(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", 40, options=WITH_B, mux={"movflags": "negative_cts_offsets"})
    clip = everything(path)
    assert painted_numbers(clip.frames) == list(range(40))
    assert clip.timestamps == pytest.approx(np.arange(40) / 30)


def all_keyframes(packets):
    for packet in packets:
        packet.is_keyframe = True
    return packets


def decoding_times_only(packets):
    for packet in packets:
        packet.pts = packet.dts
    return packets


@pytest.mark.parametrize(
    ("codec", "options", "edit"),
    [
        ("libx264", WITH_B, decoding_times_only),
        ("libx265", {}, decoding_times_only),
        ("libx264", NO_B, all_keyframes),
        ("libx265", {}, all_keyframes),
        ("mpeg4", {"b": "500k"}, all_keyframes),
        ("libx264", {"x264-params": "intra-refresh=1:keyint=10:bframes=0"}, list),
    ],
)
def test_a_misleading_index_never_gives_a_wrong_frame(tmp_path, codec, options, edit):
    path = remux(
        numbered_clip(tmp_path / "a.mp4", 60, codec=codec, options=options), tmp_path / "b.mp4", edit
    )
    pixels, _ = plain_decode(path)
    fallbacks = set()
    for index in range(1, len(pixels), 3):
        clip = fw.load_video(path, indices=[index])
        assert np.array_equal(clip.frames[0], pixels[index]), index
        assert not clip.report.damage
        fallbacks.add(clip.report.fallback)
    assert np.array_equal(np.concatenate([batch.frames for batch in fw.iter_video(path)]), pixels)
    assert any(fallback and "decoded from the start" in fallback for fallback in fallbacks)


def test_parameter_sets_that_change_once(tmp_path):
    """Only the first keyframe of each half says how its frames are coded."""
    halves = [
        numbered_clip(tmp_path / f"{qp}.h264", 90, options={"qp": qp, "coder": coder, **NO_B})
        for qp, coder in (("10", "cabac"), ("35", "vlc"))
    ]
    units = [b"\0\0\1" + unit for half in halves for unit in half.read_bytes().split(b"\0\0\1")[1:]]
    kept = [unit for at, unit in enumerate(units) if unit[3] & 31 not in (7, 8) or unit not in units[:at]]
    (tmp_path / "joined.h264").write_bytes(b"\0" + b"".join(kept))
    pixels, _ = plain_decode(tmp_path / "joined.h264")
    clip = fw.load_video(tmp_path / "joined.h264", indices=[175, 85, 125, 35], threads=1)
    assert np.array_equal(clip.frames, pixels[[175, 85, 125, 35]])
    assert clip.report.fallback is None


def test_hidden_vp8_frames_are_not_counted(tmp_path):
    source = numbered_clip(tmp_path / "a.mp4", 80)
    encode = ("-i", source, "-c:v", "libvpx", "-auto-alt-ref", 1, "-lag-in-frames", 16, "-b:v", "60k")
    for number in (1, 2):
        ffmpeg(*encode, "-pass", number, "-passlogfile", tmp_path / "log", tmp_path / "a.webm")
    pixels, _ = plain_decode(tmp_path / "a.webm")
    clip = everything(tmp_path / "a.webm")
    assert np.array_equal(clip.frames, pixels)
    assert clip.report.fallback is None


def test_calls_that_need_no_scan_make_none(tmp_path):
    path = numbered_clip(tmp_path / "a.mkv", 900, size=(192, 128), options={"qp": "1", "preset": "ultrafast"})
    clip = fw.load_video(path, first=8)
    assert painted_numbers(clip.frames) == list(range(8))
    assert clip.report.bytes_read < path.stat().st_size / 3
    assert not clip.info.exact
    assert painted_numbers(fw.load_video(path, first=3, start=10).frames) == [300, 301, 302]
    estimate, exact = fw.probe(path, exact=False), fw.probe(path)
    assert (estimate.exact, exact.exact, exact.num_frames) == (False, True, 900)
    assert estimate.num_frames == pytest.approx(900, abs=10)


def test_only_the_needed_frames_are_decoded(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", 240, options={"x264-params": "keyint=60:b-adapt=0:scenecut=0"})
    assert fw.load_video(path, indices=[120]).report.frames_decoded == 1
    assert fw.load_video(path, indices=[160]).report.frames_decoded <= 22
    cheap = fw.load_video(path, num_frames=4, tolerance="auto")
    assert (painted_numbers(cheap.frames), cheap.report.frames_decoded) == ([0, 60, 120, 180], 4)
    assert cheap.timestamps.tolist() == [0, 2, 4, 6]
    with av.open(str(path)) as container:
        assert sum(packet.is_keyframe for packet in container.demux()) == 4


@pytest.mark.parametrize(
    ("codec", "options"), [("mpeg1video", NO_B), ("mpeg1video", {"bf": "2"}), ("libx264", SAME_BYTES)]
)
def test_frames_that_share_a_pack_get_their_true_times(tmp_path, codec, options):
    """A program stream stamps only the first picture of each 2 kB."""
    path = numbered_clip(tmp_path / "a.mpg", 60, fps=25, codec=codec, options=options)
    for copies in (1, 2):
        clip = everything(path.read_bytes() * copies)
        assert painted_numbers(clip.frames) == list(range(60)) * copies
        assert clip.timestamps == pytest.approx(np.arange(60 * copies) / 25)


def test_pieces_that_overlap_keep_their_order_and_later_times(tmp_path):
    def overlap(packets):
        frame = packets[1].duration
        for number, packet in enumerate(packets):
            packet.pts += frame * (10 - 3 * (number >= 24) - 2 * (number >= 48))
        return packets

    whole = numbered_clip(tmp_path / "a.mp4", 72, fps=25, options=WITH_B)
    path = remux(whole, tmp_path / "b.mp4", overlap)
    for number in range(20, 52):
        assert painted_numbers(fw.load_video(path, indices=[number]).frames) == [number]
    clip = everything(path)
    assert clip.timestamps[[23, 24, 25, 27, 40, 71]] * 25 == pytest.approx([23, 23, 23, 24, 37, 66])
    assert (clip.report.fallback, len(clip.report.repairs)) == (None, 1)


def test_a_time_that_went_through_float32_names_the_same_frame(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", times=np.append(0, 9_000_000 + 33 * np.arange(20)), options=NO_B)
    path = remux(path, tmp_path / "b.mp4", mux={"video_track_timescale": "90000"})
    times = everything(path).timestamps.astype(np.float32)
    assert fw.load_video(path, timestamps=times).indices.tolist() == list(range(21))


def test_a_run_of_jpegs_is_a_video_but_a_photo_with_an_extra_picture_is_not(tmp_path):
    path = numbered_clip(tmp_path / "a.mjpeg", 5, codec="mjpeg", pix_fmt="yuvj420p")
    clip = fw.load(path)
    assert painted_numbers(clip.frames) == list(range(5))
    first, second = clip.to_pil()[:2]
    first.save(tmp_path / "a.mpo", save_all=True, append_images=[second])
    assert fw.load(tmp_path / "a.mpo").size == first.size


def test_a_start_on_a_gradual_refresh_counts_from_the_first_whole_picture(tmp_path):
    options = {"preset": "ultrafast", "x264-params": "intra-refresh=1:keyint=60:repeat-headers=1"}
    whole = numbered_clip(tmp_path / "a.ts", 150, size=(640, 32), options=options)
    path = remux(whole, tmp_path / "b.ts", lambda packets: packets[60:])
    pixels, _ = plain_decode(path)
    assert fw.probe(path).num_frames == len(pixels) < 90 - 32
    assert np.array_equal(fw.load_video(path, first=3).frames, pixels[:3])


def test_repeated_times_among_reordered_frames_give_no_wrong_frame(tmp_path):
    """Matroska's clock has one tick for each two of these frames."""
    path = remux(numbered_clip(tmp_path / "a.mp4", 24, fps=2000, options=WITH_B), tmp_path / "b.mkv")
    for number in range(24):
        assert painted_numbers(fw.load_video(path, indices=[number]).frames) == [number]
